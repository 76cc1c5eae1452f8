// The sums of each head's loss, and the verdict on whether a step may update the model.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/host_memory.hpp"
#include "nnet/backend/ids.hpp"
#include "nnet/network/activations.hpp"

namespace nnet::detail {

/// On one device the sums stay there, and so does the verdict, so that a step never waits. With
/// heads on several, the host gathers the sums and decides.
template <class Backend>
class ledger {
    using kernels = kernels_type<Backend>;
    using totals = typename kernels::totals;

public:
    explicit ledger(activations<Backend>& memory)
        : layout_{memory.layout}, step_{blank(memory)}, running_{blank(memory)},
          on_host_(step_.size()), latest_(on_host_.size()) {}

    /// Zeros, for each head on its own device.
    static std::vector<totals> blank(activations<Backend>& memory) {
        std::vector<totals> sums;
        sums.reserve(memory.layout->heads.size());
        for (std::size_t head = 0; head < memory.layout->heads.size(); ++head)
            sums.push_back(memory.sites[memory.layout->site_of_head(head)].kernels().make_totals());
        return sums;
    }

    [[nodiscard]] std::span<totals> step() { return step_; }
    [[nodiscard]] bool waits() const { return kernels::is_device && layout_->site_count() > 1; }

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

    /// Returns false if the step is known not to be finite.
    bool accept(kernels& home) {
        if (!waits()) return home.accept(step_, running_);
        return host_memory<double>::accept(fetch(), on_host_);
    }

    /// Moves the step's sums to the host, for a verdict of the caller's.
    std::span<tally_values> fetch() {
        for (std::size_t head = 0; head < step_.size(); ++head)
            latest_[head] = kernels::take(step_[head]);
        return latest_;
    }

    void keep_fetched() { host_memory<double>::accept(latest_, on_host_); }

    /// The sums over the steps since the last call.
    tally_values take(std::size_t head) {
        tally_values sums = std::exchange(on_host_[head], {});
        if (!waits()) host_memory<double>::add(sums, kernels::take(running_[head]).data());
        return sums;
    }

    step_fault take_fault() { return kernels::take_fault(running_[0]); }

private:
    shared_layout layout_;
    std::vector<totals> step_;
    std::vector<totals> running_;
    std::vector<tally_values> on_host_;
    std::vector<tally_values> latest_;
};

} // namespace nnet::detail
