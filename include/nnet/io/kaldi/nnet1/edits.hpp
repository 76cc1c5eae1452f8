// Cuts and joins descriptions. Each call throws `argument_error` rather than give an invalid one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/nnet1/checks.hpp"
#include "nnet/io/kaldi/nnet1/description.hpp"
#include "nnet/io/kaldi/nnet1/schema.hpp"

namespace nnet::kaldi::nnet1 {

[[nodiscard]] inline description concatenate(description front, description back) {
    if (front.outputs() != back.inputs())
        detail::fail("cannot join a network of ", front.outputs(), " outputs to one of ",
                     back.inputs(), " inputs");
    std::ranges::move(back.components, std::back_inserter(front.components));
    return front;
}

/// Without the `first` and the `last` so many components.
[[nodiscard]] inline description trim(description model, std::size_t first, std::size_t last) {
    auto& all = model.components;
    if (first >= all.size() || last >= all.size() - first)
        detail::fail("removing the first ", first, " and the last ", last, " of ", all.size(),
                     " components would leave none");
    all.resize(all.size() - last);
    all.erase(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(first));
    return model;
}

/// A network out of a parallel component, by default the first. Both indices count from 0, and
/// messages from 1.
[[nodiscard]] inline description branch(description model, std::size_t index,
                                        std::optional<std::size_t> component_index = {}) {
    auto& all = model.components;
    const auto first = std::ranges::find(all, kind::parallel, &component::type);
    if (first == all.end()) detail::fail("the network has no parallel component");
    const std::size_t at = component_index.value_or(first - all.begin());
    if (at >= all.size()) detail::fail("there is no component ", at + 1, " among ", all.size());
    const std::string title = detail::net1::title(at, all[at].type);
    if (all[at].type != kind::parallel) detail::fail(title, " is not parallel");
    if (index >= all[at].nested.size())
        detail::fail(title, " has no network ", index + 1, " among ", all[at].nested.size());
    return std::move(all[at].nested[index]);
}

/// As in Kaldi, this leaves nested networks alone.
[[nodiscard]] inline description with_dropout_rate(description model, float rate) {
    detail::net1::check_settings({kind::dropout, 1, 1, {.dropout_rate = rate}});
    for (component& c : model.components)
        if (c.type == kind::dropout) c.settings.dropout_rate = rate;
    return model;
}

} // namespace nnet::kaldi::nnet1
