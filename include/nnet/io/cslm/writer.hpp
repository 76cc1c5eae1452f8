// Turns a tree of machines into the bytes of a version 4 file, whose layout is in reader.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/cslm/machine.hpp"

// NOLINTBEGIN(misc-no-recursion): trees are at most `max_depth` deep
namespace nnet::detail::mach {

class writer {
public:
    /// Throws `argument_error` rather than make a file that could not be read.
    static std::string encode(const model_file& file) {
        if (file.properties.bsize == 0) fail("expected a bsize of at least 1, found 0");
        writer walk{file};
        walk.record(file.root, kind::seq, 0);
        for (const std::size_t plain : file.properties.plain_softmaxes)
            if (plain >= walk.softmaxes_)
                fail("plain_softmaxes names softmax ", plain, ", but the model has only ",
                     walk.softmaxes_);
        return std::move(walk.bytes_);
    }

private:
    explicit writer(const model_file& file)
        : file_{&file}, shared_{shared_sets(file)}, ids_(file.sets.size()) {
        std::optional<std::size_t> first_table;
        for_each_leaf(file.root, [&](const machine& leaf) {
            if (leaf.type != kind::tab) return;
            first_table = first_table.value_or(leaf.set);
            several_tables_ = several_tables_ || leaf.set != first_table;
        });
    }

    void record(const machine& tree, kind parent, std::size_t depth) {
        // Tabs stand in a Par, and CSLM can train a Split inside a Split only through a Seq.
        const bool tab = tree.type == kind::tab;
        if ((tab && parent != kind::par) || (tree.type == kind::split && parent == kind::split)) {
            record({.type = tab ? kind::par : kind::seq, .children = {tree}}, parent, depth);
        } else if (is_container(tree.type)) {
            header(tree.type, {tree.inputs(), tree.outputs()}, depth);
            std::size_t children = 0;
            for (const machine& child : tree.children)
                children += tree.type == kind::par ? child.positions : 1;
            put_size(children, "child count");
            put_count(children);
            for (const machine& child : tree.children) record(child, tree.type, depth + 1);
        } else {
            for (std::size_t i = 0; i < tree.positions; ++i) leaf(tree, stored_kind(tree), depth);
        }
    }

    kind stored_kind(const machine& found) {
        if (found.type != kind::softmax) return found.type;
        const bool plain = std::ranges::count(file_->properties.plain_softmaxes, softmaxes_++) > 0;
        return plain ? kind::softmax : kind::softmax_stable;
    }

    void leaf(const machine& found, kind type, std::size_t depth) {
        header(type, found.size, depth, found.dropout);
        if (!found.has_parameters()) return put_count(0);
        std::int32_t& id = ids_[found.set];
        const bool borrows = id != 0;
        const bool needs_id = type == kind::tab ? several_tables_ : shared_[found.set];
        if (!borrows) id = needs_id ? ++last_id_ : default_share_id;
        put(std::int32_t{borrows ? 1 : 0});
        put(id);
        put_count(borrows ? 0 : found.value_count());
        if (const std::vector<float>& values = file_->sets[found.set]; !borrows) {
            const std::size_t end = bytes_.size();
            bytes_.resize(end + values.size() * sizeof(float));
            std::memcpy(&bytes_[end], values.data(), bytes_.size() - end);
        }
        for (const machine& predictor : found.children) {
            put_size(predictor.size.columns, "class count");
            leaf(predictor, kind::softmax_stable, depth + 1);
        }
    }

    void header(kind type, shape size, std::size_t depth, float dropout = 0) {
        if (depth >= max_depth) fail("the machines would nest more than ", max_depth, " deep");
        if (++records_ > max_machines) fail("there would be more than ", max_machines, " machines");
        bytes_.append(magic).append({'4', '\0'});
        bytes_ += dropout > 0 ? dropout_mark : "        ";
        if (dropout > 0) put(dropout);
        put_size(size.rows, "idim");
        put_size(size.columns, "odim");
        put_size(file_->properties.bsize, "bsize");
        put(static_cast<std::int32_t>(type));
        put(file_->properties.examples_forward);
        // CSLM never counts a Tab's backward examples.
        put(type == kind::tab ? std::uint64_t{0} : file_->properties.examples_backward);
    }

    void put_count(std::uint64_t count) {
        put_size(count, "count of values");
        put(value_bytes);
    }

    void put_size(std::uint64_t size, std::string_view what) {
        constexpr auto most = std::numeric_limits<std::int32_t>::max();
        if (std::cmp_greater(size, most))
            fail("a CSLM machine's ", what, " is at most ", most, ", found ", size);
        put(static_cast<std::int32_t>(size));
    }

    template <class Number>
    void put(Number value) {
        bytes_.append(std::bit_cast<std::array<char, sizeof value>>(value).data(), sizeof value);
    }

    const model_file* file_;
    std::vector<bool> shared_;
    std::vector<std::int32_t> ids_; ///< The share id of each set, and 0 until it is written.
    bool several_tables_ = false;
    std::int32_t last_id_ = 0;
    std::size_t records_ = 0;
    std::size_t softmaxes_ = 0;
    std::string bytes_;
};

} // namespace nnet::detail::mach
// NOLINTEND(misc-no-recursion)
