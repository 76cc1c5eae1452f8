// Numbers the words, because a network reads and predicts numbers.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <unordered_map>
#include <vector>

#include "text.hpp"

namespace lm {

using token = std::int32_t;

inline constexpr token unknown_word = 0;
inline constexpr token sentence_start = 1;
inline constexpr token sentence_end = 2;

/// Those three tokens, then words by falling count. Classes and short lists rely on that order.
class vocabulary {
public:
    /// Keeps at most `limit` tokens. The words that do not fit count as unknown.
    vocabulary(const std::vector<sentence>& text, std::size_t limit) {
        std::unordered_map<std::string, std::size_t> counts;
        for (const sentence& words : text)
            for (const std::string& word : words) ++counts[word];
        std::vector<entry> ranked;
        ranked.reserve(counts.size());
        for (const auto& [word, count] : counts) ranked.push_back({word, count});
        std::ranges::sort(ranked, [](const entry& a, const entry& b) {
            return a.count != b.count ? a.count > b.count : a.word < b.word;
        });

        for (const entry& special : {entry{"<unk>", 0}, {"<s>", 0}, {"</s>", text.size()}})
            add(special);
        for (const entry& next : ranked) {
            if (size() < limit && !tokens_.contains(next.word))
                add(next);
            else
                entries_[unknown_word].count += next.count;
        }
    }

    /// Reads what `save` wrote.
    explicit vocabulary(const std::string& path) {
        std::ifstream file{path};
        if (!file) throw std::system_error{errno, std::generic_category(), path};
        for (entry next; file >> next.word >> next.count;) add(next);
        if (!file.eof())
            throw std::runtime_error{path + ", line " + std::to_string(size() + 1) +
                                     ": expected a word and its count"};
    }

    /// A line for each token: its word and its count.
    void save(const std::string& path) const {
        std::ofstream file{path};
        for (const auto& [word, count] : entries_) file << word << ' ' << count << '\n';
        if (!file.flush()) throw std::system_error{errno, std::generic_category(), path};
    }

    [[nodiscard]] std::size_t size() const { return entries_.size(); }

    [[nodiscard]] token token_of(const std::string& word) const {
        const auto found = tokens_.find(word);
        return found == tokens_.end() ? unknown_word : found->second;
    }

    [[nodiscard]] const std::string& word_of(token id) const {
        return entries_.at(static_cast<std::size_t>(id)).word;
    }

    /// Each token's share of the training text. One is added to every count, so that none is 0.
    [[nodiscard]] std::vector<double> unigram() const {
        double total = 0;
        for (const entry& each : entries_) total += static_cast<double>(each.count + 1);
        std::vector<double> shares(size());
        std::ranges::transform(entries_, shares.begin(), [total](const entry& each) {
            return static_cast<double>(each.count + 1) / total;
        });
        return shares;
    }

private:
    struct entry {
        std::string word;
        std::size_t count = 0;
    };

    void add(const entry& next) {
        tokens_.emplace(next.word, static_cast<token>(size()));
        entries_.push_back(next);
    }

    std::vector<entry> entries_;
    std::unordered_map<std::string, token> tokens_;
};

} // namespace lm
