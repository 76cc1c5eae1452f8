// What becomes of the parameters' gradients in backward: they are dropped, summed or applied.
#pragma once

#include <cstddef>
#include <span>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/exec/update.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/tensor_set.hpp"

namespace nnet::detail {

/// Hears of each tensor whose gradient is complete, while backward goes on.
class gradient_listener {
public:
    gradient_listener() = default;
    gradient_listener(const gradient_listener&) = delete;
    gradient_listener& operator=(const gradient_listener&) = delete;
    virtual ~gradient_listener() = default;

    virtual void ready(const tensor_slot& slot) = 0;
};

/// One term of a tensor's gradient.
struct gradient_term {
    const tensor_slot* slot;
    std::size_t index; ///< Of that slot.
    bool follows_others;
    bool is_last;
};

/// With neither `sums` nor `update` it wants no gradient. With both, `update` takes only the
/// tensors of which a step changes some rows. With `update` alone, no tensor may have several
/// terms.
template <class Backend>
struct gradient_consumer {
    using scalar = typename Backend::scalar;
    using kernels = kernels_type<Backend>;
    using view = matrix_view<const scalar>;

    tensor_storage<Backend>* sums = nullptr;
    const controls* set = nullptr; ///< If given, frozen layers are left out.
    gradient_listener* listener = nullptr;
    bool replaces = false; ///< The sums are set, and not added to.
    const parameter_update<Backend>* update = nullptr;
    scalar* scratch = nullptr; ///< For `update`: room for what a custom op's gradients need.
    flags* updated =
        nullptr; ///< For `update`: it sets the flag of each slot that it takes by rows.

    [[nodiscard]] bool trains(std::size_t layer) const {
        return (sums != nullptr || update != nullptr) && (set == nullptr || set->trains(layer));
    }

    /// `compute(epilogue)` hands the term to that program.
    void take(const gradient_term& term, const auto& compute) const {
        take_whole(term,
                   [&](matrix_view<scalar> to, bool adding) { compute(store_result(to, adding)); });
    }

    /// `compute(to, adds)` sets all of that tensor to the term, or adds the term to it.
    void take_whole(const gradient_term& term, const auto& compute) const {
        const shape size = term.slot->declared.shape;
        const matrix_view<scalar> to = sums != nullptr
                                           ? sums->view(*term.slot)
                                           : matrix_view{scratch, size.rows, size.columns};
        compute(to, adds(term));
        if (sums != nullptr) return announce(term);
        update->apply({term.slot, 1}, [to](const tensor_slot& /*slot*/) { return view{to}; });
    }

    [[NNET_NOINLINE]] void take_product(kernels& on, const gradient_term& term, factor<scalar> a,
                                        factor<scalar> b) const {
        if (sums == nullptr) {
            update->optimiser->multiply(*update, on, *term.slot, a, b);
            return update->limit_norm(*term.slot);
        }
        on.multiply(a, b, store_result(sums->view(*term.slot), adds(term)));
        announce(term);
    }

    [[NNET_NOINLINE]] void take_column_sums(kernels& on, const gradient_term& term,
                                            view terms) const {
        if (sums == nullptr) return update->optimiser->sum_columns(*update, on, *term.slot, terms);
        on.sum_columns(terms.shape(), as_tree(terms),
                       store_result(sums->view(*term.slot), adds(term)));
        announce(term);
    }

    /// The rows of `ids`, as `scatter` makes them. If they are `all_terms`, an update leaves the
    /// other rows as they are.
    void take_rows(kernels& on, const gradient_term& term, bool all_terms, view ids,
                   const auto& rows) const {
        const tensor_slot& slot = *term.slot;
        if (update != nullptr && all_terms) {
            update->optimiser->scatter(*update, on, slot, ids, rows);
            (*updated)[term.index] = 1;
            return update->limit_norm(slot);
        }
        const auto to = sums->view(slot);
        if (!adds(term)) clear(on, to);
        on.scatter(ids, slot.declared.shape, rows, add_to(to, expr::result));
        announce(term);
    }

    /// `add(views)` adds the terms of all a layer's tensors, of which `first` is the first.
    void take_layer(kernels& on, const gradient_term& first,
                    function_ref<void(const tensor_views<scalar>&)> add) const {
        const std::size_t layer = first.slot->layer;
        const tensor_views<scalar> views =
            sums != nullptr ? sums->of_layer(layer)
                            : tensor_views<scalar>{scratch, update->memory->graph->slots_of(layer)};
        if (!adds(first)) clear(on, views.whole());
        add(views);
        if (sums == nullptr)
            return update->apply(views.slots, [&](const tensor_slot& slot) {
                return view{views[static_cast<std::size_t>(&slot - views.slots.data())]};
            });
        for (const tensor_slot& slot : views.slots) announce({&slot, 0, true, first.is_last});
    }

    /// `compute(to_sums, to_rows, to_decay)` hands on a statistic's sums and their weights.
    void take_statistic(const gradient_term& term, const auto& compute) const {
        const auto to = sums->view(*term.slot);
        const statistic_weights weights{to};
        compute(store_result(to, adds(term)), store_result(weights.rows, adds(term)),
                store_result(weights.decay, adds(term)));
        announce(term);
    }

private:
    [[nodiscard]] bool adds(const gradient_term& term) const {
        return sums != nullptr && (term.follows_others || !replaces);
    }

    static void clear(kernels& on, matrix_view<scalar> values) {
        on.map(values.shape(), assign(values, expr::zero));
    }

    void announce(const gradient_term& term) const {
        if (listener != nullptr && term.is_last) listener->ready(*term.slot);
    }
};

} // namespace nnet::detail
