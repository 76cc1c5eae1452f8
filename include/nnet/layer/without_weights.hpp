// Each norm without its gain and its bias, as with PyTorch's `affine=False`.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "nnet/core/option_checks.hpp"
#include "nnet/layer/build.hpp"
#include "nnet/layer/channel_norms.hpp"
#include "nnet/layer/layer_norm.hpp"
#include "nnet/layer/rms_norm.hpp"

namespace nnet {

template <>
struct without_weights<batch_norm> {
    static constexpr std::string_view name = "unweighted_batch_norm";
    static constexpr bool has_running_statistics = true;

    float epsilon = batch_norm{}.epsilon;
    float momentum = batch_norm{}.momentum;

    static auto parameters(layer_widths widths) {
        return detail::norm_parameters(widths.input, false, true);
    }

    static constexpr auto settings() {
        return std::array{setting{"epsilon", &without_weights::epsilon},
                          setting{"momentum", &without_weights::momentum}};
    }

    void check() const { detail::check_batch_norm(epsilon, momentum); }
    static void emit(auto& ops) { add_batch_norm(ops); }
};

template <std::size_t Groups>
struct without_weights<group_norm<Groups>> {
    static constexpr std::string_view name = "unweighted_group_norm";
    static constexpr std::array sizes{Groups};

    float epsilon = group_norm<Groups>{}.epsilon;

    static constexpr auto over_image(image_size input, layer_widths widths, layer_sizes groups) {
        return detail::in_groups(input, widths, groups);
    }

    static constexpr auto settings() {
        return std::array{setting{"epsilon", &without_weights::epsilon}};
    }
    void check() const { detail::check_positive({}, "epsilon", epsilon); }
    static void emit(auto& ops) { add_group_norm(ops); }
};

template <>
struct without_weights<instance_norm> {
    static constexpr std::string_view name = "unweighted_instance_norm";

    float epsilon = instance_norm{}.epsilon;

    static constexpr auto over_image(image_size input, layer_widths widths, layer_sizes none) {
        return detail::only_images(input, widths, none);
    }

    static constexpr auto settings() {
        return std::array{setting{"epsilon", &without_weights::epsilon}};
    }
    void check() const { detail::check_positive({}, "epsilon", epsilon); }
    static void emit(auto& ops) { add_group_norm(ops); }
};

template <>
struct without_weights<layer_norm> {
    static constexpr std::string_view name = "unweighted_layer_norm";

    float epsilon = layer_norm{}.epsilon;

    [[nodiscard]] constexpr auto build(auto& /*layer*/, auto x) const {
        return layer_norm{epsilon}.standardised(x);
    }

    static constexpr auto settings() {
        return std::array{setting{"epsilon", &without_weights::epsilon}};
    }
    void check() const { detail::check_positive({}, "epsilon", epsilon); }
};

template <>
struct without_weights<rms_norm> {
    static constexpr std::string_view name = "unweighted_rms_norm";

    float epsilon = rms_norm{}.epsilon;

    [[nodiscard]] constexpr auto build(auto& /*layer*/, auto x) const {
        return rms_norm{epsilon}.standardised(x);
    }

    static constexpr auto settings() {
        return std::array{setting{"epsilon", &without_weights::epsilon}};
    }
    void check() const { detail::check_positive({}, "epsilon", epsilon); }
};

} // namespace nnet
