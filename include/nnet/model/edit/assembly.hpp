// Puts a model together from runs of other models' layers and from new ones.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/model/edit/heads.hpp"
#include "nnet/model/edit/layer_ranges.hpp"
#include "nnet/model/model.hpp"
#include "nnet/network/blueprint.hpp"

namespace nnet {

/// `Network` with `Parts` in place of `Count` layers from `First` on.
template <class Network, std::size_t First, std::size_t Count, class... Parts>
using with_layers = detail::written_out<
    typename detail::input_before<Network, First == 0 && sizeof...(Parts) == 0 ? Count : 0>::type,
    detail::between<Network, 0, First>, Parts..., detail::from_on<Network, First + Count>>;

/// `Count` layers of `Network` from `First` on, as a network.
template <class Network, std::size_t First, std::size_t Count>
using only_layers = detail::written_out<typename detail::input_before<Network, First>::type,
                                        detail::between<Network, First, Count>>;

namespace detail {

/// Copies the parameters and options of a run of layers, and the heads if both runs end in them.
template <class To, class From>
void take_over(To& to, std::size_t to_first, const From& from, std::size_t first,
               std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
        const layer_info& old = from.layers()[first + i];
        const layer_info& now = to.layers()[to_first + i];
        if (now.parameters.empty()) continue;
        if (now.widths != old.widths)
            fail(graph_of(from).title(first + i), " has parameters for ", old.widths.input,
                 " inputs, but the edit gives it ", now.widths.input);
        if (now.owner < to_first && old.owner >= first)
            fail(graph_of(from).title(first + i),
                 " would share the parameters of another model's "
                 "layer; give the two models' nnet::shared parts different numbers");
        for (const parameter& tensor : old.parameters)
            to.parameters().set(to_first + i, tensor.name,
                                from.parameters().get(first + i, tensor.name));
        to.set_training(to_first + i, from.training(first + i));
    }
    if (count > 0 && first + count == from.layers().size() &&
        to_first + count == to.layers().size())
        keep_heads(to, from, dynamic);
}

/// A run of a typed model's layers.
template <class Model, std::size_t First, std::size_t Count>
struct typed_run {
    static constexpr std::size_t count = Count;
    const Model* from;

    [[nodiscard]] std::span<const layer_info> layers() const {
        return from->layers().subspan(First, Count);
    }

    template <std::size_t ToFirst>
    void copy_to(auto& to) const {
        for_each_index<Count>([&](auto index) {
            at<ToFirst + decltype(index)::value>(inside(to).layers) =
                at<First + decltype(index)::value>(inside(*from).layers);
        });
        take_over(to, ToFirst, *from, First, Count);
    }
};

template <class... Parts>
struct new_parts {
    static constexpr std::size_t count = layers_in<sequential<Parts...>>;
    shared_graph alone = nullptr;

    new_parts(value_shape input, widths given) {
        using traits = network_traits<sequential<image_input<dynamic, dynamic, dynamic>, Parts...>>;
        auto rules = traits::rules;
        rules[0] = input_rule(input);
        if (input.image.is_image())
            given.values.insert(given.values.begin(), {input.image.height, input.image.width});
        alone = make_graph(rules, declarers_of(typename traits::layers{}), given);
    }

    [[nodiscard]] std::span<const layer_info> layers() const { return alone->layers; }

    template <std::size_t ToFirst>
    void copy_to(auto& /*to*/) const {}
};

template <class Network, class Old, class Backend, fusion Fusion, class... Runs>
model<Network, Backend, Fusion> assemble(const model<Old, Backend, Fusion>& like, value_shape input,
                                         const Runs&... runs) {
    std::vector<layer_info> all;
    for (const std::span<const layer_info> run : {runs.layers()...})
        all.insert(all.end(), run.begin(), run.end());
    model<Network, Backend, Fusion> to{
        like.seed(), widths_for(network_traits<Network>::rules, input, all), like.backend()};
    const auto each = make_pack(runs...);
    for_each_index<sizeof...(Runs)>([&](auto run) {
        constexpr std::array counts{Runs::count...};
        constexpr std::size_t before = sum_of(layer_sizes{counts}.first(decltype(run)::value));
        at<decltype(run)::value>(each).template copy_to<before>(to);
    });
    return to;
}

/// `middle` is a run of `Parts`.
template <std::size_t First, std::size_t Count, class... Parts, class Model>
auto replaced(const Model& from, const auto&... middle) {
    constexpr std::size_t rest =
        Model::layer_count() - std::min(First + Count, Model::layer_count());
    return assemble<with_layers<typename Model::network_type, First, Count, Parts...>>(
        from, graph_of(from).shape_of(First == 0 && sizeof...(Parts) == 0 ? Count : 0),
        typed_run<Model, 0, First>{&from}, middle..., typed_run<Model, First + Count, rest>{&from});
}

value_shape output_shape(const auto& model) {
    const std::size_t width = model.output_width();
    const image_size image = model.heads()[0].image;
    return {width / image.pixels(), image};
}

inline void check_joint(value_shape given, const graph& guest) {
    if (const value_shape expected = guest.shape_of(0); given != expected)
        fail("the layers to put in expect ", expected, " inputs, but the edit gives them ", given);
}

/// A model that is put into another would take over the other's later `recall`s of the same name.
inline void check_names_apart(const graph& host, const graph& guest) {
    for (const value_name& name : guest.value_names)
        if (std::ranges::count(host.value_names, name) > 0)
            fail("both models remember a value as \"", name.view(),
                 "\"; give one of them another name");
}

/// Of a run-time model: a run of its layers, or with no model, new parts.
template <class Model>
struct runtime_run {
    const Model* from = nullptr;
    std::size_t first = 0;
    std::size_t count = 0;
    const blueprint<typename Model::network_type>* parts = nullptr;
};

template <class Model>
Model assemble(const Model& like, value_shape input,
               std::initializer_list<runtime_run<Model>> runs) {
    blueprint<typename Model::network_type> plan{input.image, input.width};
    std::vector<std::size_t> firsts;
    for (const auto& run : runs) {
        firsts.push_back(inside(plan).layers.size());
        if (run.from != nullptr)
            add_layers(inside(plan), graph_of(*run.from), inside(*run.from).layers, run.first,
                       run.count);
        if (run.parts != nullptr) plan.add(*run.parts);
    }
    Model to{like.seed(), plan, like.backend()};
    for (std::size_t index = 0; const auto& run : runs) {
        if (run.from != nullptr) take_over(to, firsts[index], *run.from, run.first, run.count);
        ++index;
    }
    return to;
}

inline void check_run(const graph& network, std::size_t first, std::size_t count) {
    if (first > network.layers.size() || count > network.layers.size() - first)
        fail("asked for ", count, " layers from ", first, " on, but the network has ",
             network.layers.size());
}

template <class Model>
Model replaced(const Model& from, std::size_t first, std::size_t count, runtime_run<Model> middle) {
    check_run(graph_of(from), first, count);
    const bool removes = middle.from == nullptr && middle.parts == nullptr;
    return assemble(
        from, graph_of(from).shape_of(first == 0 && removes ? count : 0),
        {{&from, 0, first}, middle, {&from, first + count, from.layers().size() - first - count}});
}

template <class Model>
concept typed_model = network_traits<typename Model::network_type>::typed;

template <class Model>
concept runtime_model = !network_traits<typename Model::network_type>::typed;

} // namespace detail

} // namespace nnet
