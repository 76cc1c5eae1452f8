// Uses a trained model: the probability of a text, and new sentences.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <nnet/io/safetensors.hpp>
#include <nnet/nnet.hpp>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples.hpp"
#include "network.hpp"
#include "vocabulary.hpp"

namespace lm {

/// A model knows tokens only, so its words are saved beside it.
inline std::string vocabulary_path(const std::string& model_path) { return model_path + ".vocab"; }

struct text_score {
    double log_probability = 0;
    std::size_t predictions = 0;

    /// The text was as hard to guess as a fair choice among so many words at each step.
    [[nodiscard]] double perplexity() const {
        return std::exp(-log_probability / static_cast<double>(predictions));
    }
};

class predictor {
public:
    /// The file gives the layers and their widths.
    explicit predictor(const std::string& path)
        : model_{nnet::load<model>(path)}, words_{vocabulary_path(path)} {
        const std::vector<std::size_t>& table = model_.layers()[table_layer].sizes;
        if (table.empty()) throw std::runtime_error{path + ": is not a language model"};
        if (table[0] != words_.size() || model_.output_width() > words_.size())
            throw std::runtime_error{vocabulary_path(path) + ": the model expects " +
                                     std::to_string(table[0]) + " words, the file has " +
                                     std::to_string(words_.size())};
        const auto listed = std::span{unigram_}.first(list_.size);
        listed_share_ = std::accumulate(listed.begin(), listed.end(), 0.0);
    }

    [[nodiscard]] const vocabulary& words() const { return words_; }

    text_score score(const examples& text) {
        text_score sum{.predictions = text.size()};
        for (std::size_t first = 0; first < text.size(); first += batch) {
            const std::size_t rows = std::min(batch, text.size() - first);
            // A run-time network may have several heads, so `forward` gives a list.
            const auto outputs = model_.forward(text.contexts().slice_rows(first, rows), work_)[0];
            for (std::size_t row = 0; row < rows; ++row)
                sum.log_probability +=
                    std::log(probability(outputs.row(row), text.targets()[first + row]));
        }
        return sum;
    }

    /// Draws each word by its probability, until the sentence ends or has `most_words`.
    sentence sample(std::mt19937_64& random, std::size_t most_words) {
        sentence drawn;
        std::vector<double> odds(words_.size());
        for (context before; drawn.size() < most_words;) {
            const auto outputs = model_.forward(before.tokens, work_)[0].row(0);
            for (token word = 0; double& chance : odds) chance = probability(outputs, word++);
            odds[unknown_word] = odds[sentence_start] = 0; // neither can be written out
            if (drawn.empty()) odds[sentence_end] = 0;
            const token next = std::discrete_distribution<token>{odds.begin(), odds.end()}(random);
            if (next == sentence_end) break;
            drawn.push_back(words_.word_of(next));
            before.push(next);
        }
        return drawn;
    }

private:
    static constexpr std::size_t batch = 256;

    /// The words outside a short list share its last output, in proportion to their frequency.
    [[nodiscard]] double probability(std::span<const float> outputs, token word) const {
        const auto rank = static_cast<std::size_t>(word);
        return list_.probability(outputs, rank, {.word = unigram_[rank], .listed = listed_share_});
    }

    model model_;
    vocabulary words_;
    nnet::workspace<model> work_{model_, nnet::max_rows{batch}};
    nnet::short_list list_ = short_list_of(model_);
    std::vector<double> unigram_ = words_.unigram();
    double listed_share_ = 0;
};

} // namespace lm
