// Writes cases that have every kind of layer that can be embedded: `zoo FOLDER`. Their widths fill
// no vector evenly.
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <nnet/encodings.hpp>
#include <nnet/layer/mish.hpp>
#include <nnet/math.hpp>
#include <nnet/sequences.hpp>
#include <nnet/tables.hpp>

#include "cases.hpp"

namespace {

using namespace nnet;

using detector = sequential<
    input<19>, standardise, batch_norm, affine<37>, layer_norm, gelu, dropout<>, remember<"skip">,
    shared<0, affine<37>>, prelu, residual<rms_norm, shared<0, affine<37>>, silu>,
    average<identity, recall<"skip">, without_weights<layer_norm>>, linear<3>, batch_norm,
    leaky_relu<>, gain, affine<19>, shift, elu, without_weights<batch_norm>, unstandardise>;

using arithmetic = sequential<
    input<18>,
    split<sequential<as_strided<0, 3, 1, 6, 3>, block_affine<21, 3>, mish, maxout<7>, normalise>,
          sequential<take<2, 4, 0, 16>, math::times<>, sum<identity, free_parameter<6>>,
                     block_softmax<2, 4>>,
          sequential<slice_columns<5, 12>, batched_product<1, 3, 2, 3>, scalar_prelu,
                     sum_group<4, 5>, log_softmax>,
          sequential<parallel<sequential<input<6>, math::greater<>>, input<12>>, choose,
                     math::at_most<>, pnorm<2>>,
          sequential<argmax<6>, sine<0.5>, hard_sigmoid, math::log>>>;

using cells = sequential<
    input<5>, lstm<19, 7, peepholes::yes>, gru<21>, residual<rnn<21>>,
    split<sequential<lstm<3>, affine<1>>, rnn<2, relu>,
          sequential<concat<last_frame, first_frame, mean_over_time, max_over_time>, affine<3>>,
          sequential<linear<1>, math::times<0.125>, sum_over_time>>>;

using causal =
    sequential<input<3>, padded_splice<-2, -1, 0>, affine<18>, relu,
               residual<nnet::splice<-8, -4, 0>, affine<18>, product<nnet::tanh, sigmoid>>,
               nnet::splice<-1, 0>, nnet::tanh, affine<2>>;

using words =
    sequential<input<3>, parallel<sequential<input<2>, embedding<11, 5>>, input<1>>, gru<6>>;

using squeeze =
    product<identity,
            sequential<global_average_pool, conv2d<3, 1>, relu, conv2d<18, 1>, hard_sigmoid>>;
using mobile = sequential<
    image<17, 14, 3>, conv2d<6, 3, conv2d_options{.stride = 2, .padding = same, .bias = false}>,
    batch_norm, hard_swish,
    residual<conv2d<18, 1>, relu6, conv2d<18, 5, conv2d_options{.padding = 2, .groups = depthwise}>,
             batch_norm, squeeze, conv2d<6, 1>>,
    conv2d<12, sides{2, 3},
           conv2d_options{
               .stride = {1, 2}, .padding = {{0, 1}, 2}, .dilation = 2, .groups = depthwise}>,
    concat<conv2d<34, 3, conv2d_options{.padding = 1, .groups = 2}>,
           max_pool<3, pool_options{.stride = 1, .padding = 1}>>,
    average_pool<
        3, pool_options{.stride = 2, .padding = 1, .rounds_up = true, .counts_padding = false}>,
    split<sequential<global_max_pool, flatten, affine<5>>,
          sequential<adaptive_average_pool<2, 2>, flatten, affine<3>>>>;

using decoder = sequential<
    input<24>, unflatten<2, 3>,
    transposed_conv2d<6, 3,
                      conv2d_options{.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}>,
    layer_norm, transposed_conv2d<6, 2, conv2d_options{.dilation = 2, .groups = depthwise}>,
    upsample<sides{2, 1}, interpolation::bilinear>, pad<0, 1, 2, 0, pad_mode::reflect>,
    crop<3, 1, 6, 5>, reshape<3, 4, 15>, softmax>;

using waveform =
    sequential<image<1, 23, 2>, conv1d<7, 4, conv1d_options{.stride = 2, .padding = {3, 0}}>,
               max_pool1d<2>, concat<lstm<5>, reversed<gru<3>>>, transposed_conv1d<1, 2>, flatten>;

void write_all(test::case_writer cases) {
    cases.write<detector>("detector", [](auto& model, auto& /*frames*/) {
        model.template set_layer<3>({.epsilon = 0.25F});
    });
    cases.write<arithmetic>("arithmetic", [](auto& model, auto& /*frames*/) {
        model.template set_layer<6>({{}, -1.5F});
        model.template set_layer<21>({{}, detail::infinite<float>()});
    });
    cases.write<cells>("cells", [](auto& model, auto& /*frames*/) {
        model.template set_layer<0>({.cell_clip = 0.5F});
    });
    cases.write<causal>("causal");
    cases.write<words>("words", [](auto& /*model*/, matrix<float>& frames) {
        for (std::size_t frame = 0; frame < frames.rows(); ++frame)
            for (const std::size_t column : {0U, 1U})
                frames(frame, column) = static_cast<float>((frame + 7 * column) % 12) - 1;
    });
    cases.write<mobile>("mobile");
    cases.write<decoder>("decoder");
    cases.write<waveform>("waveform");
}

/// The header's numbers must come back to the bit, from the smallest to the largest.
void check_literals() {
    const auto check = [](std::uint32_t bits) {
        const auto value = std::bit_cast<float>(bits);
        if (!detail::is_finite(value)) return;
        const std::string literal = tools::float_literal(value);
        if (std::bit_cast<std::uint32_t>(std::strtof(literal.c_str(), nullptr)) != bits)
            detail::fail(literal, " does not have the bits ", bits);
    };
    for (const std::uint32_t size : {0U, 1U, 0x7F'FFFFU, 0x80'0000U, 0x7F7F'FFFFU})
        for (const std::uint32_t sign : {0U, 0x8000'0000U}) check(sign | size);
    for (std::uint32_t step = 0; step < 100'000; ++step) check(step * 0x9E37'79B9U);
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 2) return 2;
    check_literals();
    write_all(test::case_writer{argv[1]});
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
