// Keeps parameters and the optimiser's state finite, whatever the gradient and the rate.
//
// The optimiser's program runs as each gradient is made, so nobody can check all of an update
// before it starts. Instead the program stores only finite values, and raises an alarm at others.
// An update that starts from a huge or non-finite loss, gradient or rate is likely to do so. Before
// such a one the guard copies all that it changes, and so can undo it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "nnet/backend/magnitude.hpp"
#include "nnet/backend/verdict.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/exec/update.hpp"
#include "nnet/expr/kept_finite.hpp"
#include "nnet/graph/tensor_set.hpp"

namespace nnet::detail {

/// It serves one thread at a time.
template <class Backend>
class update_guard {
public:
    /// Under Hogwild it is false: other threads' updates must not be undone.
    bool may_undo = true;

    explicit update_guard(const Backend& backend) : word_{kernels_of(backend).make_word()} {}

    [[nodiscard]] alarm bell() const { return {word_.get()}; }

    /// Comes before an update. `size` is at least that of its loss and its gradient.
    void expect(double size, const parameter_update<Backend>& update) {
        before_.reset();
        // Adam squares the gradient, which overflows from 2^64 on.
        constexpr double safe = 0x1p56;
        const double scaled = size * std::max(update.rate(), 1.0);
        if (may_undo && (!is_finite(scaled) || scaled > safe))
            before_ = update.memory->copy_with(*update.parameters);
    }

    /// Follows the update. It waits for a device only if it has taken a copy.
    [[nodiscard]] verdict settle(const parameter_update<Backend>& update) {
        if (!before_) return take_alarm() ? verdict::partial_update : verdict::accepted;
        const auto copy = std::move(*before_);
        before_.reset();
        static_cast<void>(flat_values(*update.parameters)); // waits on each site
        if (!take_alarm()) return verdict::accepted;
        update.memory->put_back(copy, *update.parameters);
        return verdict::bad_update;
    }

    /// Whether an update that has ended since the last call has met a value that is not finite.
    [[nodiscard]] bool take_alarm() {
        volatile std::uint32_t& word = *word_;
        if (word == 0) return false;
        word = 0;
        return true;
    }

private:
    decltype(kernels_of(std::declval<const Backend&>()).make_word()) word_;
    std::optional<learned<typename Backend::scalar>> before_;
};

/// The sum of the absolute values of all the tensors. On a device it waits.
template <class Backend>
double magnitude_of(const tensor_storage<Backend>& tensors, Backend& home) {
    double sum = 0;
    for (std::size_t site = 0; site < tensors.graph->site_count(); ++site)
        sum += magnitude_of(kernels_of(site == 0 ? home : tensors.backend_at(site)),
                            tensors.whole(site));
    return sum;
}

/// The Euclidean norm, which is not finite if any value is not. On a device it waits. Given
/// controls, it is that of what an optimiser trains: no frozen layer, and no statistic.
template <class Backend>
// NOLINTNEXTLINE(misc-no-recursion): at most once
double norm_of(const tensor_storage<Backend>& tensors, Backend& home, const controls* set = nullptr,
               double unit = 1) {
    double squares = 0;
    for (std::size_t site = 0; site < tensors.graph->site_count(); ++site) {
        auto& kernels = kernels_of(site == 0 ? home : tensors.backend_at(site));
        auto&& totals = kernels.spare_totals();
        for (const tensor_slot& slot : tensors.graph->slots) {
            const bool counts = set == nullptr || (set->trains(slot.layer) &&
                                                   slot.declared.role != parameter_role::statistic);
            if (slot.site != site || !counts) continue;
            const auto values = tensors.view(slot) * (1 / unit);
            kernels.reduce_rows(
                slot.declared.shape,
                expr::program(assign(expr::row_variable<0>, row_sum(values * values))), totals);
        }
        squares += kernels.take(totals)[0];
    }
    // The squares of large floats overflow, so it tries once more in a larger unit.
    return !is_finite(squares) && unit == 1 ? norm_of(tensors, home, set, 0x1p80)
                                            : std::sqrt(squares) * unit;
}

/// What an error says of an update with either verdict.
inline const char* update_fault(verdict outcome) {
    return outcome == verdict::bad_update
               ? "the update is not finite, so the model was not updated"
               : "the update is not finite in places, where the model kept its values";
}

} // namespace nnet::detail
