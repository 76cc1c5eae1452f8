// Shuffles data that lives on the device, without bringing it or its order to the host.
#pragma once

#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/system/cuda/execution_policy.h>
#include <thrust/tabulate.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nnet/backend/cuda/map_kernels.hpp"
#include "nnet/backend/cuda/memory.hpp"
#include "nnet/backend/cuda/queue.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"

namespace nnet::detail::gpu {

struct key_of_row {
    random_key key;
    NNET_KERNEL_INLINE std::uint64_t operator()(std::size_t row) const { return key[row].bits; }
};

/// The statement `to[row] = from[order[row]]`.
template <class To, class From>
struct row_copy {
    static constexpr unsigned features = feature::none;
    matrix_view<To> to;
    matrix_view<From> from;
    const std::size_t* order;

    NNET_KERNEL_INLINE void operator()(const cursor<scalar_lanes<float>>& here) const {
        to(here.row, here.lanes.column) = static_cast<To>(from(order[here.row], here.lanes.column));
    }
};

class row_gatherer {
public:
    /// Sorts as `random_order` does, so a model sees the same batches on every backend.
    void shuffle(const cuda_options& where, std::size_t rows, random_key key) {
        if (order_.size() != rows) order_ = {where, rows};
        device_buffer<std::uint64_t> keys{where, rows};
        const thrust::device_ptr<std::uint64_t> first_key{keys.data()};
        const thrust::device_ptr<std::size_t> first_row{order_.data()};
        const auto count = static_cast<std::ptrdiff_t>(rows);
        with_thrust(where.device, [&] {
            thrust::tabulate(thrust::cuda::par.on(where.stream), first_key, first_key + count,
                             key_of_row{key});
            thrust::sequence(thrust::cuda::par.on(where.stream), first_row, first_row + count);
            thrust::sort_by_key(thrust::cuda::par.on(where.stream), first_key, first_key + count,
                                first_row);
        });
    }

    /// `count` rows of the order, from `first` on. Each of a batch's arrays has its own `array`.
    template <class To, class From>
    matrix_view<const To> gather(queue& stream, matrix_view<From> from, std::size_t first,
                                 std::size_t count, std::size_t array) {
        if (arrays_.size() <= array) arrays_.resize(array + 1);
        const matrix_view to{arrays_[array].get<To>(stream.where(), count * from.columns()), count,
                             from.columns()};
        launch_map(stream, {}, to.shape(), row_copy<To, From>{to, from, order_.data() + first});
        return to;
    }

private:
    device_buffer<std::size_t> order_;
    std::vector<scratch_buffer> arrays_;
};

} // namespace nnet::detail::gpu
