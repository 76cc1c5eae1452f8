// Describes an nnet2 model in the words of Kaldi's `nnet-am-info`, which scripts read.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <string>

#include "nnet/io/kaldi/nnet2/checks.hpp"
#include "nnet/io/kaldi/nnet2/description.hpp"
#include "nnet/io/kaldi/nnet2/schema.hpp"

namespace nnet::detail::net2 {

inline double mean_of(std::span<const float> values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// The root mean square around a centre.
inline double deviation_of(std::span<const float> values, double centre = 0) {
    double sum = 0;
    for (const float value : values) sum += (value - centre) * (value - centre);
    return std::sqrt(sum / static_cast<double>(values.size()));
}

inline std::string deviations(const component& c, std::string_view weights) {
    return text(", ", weights, "-params-stddev=", deviation_of(c.weights.flat()),
                ", bias-params-stddev=", deviation_of(c.bias));
}

inline std::string trainable_details(const component& c) {
    std::string rate = text(", learning-rate=", c.learn_rate);
    switch (c.type) {
    case kind::affine: return deviations(c, "linear") + rate;
    case kind::affine_preconditioned:
        return text(deviations(c, "linear"), rate, ", alpha=", c.alpha,
                    ", max-change=", c.max_change);
    case kind::affine_online:
        return text(deviations(c, "linear"), rate, ", rank-in=", c.rank_in,
                    ", rank-out=", c.rank_out, ", num_samples_history=", c.history,
                    ", update_period=", c.update_period, ", alpha=", c.alpha,
                    ", max-change-per-sample=", c.max_change);
    case kind::convolutional:
        return text(", num-splice=", c.inputs / c.stride, ", num-patches=", patches_of(c),
                    ", num-filters=", c.weights.rows(), ", filter-dim=", c.weights.columns(),
                    deviations(c, "filter"), ", appended-conv=", c.interleaved, rate);
    default: return rate;
    }
}

/// What follows the usual two widths.
inline std::string details(const component& c) {
    std::string offsets = ", context=";
    for (const std::int32_t offset : c.integers) offsets += text(offset, ' ');
    const std::string_view values = c.type == kind::fixed_scale ? ", scales" : ", bias";
    switch (c.type) {
    case kind::fixed_linear: return text(", params-stddev=", deviation_of(c.weights.flat()));
    case kind::fixed_affine: return deviations(c, "linear");
    case kind::fixed_scale:
    case kind::fixed_bias:
        return text(values, "-mean=", mean_of(c.bias), values,
                    "-stddev=", deviation_of(c.bias, mean_of(c.bias)));
    case kind::dct:
        return text(", dct_dim=", c.size, c.kept == c.size ? "" : text(", dct_keep_dim=", c.kept));
    case kind::splice:
    case kind::splice_max:
        return c.speaker == 0 ? offsets : text(offsets, ", const_component_dim=", c.speaker);
    case kind::dropout:
        return text(", dropout_proportion = ", c.proportion, ", dropout_scale = ", c.scale);
    default: return c.trains() ? trainable_details(c) : "";
    }
}

inline std::string line_about(const component& c) {
    std::string spaced = text("input-dim = ", c.inputs, ", output-dim = ", c.outputs);
    switch (c.type) {
    case kind::pnorm: return text(spaced, ", p = ", c.power);
    case kind::maxout: return spaced;
    case kind::maxpooling:
        return text(spaced, ", pool-size = ", c.size, ", pool-stride = ", c.stride);
    case kind::power: return text("dim = ", c.inputs, ", power = ", c.power);
    case kind::scale: return text("dim=", c.inputs, ", scale=", c.scale);
    default: return text("input-dim=", c.inputs, ", output-dim=", c.outputs, details(c));
    }
}

} // namespace nnet::detail::net2

namespace nnet::kaldi::nnet2 {

/// Of the components that train.
inline std::size_t parameter_count(const description& model) {
    std::size_t count = 0;
    for (const component& c : model.components)
        if (c.trains()) count += c.weights.size() + c.bias.size();
    return count;
}

inline std::string summary(const description& model) {
    using detail::text;
    check(model);
    std::string lines =
        text("num-components ", model.components.size(), "\nnum-updatable-components ",
             std::ranges::count_if(model.components, &component::trains), "\nleft-context ",
             model.context().left, "\nright-context ", model.context().right, "\ninput-dim ",
             model.inputs(), "\noutput-dim ", model.outputs(), "\nparameter-dim ",
             parameter_count(model), '\n');
    for (std::size_t index = 0; const component& c : model.components)
        lines += text("component ", index++, " : ", detail::net2::form_of(c.type).name, ", ",
                      detail::net2::line_about(c), '\n');
    if (!model.transitions) return lines;
    lines += text("prior dimension: ", model.priors.size());
    if (!model.priors.empty())
        lines +=
            text(", prior sum: ", std::accumulate(model.priors.begin(), model.priors.end(), 0.0),
                 ", prior min: ", std::ranges::min(model.priors));
    return lines + '\n';
}

} // namespace nnet::kaldi::nnet2
