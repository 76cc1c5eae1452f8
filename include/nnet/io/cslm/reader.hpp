// Reads a CSLM model file of version 1 to 4. It is one record, and records nest:
//
// 16 bytes     "HPerf 4", a zero and padding
// 4 x int32    idim, odim, bsize, kind
// 2 x uint64   examples forward and backward; uint32 in version 1
// 4 bytes      whether it borrows, in the first: a Tab, and from version 4 a linear machine
// int32        share id: a Tab from version 3, a linear machine from version 4
// int32        the number of children, in a container
// 2 x int32    the number of values or children, and 4
// the values or the children; a SoftmaxClass adds an int32 of classes and its predictor's record
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <istream>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/io/cslm/byte_source.hpp"
#include "nnet/io/cslm/machine.hpp"
#include "nnet/io/file_formats.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail::mach {

[[noreturn]] inline void reject_start(std::string_view start) {
    reject_other_format(start, model_format::cslm);
    fail<file_error>("is not a CSLM model: expected \"", magic, "\" at its start, found \"",
                     printable(start.substr(0, 16)), '"');
}

inline kind checked_kind(std::int32_t number) {
    const auto type = static_cast<kind>(number & 0xFF);
    if (number >> 8 == 0 && !kind_name(type).empty()) return type;
    if (number > 0 && number % (1 << 24) == 0)
        fail<file_error>("was written on a big-endian processor; only little-endian files load");
    if (number == 16) fail<file_error>("has the type 16, an abstract container that cannot run");
    if (number == 31 || number == 33)
        fail<file_error>("has the type ", number, number == 31 ? " (Combined)" : " (Avr)",
                         ", which CSLM cannot load either");
    fail<file_error>("has the unknown type ", number);
}

inline std::size_t positive(std::int32_t number, std::string_view what) {
    if (number < 1) fail<file_error>("expected ", what, " of at least 1, found ", number);
    return static_cast<std::size_t>(number);
}

/// A container's own idim and odim count for nothing, as in CSLM.
inline void check_children(kind type, const std::vector<machine>& children) {
    for (std::size_t i = 1; i < children.size() && type != kind::par; ++i) {
        const bool chain = type == kind::seq;
        const bool join = type == kind::join;
        const machine& before = children[i - 1];
        const std::size_t expected = chain || join ? before.outputs() : before.inputs();
        const std::size_t found = join ? children[i].outputs() : children[i].inputs();
        if (expected != found)
            fail<file_error>("expected child ", i, " to have ", expected,
                             join ? " outputs" : " inputs", ", found ", found);
    }
}

class reader {
public:
    /// Never seeks, and stops after the model's last byte.
    static model_file read(std::istream& in) {
        reader walk{in};
        const std::string_view start = walk.bytes_.peek(16);
        if (start.empty() || !magic.starts_with(start.substr(0, magic.size())))
            reject_start(walk.bytes_.peek(signature_bytes));
        walk.file_.root = walk.record(0);
        return std::move(walk.file_);
    }

private:
    struct sharing {
        bool borrows = false;
        std::int32_t id = default_share_id;
    };

    struct lender {
        std::size_t set;
        shape size;
    };

    explicit reader(std::istream& in) : bytes_{in} {}

    machine record(std::size_t depth, const machine* predicts_for = nullptr) { // NOLINT(*recursion)
        const std::string place = text("machine ", records_, " at byte ", bytes_.offset());
        machine found = blaming(place, [&] { return header(depth); });
        const std::string title = text(place, " (", kind_name(found.type), ')');
        const std::size_t count = blaming(title, [&] { return body(found, predicts_for); });
        if (found.type == kind::softmax_class) {
            found.children.push_back(record(depth + 1, &found));
            if (found.children[0].size.columns != count)
                fail<file_error>(title, ": expected a predictor of ", count, " classes, found ",
                                 found.children[0].size.columns);
        }
        if (!is_container(found.type)) return found;
        std::vector<machine> children;
        while (children.size() < count) children.push_back(record(depth + 1));
        blaming(title, [&] { check_children(found.type, children); });
        return container(found.type, std::move(children));
    }

    machine header(std::size_t depth) {
        if (depth >= max_depth) fail<file_error>("machines nest more than ", max_depth, " deep");
        if (++records_ > max_machines) fail<file_error>("the limit is ", max_machines, " machines");
        const std::string start = bytes_.take(16, "header");
        check_version(start);
        const auto idim = bytes_.number("idim");
        const auto odim = bytes_.number("odim");
        const auto bsize = bytes_.number("bsize");
        machine found{checked_kind(bytes_.number("type"))};
        const auto counter = [this]() -> std::uint64_t {
            return version_ == 1 ? bytes_.number<std::uint32_t>("example count")
                                 : bytes_.number<std::uint64_t>("example count");
        };
        const std::uint64_t forward = counter();
        const std::uint64_t backward = counter();
        if (depth == 0) file_.properties = {positive(bsize, "a bsize"), forward, backward};
        if (!is_container(found.type))
            found.size = {positive(idim, "an idim"), positive(odim, "an odim")};
        if (found.may_have_dropout() && start.substr(8).starts_with(dropout_mark)) {
            std::memcpy(&found.dropout, &start[12], sizeof found.dropout);
            check_fraction({}, "dropout rate", found.dropout);
        }
        return found;
    }

    void check_version(std::string_view start) {
        if (!start.starts_with(magic))
            fail<file_error>("expected \"", magic, "\", found \"", printable(start), '"');
        const std::string_view rest = start.substr(magic.size());
        const std::string_view digits = rest.substr(0, rest.find('\0'));
        if (digits.size() != 1 || digits[0] < '1' || digits[0] > '4')
            fail<file_error>("expected a version from 1 to 4, found \"", printable(digits), '"');
        const int version = digits[0] - '0';
        if (version_ != 0 && version != version_)
            fail<file_error>("expected version ", version_, ", as in machine 0, found ", version);
        version_ = version;
    }

    /// Reads up to the first child. Gives the number of children, or of classes.
    std::size_t body(machine& found, const machine* predicts_for) {
        if (predicts_for != nullptr &&
            (found.type != kind::softmax_stable || found.size.rows != predicts_for->size.rows))
            fail<file_error>("expected a class predictor, a SoftmaxStable of ",
                             predicts_for->size.rows, " inputs, found ", outline(found));
        if (is_container(found.type)) {
            const std::size_t children = positive(bytes_.number("child count"), "a child count");
            check_count(children, "children");
            return children;
        }
        if (!found.has_parameters()) {
            if (found.size.rows != found.size.columns)
                fail<file_error>("expected equal idim and odim, found ", found.size);
            found.type = kind::copy;
            check_count(0, "values");
            return 0;
        }
        parameters(found);
        if (found.type == kind::softmax) file_.properties.plain_softmaxes.push_back(softmaxes_);
        if (found.type == kind::softmax_stable) found.type = kind::softmax;
        if (found.type == kind::softmax && predicts_for == nullptr) ++softmaxes_;
        if (found.type != kind::softmax_class) return 0;
        return positive(bytes_.number("class count"), "a class count");
    }

    void check_count(std::uint64_t expected, std::string_view what) {
        if (const auto count = bytes_.number("count"); !std::cmp_equal(count, expected))
            fail<file_error>("expected ", expected, ' ', what, ", found a count of ", count);
        if (const auto size = bytes_.number("element size"); size != value_bytes)
            fail<file_error>("expected elements of ", value_bytes, " bytes, found ", size);
    }

    /// When CSLM saves a model that it read from an older version, it writes that version's fields
    /// under the label 4. Then the count and the element size stand where a field should.
    bool count_comes_next(std::uint64_t count, std::size_t missing_words) {
        return version_ == 4 && std::cmp_equal(bytes_.peek_number(0), count) &&
               bytes_.peek_number(1) == value_bytes &&
               (count == 0 || bytes_.peek_number(1 + missing_words) != value_bytes);
    }

    sharing read_sharing(const machine& found) {
        const bool tab = found.type == kind::tab;
        if (!tab && (version_ < 4 || count_comes_next(found.value_count(), 2))) return {};
        const bool borrows = bytes_.take(4, "borrowed flag")[0] != 0;
        if (tab && (version_ < 3 || count_comes_next(borrows ? 0 : found.value_count(), 1)))
            return {borrows};
        return {borrows, bytes_.number("share id")};
    }

    void parameters(machine& found) {
        const auto [borrows, id] = read_sharing(found);
        const bool tab = found.type == kind::tab;
        const auto earlier = lenders_.find({tab, id});
        if (borrows && earlier == lenders_.end())
            fail<file_error>("borrows the parameters of share id ", id,
                             ", which no earlier machine of its kind has");
        const std::uint64_t count = borrows ? 0 : found.value_count();
        check_count(count, "values");
        const std::string stored = bytes_.take(count * sizeof(float), "values");
        if (earlier != lenders_.end()) {
            if (earlier->second.size != found.size)
                fail<file_error>("expected ", earlier->second.size, ", the size of share id ", id,
                                 ", found ", found.size);
            found.set = earlier->second.set;
            return;
        }
        found.set = file_.sets.size();
        if (tab || id != default_share_id) lenders_[{tab, id}] = {found.set, found.size};
        std::vector<float>& values = file_.sets.emplace_back(count);
        std::memcpy(values.data(), stored.data(), stored.size());
        const auto bad = std::ranges::find_if(values, [](float v) { return !is_finite(v); });
        if (bad != values.end())
            fail<file_error>("expected finite values, found ", is_nan(*bad) ? "NaN" : "an infinity",
                             " at index ", bad - values.begin());
    }

    byte_source bytes_;
    model_file file_;
    int version_ = 0;
    std::size_t records_ = 0;
    std::size_t softmaxes_ = 0;
    std::map<std::pair<bool, std::int32_t>, lender> lenders_; ///< By "is a Tab", and share id.
};

inline model_file read_file(std::istream& in) { return reader::read(in); }

inline model_file read_file(const std::filesystem::path& path) {
    std::ifstream in = open_for_reading(path);
    model_file file = reader::read(in);
    if (!read_up_to(in, 1).empty())
        fail<file_error>("has more bytes after its last machine; to read several models from one "
                         "file, load them from a stream");
    return file;
}

} // namespace nnet::detail::mach
