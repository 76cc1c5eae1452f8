// The norms that give each channel a gain and a bias: y = (x - mean) / sqrt(variance + epsilon) *
// weight + bias. They differ in the values that share a mean.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

/// A norm that has no gain and no bias.
template <class Norm>
struct without_weights;

namespace detail {

inline std::vector<parameter> norm_parameters(std::size_t channels, bool weights, bool statistics) {
    std::vector<parameter> all;
    if (weights) {
        all.push_back({"weight", parameter_role::gain, {1, channels}, {.centre = 1}});
        all.push_back({"bias", parameter_role::bias, {1, channels}});
    }
    if (statistics) {
        all.push_back({"running_mean", parameter_role::statistic, {1, channels}});
        all.push_back({"running_var", parameter_role::statistic, {1, channels}, {.centre = 1}});
    }
    return all;
}

inline void check_batch_norm(float epsilon, float momentum) {
    check_positive({}, "epsilon", epsilon);
    check_not_negative({}, "momentum", momentum);
    if (momentum > 1) refuse_option({}, "a ", "momentum", " of at most 1", momentum);
}

constexpr image_output in_groups(image_size input, layer_widths widths, layer_sizes groups) {
    if (groups.size() != 1 || groups[0] == 0) return {.what = image_output::fault::sizes};
    if (widths.input != dynamic && groups[0] != dynamic && widths.input % groups[0] != 0)
        return {{widths.input}, image_output::fault::groups, {}, groups[0]};
    return {{widths.input, input}};
}

constexpr image_output only_images(image_size input, layer_widths widths, layer_sizes /*none*/) {
    return {{widths.input, input},
            input.is_image() ? image_output::fault::none : image_output::fault::no_image};
}

} // namespace detail

/// Batch normalisation (Ioffe and Szegedy, 2015). In training, a channel's mean and variance are
/// those of the batch, and each step moves the running ones `momentum` of the way there. Inference
/// uses the running ones, and so does a layer that is frozen.
struct batch_norm {
    static constexpr bool has_running_statistics = true;

    float epsilon = 1e-5F;
    float momentum = 0.1F;

    static auto parameters(layer_widths widths) {
        return detail::norm_parameters(widths.input, true, true);
    }

    static constexpr auto settings() {
        return std::array{setting{"epsilon", &batch_norm::epsilon},
                          setting{"momentum", &batch_norm::momentum}};
    }

    void check() const { detail::check_batch_norm(epsilon, momentum); }
    static void emit(auto& ops) { add_batch_norm(ops); }
};

/// Group normalisation (Wu and He, 2018): over each example's pixels, and a group of its channels.
template <std::size_t Groups>
struct group_norm {
    static constexpr std::array sizes{Groups};

    float epsilon = 1e-5F;

    static constexpr auto over_image(image_size input, layer_widths widths, layer_sizes groups) {
        return detail::in_groups(input, widths, groups);
    }

    static auto parameters(layer_widths widths, layer_sizes /*groups*/) {
        return detail::norm_parameters(widths.input, true, false);
    }

    static constexpr auto settings() {
        return std::array{setting{"epsilon", &group_norm::epsilon}};
    }
    void check() const { detail::check_positive({}, "epsilon", epsilon); }
    static void emit(auto& ops) { add_group_norm(ops); }
};

/// Instance normalisation (Ulyanov, Vedaldi and Lempitsky, 2016): over each image's pixels.
struct instance_norm {
    float epsilon = 1e-5F;

    static constexpr auto over_image(image_size input, layer_widths widths, layer_sizes none) {
        return detail::only_images(input, widths, none);
    }

    static auto parameters(layer_widths widths) {
        return detail::norm_parameters(widths.input, true, false);
    }
    static constexpr auto settings() {
        return std::array{setting{"epsilon", &instance_norm::epsilon}};
    }
    void check() const { detail::check_positive({}, "epsilon", epsilon); }
    static void emit(auto& ops) { add_group_norm(ops); }
};

} // namespace nnet
