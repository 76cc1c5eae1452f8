// Edits of a model's layers. Each makes a new model, and leaves the old ones as they are.
//
// The layers that are taken over keep their parameters, settings and training options. New ones
// start from the first model's seed. A typed model takes layer numbers as template arguments and
// gives a model of another type; a `runtime` model takes them as ordinary arguments.
#pragma once

#include <cstddef>
#include <utility>

#include "nnet/model/edit/assembly.hpp" // IWYU pragma: export
#include "nnet/network/blueprint.hpp"

namespace nnet {

/// `Count` layers from `First` on, as a model.
template <std::size_t First, std::size_t Count, detail::typed_model Model>
[[nodiscard]] auto take_layers(const Model& from) {
    return detail::assemble<only_layers<typename Model::network_type, First, Count>>(
        from, detail::graph_of(from).shape_of(First),
        detail::typed_run<Model, First, Count>{&from});
}

template <detail::runtime_model Model>
[[nodiscard]] Model take_layers(const Model& from, std::size_t first, std::size_t count) {
    detail::check_run(detail::graph_of(from), first, count);
    return detail::assemble(from, detail::graph_of(from).shape_of(first), {{&from, first, count}});
}

/// Without the first layers, a model takes the input that the next one had.
template <std::size_t First, std::size_t Count = 1, detail::typed_model Model>
[[nodiscard]] auto remove_layers(const Model& from) {
    return detail::replaced<First, Count>(from);
}

template <detail::runtime_model Model>
[[nodiscard]] Model remove_layers(const Model& from, std::size_t first, std::size_t count = 1) {
    return detail::replaced(from, first, count, {});
}

/// Puts new parts in place of `Count` layers, or with a `Count` of 0, before layer `First`.
/// `new_widths` are the parts' own `dynamic` ones.
template <std::size_t First, std::size_t Count, class... Parts, detail::typed_model Model>
[[nodiscard]] auto replace_layers(const Model& from, const widths& new_widths = {}) {
    return detail::replaced<First, Count, Parts...>(
        from, detail::new_parts<Parts...>{detail::graph_of(from).shape_of(First), new_widths});
}

template <detail::runtime_model Model>
[[nodiscard]] Model replace_layers(const Model& from, std::size_t first, std::size_t count,
                                   const blueprint<typename Model::network_type>& parts) {
    return detail::replaced(from, first, count, {.parts = &parts});
}

template <class... Parts, detail::typed_model Model>
[[nodiscard]] auto append_layers(const Model& from, const widths& new_widths = {}) {
    return replace_layers<Model::layer_count(), 0, Parts...>(from, new_widths);
}

template <detail::runtime_model Model>
[[nodiscard]] Model append_layers(const Model& from,
                                  const blueprint<typename Model::network_type>& parts) {
    return replace_layers(from, from.layers().size(), 0, parts);
}

/// Puts all of `other` in place of `Count` layers. Returns the new model, and one of the layers
/// that came out.
template <std::size_t First, std::size_t Count, detail::typed_model Model,
          detail::typed_model Other>
[[nodiscard]] auto swap_layers(const Model& from, const Other& other) {
    detail::check_joint(detail::graph_of(from).shape_of(First), detail::graph_of(other));
    detail::check_names_apart(detail::graph_of(from), detail::graph_of(other));
    return std::pair{
        detail::replaced<First, Count, detail::from_on<typename Other::network_type, 0>>(
            from, detail::typed_run<Other, 0, Other::layer_count()>{&other}),
        take_layers<First, Count>(from)};
}

template <detail::runtime_model Model>
[[nodiscard]] std::pair<Model, Model> swap_layers(const Model& from, std::size_t first,
                                                  std::size_t count, const Model& other) {
    Model out = take_layers(from, first, count);
    detail::check_joint(detail::graph_of(out).shape_of(0), detail::graph_of(other));
    detail::check_names_apart(detail::graph_of(from), detail::graph_of(other));
    return {detail::replaced(from, first, count, {&other, 0, other.layers().size()}),
            std::move(out)};
}

/// `second` after `first`.
template <detail::typed_model Model, detail::typed_model Other>
[[nodiscard]] auto concatenate(const Model& first, const Other& second) {
    detail::check_joint(detail::output_shape(first), detail::graph_of(second));
    return detail::replaced<Model::layer_count(), 0,
                            detail::from_on<typename Other::network_type, 0>>(
        first, detail::typed_run<Other, 0, Other::layer_count()>{&second});
}

template <detail::runtime_model Model>
[[nodiscard]] Model concatenate(const Model& first, const Model& second) {
    detail::check_joint(detail::output_shape(first), detail::graph_of(second));
    return detail::replaced(first, first.layers().size(), 0, {&second, 0, second.layers().size()});
}

} // namespace nnet
