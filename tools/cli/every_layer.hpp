// The kinds of layer that a file may hold.
#pragma once

#include <boost/mp11/algorithm.hpp>
#include <nnet/encodings.hpp>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/io/kaldi/nnet2/networks.hpp>
#include <nnet/io/onnx/network.hpp>
#include <nnet/tables.hpp>

namespace tools {

using nnet::dynamic;

using every_layer = boost::mp11::mp_unique<boost::mp11::mp_append<
    nnet::kaldi::nnet1::network, nnet::kaldi::nnet2::network, nnet::onnx::network,
    nnet::detail::both_ways<nnet::lstm<dynamic, dynamic>>,
    nnet::runtime<nnet::adaptive_average_pool<dynamic, dynamic>,
                  nnet::without_weights<nnet::batch_norm>, nnet::detail::any_hash_grid,
                  nnet::frequency_encoding<dynamic>, nnet::sine<>, nnet::standardise,
                  nnet::unstandardise, nnet::class_softmax<dynamic>,
                  nnet::dropout<0.5, nnet::scaling::at_evaluation>>>>;

} // namespace tools
