// The network: it looks up three words, mixes their vectors in a hidden layer and predicts the
// next.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <nnet/nnet.hpp>
#include <vector>

#include "examples.hpp"
#include "vocabulary.hpp"

namespace lm {

// With one fixed output layer, the network would be a type of its own:
//
//     nnet::sequential<nnet::input<3>, nnet::embedding<nnet::dynamic, 128>,
//                      nnet::affine<256>, nnet::tanh, nnet::affine<nnet::dynamic>, nnet::softmax>
//
// Here the command line or a file chooses, so the type lists only the kinds of layer.
using embedding = nnet::embedding<nnet::dynamic, nnet::dynamic>;
using affine = nnet::affine<nnet::dynamic>;
using class_softmax = nnet::class_softmax<nnet::dynamic>;
using network = nnet::runtime<embedding, affine, nnet::tanh, nnet::softmax, class_softmax>;
using model = nnet::model<network>;

// The layers that have parameters, by their place in `make_model`.
inline constexpr std::size_t table_layer = 0;
inline constexpr std::size_t hidden_layer = 1;
inline constexpr std::size_t output_layer = 3;

/// Scoring every word is nearly all the work of `full`. The other two avoid most of it.
enum class output_kind : std::uint8_t { full, classes, short_list };

struct network_options {
    output_kind output = output_kind::full;
    std::size_t short_list = 1024;
    std::size_t embedding_width = 128;
    std::size_t hidden_width = 256;
    std::uint64_t seed = 1;
};

/// Cuts n words into about sqrt(n) runs. Frequent words get small classes, which are quick to
/// score; going by the root of a word's frequency keeps the class of the rarest ones small too.
inline std::vector<std::size_t> class_sizes(const std::vector<double>& unigram) {
    double total = 0;
    for (const double share : unigram) total += std::sqrt(share);
    const double per_class = total / std::sqrt(static_cast<double>(unigram.size()));
    std::vector<std::size_t> sizes;
    for (double done = 0; const double share : unigram) {
        if (done >= per_class * static_cast<double>(sizes.size())) sizes.push_back(0);
        ++sizes.back();
        done += std::sqrt(share);
    }
    return sizes;
}

inline model make_model(const vocabulary& words, const network_options& options) {
    nnet::blueprint<network> layers{context::length};
    layers.add(embedding{}, {words.size(), options.embedding_width});
    layers.add(affine{}, {options.hidden_width}).add(nnet::tanh{});

    if (options.output == output_kind::classes) {
        layers.add(class_softmax{}, {class_sizes(words.unigram())});
    } else {
        std::size_t outputs = words.size();
        if (options.output == output_kind::short_list && options.short_list < outputs)
            outputs = nnet::short_list{options.short_list}.output_width();
        layers.add(affine{}, {outputs}).add(nnet::softmax{});
    }
    return {nnet::seed{options.seed}, layers};
}

/// One rule serves all three output layers: where every word has an output, the list leaves out
/// only the last word, which then has the last output to itself.
inline nnet::short_list short_list_of(const model& net) { return {net.output_width() - 1}; }

} // namespace lm
