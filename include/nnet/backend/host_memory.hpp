// What surrounds the kernels of a backend that runs on the host. Most of it is trivial there, and
// exists for backends with memory of their own, which work ahead of the caller.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "nnet/backend/backend.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet::detail {

template <class T>
struct host_memory {
    using scalar = T;
    using buffer = aligned_buffer<T>;
    using totals = tally_values;
    struct gatherer {};
    static constexpr bool is_device = false;

    static buffer allocate(std::size_t count) { return buffer(count); }
    static void upload(matrix_view<T> to, matrix_view<const T> from) { copy_elements(to, from); }
    static void download(matrix_view<T> to, matrix_view<const T> from) { copy_elements(to, from); }

    /// The caller's rows, where kernels can read them until the next `enter`.
    template <class Element>
    static matrix_view<const Element> receive(matrix_view<const Element> rows) {
        return rows;
    }

    /// A result, in the same kind of memory as `like`. It lasts until that box is used again.
    static matrix_view<const T> deliver(matrix_view<const T> result, const void* /*like*/,
                                        std::size_t /*box*/) {
        return result;
    }

    /// The caller's view if kernels can write it, or else memory to `download` from.
    static matrix_view<T> stand_in(matrix_view<T> view) { return view; }

    /// Runs the kernels of one step, which are much the same from one step to the next.
    static void replay(const auto& work) { work(); }

    static totals make_totals() { return {}; }
    static totals spare_totals() { return {}; }

    /// Reads the totals and sets them to zero.
    static tally_values take(totals& sums) { return std::exchange(sums, {}); }

    /// Moves a step's totals to the running ones. If they are not finite, the step must make no
    /// update: this returns false, or a device skips it and tells `take_fault` later.
    static bool accept(totals& step, totals& running) {
        const tally_values sums = take(step);
        if (!std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); })) return false;
        add(running, sums.data());
        return true;
    }

    static step_fault take_fault(totals& /*running*/) { return {}; }

    template <class Value>
    static void add(totals& sums, const Value* values) {
        for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<double>(values[i]);
    }
};

} // namespace nnet::detail
