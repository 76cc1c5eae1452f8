// The sinks that discard parameter gradients or add them up. `updater` has the one that applies
// them.
#pragma once

#include <cstddef>
#include <span>

#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/network/tensor_set.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet::detail {

struct discard_sink {
    static bool trains(std::size_t /*layer*/) { return false; }
    static void take(const tensor_slot& /*slot*/, const auto& /*compute*/) {}
    static void take_layer(std::size_t /*layer*/, const auto& /*add*/) {}
};

template <class Backend>
struct gradient_sink {
    tensor_storage<Backend>* gradient;
    std::span<const training_options> options = {}; ///< If given, frozen layers are left out.

    [[nodiscard]] bool trains(std::size_t layer) const {
        return options.empty() || !options[layer].frozen;
    }

    void take(const tensor_slot& slot, const auto& compute) const {
        compute(add_to(gradient->view(slot), expr::result));
    }

    void take_layer(std::size_t layer, const auto& add) const { add(gradient->of_layer(layer)); }
};

/// Replaces the gradient, which therefore need not be cleared first.
template <class Backend>
struct fresh_gradient_sink : gradient_sink<Backend> {
    Backend* backend;

    void take(const tensor_slot& slot, const auto& compute) const {
        compute(assign(this->gradient->view(slot), expr::result));
    }

    void take_layer(std::size_t layer, const auto& add) const {
        const auto views = this->gradient->of_layer(layer);
        const auto all = views.whole();
        kernels_of(*backend).map(all.shape(), assign(all, expr::zero));
        add(views);
    }
};

} // namespace nnet::detail
