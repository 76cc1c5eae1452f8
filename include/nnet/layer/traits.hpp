// Reads a layer's declarations, and fills in those that it leaves out.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "nnet/core/type_name.hpp"
#include "nnet/expr/derivative.hpp"
#include "nnet/expr/leaves.hpp"
#include "nnet/layer/build.hpp"
#include "nnet/layer/declarations.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::detail {

/// How a layer joins the branches of a fork.
enum class join_kind : std::uint8_t { none, concat, sum, mean, product };

/// The base of layers that compute x W' (+ b), from the tensors `weight` (and `bias`). Losses,
/// folding, preconditioners and file formats know that form.
struct product_tag {};

// The bases of embeddings and of slices, which shape inference knows.
struct lookup_tag {};
struct slice_tag {};

/// The base of convolutions, which folding and weight packing know.
struct convolution_tag {};

/// The type that has the same code as `Layer`, whatever its width, so that widths cost no new code.
template <class Layer>
struct width_free : std::type_identity<Layer> {};

template <class Layer>
concept product_layer = std::derived_from<Layer, product_tag>;

template <class Layer>
concept elementwise_layer = std::derived_from<Layer, activation<Layer>>;

template <class Layer>
concept activation_with_formula =
    elementwise_layer<Layer> && requires(const Layer layer) { layer.formula(variable<0>{}); };

template <class Layer>
concept noisy_layer =
    requires(const Layer layer) { layer.training_formula(variable<0>{}, noise{}); };

template <class Layer>
concept sloped_by_output = requires(const Layer layer) { layer.slope_from_output(variable<0>{}); };

template <class Layer>
concept has_sizes = requires { Layer::sizes; };

template <class Layer>
concept sequence_layer = requires { &Layer::over_time; };

/// Whether a sequence layer can read the pixels of an image as a stream. It is not inherited, since
/// a derived layer's passes may know only the usual order of rows.
template <class Layer>
inline constexpr bool takes_pixels = false;

template <class Layer>
concept has_parameters = requires { Layer::parameters(layer_widths{}); } ||
                         requires { Layer::parameters(layer_widths{}, layer_sizes{}); };

template <bool Training, class Layer>
constexpr auto formula_of(const Layer& layer, const auto& x, [[maybe_unused]] const noise& random) {
    if constexpr (Training && noisy_layer<Layer>)
        return as_tree(layer.training_formula(x, random));
    else
        return as_tree(layer.formula(x));
}

/// The derivative in training. `kept` is the layer's output or its input, as the layer needs.
template <class Layer>
constexpr auto slope_of_layer(const Layer& layer, const auto& kept,
                              [[maybe_unused]] const noise& random) {
    if constexpr (sloped_by_output<Layer>)
        return as_tree(layer.slope_from_output(kept));
    else if constexpr (requires { layer.slope(kept); })
        return as_tree(layer.slope(kept));
    else
        return expr::derivative([&](const auto& x) { return formula_of<true>(layer, x, random); },
                                kept);
}

template <class Layer>
constexpr needs needs_of() {
    if constexpr (activation_with_formula<Layer>) {
        using slope = decltype(slope_of_layer(Layer{}, variable<0>{}, noise{}));
        if constexpr ((slope::features & feature::variable) == 0) return needs::nothing;
        return sloped_by_output<Layer> ? needs::output : needs::input;
    } else if constexpr (requires { Layer::backward_needs; }) {
        return Layer::backward_needs;
    } else {
        return product_layer<Layer> ? needs::input : needs::input_and_output;
    }
}

/// What shape inference, lowering and the file formats know of a layer.
struct layer_traits {
    bool affine = false; ///< See `product_tag`.
    bool elementwise = false;
    bool has_build = false;
    bool looks_up = false; ///< It is an embedding, whose input is tokens.
    bool slices = false;
    join_kind join = join_kind::none;
    bool needs_input = false;
    bool needs_output = false;
    bool row_wise = false;
    bool noisy = false;
    bool one_distribution = false; ///< Each row of its output is one softmax.
    bool has_blocks = false;       ///< Its `sizes` are blocks of the output, each with a label.
    bool scores_labels = false;    ///< As the last of a head, it has a shorter way to a loss.
    bool over_time = false;
    bool takes_pixels = false;
    bool splices = false; ///< Its `sizes` number the only frames that it reads.
    bool attends = false;
    bool convolves = false;
    bool transposes = false; ///< Of a convolution.

    [[nodiscard]] constexpr bool joins() const { return join != join_kind::none; }
};

template <class Layer>
constexpr layer_traits traits_of() {
    check_declarations<Layer, formula_layer<Layer>, has_parameters<Layer>>();
    static_assert(!elementwise_layer<Layer> || !has_parameters<Layer>,
                  "nnet: an activation has no parameters; write a layer with build()");
    static_assert(!formula_layer<Layer> || !has_parameters<Layer>,
                  "nnet: a layer with build() declares its parameters there");
    constexpr needs needed = needs_of<Layer>();
    layer_traits traits{.affine = product_layer<Layer>,
                        .elementwise = elementwise_layer<Layer>,
                        .has_build = formula_layer<Layer>,
                        .looks_up = std::derived_from<Layer, lookup_tag>,
                        .slices = std::derived_from<Layer, slice_tag>,
                        .needs_input = needed == needs::input || needed == needs::input_and_output,
                        .needs_output =
                            needed == needs::output || needed == needs::input_and_output,
                        .over_time = sequence_layer<Layer>,
                        .takes_pixels = takes_pixels<Layer>};
    traits.row_wise = requires { requires Layer::row_wise; };
    traits.row_wise = traits.row_wise || traits.elementwise || traits.has_build;
    traits.one_distribution = requires { requires Layer::one_distribution; };
    traits.has_blocks = requires { requires Layer::has_blocks; };
    traits.scores_labels = requires { requires Layer::scores_labels; };
    traits.splices = requires { requires Layer::splices; };
    traits.attends = requires { &Layer::attends; };
    traits.convolves = std::derived_from<Layer, convolution_tag>;
    if constexpr (std::derived_from<Layer, convolution_tag>) traits.transposes = Layer::transposes;
    if constexpr (elementwise_layer<Layer>) traits.noisy = noisy_layer<Layer>;
    if constexpr (requires { join_kind{Layer::join}; }) traits.join = Layer::join;
    return traits;
}

template <class Layer>
constexpr std::string_view name_of() {
    if constexpr (requires { Layer::name; })
        return Layer::name;
    else
        return type_name<Layer>();
}

template <class Layer>
constexpr auto settings_of() {
    if constexpr (requires { Layer::settings(); })
        return Layer::settings();
    else
        return std::array<setting<Layer>, 0>{};
}

template <class Layer>
void check_settings([[maybe_unused]] const Layer& layer) {
    if constexpr (requires { layer.check(); }) layer.check();
}

} // namespace nnet::detail
