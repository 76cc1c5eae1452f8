// Moves structure, settings and parameters between models and lists of parts.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/nnet1/checks.hpp"
#include "nnet/io/kaldi/nnet1/matching.hpp"
#include "nnet/io/kaldi/nnet1/parts.hpp"
#include "nnet/io/kaldi/nnet1/roles.hpp"
#include "nnet/io/layer_names.hpp"
#include "nnet/model/model.hpp"
#include "nnet/network/blueprint.hpp"

namespace nnet::detail::net1 {

/// What the types and the objects of layers tell.
template <class Objects>
parts layers_in(const Objects& objects) {
    parts layers;
    for_each_layer(objects, [&]<class Layer>(std::size_t /*index*/, const Layer& layer) {
        part& one = layers.emplace_back();
        one.what = role_of<Layer>;
        one.name = name_of<Layer>();
        one.built_in = is_built_in<Layer>;
        one.joins = rule_of<Layer>.traits.joins();
        for (const auto& setting : settings_of<Layer>())
            one.settings.push_back(layer.*setting.value);
    });
    return layers;
}

inline parts with_marks(parts layers, std::span<const part_kind> structure) {
    parts all;
    for (std::size_t index = 0; const part_kind mark : structure) {
        if (is_named(mark)) fail("Kaldi's networks have no remember or recall");
        all.push_back(mark == part_kind::layer ? std::move(layers[index]) : part{.mark = mark});
        if (all.back().is_layer())
            all.back().place = text("layer ", index++, " (", all.back().name, ')');
    }
    return all;
}

/// As much as a network type tells without its `dynamic` widths.
inline parts sketch(parts layers, std::span<const part_rule> rules) {
    const wiring wired = wire(rules, {});
    for (std::size_t i = 0; i < layers.size(); ++i) {
        layers[i].widths = wired.layers[i].widths;
        layers[i].sizes.assign(wired.sizes[i].begin(), wired.sizes[i].end());
    }
    return with_marks(std::move(layers), structure_of(rules));
}

template <class Model>
parts parts_of(const Model& model) {
    if (graph_of(model).has_images) fail("Kaldi's networks have no images");
    parts layers = layers_in(inside(model).layers);
    for (std::size_t i = 0; const layer_info& info : model.layers()) {
        part& one = layers[i];
        one.widths = info.widths;
        one.sizes = info.sizes;
        one.training = model.training(i);
        for (const parameter& tensor : info.parameters)
            one.tensors.emplace_back(model.parameters().get(i, tensor.name).view());
        ++i;
    }
    return with_marks(std::move(layers), inside(model.parameters()).graph->structure);
}

/// Throws, before any change, if layers that share their parameters are given different ones.
template <class Model>
void set_tensors(Model& model, const parts& layers) {
    std::vector<typename Model::scalar> flat;
    flat.reserve(model.parameter_count());
    for (std::size_t i = 0; i < layers.size(); ++i) {
        if (const std::size_t owner = model.layers()[i].owner; owner == i)
            for (const matrix<>& tensor : layers[i].tensors)
                flat.insert(flat.end(), tensor.flat().begin(), tensor.flat().end());
        else if (layers[i].tensors != layers[owner].tensors)
            fail<file_error>("layers ", owner, " and ", i, " share their parameters, but those of ",
                             layers[owner].place, " and ", layers[i].place, " differ");
    }
    model.parameters().set_flat(flat);
}

template <class Model>
void set_options(Model& model, const parts& layers) {
    for_each_layer(inside(model).layers, [&]<class Layer>(std::size_t index, Layer& layer) {
        const float* value = layers[index].settings.data();
        for (const auto& setting : settings_of<Layer>()) layer.*setting.value = *value++;
        check_layer(*inside(model.parameters()).graph, index, layer);
    });
    for (std::size_t i = 0; i < layers.size(); ++i) model.set_training(i, layers[i].training);
}

/// Adds a layer if its type can stand for the part with any widths.
template <class Layer, class Network>
bool add_as(blueprint_parts<Network>& plan, const part& one) {
    constexpr part_rule rule = rule_of<Layer>;
    constexpr bool open = rule.gives.value_or(dynamic) == dynamic &&
                          std::ranges::count(rule.sizes, dynamic) == std::ssize(rule.sizes);
    if (!open || !is_built_in<Layer> || !one.is(role_of<Layer>, name_of<Layer>())) return false;
    plan.add_layer(Layer{}, widths_for(std::span{&rule_of<Layer>, 1}, {}, &one));
    return true;
}

template <class... Layers>
blueprint<runtime<Layers...>> blueprint_for(const parts& file, std::size_t inputs,
                                            std::type_identity<runtime<Layers...>> /*list*/) {
    blueprint<runtime<Layers...>> whole{inputs};
    auto& plan = inside(whole);
    for (const part& one : file) {
        if (!one.is_layer())
            plan.add_mark(one.mark);
        else if (!((add_as<Layers>(plan, one) || ...) || add_as<slice<dynamic>>(plan, one) ||
                   add_as<concat_join>(plan, one)))
            fail<file_error>(one.place, " needs a layer that the network does not list");
    }
    return whole;
}

/// Leaves in `file` the part for each layer of the new model.
template <class Model>
Model make_model(parts& file, std::size_t inputs, seed origin,
                 const typename Model::backend_type& backend) {
    using network = typename Model::network_type;
    using traits = network_traits<network>;
    const auto build = [&](const auto& plan) {
        Model model{origin, plan, backend};
        set_tensors(model, file);
        set_options(model, file);
        return model;
    };
    if constexpr (traits::typed) {
        traits::check();
        file = match(sketch(layers_in(typename traits::objects{}), traits::rules), std::move(file));
        return build(widths_for(traits::rules, {inputs}, file));
    } else {
        const auto plan = blueprint_for(file, inputs, std::type_identity<network>{});
        std::erase_if(file, [](const part& one) { return !one.is_layer(); });
        return build(plan);
    }
}

} // namespace nnet::detail::net1
