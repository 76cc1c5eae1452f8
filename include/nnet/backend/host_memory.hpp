// The memory primitives of backends whose kernels run on the host.
#pragma once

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

    static buffer allocate(std::size_t count) { return buffer(count); }
    static void upload(matrix_view<T> to, matrix_view<const T> from) { copy_elements(to, from); }
    static void download(matrix_view<T> to, matrix_view<const T> from) { copy_elements(to, from); }

    static totals make_totals() { return {}; }

    /// Reads the totals and sets them to zero.
    static tally_values take(totals& sums) { return std::exchange(sums, {}); }

    template <class Value>
    static void add(totals& sums, const Value* values) {
        for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<double>(values[i]);
    }
};

} // namespace nnet::detail
