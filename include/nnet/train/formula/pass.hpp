// What a loss formula is handed, and the functions that only such a formula has.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "nnet/core/error.hpp"
#include "nnet/core/value_name.hpp"
#include "nnet/model/heads.hpp"
#include "nnet/train/formula/derivatives.hpp"
#include "nnet/train/formula/fixed_model.hpp"
#include "nnet/train/formula/values.hpp"

namespace nnet {
namespace detail {

/// The name under which a formula finds targets that are not `named_columns`.
inline constexpr std::string_view target_name = "target";

template <class Target>
class loss_pass {
    using of_model = loss_value<Target, of_network>;
    using of_data = loss_value<Target, lineage{}>;

    loss_interpreter* interpreter_;

public:
    explicit loss_pass(loss_interpreter& interpreter)
        : interpreter_{&interpreter},
          input{{}, interpreter_, interpreter.call([](const loss_recording& first) {
                    return loss_operand{first.ops->whole(0)};
                })},
          output{head(0)} {}

    of_model input;
    of_model output; ///< Of head 0.

    [[nodiscard]] of_model head(std::size_t index) const {
        interpreter_->note(std::uint64_t{index});
        return {{}, interpreter_, interpreter_->call([index](const loss_recording& first) {
                    first.ops->network->check_head(index);
                    return loss_operand{
                        first.ops->whole(first.ops->network->heads[index].end_layer)};
                })};
    }

    /// One of the batch's `named_columns`, with so many values in each row.
    [[nodiscard]] of_data data(std::string_view name, std::size_t width = 1) const {
        interpreter_->note(name);
        return given(width, [name] { return value_name{name}; });
    }

    /// The ordinary targets of head 0, as dense rows. A label is one-hot.
    [[nodiscard]] of_data target() const { return data(target_name, output.width()); }

    /// Standard normal noise: new for each call, row and step, and fixed by the model's seed.
    [[nodiscard]] of_data normal(std::size_t width) const {
        return given(width, [] { return value_name{}; });
    }

    /// The output of another model, whose input is these values side by side. Gradients go through
    /// it, and its parameters get none. It must outlive the trainer, and may change between steps.
    template <class Model, loss_tree... Trees>
    [[nodiscard]] auto through(const Model& model, const Trees&... parts) const {
        return through(model, nnet::head{0}, parts...);
    }

    template <class Model, loss_tree... Trees>
    [[nodiscard]] auto through([[maybe_unused]] const Model& model,
                               [[maybe_unused]] nnet::head which, const Trees&... parts) const {
        loss_value<Target, (lineage_of<Trees> | ...)> result{{}, interpreter_};
        if constexpr (emits_nodes<Target>)
            result.where = add_guest(model, which.index, {stored(parts).where.part...});
        return result;
    }

private:
    [[nodiscard]] of_data given(std::size_t width, const auto& name_of) const {
        interpreter_->note(std::uint64_t{width});
        return {
            {}, interpreter_, interpreter_->call([&](const loss_recording& first) -> loss_operand {
                const value_name name = name_of();
                if (width == 0 || width > max_width)
                    fail("loss: expected a width from 1 to ", max_width, ", found ", width);
                for (const loss_trace::datum& known : first.trace->data)
                    if (known.name == name && name != value_name{} && known.value.count == width)
                        return {known.value};
                first.trace->data.push_back({name, first.add_given(width)});
                return {first.trace->data.back().value};
            })};
    }

    template <class Model>
    [[nodiscard]] loss_operand add_guest(const Model& model, std::size_t head,
                                         std::initializer_list<operand> parts) const {
        using context = typename Target::context;
        using backend_type = typename context::backend_type;
        static_assert(std::same_as<typename Model::backend_type, backend_type>,
                      "nnet: a fixed model in a loss is on the trained model's backend");
        interpreter_->note(&model);
        interpreter_->note(std::uint64_t{head});
        for (const operand part : parts) interpreter_->note(part);
        return interpreter_->call([&](const loss_recording& first) -> loss_operand {
            const graph& network = graph_of(model);
            network.check_head(head);
            check_guest(view_of(model));
            std::size_t width = 0;
            for (const operand part : parts) width += part.count;
            if (width != network.input_width)
                fail("loss: the fixed model expects ", network.input_width, " columns, found ",
                     width);
            const operand joined = first.add_value(width);
            for (std::size_t column = 0; const operand part : parts) {
                first.check_rows(part);
                first.add({.kind = first.ops->copy, .inputs = {part}},
                          joined.columns(std::exchange(column, column + part.count), part.count));
            }
            first.trace->guests.push_back(std::make_shared<guest_model<backend_type>>(
                guest_model<backend_type>{view_of(model), schedule_of<1, context>(model), head}));
            first.ops->make_guests = &make_guests<backend_type>;
            return {first.add({.kind = op_of<fixed_model_op<false>, op_target<context, 1>>,
                               .inputs = {joined},
                               .index = first.trace->guests.size() - 1},
                              first.add_value(network.heads[head].width))};
        });
    }
};

template <class Tree>
struct loss_term {
    std::string_view name;
    Tree formula;
    double factor = 1;
};

} // namespace detail

namespace expr {

// In a loss, a reduction has one column, which stands for all.
// clang-format off
template <detail::loss_tree Tree> auto row_sum(const Tree& x) { return detail::computed<detail::later::any_derivative, detail::op::add>(x); }
template <detail::loss_tree Tree> auto row_max(const Tree& x) { return detail::computed<detail::later::any_derivative, detail::op::max>(x); }
template <detail::loss_tree Tree> auto row_min(const Tree& x) { return detail::computed<detail::later::any_derivative, detail::op::min>(x); }
// clang-format on

/// The Euclidean length of each row. Its slope at a row of zeros is 0.
auto row_norm(const detail::loss_tree auto& x) {
    const auto squares = row_sum(square(x));
    return where(equal(squares, zero), zero, sqrt(squares));
}

/// The same value, as a constant to every derivative.
auto stop_gradient(const detail::loss_tree auto& x) {
    return detail::computed<detail::later::nothing, void>(x);
}

/// ln of the sum of e^x along each row, without overflow.
auto row_log_sum_exp(const detail::loss_tree auto& x) {
    const auto top = row_max(stop_gradient(x));
    return top + log(row_sum(exp(x - top)));
}

/// A part of a loss, which counts `factor` times. Its statistics are those of the formula itself.
template <std::size_t Size, detail::loss_tree Tree>
// NOLINTNEXTLINE(*-avoid-c-arrays): a literal outlives the statistics
detail::loss_term<Tree> term(const char (&name)[Size], const Tree& formula, double factor = 1) {
    return {static_cast<const char*>(name), formula, factor};
}

} // namespace expr
} // namespace nnet
