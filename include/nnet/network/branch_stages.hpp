// The stages that cut a value into slices and join branches again, forward and backward.
#pragma once

#include <cstddef>

#include "nnet/expr/program.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/network/frame.hpp"

namespace nnet::detail {

/// `to (+)= factor from`.
template <class Backend, class T = typename Backend::scalar>
[[gnu::noinline]] void transfer(const frame<Backend>& here, matrix_view<T> to,
                                matrix_view<const T> from, bool adds, double factor = 1) {
    if (adds)
        here.kernels().map(to.shape(), add_to(to, factor * from));
    else
        here.kernels().map(to.shape(), assign(to, factor * from));
}

/// A gradient to which a layer adds some columns, or none. It starts as zeros.
template <class Backend>
auto partial_input_gradient(const frame<Backend>& here, std::size_t layer) {
    const auto whole = here.input_gradient(layer);
    if (!here.flow().add_term(here.source(layer), here.site))
        here.kernels().map(whole.shape(), assign(whole, expr::zero));
    return whole;
}

inline column_block slice_of(const wired_layer& slice) {
    return {0, slice.column, slice.widths.output};
}

template <class Backend>
void forward_slice(const frame<Backend>& here, std::size_t layer) {
    transfer(here, here.value(layer + 1), slice_of(here.network().wired[layer])(here.input(layer)),
             false);
}

template <class Backend>
void backward_slice(const frame<Backend>& here, std::size_t layer) {
    if (!here.flow().wants(here.source(layer))) return;
    transfer(here, slice_of(here.network().wired[layer])(partial_input_gradient(here, layer)),
             here.read_gradient(layer + 1), true);
}

/// Calls `visit(source, block, factor)`: the join's output holds `factor` times the source, in the
/// columns of `block`.
inline void for_each_branch(const layout& network, std::size_t join, const auto& visit) {
    const layer_kind kind = network.wired[join].traits.kind;
    const auto& sources = network.layers[join].sources;
    const double factor = kind == layer_kind::mean ? 1 / static_cast<double>(sources.size()) : 1;
    for (std::size_t index = 0, first = 0; index < sources.size(); ++index) {
        visit(sources[index], column_block{index, first, network.width(sources[index])}, factor);
        if (kind == layer_kind::concat) first += network.width(sources[index]);
    }
}

template <class Backend>
void forward_join(const frame<Backend>& here, std::size_t layer) {
    for_each_branch(here.network(), layer,
                    [&](std::size_t source, column_block block, double factor) {
                        transfer(here, block(here.value(layer + 1)), here.read(source),
                                 block.index > 0 && block.first == 0, factor);
                    });
}

template <class Backend>
void backward_join(const frame<Backend>& here, std::size_t layer) {
    for_each_branch(
        here.network(), layer, [&](std::size_t source, column_block block, double factor) {
            if (here.flow().wants(source))
                transfer(here, here.gradient(source), block(here.read_gradient(layer + 1)),
                         here.flow().add_term(source, here.site), factor);
        });
}

} // namespace nnet::detail
