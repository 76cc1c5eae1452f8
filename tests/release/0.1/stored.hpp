// The networks and the data behind the files of release 0.1. Never change it: see ../README.md.
#pragma once

#include <cmath>
#include <cstddef>
#include <nnet/io/checkpoint.hpp>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/io/kaldi/nnet2/networks.hpp>
#include <nnet/natural_gradient.hpp>
#include <nnet/nnet.hpp>
#include <vector>

namespace release_0_1 {

using namespace nnet;
namespace nnet1 = kaldi::nnet1;
namespace nnet2 = kaldi::nnet2;

using row_layers =
    sequential<affine<8>, sigmoid, linear<8>, nnet::tanh, layer_norm, block_affine<8, 2>,
               leaky_relu<0.25>, gelu, silu, identity, dropout<0.25>,
               dropout<0.5, scaling::at_evaluation>, normalise,
               residual<shared<0, affine<8>>, relu>, average<shared<0, affine<8>>, sequential<>>,
               concat<pnorm<2, 3>, maxout<4>, sum_group<3, 5>>, block_softmax<3, 5>>;

using sequence_layers =
    concat<lstm<2>, lstm<3, 2>, lstm<2, 0, peepholes::yes>,
           bidirectional<nnet1::projected_lstm<3, 2>>, bidirectional<gru<2>>, rnn<2>,
           reversed<rnn<2, relu>>, nnet::splice<-2, 1>, splice_range<0, 1>, padded_splice<-1>,
           causal_convolution<2, 2, 2>, convolution<2, 3>>;

using nnet1_layers =
    concat<sequential<nnet1::add_shift, nnet1::rescale, nnet1::parametric_relu, nnet1::length_norm>,
           nnet1::copy_columns<2, 2, 1>, nnet1::convolutional<2, 2, 1, 4>,
           nnet1::max_pooling<2, 1, 2>, nnet1::average_pooling<2, 2, 2>,
           nnet1::frame_pooling<2, 1, 3>, nnet1::sentence_mean, nnet1::basis_mixture<2>,
           sequential<softmax, nnet1::kl_hmm<2>>>;

using nnet2_layers = sequential<nnet2::soft_hinge, nnet2::power<1.5>, nnet2::scale<2>,
                                nnet2::scaled_dropout<0.25, 0.5>, nnet2::additive_noise<0.5>,
                                concat<nnet2::splice_max<-1, 0>, nnet2::speaker_splice<2, 0, 1>>>;

/// It takes a token and two real numbers.
using every_layer = sequential<input<3>, parallel<sequential<input<1>, embedding<5, 6>>, input<2>>,
                               repeat<2, affine<8>>,
                               split<row_layers, sequence_layers, nnet1_layers, nnet2_layers,
                                     class_softmax<2, 3>, log_softmax>>;

inline matrix<double> waves(std::size_t rows, std::size_t columns) {
    matrix<double> values(rows, columns);
    for (std::size_t i = 0; i < values.size(); ++i)
        values.data()[i] = std::sin(static_cast<double>(i * i));
    return values;
}

inline std::vector<int> cycle(std::size_t rows, std::size_t period) {
    std::vector<int> values(rows);
    for (std::size_t i = 0; i < rows; ++i) values[i] = static_cast<int>(i % period);
    return values;
}

using delay_line = windowed<sequential<input<2>, nnet::splice<-1, 0>, affine<6>, nnet::tanh,
                                       dropout<0.25>, affine<3>, softmax>>;

/// Three epochs of five steps, with validation.
template <class Optimiser>
struct training_run {
    model<delay_line, reference> learner{seed{2}};
    trainer<decltype(learner), cross_entropy<>, Optimiser> teacher{learner, {}, {}, {.batch = 8}};

    void fit() {
        const dataset data{waves(40, 4), cycle(40, 3)};
        teacher.fit(data, data.part(0, 2), {.epochs = 3, .patience = 3});
    }
};

} // namespace release_0_1
