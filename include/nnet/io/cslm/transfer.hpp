// Moves parameters between a model and a file, whose weights have a row for each input.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/cslm/building.hpp"
#include "nnet/io/cslm/machine.hpp"
#include "nnet/io/cslm/matching.hpp"
#include "nnet/io/cslm/options.hpp"
#include "nnet/io/cslm/translation.hpp"
#include "nnet/io/layer_names.hpp"
#include "nnet/network/model.hpp"

namespace nnet::detail::mach {

/// Calls `visit(index)` for each value of a set in turn, with its index in `tensor_set::flat`. It
/// stops before the biases of a layer that has none.
void for_each_value(const layout& network, std::span<const std::size_t> offsets, const place& where,
                    const auto& visit) {
    const auto tensors = offsets.subspan(network.rooms[where.layer].first_slot + where.tensor);
    const auto [inputs, outputs] = where.size;
    if (network.wired[where.layer].traits.kind == layer_kind::lookup) {
        for (std::size_t i = 0; i < where.size.size(); ++i) visit(tensors[0] + i);
        return;
    }
    for (std::size_t in = 0; in < inputs; ++in)
        for (std::size_t out = 0; out < outputs; ++out)
            visit(tensors[0] + (where.first_row + out) * inputs + in);
    if (network.slots_of(where.layer).size() > 1)
        for (std::size_t out = 0; out < outputs; ++out) visit(tensors[1] + where.first_row + out);
}

template <class T>
model_file file_from(const layout& network, std::span<const role> roles, std::span<const T> flat,
                     const cslm::properties& properties) {
    translation machines = translator::translate(network, roles);
    model_file file{std::move(machines.root), {}, properties};
    const std::vector<std::size_t> offsets = flat_offsets(network);
    for (const place& where : machines.places) {
        const bool table = roles[where.layer] == role::embedding;
        auto next =
            file.sets.emplace_back(where.size.size() + (table ? 0 : where.size.columns)).begin();
        for_each_value(network, offsets, where, [&](std::size_t index) {
            if (!(std::abs(flat[index]) <= std::numeric_limits<float>::max()))
                fail<non_finite_error>(network.title(where.layer),
                                       ": expected parameters that are finite as floats, found ",
                                       flat[index]);
            *next++ = static_cast<float>(flat[index]);
        });
    }
    return file;
}

/// Throws unless the file holds this network, before it allocates room for the parameters.
template <class T>
std::vector<T> flat_from(const model_file& file, const layout& network,
                         std::span<const role> roles) {
    const translation machines = translator::translate(network, roles);
    matching{network, machines.root, file.root}.check_sharing();
    std::vector<T> flat(network.parameter_count);
    const std::vector<std::size_t> offsets = flat_offsets(network);
    for (std::size_t set = 0; const place& where : machines.places) {
        const std::vector<float>& values = file.sets[set++];
        auto next = values.begin();
        for_each_value(network, offsets, where, [&](std::size_t index) { flat[index] = *next++; });
        for (; next != values.end(); ++next)
            if (*next != 0)
                fail<file_error>(network.title(where.layer),
                                 ": the network has no bias, the file has one that is not zero");
    }
    return flat;
}

template <class Objects>
std::vector<role> roles_of(const Objects& layers) {
    std::vector<role> roles;
    for_each_layer(layers, [&]<class Layer>(std::size_t /*index*/, const Layer& /*layer*/) {
        roles.push_back(role_of<Layer>);
    });
    return roles;
}

template <class Model>
model_file to_file(const Model& model, const cslm::properties& properties) {
    return file_from<typename Model::scalar>(*inside(model.parameters()).layout,
                                             roles_of(inside(model).layers),
                                             model.parameters().flat(), properties);
}

/// Every check comes before the first change.
template <class Model>
cslm::properties restore(Model& model, model_file file) {
    model.parameters().set_flat(flat_from<typename Model::scalar>(
        file, *inside(model.parameters()).layout, roles_of(inside(model).layers)));
    return std::move(file.properties);
}

template <class Model>
Model from_file(model_file file, const cslm::load_options& options,
                const typename Model::backend_type& backend) {
    using network = typename Model::network_type;
    using traits = network_traits<network>;
    const auto build = [&](const auto& given, const layout& made, std::span<const role> roles) {
        const auto flat = flat_from<typename Model::scalar>(file, made, roles);
        file.sets.clear();
        Model model{options.seed, given, backend};
        model.parameters().set_flat(flat);
        if (options.properties != nullptr) *options.properties = std::move(file.properties);
        return model;
    };
    add_class_sizes(file.root, options.class_sizes);
    if constexpr (traits::typed) {
        if (!options.dropout.empty())
            fail("dropout: a typed network has its own; change the rate with set_dropout_rate");
        traits::check();
        const std::vector<role> roles = roles_of(typename traits::objects{});
        const widths given =
            widths_in(file.root, traits::rules, names_of(typename traits::layers{}), roles);
        return build(given, *make_layout<network>(given), roles);
    } else {
        add_dropout(file.root, options.dropout);
        const blueprint<network> plan = builder<network>::build(file);
        return build(plan, *inside(plan).make_layout(), roles_of(inside(plan).layers));
    }
}

} // namespace nnet::detail::mach
