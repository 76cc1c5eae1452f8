// Reads a table from start to end, with one value in memory at a time.
#pragma once

#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/io/kaldi/options.hpp"
#include "nnet/io/kaldi/records.hpp"
#include "nnet/io/kaldi/values.hpp"

namespace nnet::kaldi {

template <table_value Value>
struct entry {
    std::string key;
    Value value = {};
};

/// An input range of `entry<Value>`, which may be moved from. A key that is repeated comes each
/// time. Advancing throws `file_error` for a damaged value, and at the end for a failed command.
template <table_value Value = matrix<>>
class table_reader {
public:
    class iterator {
    public:
        using value_type = entry<Value>;
        using difference_type = std::ptrdiff_t;

        explicit iterator(table_reader& reader) : reader_{&reader} {}

        entry<Value>& operator*() const { return reader_->current_; }
        entry<Value>* operator->() const { return &reader_->current_; }
        iterator& operator++() {
            reader_->advance();
            return *this;
        }
        void operator++(int) { ++*this; }
        bool operator==(std::default_sentinel_t /*end*/) const { return !reader_->has_entry_; }

    private:
        table_reader* reader_;
    };

    /// Takes `ark:NAME` or `scp:NAME`, with any of Kaldi's options before the colon.
    explicit table_reader(std::string_view rspecifier, allow allowed = {})
        : records_{rspecifier, allowed} {}

    /// A second loop starts with the entry at which the first one stopped.
    iterator begin() {
        if (!has_entry_) advance();
        return iterator{*this};
    }
    [[nodiscard]] std::default_sentinel_t end() const { return {}; }

    /// How many damaged values the option `p` has hidden. In an archive, the first is its end.
    [[nodiscard]] std::size_t unreadable() const { return records_.unreadable(); }

private:
    void advance() {
        has_entry_ = false;
        while (auto found = records_.next()) {
            auto value =
                found->value ? std::move(found->value) : records_.fetch(found->key, found->place);
            if (!value) continue;
            current_ = {std::move(found->key), std::move(*value)};
            has_entry_ = true;
            return;
        }
    }

    detail::ark::record_stream<Value> records_;
    entry<Value> current_;
    bool has_entry_ = false;
};

} // namespace nnet::kaldi
