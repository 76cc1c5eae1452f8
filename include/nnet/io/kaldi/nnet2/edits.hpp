// Changes to nnet2 models that need no data: rates, statistics, simplifications and averages.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "nnet/core/shares.hpp"
#include "nnet/io/kaldi/nnet2/checks.hpp"
#include "nnet/io/kaldi/nnet2/description.hpp"

namespace nnet::detail::net2 {

/// Throws unless they are of one kind and size, apart from how they train.
inline void check_alike(const description& first, const description& other) {
    check_equal(first.components.size(), other.components.size(), "components");
    for (std::size_t i = 0; i < first.components.size(); ++i) {
        const component& a = first.components[i];
        const component& b = other.components[i];
        if ((a.type != b.type && !(a.trains() && b.trains())) || a.inputs != b.inputs ||
            a.outputs != b.outputs || a.weights.shape() != b.weights.shape() ||
            a.integers != b.integers)
            fail("expected ", title(i, a.type), " of ", a.inputs, " -> ", a.outputs,
                 " as in the first model, found ", form_of(b.type).name, " of ", b.inputs, " -> ",
                 b.outputs, a.integers == b.integers ? "" : " with another list");
    }
}

inline void blend(component& mean, std::span<const description> models, std::size_t index,
                  std::span<const double> shares) {
    std::vector<double> weights;
    std::vector<double> bias;
    mean.value_sums.clear();
    mean.slope_sums.clear();
    mean.count = 0;
    for (std::size_t k = 0; k < models.size(); ++k) {
        const component& c = models[k].components[index];
        add_share(weights, c.weights.flat(), shares[k]);
        add_share<float>(bias, c.bias, shares[k]);
        add_share<double>(mean.value_sums, c.value_sums, shares[k]);
        add_share<double>(mean.slope_sums, c.slope_sums, shares[k]);
        mean.count += shares[k] * c.count;
    }
    std::ranges::copy(rounded_to<float>(weights), mean.weights.data());
    mean.bias = rounded_to<float>(bias);
}

} // namespace nnet::detail::net2

namespace nnet::kaldi::nnet2 {

/// Of the components that train, in order.
inline std::vector<float> learn_rates(const description& model) {
    std::vector<float> rates;
    for (const component& c : model.components)
        if (c.trains()) rates.push_back(c.learn_rate);
    return rates;
}

inline void set_learn_rates(description& model, std::span<const float> rates) {
    detail::net2::check_equal(learn_rates(model).size(), rates.size(), "learning rates");
    for (const float* rate = rates.data(); component & c : model.components)
        if (c.trains()) c.learn_rate = *rate++;
}

/// A factor for each component that trains.
inline void scale_parameters(description& model, std::span<const float> factors) {
    detail::net2::check_equal(learn_rates(model).size(), factors.size(), "scales");
    for (const float* factor = factors.data(); component & c : model.components) {
        if (!c.trains()) continue;
        for (const std::span<float> values : {c.weights.flat(), std::span{c.bias}})
            for (float& value : values) value *= *factor;
        ++factor;
    }
}

/// The lists keep their lengths.
inline void zero_statistics(description& model) {
    for (component& c : model.components) {
        std::ranges::fill(c.value_sums, 0);
        std::ranges::fill(c.slope_sums, 0);
        c.count = 0;
    }
}

inline void copy_statistics(description& model, const description& from) {
    detail::net2::check_alike(model, from);
    zero_statistics(model);
    for (const component* other = from.components.data(); component & c : model.components) {
        detail::add_share<double>(c.value_sums, other->value_sums, 1);
        detail::add_share<double>(c.slope_sums, other->slope_sums, 1);
        c.count = other++->count;
    }
}

/// Keeps the first components. The priors go if they no longer fit.
inline void truncate(description& model, std::size_t count) {
    if (count == 0 || count > model.components.size())
        detail::fail("expected to keep 1 to ", model.components.size(), " components, found ",
                     count);
    model.components.resize(count);
    if (model.priors.size() != model.outputs()) model.priors.clear();
}

/// For inference: dropout drops nothing, and additive noise becomes a bias of its mean.
[[nodiscard]] inline description without_noise(description model) {
    for (component& c : model.components) {
        if (c.type == kind::dropout) c.proportion = 0;
        if (c.type == kind::additive_noise)
            c = {kind::fixed_bias, c.inputs, c.outputs, {}, std::vector(c.inputs, c.scale / 2)};
    }
    return model;
}

struct average_options {
    std::vector<double> weights = {}; ///< Equal, if there are none.
    bool sum = false;                 ///< Leaves the weights as they are, not scaled to sum to 1.
    std::vector<std::size_t> skipped = {}; ///< Components that stay as in the first model.
};

/// The weighted mean of the parameters that train and of the statistics. All else is the first
/// model's.
[[nodiscard]] inline description average(std::span<const description> models,
                                         const average_options& options = {}) {
    namespace net2 = detail::net2;
    const std::vector<double> shares =
        (options.sum ? detail::weights_for : detail::shares_of)(options.weights, models.size());
    for (std::size_t k = 0; k < models.size(); ++k) {
        net2::within(detail::text("model ", k + 1), [&] {
            check(models[k]);
            net2::check_alike(models[0], models[k]);
        });
    }
    description mean = models[0];
    for (const std::size_t index : options.skipped)
        if (index >= mean.components.size())
            detail::fail("there is no component ", index, " to skip: the model has ",
                         mean.components.size());
    for (std::size_t i = 0; i < mean.components.size(); ++i) {
        component& c = mean.components[i];
        if ((c.trains() || c.has_statistics()) && std::ranges::count(options.skipped, i) == 0)
            net2::blend(c, models, i, shares);
    }
    return mean;
}

} // namespace nnet::kaldi::nnet2
