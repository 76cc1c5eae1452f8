// The sums of each head's loss, and the verdict on whether a step may update the model.
#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/host_memory.hpp"
#include "nnet/backend/ids.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/loss/loss.hpp"

namespace nnet::detail {

/// On one device the sums stay there, and so does the verdict, so that a step never waits. With
/// heads on several, the host gathers the sums and decides.
template <class Backend>
class loss_accumulator {
    using kernels = kernels_type<Backend>;
    using totals = typename kernels::totals;

public:
    explicit loss_accumulator(pass_memory<Backend>& memory)
        : graph_{memory.graph}, step_{blank(memory)}, running_{blank(memory)},
          on_host_(step_.size()), latest_(on_host_.size()), before_(on_host_.size()) {}

    /// Zeros, for each head on its own device.
    static std::vector<totals> blank(pass_memory<Backend>& memory) {
        std::vector<totals> sums;
        sums.reserve(memory.plan.ops.heads.size());
        for (const head_values& head : memory.plan.ops.heads)
            sums.push_back(memory.sites[head.site].kernels().make_totals());
        return sums;
    }

    [[nodiscard]] std::span<totals> step() { return step_; }
    [[nodiscard]] bool waits() const { return kernels::is_device && graph_->site_count() > 1; }

    /// Ids that are on the device already are checked there, within the step.
    template <class Ids>
    [[nodiscard]] bool watches([[maybe_unused]] const kernels& home,
                               [[maybe_unused]] const Ids& given) const {
        if constexpr (kernels::is_device && requires { given.ids; })
            return !waits() && home.in_device_memory(given.ids.data());
        else
            return false;
    }

    template <class Ids>
    void watch([[maybe_unused]] kernels& home, [[maybe_unused]] const Ids& given) {
        if constexpr (kernels::is_device && requires { given.ids; })
            if (watches(home, given)) home.watch_ids(given.ids, given.limit, step_[0]);
    }

    /// So are real inputs: one that is not finite makes the loss NaN.
    template <class T>
    [[nodiscard]] bool watches(const kernels& home, matrix_view<const T> reals) const {
        return kernels::is_device && !waits() && reals.size() > 0 &&
               home.in_device_memory(reals.data());
    }

    template <class T>
    void watch(kernels& home, matrix_view<const T> reals) {
        if (watches(home, reals))
            home.reduce_rows(reals.shape(),
                             expr::program(assign(score::loss, row_sum(reals * 0.0))), step_[0]);
    }

    /// A device that need not wait accepts every step for now.
    verdict accept([[maybe_unused]] kernels& home) {
        if constexpr (kernels::is_device) {
            if (!waits()) {
                home.accept(step_, running_);
                return verdict::accepted;
            }
        }
        const verdict found = verdict_on(fetch());
        if (found == verdict::accepted) keep_fetched();
        return found;
    }

    /// Moves the step's sums to the host, for a verdict of the caller's.
    std::span<loss_sums> fetch() {
        for (std::size_t head = 0; head < step_.size(); ++head)
            latest_[head] = kernels::take(step_[head]);
        return latest_;
    }

    void keep_fetched() {
        before_ = on_host_;
        for (std::size_t head = 0; head < latest_.size(); ++head)
            host_memory<double>::add(on_host_[head], latest_[head].data());
    }

    /// For a step that has been undone.
    void drop_kept() { on_host_ = before_; }

    /// The size of the losses that were fetched last.
    [[nodiscard]] double fetched_loss() const {
        double size = 0;
        for (const loss_sums& sums : latest_) size += std::abs(sums[1]);
        return size;
    }

    /// The sums over the steps since the last call.
    loss_sums take(std::size_t head) {
        loss_sums sums = std::exchange(on_host_[head], {});
        if (!waits()) host_memory<double>::add(sums, kernels::take(running_[head]).data());
        return sums;
    }

    step_fault take_fault() { return kernels::take_fault(running_[0]); }

private:
    shared_graph graph_;
    std::vector<totals> step_;
    std::vector<totals> running_;
    lean_vector<loss_sums> on_host_;
    lean_vector<loss_sums> latest_;
    lean_vector<loss_sums> before_;
};

} // namespace nnet::detail
