// Writes a file's architecture as the C++ type of its network.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <nnet/io/architecture.hpp>
#include <nnet/network/shape_inference.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "code_layout.hpp"
#include "layer_types.hpp"

namespace tools {

class type_writer {
public:
    needs wanted;

    /// If there are `shapes`, they are those of the values, for comments.
    type_writer(const nnet::detail::architecture& network, std::vector<std::string> shapes)
        : network_{&network}, shapes_{std::move(shapes)} {}

    /// With its semicolon.
    std::string whole() {
        parts all = sequence(0);
        if (place_ < network_->structure.size()) refuse();
        const nnet::image_size image = network_->image;
        wanted.images = wanted.images || image.is_image();
        all.insert(all.begin(), {image.is_image() ? text("nnet::image<", image.height, ", ",
                                                         image.width, ", ", network_->input, '>')
                                                  : text("nnet::input<", network_->input, '>')});
        return wrapped("sequential", all).ended(';');
    }

private:
    using kind = nnet::detail::part_kind;

    [[noreturn]] static void refuse() { nnet::detail::fail("its branches do not nest"); }

    static parts joined(const std::vector<parts>& branches) {
        parts each;
        for (const parts& branch : branches)
            each.push_back(branch.size() == 1 ? branch[0] : wrapped("sequential", branch));
        return each;
    }

    /// Of the latest layer.
    [[nodiscard]] std::string shape() const { return shapes_.empty() ? "" : shapes_.at(layer_); }

    [[nodiscard]] bool at(kind wanted_kind) const {
        return place_ < network_->structure.size() && network_->structure[place_] == wanted_kind;
    }

    [[nodiscard]] bool at_join() const {
        if (!at(kind::layer)) return false;
        constexpr auto joins =
            std::to_array<std::string_view>({"concat", "residual", "average", "sum", "product"});
        const layer_record& record = network_->layers[layer_];
        return may_be_built_in(record) && std::ranges::count(joins, record.name) > 0;
    }

    // NOLINTBEGIN(misc-no-recursion): the depth is limited

    parts sequence(std::size_t depth) {
        if (depth > nnet::detail::max_fork_depth) nnet::detail::fail("its branches nest too deep");
        parts list;
        for (;;) {
            if (at(kind::remember) || at(kind::recall))
                list.push_back({named()});
            else if (at(kind::fork) || at(kind::split))
                list.push_back(combinator(depth));
            else if (at(kind::layer) && !at_join())
                list.push_back(layer());
            else
                return with_repeats(list);
        }
    }

    part combinator(std::size_t depth) {
        const bool splits = at(kind::split);
        std::vector<parts> branches;
        for (++place_; splits ? !at(kind::split_end) : !at_join(); ++place_) {
            branches.push_back(sequence(depth + 1));
            if (!at(kind::branch_end)) refuse();
        }
        ++place_;
        if (splits) return wrapped("split", joined(branches));
        const std::string& join = network_->layers[layer_++].name;
        if (join == "residual") {
            if (branches.size() != 2 || !branches[0].empty()) refuse();
            return {wrapped(join, branches[1]).code, shape()};
        }
        const bool sliced = std::ranges::all_of(branches, [](const parts& branch) {
            return !branch.empty() && branch[0].code.starts_with("nnet::input<");
        });
        if (!sliced) return {wrapped(join, joined(branches)).code, shape()};
        const part side_by_side = wrapped("parallel", joined(branches));
        return join == "concat" ? side_by_side : wrapped(join, {side_by_side});
    }

    // NOLINTEND(misc-no-recursion)

    /// A `value_name` has nothing that would need escaping.
    std::string named() {
        const bool keeps = network_->structure[place_++] == kind::remember;
        return text(keeps ? "nnet::remember<\"" : "nnet::recall<\"",
                    network_->value_names[name_++].view(), "\">");
    }

    part layer() {
        ++place_;
        const std::size_t index = layer_++;
        const layer_record& record = network_->layers[index];
        const std::string type = type_of(record, wanted);
        const bool lends = std::ranges::count(network_->layers, index, &layer_record::shares) > 0;
        if (!record.shares && !lends) return {type, shape()};
        return wrapped("shared", {{text(record.shares.value_or(index))}, {type, shape()}});
    }

    const nnet::detail::architecture* network_;
    std::vector<std::string> shapes_;
    std::size_t place_ = 0; ///< In the structure.
    std::size_t layer_ = 0;
    std::size_t name_ = 0;
};

} // namespace tools
