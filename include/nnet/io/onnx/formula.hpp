// Spells a layer's formula in ONNX operators, so that it needs no exporter of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numbers>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/formula_record.hpp"
#include "nnet/io/lookup.hpp"
#include "nnet/io/onnx/export_context.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail::ir {

/// ONNX Runtime's own Sigmoid has no correct digit below -16, and gives 0 below -18.
inline value sigmoid_of(graph_builder& g, const value& x) {
    return g("Reciprocal", {g("Add", {g.real(1), g("Exp", {g("Neg", {x})})})});
}

/// 1 - erf(x) cancels as x grows, so from 2 on a continued fraction takes over.
inline value erfc_of(graph_builder& g, const value& x) {
    const value far = g("Min", {x, g.real(11)}); // beyond it, the result is 0 in any case
    const value square = g("Mul", {far, far});
    value fraction = g("Add", {square, g.real(10.5F)});
    for (const float n : {5.F, 4.F, 3.F, 2.F, 1.F})
        fraction = g("Sub", {g("Add", {square, g.real(2 * n - 1.5F)}),
                             g("Div", {g.real(n * (n - 0.5F)), fraction})});
    const value factor =
        g("Div", {g("Mul", {far, g.real(std::numbers::inv_sqrtpi_v<float>)}), fraction});
    return g("Where",
             {g("Greater", {x, g.real(2)}), g("Mul", {g("Exp", {g("Neg", {square})}), factor}),
              g("Sub", {g.real(1), g("Erf", {x})})});
}

/// ln(1 + x), corrected by what the rounding of 1 + x has made of x.
inline value log1p_of(graph_builder& g, const value& x) {
    const value sum = g("Add", {g.real(1), x});
    const value kept = g("Sub", {sum, g.real(1)});
    const value correction = g("Where", {g("Equal", {kept, x}), g.real(1), g("Div", {x, kept})});
    return g("Where", {g("Equal", {kept, g.real(0)}), x, g("Mul", {g("Log", {sum}), correction})});
}

/// Writes the steps of a formula, which may come from a file and so are checked.
class formula_writer {
public:
    static value write(const export_context& at, const formula_record& formula) {
        if (formula.empty()) fail("its formula reads more than its input, parameters and numbers");
        formula_writer writer{at};
        for (const formula_step& step : formula) writer.add(step);
        return writer.with_rows(formula.size(), at.widths().output);
    }

private:
    struct known_operation {
        std::string_view name;
        std::size_t arguments;
        std::string_view onnx = {}; ///< The operator that does the same, if there is one.
        std::size_t sizes = 0;
    };

    // clang-format off
    static const known_operation& look_up(const formula_step& step) {
        static constexpr auto all = std::to_array<known_operation>({
            {"mark", 1, "Identity"}, {"negate", 1, "Neg"}, {"abs", 1, "Abs"}, {"sqrt", 1, "Sqrt"},
            {"exp", 1, "Exp"}, {"log", 1, "Log"}, {"tanh", 1, "Tanh"}, {"sin", 1, "Sin"}, {"cos", 1, "Cos"},
            {"softplus", 1, "Softplus"}, {"sigmoid", 1}, {"erfc", 1}, {"log1p", 1},
            {"erf", 1, "Erf"}, {"floor", 1, "Floor"}, {"pow", 2, "Pow"},
            {"add", 2, "Add"}, {"subtract", 2, "Sub"}, {"multiply", 2, "Mul"}, {"divide", 2, "Div"},
            {"max", 2, "Max"}, {"min", 2, "Min"}, {"less", 2, "Less"}, {"less_equal", 2, "LessOrEqual"},
            {"equal", 2, "Equal"}, {"both", 2, "And"}, {"either", 2, "Or"}, {"opposite", 1, "Not"},
            {"where", 3, "Where"}, {"constant", 0}, {"parameter", 0}, {"matmul", 1}, {"column", 0, {}, 1},
            {"slice_columns", 1, {}, 2}, {"row_add", 1, {}, 1}, {"row_max", 1, {}, 1}, {"row_min", 1, {}, 1},
        });
        // clang-format on
        const auto* const found = entry_with(all, &known_operation::name, step.operation);
        if (found == nullptr)
            fail("its formula has ", printable(step.operation), ", which ONNX lacks");
        if (step.arguments.size() != found->arguments || step.sizes.size() != found->sizes)
            fail("its formula gives ", found->name, " the wrong number of arguments or sizes");
        return *found;
    }

    explicit formula_writer(const export_context& at)
        : at_{&at}, values_{at.x()}, has_rows_{true} {}

    void add(const formula_step& step) {
        const known_operation& known = look_up(step);
        values arguments;
        bool has_rows = step.operation == "matmul";
        for (const std::size_t argument : step.arguments) {
            if (argument >= values_.size()) fail("its formula reads a value before it is made");
            arguments.push_back(values_[argument]);
            has_rows = has_rows || has_rows_[argument];
        }
        values_.push_back(known.onnx.empty() ? spelt_out(step, arguments)
                                             : at_->g(known.onnx, arguments));
        has_rows_.push_back(has_rows);
    }

    [[nodiscard]] value spelt_out(const formula_step& step, const values& arguments) const {
        graph_builder& g = at_->g;
        const std::string& name = step.operation;
        if (name == "constant") return g.real(step.constant);
        if (name == "column") return column_numbers(step.sizes[0]);
        if (name == "parameter") return tensor(step.tensor);
        if (name == "sigmoid") return sigmoid_of(g, arguments[0]);
        if (name == "erfc") return erfc_of(g, arguments[0]);
        if (name == "log1p") return log1p_of(g, arguments[0]);
        if (name == "slice_columns") return g.columns(arguments[0], step.sizes[0], step.sizes[1]);
        if (name == "matmul") {
            const value weight = tensor(step.tensor);
            const std::size_t inputs = at_->find(step.tensor)->declared.shape.columns;
            return at_->product(with_rows(step.arguments[0], inputs), weight);
        }
        const value one_column =
            name == "row_add"
                ? g.summed(arguments[0], {-1})
                : g.reduced(name == "row_max" ? "ReduceMax" : "ReduceMin", arguments[0]);
        return g("Expand", {one_column, g.list({to_signed(step.sizes[0])})});
    }

    [[nodiscard]] value tensor(const std::string& name) const {
        if (!at_->has(name)) fail("its formula reads \"", printable(name), "\", which it lacks");
        return at_->tensor(name);
    }

    [[nodiscard]] value column_numbers(std::size_t width) const {
        graph_builder& g = at_->g;
        return g("Range", {g.real(0), g.real(static_cast<float>(width)), g.real(1)});
    }

    /// A value that does not depend on the input, repeated for each of the input's rows.
    [[nodiscard]] value with_rows(std::size_t index, std::size_t width) const {
        if (has_rows_[index]) return values_[index];
        graph_builder& g = at_->g;
        const value rows = g("Shape", {at_->x()}, {{"end", -1}});
        return g("Expand", {values_[index], g.side_by_side({rows, g.list({to_signed(width)})})});
    }

    const export_context* at_;
    values values_;
    std::vector<bool> has_rows_;
};

/// For a layer of which there is only what a file says.
inline exported export_recorded_formula(const export_context& at) {
    return formula_writer::write(at, at.model->described().layers[at.layer].formula);
}

template <class Layer>
exporter by_formula(const Layer& layer) {
    return [layer](const export_context& at) {
        return formula_writer::write(at, formula_recorder::of(layer, at.widths(), at.sizes()));
    };
}

} // namespace nnet::detail::ir
