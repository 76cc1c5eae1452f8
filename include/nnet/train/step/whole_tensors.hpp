// Arithmetic on all the tensors of a gradient or a model at once, where they lie.
#pragma once

#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/exec/pass_memory.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/tensor_set.hpp"

namespace nnet::detail {

/// A factor of 0 clears even values that are not finite. Given controls, it leaves out the layers
/// that do not train.
template <class Backend>
void scale(pass_memory<Backend>& memory, tensor_storage<Backend>& tensors, double factor,
           const controls* set = nullptr) {
    const auto change = [&](std::size_t site, matrix_view<typename Backend::scalar> values) {
        auto& kernels = memory.sites[site].kernels();
        if (factor == 0)
            kernels.map(values.shape(), assign(values, expr::zero));
        else
            kernels.map(values.shape(), assign(values, values * factor));
    };
    if (set == nullptr)
        for (std::size_t site = 0; site < memory.sites.size(); ++site)
            change(site, tensors.whole(site));
    else
        for (const tensor_slot& slot : tensors.graph->slots)
            if (set->trains(slot.layer)) change(slot.site, tensors.view(slot));
}

/// `sum += term`, for two whole buffers.
template <class T>
void add_whole(auto& kernels, matrix_view<T> sum, matrix_view<T> term) {
    kernels.map(sum.shape(), expr::program(assign(expr::result, term), store_result(sum, true)));
}

} // namespace nnet::detail
