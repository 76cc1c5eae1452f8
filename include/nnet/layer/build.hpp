// What a layer that is written as one function, `build(layer, x)`, works with.
//
// `build` computes nothing itself. It runs against an interpreter, which hears of each parameter,
// each product and each update of a statistic: one finds the widths, one emits ops, and one writes
// the formula into a file. Between two products a value is an expression tree, with these leaves.
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <string_view>

#include "nnet/core/extent.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/tree.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {
namespace detail {

/// Some columns of a `formula_value`.
struct formula_slice : expr::operand<formula_slice> {
    static constexpr unsigned features = feature::by_column | feature::symbol;

    std::string_view product;
    std::size_t first = 0;
    std::size_t count = 0;

    [[nodiscard]] constexpr std::size_t width() const { return count; }
};

/// The layer's input, or the result of one of its products.
struct formula_value : expr::operand<formula_value> {
    static constexpr unsigned features = feature::by_column | feature::symbol;

    /// The name of the product's weight, and empty for the input. A number would depend on the
    /// order in which the compiler evaluates the arguments of a call.
    std::string_view product;
    std::size_t count = 0;

    [[nodiscard]] constexpr std::size_t width() const { return count; }
    [[nodiscard]] constexpr formula_slice slice_columns(std::size_t first,
                                                        std::size_t columns) const {
        return {{}, product, first, columns};
    }
};

/// A bias, a gain or a statistic: one row that stands for every row.
struct formula_row : expr::operand<formula_row> {
    static constexpr unsigned features = feature::by_column | feature::symbol;

    std::string_view name;
    std::size_t count = 0;

    [[nodiscard]] constexpr std::size_t width() const { return count; }
};

template <class Interpreter>
struct formula_weight {
    Interpreter* interpreter;
    std::string_view name;
    std::size_t outputs;
};

template <class Tree>
concept has_symbols = (Tree::features & feature::symbol) != 0;

/// Whether a tree is a value that lies in memory already, so that a product can read it there.
template <class Tree>
concept stored_value = std::same_as<Tree, formula_value> || std::same_as<Tree, formula_slice>;

/// That of its last leaf that has one. `formula_check` checks that they all agree. In a loss, one
/// column may stand for all.
template <has_symbols Tree>
constexpr std::size_t width_of(const Tree& formula) {
    std::size_t width = 0;
    for_each_leaf(formula, [&]<class Leaf>([[maybe_unused]] const Leaf& leaf) {
        if constexpr (has_symbols<Leaf>)
            if (width == 0 || leaf.width() > 1 || (Leaf::features & feature::loss) == 0)
                width = leaf.width();
    });
    return width;
}

/// The `layer` that `build` is handed. Names must be literals, or else outlive the model.
template <class Interpreter>
class layer_builder {
public:
    constexpr layer_builder(Interpreter& interpreter, std::size_t output_width, layer_sizes sizes)
        : interpreter_{&interpreter}, output_width_{output_width}, sizes_{sizes} {}

    /// The right side of one `matmul`. By default it starts uniform in +-1 / sqrt(inputs).
    [[nodiscard]] constexpr formula_weight<Interpreter>
    weight(std::string_view name, std::size_t outputs, std::size_t inputs,
           std::optional<initial_values> initial = std::nullopt) const {
        interpreter_->declare(name, parameter_role::weight, {outputs, inputs}, initial);
        return {interpreter_, name, outputs};
    }

    [[nodiscard]] constexpr formula_row bias(std::string_view name, std::size_t width,
                                             initial_values initial = {}) const {
        interpreter_->declare(name, parameter_role::bias, {1, width}, initial);
        return {{}, name, width};
    }

    [[nodiscard]] constexpr formula_row gain(std::string_view name, std::size_t width,
                                             initial_values initial = {.centre = 1}) const {
        interpreter_->declare(name, parameter_role::gain, {1, width}, initial);
        return {{}, name, width};
    }

    /// A row that is saved with the model, and that only `update` changes.
    [[nodiscard]] constexpr formula_row statistic(std::string_view name, std::size_t width,
                                                  initial_values initial = {}) const {
        interpreter_->declare(name, parameter_role::statistic, {1, width}, initial);
        return {{}, name, width};
    }

    /// Each training step adds the mean of `change` over its rows to the statistic.
    template <has_symbols Tree>
    constexpr void update(const formula_row& statistic, const Tree& change) const {
        interpreter_->update(change, statistic.name);
    }

    /// For a layer that declares an `output_width`, which may be `dynamic`.
    [[nodiscard]] constexpr std::size_t output_width() const { return output_width_; }

    /// The layer's `sizes`, with the `dynamic` ones filled in.
    [[nodiscard]] constexpr layer_sizes sizes() const { return sizes_; }

private:
    Interpreter* interpreter_;
    std::size_t output_width_;
    layer_sizes sizes_;
};

/// Runs a layer's `build`, and returns the tree of its output.
template <class Layer, class Interpreter>
constexpr auto interpret(const Layer& layer, Interpreter& interpreter, layer_widths widths,
                         layer_sizes sizes) {
    layer_builder builder{interpreter, widths.output, sizes};
    const auto output = layer.build(builder, formula_value{{}, {}, widths.input});
    static_assert(has_symbols<decltype(output)>, "nnet: build returns a formula of its input");
    return output;
}

/// An interpreter for the compiler, which wants only the output's width.
struct width_finder {
    static constexpr void declare(std::string_view /*name*/, parameter_role /*role*/,
                                  shape /*size*/, std::optional<initial_values> /*initial*/) {}
    static constexpr void product(const auto& /*input*/, std::string_view /*weight*/) {}
    static constexpr void update(const auto& /*change*/, std::string_view /*statistic*/) {}
};

template <class Layer>
concept formula_layer = requires(const Layer layer, layer_builder<width_finder> builder) {
    layer.build(builder, formula_value{});
};

template <formula_layer Layer>
constexpr std::size_t formula_width(std::size_t input, layer_sizes sizes) {
    width_finder finder;
    return width_of(interpret(Layer{}, finder, {input, 0}, sizes));
}

} // namespace detail

namespace expr {

/// In `build`: x W', for a `layer.weight` with a row for each output.
template <detail::has_symbols Tree, class Interpreter>
constexpr detail::formula_value matmul(const Tree& x,
                                       const detail::formula_weight<Interpreter>& weight) {
    weight.interpreter->product(x, weight.name);
    return {{}, weight.name, weight.outputs};
}

/// In `build`: each element gets the mean of its row.
template <detail::has_symbols Tree>
constexpr auto row_mean(const Tree& x) {
    return detail::row_mean(x, x.width());
}

} // namespace expr
} // namespace nnet
