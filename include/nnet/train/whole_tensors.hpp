// Arithmetic on all the tensors of a gradient or a model at once, where they lie.
#pragma once

#include <cmath>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/network/activations.hpp"
#include "nnet/network/tensor_set.hpp"

namespace nnet::detail {

/// A factor of 0 clears even values that are not finite.
template <class Backend>
void scale(activations<Backend>& memory, tensor_storage<Backend>& tensors, double factor) {
    for (std::size_t site = 0; site < memory.sites.size(); ++site) {
        auto& kernels = memory.sites[site].kernels();
        const auto all = tensors.whole(site);
        if (factor == 0)
            kernels.map(all.shape(), assign(all, expr::zero));
        else
            kernels.map(all.shape(), assign(all, all * factor));
    }
}

/// The Euclidean norm, which is not finite if any value is not. On a device it waits.
template <class Backend>
double norm_of(activations<Backend>& memory, const tensor_storage<Backend>& tensors) {
    double squares = 0;
    for (std::size_t site = 0; site < memory.sites.size(); ++site) {
        auto& kernels = memory.sites[site].kernels();
        auto&& totals = kernels.spare_totals();
        for (const tensor_slot& slot : tensors.layout->slots) {
            if (slot.site != site) continue;
            const auto values = tensors.view(slot);
            kernels.tally(values.shape(),
                          expr::program(assign(expr::row_variable<0>, row_sum(values * values))),
                          totals);
        }
        squares += kernels.take(totals)[0];
    }
    return std::sqrt(squares);
}

} // namespace nnet::detail
