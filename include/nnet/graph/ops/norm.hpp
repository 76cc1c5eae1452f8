// The ops of batch, group and instance norm.
//
// The rows that share their moments are a *set*: the whole batch or, `PerExample`, one image. Sums
// over a set go through bands of rows that the shape alone fixes, so threads change no bit.
#pragma once

#include <cstddef>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/groups.hpp"
#include "nnet/expr/moments.hpp"
#include "nnet/expr/pixels.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/graph/gradient_builder.hpp"
#include "nnet/graph/op_graph.hpp"
#include "nnet/graph/ops/reduce.hpp"
#include "nnet/graph/ops/stencil.hpp"

namespace nnet::detail {

/// Blocks of columns, with a row for each set and a column for each channel.
template <class T>
struct norm_moments {
    static constexpr std::size_t blocks = 5;

    matrix_view<T> all;

    // clang-format off
    [[nodiscard]] matrix_view<T> mean() const     { return block(0); }
    [[nodiscard]] matrix_view<T> variance() const { return block(1); }
    [[nodiscard]] matrix_view<T> inverse() const  { return block(2); } ///< Of the deviation.
    [[nodiscard]] matrix_view<T> scale() const    { return block(3); } ///< That, times the gain.
    [[nodiscard]] matrix_view<T> count() const    { return block(4); } ///< 0 for running moments.
    // clang-format on

    [[nodiscard]] matrix_view<T> block(std::size_t index) const {
        return all.slice_columns(index * (all.columns() / blocks), all.columns() / blocks);
    }
};

/// The same for backward, where dx = scale dy - offset - slope (x - mean).
template <class T>
struct norm_sums {
    static constexpr std::size_t blocks = 4;
    static constexpr std::size_t bias_block = 0;
    static constexpr std::size_t gain_block = 1;

    matrix_view<T> all;

    // clang-format off
    [[nodiscard]] matrix_view<T> offset() const { return block(2); }
    [[nodiscard]] matrix_view<T> slope() const  { return block(3); }
    // clang-format on

    [[nodiscard]] matrix_view<T> block(std::size_t index) const {
        return all.slice_columns(index * (all.columns() / blocks), all.columns() / blocks);
    }
};

/// A layer's tensor of that name, or nothing.
inline operand tensor_named(const op_graph& ops, std::size_t layer, std::string_view name) {
    for (std::size_t index = 0; const parameter& own : ops.network->layers[layer].parameters) {
        if (own.name == name) return ops.parameter(layer, index);
        ++index;
    }
    return {};
}

/// The sets of a node's first input.
template <bool PerExample>
struct norm_sets {
    static constexpr std::size_t band_rows = 64;

    std::size_t count;
    std::size_t channels;
    std::size_t groups;
    row_bands bands;

    norm_sets(const op_graph& ops, const op_node& node, std::size_t examples)
        : count{PerExample ? examples : 1}, channels{node.inputs[0].count},
          groups{ops.network->layers[node.layer].sizes.empty()
                     ? channels
                     : ops.network->layers[node.layer].sizes[0]},
          bands{row_bands::of((PerExample ? 1 : examples) *
                                  ops.values[node.inputs[0].value].type.rows,
                              band_rows)} {}

    [[nodiscard]] std::size_t per_set() const { return bands.per_set.value(); }
    [[nodiscard]] shape of_sets() const { return {count, channels}; }
    [[nodiscard]] shape of_bands() const { return {count * per_set(), channels}; }

    /// Three matrices with a row for each band.
    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t examples) {
        return examples == 0 ? 0
                             : 3 * round_up(norm_sets{ops, node, examples}.of_bands().size(),
                                            element_alignment);
    }

    template <class T>
    [[nodiscard]] matrix_view<T> part(T* room, std::size_t index) const {
        return {room + index * round_up(of_bands().size(), element_alignment), of_bands().rows,
                channels};
    }

    /// The tree that gives each row of the input its set's values.
    [[nodiscard]] auto for_rows(const auto& values) const {
        if constexpr (PerExample)
            return repeated(values, bands.set_rows);
        else
            return expr::per_column(values);
    }

    /// Gives each channel the mean of its group's values.
    template <class T>
    void average_groups(auto& kernels, matrix_view<T> values, T* room) const {
        const matrix_view sums{room, count, groups};
        const even_groups each{channels, groups};
        kernels.map(sums.shape(), assign(sums, folded<fold::sum>(values, each)));
        kernels.map(values.shape(), assign(values, spread(sums, each) / each.size()));
    }
};

/// Its inputs are x, the gain, and the running mean and variance. Each but x may be nothing.
template <bool PerExample>
struct moments_op {
    static constexpr op_kind kind{.label = "moments of ", .is_stencil = true};
    static constexpr bool has_gradient = false; // the rule of `normalise_op` covers it
    static constexpr bool has_room = true;

    template <class Context>
    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t rows,
                            std::size_t /*threads*/) {
        return norm_sets<PerExample>::room(ops, node, rows);
    }

    template <class Context>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const norm_sets<PerExample> sets{here.ops(), node, here.rows()};
        const norm_moments<typename Context::scalar> made{here.output(node, 0)};
        if (PerExample || measures_batch(here, node))
            measure(here, node, sets, made);
        else if constexpr (!PerExample)
            here.kernels().map(sets.of_sets(),
                               expr::program(assign(made.mean(), here.input(node, 2)),
                                             assign(made.variance(), here.input(node, 3)),
                                             assign(made.count(), expr::zero)));
        constexpr auto inverse = expr::variable<0>;
        const double epsilon = here.setting(node.layer, "epsilon");
        // An absent gain adds nothing to this 1.
        const auto gain = row_addend(here.input(node, 1)) + (node.inputs[1] ? 0 : 1);
        here.kernels().map(
            sets.of_sets(),
            expr::program(assign(inverse, expr::one / sqrt(made.variance() + epsilon)),
                          assign(made.inverse(), inverse), assign(made.scale(), inverse * gain)));
    }

private:
    /// A lone value has no variance. Among padding it is left by chance, and so is no error.
    static bool measures_batch(const auto& here, const op_node& node) {
        if (!here.training || here.is_frozen(node.layer)) return false;
        if (here.live_count() * here.ops().values[node.inputs[0].value].type.rows != 1) return true;
        if (here.has_padding()) return false;
        fail(here.network().title(node.layer),
             ": training needs more than 1 value of each channel, found a batch of 1 x ",
             here.network().shape_of(node.layer + 1),
             "; choose a batch size that leaves no single row");
    }

    template <class T>
    static void measure(const auto& here, const op_node& node, const norm_sets<PerExample>& sets,
                        const norm_moments<T>& made) {
        auto& kernels = here.kernels();
        T* const room = here.memory().room();
        const auto counts = sets.part(room, 0);
        const auto means = sets.part(room, 1);
        const auto squares = sets.part(room, 2);
        kernels.stencil(sets.of_bands(), 2 * sets.band_rows,
                        band_moments<T>{here.input(node, 0), sets.bands,
                                        here.live_rows_of(node.inputs[0]), counts, means, squares});

        // The bands' means are summed as their distances from the first, which are small.
        constexpr auto count = expr::variable<0>;
        constexpr auto mean = expr::variable<1>;
        const matrix_view first{means.data(), sets.count, sets.channels,
                                sets.per_set() * sets.channels};
        const auto average = [&](const auto& term) {
            return sum_over(sets.per_set(), term) / max(count, expr::one);
        };
        kernels.stencil(
            sets.of_sets(), 3 * sets.per_set(),
            expr::program(assign(count, sum_over(sets.per_set(), as_tree(counts))),
                          assign(mean, first),
                          assign(mean, mean + average(counts * (means - mean))),
                          assign(made.variance(), average(squares + counts * square(means - mean))),
                          assign(made.mean(), mean), assign(made.count(), count)));
        if constexpr (PerExample) {
            if (sets.groups == sets.channels) return;
            const auto own = made.scale(); // which is set later
            kernels.map(own.shape(), assign(own, made.mean()));
            sets.average_groups(kernels, made.mean(), room);
            kernels.map(own.shape(), add_to(made.variance(), square(own - made.mean())));
            sets.average_groups(kernels, made.variance(), room);
        }
    }
};

/// Its inputs are dy, x and the moments.
template <bool PerExample>
struct norm_sums_op {
    static constexpr op_kind kind{.label = "sums for ", .is_stencil = true};
    static constexpr bool has_gradient = false;
    static constexpr bool has_room = true;

    template <class Context>
    static std::size_t room(const op_graph& ops, const op_node& node, std::size_t rows,
                            std::size_t /*threads*/) {
        return norm_sets<PerExample>::room(ops, node, rows);
    }

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const norm_sets<PerExample> sets{here.ops(), node, here.rows()};
        const auto dy = here.input(node, 0);
        const norm_moments<const T> moments{here.input(node, 2)};
        const norm_sums<T> made{here.output(node, 0)};
        auto& kernels = here.kernels();
        T* const room = here.memory().room();
        const auto plain = sets.part(room, 0);
        const auto centred = sets.part(room, 1);
        constexpr auto mean = expr::variable<0>;
        kernels.stencil(
            sets.of_bands(), 3 * sets.band_rows,
            expr::program(assign(mean, repeated(moments.mean(), sets.per_set())),
                          assign(centred, sum_over(sets.bands, dy * (here.input(node, 1) - mean))),
                          assign(plain, sum_over(sets.bands, as_tree(dy)))));

        constexpr auto for_bias = expr::variable<0>;
        constexpr auto for_gain = expr::variable<1>;
        const auto share =
            where(moments.count() > expr::zero, moments.scale() / moments.count(), expr::zero);
        kernels.stencil(sets.of_sets(), 2 * sets.per_set(),
                        expr::program(assign(for_bias, sum_over(sets.per_set(), as_tree(plain))),
                                      assign(for_gain, sum_over(sets.per_set(), as_tree(centred)) *
                                                           moments.inverse()),
                                      assign(made.block(made.bias_block), for_bias),
                                      assign(made.block(made.gain_block), for_gain),
                                      assign(made.offset(), share * for_bias),
                                      assign(made.slope(), share * for_gain * moments.inverse())));
        if constexpr (PerExample) {
            if (sets.groups == sets.channels) return;
            sets.average_groups(kernels, made.offset(), room);
            sets.average_groups(kernels, made.slope(), room);
        }
    }
};

/// Its inputs are dy, x, nothing, the moments and the sums.
template <bool PerExample>
struct norm_gradient_op : stencil_op<norm_gradient_op<PerExample>> {
    static constexpr bool has_gradient = false;

    template <class Context, class T = typename Context::scalar>
    static void compute(const Context& here, const op_node& node, const auto& epilogue) {
        const norm_sets<PerExample> sets{here.ops(), node, here.rows()};
        const norm_moments<const T> moments{here.input(node, 3)};
        const norm_sums<const T> sums{here.input(node, 4)};
        const auto dx =
            sets.for_rows(moments.scale()) * here.input(node, 0) - sets.for_rows(sums.offset()) -
            sets.for_rows(sums.slope()) * (here.input(node, 1) - sets.for_rows(moments.mean()));
        norm_gradient_op::evaluate(
            here, here.output_shape(node), 2,
            where(here.live_rows_of(node.inputs[0]) > expr::zero, dx, expr::zero), epilogue);
    }
};

/// From the batch's moments, the terms that move the running mean and variance. They weigh as much
/// as the batch has rows, so they add up over accumulated batches and processes. They do not depend
/// on the running values, which another of Hogwild's threads may have changed by the update.
struct running_moments_op {
    static constexpr op_kind kind{.label = "statistics of "};
    static constexpr bool has_gradient = false;

    template <class Context, class T = typename Context::scalar>
    static void run(const Context& here, kernel_call call) {
        const op_node& node = here.node(call.node);
        const norm_moments<const T> moments{here.input(node, 0)};
        const double momentum = here.setting(node.layer, "momentum");
        const auto count = moments.count();
        const auto hand_on = [&](std::size_t output, const auto& value) {
            if (!here.wants(node, output)) return;
            here.consumer->take_statistic(
                here.term(node, output),
                [&](const auto& to_sums, const auto& to_rows, const auto& to_decay) {
                    here.kernels().map(
                        count.shape(),
                        expr::program(assign(expr::result, momentum * count * value), to_sums));
                    here.kernels().map({1, 1}, expr::program(assign(expr::result, count), to_rows,
                                                             assign(expr::result, momentum * count),
                                                             to_decay));
                });
        };
        hand_on(0, moments.mean());
        hand_on(1, moments.variance() * count / max(count - expr::one, expr::one));
    }
};

/// Its inputs are x, the moments, and a bias or nothing.
template <bool PerExample>
struct normalise_op : stencil_op<normalise_op<PerExample>> {
    template <class Context, class T = typename Context::scalar>
    static void compute(const Context& here, const op_node& node, const auto& epilogue) {
        const norm_sets<PerExample> sets{here.ops(), node, here.rows()};
        const norm_moments<const T> moments{here.input(node, 1)};
        normalise_op::evaluate(here, here.output_shape(node), 1,
                               (here.input(node, 0) - sets.for_rows(moments.mean())) *
                                   sets.for_rows(moments.scale()),
                               epilogue);
    }

    template <class Target>
    static void add_gradient(gradient_builder& builder, const op_node& node) {
        using sums_type = norm_sums<float>;
        op_graph& ops = builder.ops();
        const operand x = node.inputs[0];
        const operand moments = node.inputs[1];
        const operand dy = builder.gradient(node.outputs[0]);
        const operand sums = ops.add_value_like(moments, sums_type::blocks * x.count);
        builder.add(
            {last_op_of<norm_sums_op<PerExample>, Target>, node.layer, {dy, x, moments}, {sums}});
        builder.add({last_op_of<norm_gradient_op<PerExample>, Target>,
                     node.layer,
                     {dy, x, {}, moments, sums},
                     {builder.term(x, can_add::yes)}});
        const auto gradient = [&](std::string_view name) {
            return builder.gradient(tensor_named(ops, node.layer, name));
        };
        const auto add_sum = [&](std::string_view name, std::size_t block) {
            builder.add_for_parameters({last_op_of<column_sum_op, Target>,
                                        node.layer,
                                        {sums.columns(block * x.count, x.count)},
                                        {gradient(name)}});
        };
        if (node.inputs[2]) {
            add_sum("weight", sums_type::gain_block);
            add_sum("bias", sums_type::bias_block);
        }
        if constexpr (!PerExample)
            builder.add_for_parameters({last_op_of<running_moments_op, Target>,
                                        node.layer,
                                        {moments},
                                        {gradient("running_mean"), gradient("running_var")}});
    }
};

} // namespace nnet::detail
