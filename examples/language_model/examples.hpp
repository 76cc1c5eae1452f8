// Turns sentences into what a network learns from: three words, and the word that came next.
#pragma once

#include <array>
#include <cstddef>
#include <nnet/nnet.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "text.hpp"
#include "vocabulary.hpp"

namespace lm {

/// The last words, oldest first. Before a sentence's start lie null tokens, which look up zeros.
struct context {
    static constexpr std::size_t length = 3;

    std::array<token, length> tokens{nnet::null_token, nnet::null_token, sentence_start};

    void push(token next) { tokens = {tokens[1], tokens[2], next}; }
};

/// A row for each word, and one for the end of each sentence.
class examples {
public:
    examples(std::span<const sentence> text, const vocabulary& words) {
        for (const sentence& line : text) {
            context before;
            for (const std::string& word : line) {
                add(before, words.token_of(word));
                before.push(targets_.back());
            }
            add(before, sentence_end);
        }
    }

    [[nodiscard]] std::size_t size() const { return targets_.size(); }
    [[nodiscard]] const std::vector<token>& targets() const { return targets_; }

    /// nnet reads the rows where they lie, through a view.
    [[nodiscard]] nnet::matrix_view<const token> contexts() const {
        return {contexts_.data(), size(), context::length};
    }

private:
    void add(const context& before, token next) {
        contexts_.insert(contexts_.end(), before.tokens.begin(), before.tokens.end());
        targets_.push_back(next);
    }

    std::vector<token> contexts_;
    std::vector<token> targets_;
};

/// Validation text guides the choice of settings. Test text is for the final figure alone.
struct corpus {
    std::vector<sentence> training;
    std::vector<sentence> validation;
    std::vector<sentence> test;
};

/// Of every 20 sentences, the 19th is for validation and the 20th for the test.
inline corpus divide(std::vector<sentence> text, const std::string& name) {
    if (text.size() < 20)
        throw std::runtime_error{name + ": expected at least 20 sentences, one to a line, found " +
                                 std::to_string(text.size())};
    corpus parts;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const std::size_t place = i % 20;
        auto& held_out = place == 18 ? parts.validation : parts.test;
        (place < 18 ? parts.training : held_out).push_back(std::move(text[i]));
    }
    return parts;
}

} // namespace lm
