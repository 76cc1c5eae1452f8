// Checks the formula of a layer that has a `build`, and finds its parameters.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/random.hpp"
#include "nnet/layer/build.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::detail {

/// An interpreter of `build`.
class formula_check {
public:
    /// In the order of their names, with the biases last. The order in which `build` declares them
    /// would depend on the compiler.
    std::vector<parameter> parameters;
    std::size_t widest = 0; ///< Of the sides of its products.
    random_key form;        ///< A hash of which value each tree and each product reads.

    template <formula_layer Layer>
    formula_check(const Layer& layer, layer_widths widths, layer_sizes sizes)
        : input_width_{widths.input} {
        const auto output = interpret(layer, *this, widths, sizes);
        check(output, widths.output, true);
        check_all_used();
    }

    [[NNET_NOINLINE]] void declare(std::string_view name, parameter_role role, shape size,
                                   std::optional<initial_values> initial) {
        if (name.empty() || std::ranges::count(parameters, name, &parameter::name) > 0)
            fail("expected a name of its own for each parameter, found \"", name, '"');
        if (size.rows == 0 || size.columns == 0 || std::max(size.rows, size.columns) > max_width)
            fail('"', name, "\": expected sizes from 1 to ", max_width, ", found ", size);
        const auto spread = static_cast<float>(1 / std::sqrt(static_cast<double>(size.columns)));
        const auto order = [](const parameter& of) {
            return std::pair{of.role == parameter_role::bias, of.name};
        };
        const parameter made{name, role, size, initial.value_or(initial_values{.spread = spread})};
        parameters.push_back(made);
        for (std::size_t i = parameters.size(); --i > 0 && order(made) < order(parameters[i - 1]);)
            std::swap(parameters[i], parameters[i - 1]);
        note(name, size.rows, size.columns);
    }

    template <class Tree>
    void product(const Tree& input, std::string_view weight) {
        begin_product(weight, input.width());
        check(input, input.width(), true);
    }

    template <class Tree>
    void update(const Tree& change, std::string_view statistic) {
        if (find(statistic).role != parameter_role::statistic)
            fail("update: \"", statistic, "\" is no statistic");
        write(statistic, "\" is updated twice");
        check(change, find(statistic).shape.columns, false);
    }

private:
    [[nodiscard]] const parameter& find(std::string_view name) const {
        return *std::ranges::find(parameters, name, &parameter::name);
    }

    [[NNET_NOINLINE]] void note(std::string_view name, std::size_t first, std::size_t count) {
        for (const char letter : name) form = form[static_cast<std::uint8_t>(letter)];
        form = form[first][count];
    }

    [[NNET_NOINLINE]] void write(std::string_view name, const char* complaint) {
        if (std::ranges::count(written_, name) > 0) fail('"', name, complaint);
        written_.push_back(name);
        note(name, 0, 0);
    }

    [[NNET_NOINLINE]] void begin_product(std::string_view weight, std::size_t inputs) {
        write(weight, "\" serves two products; to tie weights, use nnet::shared layers");
        const shape size = find(weight).shape;
        if (inputs != size.columns)
            fail("matmul: \"", weight, "\" is for ", size.columns, " inputs, but is given ",
                 inputs);
        widest = std::max({widest, size.rows, size.columns});
    }

    /// What only the change of a statistic reads does not count as used.
    template <class Tree>
    void check(const Tree& formula, std::size_t width, bool uses) {
        for_each_leaf(formula, [&]<class Leaf>([[maybe_unused]] const Leaf& leaf) {
            if constexpr (std::same_as<Leaf, formula_slice>) check_slice(leaf);
            if constexpr (std::same_as<Leaf, formula_row>)
                read(leaf.name, leaf.width(), width, uses);
            else if constexpr (has_symbols<Leaf>)
                read(leaf.product, leaf.width(), width, uses);
        });
    }

    [[NNET_NOINLINE]] void read(std::string_view name, std::size_t own, std::size_t width,
                                bool uses) {
        if (own != width) fail("a formula joins values of the widths ", own, " and ", width);
        if (uses) used_.push_back(name);
        note(name, 0, own);
    }

    void check_slice(const formula_slice& slice) {
        const std::size_t whole =
            slice.product.empty() ? input_width_ : find(slice.product).shape.rows;
        if (slice.count == 0 || slice.first > whole || slice.count > whole - slice.first)
            fail("slice_columns: asked for ", slice.count, " columns from ", slice.first,
                 " on, but the value has ", whole);
        note(slice.product, slice.first, slice.count);
    }

    [[NNET_NOINLINE]] void check_all_used() const {
        for (const parameter& own : parameters) {
            if (own.role == parameter_role::weight && std::ranges::count(written_, own.name) == 0)
                fail("no matmul uses the weight \"", own.name, '"');
            if (own.role != parameter_role::statistic && std::ranges::count(used_, own.name) == 0)
                fail("the output does not depend on \"", own.name, '"');
        }
    }

    std::size_t input_width_;
    lean_vector<std::string_view> written_; ///< The products and the statistics so far.
    lean_vector<std::string_view> used_;
};

} // namespace nnet::detail
