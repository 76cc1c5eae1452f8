// The sinks that discard parameter gradients or add them up. `updater` has the one that applies
// them.
#pragma once

#include <cstddef>

#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/network/controls.hpp"
#include "nnet/network/tensor_set.hpp"

namespace nnet::detail {

struct discard_sink {
    static bool trains(std::size_t /*layer*/) { return false; }
    static void take(const tensor_slot& /*slot*/, const auto& /*compute*/) {}
    static void take_layer(std::size_t /*layer*/, const auto& /*add*/) {}
};

template <class Backend>
struct gradient_sink {
    tensor_storage<Backend>* gradient;
    const controls* set = nullptr; ///< If given, frozen layers are left out.

    [[nodiscard]] bool trains(std::size_t layer) const {
        return set == nullptr || set->trains(layer);
    }

    void take(const tensor_slot& slot, const auto& compute) const {
        compute(add_to(gradient->view(slot), expr::result));
    }
    void take_layer(std::size_t layer, const auto& add) const { add(gradient->of_layer(layer)); }
};

/// Replaces the gradient, so that only shared tensors, which have several terms, are cleared first.
template <class Backend, bool MayShare>
struct fresh_gradient_sink : gradient_sink<Backend> {
    Backend* backend;

    fresh_gradient_sink(gradient_sink<Backend> sums, Backend* home)
        : gradient_sink<Backend>{sums}, backend{home} {
        if constexpr (MayShare)
            for (const tensor_slot& slot : this->gradient->layout->slots)
                if (slot.users > 1 && !slot.looked_up) clear(slot, this->gradient->view(slot));
    }

    void take(const tensor_slot& slot, const auto& compute) const {
        if constexpr (MayShare)
            if (slot.users > 1) return gradient_sink<Backend>::take(slot, compute);
        compute(assign(this->gradient->view(slot), expr::result));
    }

    void take_layer(std::size_t layer, const auto& add) const {
        const auto views = this->gradient->of_layer(layer);
        if (views.slots[0].users == 1) clear(views.slots[0], views.whole());
        add(views);
    }

private:
    void clear(const tensor_slot& slot, matrix_view<typename Backend::scalar> values) const {
        kernels_of(slot.site == 0 ? *backend : this->gradient->backend_at(slot.site))
            .map(values.shape(), assign(values, expr::zero));
    }
};

} // namespace nnet::detail
