// Multi-head attention, with its projections (Vaswani and others, 2017).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/expr/positions.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet {

struct attention_options {
    bool causal = false; ///< A frame sees no later one.
    /// Above 0, a frame sees only those that are fewer than so many frames away.
    std::size_t window = 0;
    /// Above 0, the heads share so many heads of keys and values, in equal groups.
    std::size_t key_value_heads = 0;
    std::size_t head_width = 0; ///< By default, the width over the heads.
    /// Above 0, the base of rotary positions, such as 10000 (Su and others, 2021).
    std::size_t rotary = 0;
    bool bias = true;
    double dropout = 0; ///< Of the attention's weights, in training.
    // With either, the layer reads a `concat`: of its own input, the memory, and the mask.
    bool cross = false;  ///< Keys and values come from a memory.
    bool masked = false; ///< No frame sees those whose value in a mask of one column is 0.
};

namespace detail {

inline constexpr std::size_t attention_size_count = 9;

constexpr std::array<std::size_t, attention_size_count>
attention_sizes(std::size_t heads, const attention_options& options) {
    const auto flag = [](bool value) { return value ? std::size_t{1} : 0; };
    return {heads,
            options.key_value_heads == 0 ? heads : options.key_value_heads,
            options.head_width,
            flag(options.causal),
            options.window,
            options.rotary,
            flag(options.bias),
            flag(options.cross),
            flag(options.masked)};
}

/// The reverse, for a list of the right length. The heads are its first entry.
constexpr attention_options attention_options_in(layer_sizes sizes) {
    return {sizes[3] != 0, sizes[4], sizes[1],      sizes[2],     sizes[5],
            sizes[6] != 0, 0,        sizes[7] != 0, sizes[8] != 0};
}

/// An attention layer's options, with its widths worked out.
struct attention_form : attention_options {
    std::size_t heads;
    std::size_t width;        ///< Of its own input, and of its output.
    std::size_t memory_width; ///< 0 unless `cross`.

    attention_form(layer_widths widths, layer_sizes sizes)
        : attention_options{attention_options_in(sizes)}, heads{sizes[0]}, width{widths.output},
          memory_width{widths.input - widths.output - (masked ? 1 : 0)} {
        if (head_width == 0) head_width = width / heads;
    }

    // clang-format off
    [[nodiscard]] std::size_t query_width() const { return heads * head_width; }
    [[nodiscard]] std::size_t key_width() const   { return key_value_heads * head_width; }
    /// A frame's keys, its values and its mask.
    [[nodiscard]] std::size_t cached_width() const { return 2 * key_width() + (masked ? 1 : 0); }
    // clang-format on
};

struct attending {
    static constexpr std::string_view name = "attention";

    static constexpr attention_demands attends(layer_sizes given) {
        if (given.size() != attention_size_count || given[0] == 0 || given[1] == 0) return {};
        const attention_options options = attention_options_in(given);
        return {given[0], options.key_value_heads, options.head_width == 0, options.cross,
                options.masked};
    }

    /// As in PyTorch's `MultiheadAttention`, whose `in_proj` is here in two parts if `cross`.
    static std::vector<parameter> parameters(layer_widths widths, layer_sizes given) {
        const attention_form form{widths, given};
        check_sizes(form);
        std::vector<parameter> all;
        const auto add = [&](std::string_view weight, std::string_view bias, shape size,
                             double spread) {
            all.push_back(
                {weight, parameter_role::weight, size, {.spread = static_cast<float>(spread)}});
            if (form.bias) all.push_back({bias, parameter_role::bias, {1, size.rows}});
        };
        const std::size_t projected = form.query_width() + 2 * form.key_width();
        const double glorot = std::sqrt(6 / static_cast<double>(form.width + projected));
        if (form.cross) {
            add("q_proj_weight", "q_proj_bias", {form.query_width(), form.width}, glorot);
            add("kv_proj_weight", "kv_proj_bias", {2 * form.key_width(), form.memory_width},
                glorot);
        } else {
            add("in_proj_weight", "in_proj_bias", {projected, form.width}, glorot);
        }
        add("out_proj.weight", "out_proj.bias", {form.width, form.query_width()},
            1 / std::sqrt(static_cast<double>(form.query_width())));
        return all;
    }

    static sequence_needs over_time(layer_widths widths, layer_sizes given) {
        const attention_form form{widths, given};
        return {.state_width = 1,
                .widest = std::max(form.query_width() + 2 * form.key_width(), widths.input),
                .looks_ahead = !form.causal,
                .positions = max_frames,
                .cached_width = form.cached_width(),
                .window = form.window,
                .recalls_state = true};
    }

    /// The steps of the rotary angles.
    static matrix<float> constants(layer_widths widths, layer_sizes given) {
        const attention_form form{widths, given};
        matrix<float> steps(2, form.rotary > 0 ? form.head_width / 2 : 0);
        for (std::size_t pair = 0; pair < steps.columns(); ++pair)
            set_frequency(steps, pair, form.rotary,
                          static_cast<double>(pair) / static_cast<double>(steps.columns()));
        return steps;
    }

    static void emit(auto& ops) { add_attention(ops); }

private:
    static void check_sizes(const attention_form& form) {
        if (form.query_width() > max_width / 4)
            fail(form.heads, " heads of ", form.head_width, " are too wide");
        if (form.rotary > 0 && form.head_width % 2 != 0)
            fail("rotary positions need heads of an even width, found ", form.head_width);
        if (form.window > max_cached_frames)
            fail("expected a window of at most ", max_cached_frames, " frames, found ",
                 form.window);
    }
};

template <std::size_t Heads, attention_options Options>
constexpr auto declared_attention_sizes() {
    if constexpr (Heads == dynamic)
        return std::array{dynamic};
    else
        return attention_sizes(Heads, Options);
}

} // namespace detail

/// Each head gives softmax(q K' / sqrt(head width)) V, over the frames of its stream that it may
/// see. A frame that may see none, as in the padding, gives zeros. `attention<dynamic>` takes
/// `attention_widths`.
template <std::size_t Heads, attention_options Options = attention_options{}>
struct attention : detail::attending {
    static_assert(Options.dropout >= 0 && Options.dropout < 1,
                  "nnet: a dropout rate is at least 0 and below 1");

    static constexpr auto sizes = detail::declared_attention_sizes<Heads, Options>();

    static constexpr auto declared_dropout = static_cast<float>(Options.dropout);

    float dropout = declared_dropout;

    static constexpr auto settings() { return std::array{setting{"dropout", &attention::dropout}}; }

    void check() const { detail::check_fraction({}, "dropout", dropout); }
};

template <std::size_t Heads, attention_options Options>
inline constexpr bool detail::takes_pixels<attention<Heads, Options>> = true;

} // namespace nnet
