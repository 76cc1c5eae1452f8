// Reads and writes one value that stands alone, such as a transform or a vector of class counts.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/names.hpp"
#include "nnet/io/kaldi/options.hpp"
#include "nnet/io/kaldi/ranges.hpp"
#include "nnet/io/kaldi/sink.hpp"
#include "nnet/io/kaldi/source.hpp"
#include "nnet/io/kaldi/values.hpp"

namespace nnet::detail::ark {

/// Where a value is, and which part of it is wanted.
struct reference {
    location where;
    std::string range;

    static reference parse(std::string_view name, origin from) {
        const auto [file, range] = split_range(name);
        return {input_location(file, from), std::string{range}};
    }
};

/// Fetches values by reference, and keeps the last archive open for the next.
class fetcher {
public:
    template <class Value>
    Value fetch(const reference& wanted) {
        source& in = open(wanted.where);
        Value value = in.blame([&] {
            if (!wanted.where.offset) check_start(in);
            if (in.peek() == source::end) fail<file_error>("expected a value, found the end");
            auto whole = decode<Value>(in);
            in.finish();
            return whole;
        });
        if (wanted.range.empty()) return value;
        if constexpr (requires { cut(value, wanted.range); })
            return blaming(in.name(), [&] { return cut(value, wanted.range); });
        else
            fail<file_error>(in.name(), ": only a matrix or a vector can have a range");
    }

private:
    source& open(const location& where) {
        if (!open_ || !where.offset || !open_->can_seek() || open_->name() != where.name)
            return open_.emplace(where);
        source& in = *open_;
        blaming(where.name, [&in, offset = *where.offset] { in.seek(offset); });
        return in;
    }

    std::optional<source> open_;
};

} // namespace nnet::detail::ark

namespace nnet::kaldi {

struct write_options {
    kaldi::format format = format::binary;
    kaldi::compression compression = compression::none; ///< For binary matrices.
    kaldi::allow allow = {};
};

/// `name` is a path, `path:offset`, `-` or `command |`, and may end in a range.
template <table_value Value = matrix<>>
[[nodiscard]] Value read(std::string_view name, allow allowed = {}) {
    namespace ark = detail::ark;
    return ark::fetcher{}.fetch<Value>(ark::reference::parse(name, ark::from_caller(allowed)));
}

/// `name` is a path, `-` or `| command`. If this throws, a file is as it was.
template <table_value Value = matrix<>>
void write(std::string_view name, view_of<Value> value, const write_options& options = {}) {
    namespace ark = detail::ark;
    std::string bytes;
    ark::encode<Value>(bytes, value, options.format, options.compression);
    ark::write_whole(ark::output_location(name, ark::from_caller(options.allow)), bytes);
}

} // namespace nnet::kaldi
