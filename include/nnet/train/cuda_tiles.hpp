// Narrow networks on CUDA.
#pragma once

#include "nnet/backend/cuda/cuda.hpp"
#include "nnet/train/tiles.hpp"

namespace nnet::detail {

template <class Objective>
class tiled_gradient<Objective, cuda> {
public:
    static bool suits(const typename Objective::model_type&, const cuda&, std::size_t) {
        return false;
    }
    tiled_gradient(const shared_layout& layout, const cuda& backend, std::size_t)
        : gradient_{layout, backend} {}
    static bool takes(std::size_t) { return true; }
    [[nodiscard]] std::size_t tile_rows() const { return 0; }
    template <class Batch>
    const tensor_storage<cuda>& compute(const Objective&, const Batch&, cuda&,
                                        gpu::cuda_kernels::totals&) {
        return gradient_;
    }

private:
    tensor_storage<cuda> gradient_;
};

} // namespace nnet::detail
