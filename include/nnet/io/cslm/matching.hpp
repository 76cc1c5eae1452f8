// Compares a network with a file, and finds its `dynamic` widths there.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/io/cslm/machine.hpp"
#include "nnet/io/cslm/translation.hpp"
#include "nnet/io/dynamic_sizes.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/network/make_graph.hpp"

namespace nnet::detail::mach {

/// Leaves out the children of a container, unless they are blocks whose number is still open.
inline bool alike(const machine& wanted, const machine& found) {
    if (wanted.type != found.type) return false;
    if (!is_container(wanted.type))
        return fits(wanted.size.rows, found.size.rows) &&
               fits(wanted.size.columns, found.size.columns) &&
               fits(wanted.positions, found.positions);
    const auto is_block = [](const machine& child) { return child.type == kind::softmax; };
    return !wanted.children.empty() || std::ranges::all_of(found.children, is_block);
}

inline std::vector<std::size_t> class_sizes_of(const machine& found) {
    if (found.class_sizes.empty())
        fail<file_error>("the file does not hold the sizes of the ", found.children[0].size.columns,
                         " classes of its ", outline(found),
                         "; give them in the option class_sizes");
    return found.class_sizes;
}

/// A network's machines, each with its like in a file.
class matching {
public:
    using pair = std::pair<const machine*, const machine*>;

    /// Throws unless the trees agree in all but sharing, as far as the network's sizes are known.
    matching(const graph& network, const machine& wanted, const machine& found)
        : network_{&network}, roots_{&wanted, &found} {
        match(wanted, found);
    }

    /// Those with no children, and each SoftmaxClass.
    [[nodiscard]] std::span<const pair> leaves() const { return leaves_; }

    void check_sharing() const {
        for (const auto& [wanted, found] : leaves_)
            if (wanted->set != found->set || !std::ranges::equal(wanted->children, found->children,
                                                                 {}, &machine::set, &machine::set))
                refuse(*wanted, "the network and the file differ in whose parameters it shares");
    }

private:
    [[noreturn]] void refuse(const machine& wanted, const auto&... difference) const {
        fail<file_error>("holds another architecture: at ", network_->title(wanted.layer), ' ',
                         difference..., "\n  network: ", printable(outline(*roots_.first), 4000),
                         "\n  file:    ", printable(outline(*roots_.second), 4000));
    }

    void match(const machine& wanted, const machine& found) { // NOLINT(misc-no-recursion)
        if (!alike(wanted, found))
            refuse(wanted, "the network has ", printable(outline(wanted)), ", the file has ",
                   printable(outline(found)));
        if (wanted.type == kind::softmax_class) match_classes(wanted, found);
        if (!is_container(wanted.type) || wanted.children.empty()) {
            leaves_.emplace_back(&wanted, &found);
            return;
        }
        const std::size_t common = std::min(wanted.children.size(), found.children.size());
        for (std::size_t i = 0; i < common; ++i) match(wanted.children[i], found.children[i]);
        if (wanted.children.size() != found.children.size())
            refuse(wanted.children[std::min(common, wanted.children.size() - 1)], "the network's ",
                   kind_name(wanted.type), " has ", wanted.children.size(),
                   " machines, the file's has ", found.children.size());
    }

    void match_classes(const machine& wanted, const machine& found) const {
        const std::size_t count = wanted.children[0].size.columns;
        if (!fits(count, found.children[0].size.columns))
            refuse(wanted, "the network has ", count, " classes, the file has ",
                   found.children[0].size.columns);
        if (count != dynamic && !found.class_sizes.empty() &&
            !std::ranges::equal(wanted.class_sizes, found.class_sizes, fits))
            fail<file_error>(network_->title(wanted.layer),
                             ": the network's class sizes are not those of the option class_sizes");
    }

    const graph* network_;
    pair roots_;
    std::vector<pair> leaves_;
};

/// As much of a graph as a network type gives without its `dynamic` widths.
inline graph sketch_of(std::span<const part_rule> rules, std::span<const std::string_view> names) {
    const wiring wired = wire(rules, {});
    graph sketch;
    sketch.structure = structure_of(rules);
    sketch.wired = wired.layers;
    sketch.input_width = wired.input_width;
    for (std::size_t i = 0; i < names.size(); ++i)
        sketch.layers.push_back({.name = names[i],
                                 .widths = wired.layers[i].widths,
                                 .parameters = {},
                                 .sizes = {wired.sizes[i].begin(), wired.sizes[i].end()},
                                 .owner = wired.layers[i].owner});
    return sketch;
}

/// A slice is as wide as what reads it. `read` has the width of each value that a machine reads.
inline void find_slices(graph& sketch, std::span<const role> roles, std::vector<std::size_t> read) {
    std::vector<std::size_t> cut(read.size());
    for (std::size_t layer = roles.size(); layer-- > 0;) {
        const wired_layer& wired = sketch.wired[layer];
        if (is_skipped(roles[layer]) && read[layer + 1] != 0) read[wired.source] = read[layer + 1];
        if (!wired.traits.slices) continue;
        std::size_t& width = sketch.layers[layer].widths.output;
        if (width == dynamic) width = read[layer + 1];
        cut[wired.source] += width;
        if (wired.column == 0) read[wired.source] = std::exchange(cut[wired.source], 0);
    }
}

inline widths widths_in(const machine& file, std::span<const part_rule> rules,
                        std::span<const std::string_view> names, std::span<const role> roles) {
    graph sketch = sketch_of(rules, names);
    const machine root = translator::translate(sketch, roles).root;
    const matching pairs{sketch, root, file};
    std::vector<std::size_t> read(roles.size() + 1);
    std::vector<std::vector<std::size_t>> outputs(roles.size()); // several if it is cut into blocks
    for (const auto& [wanted, found] : pairs.leaves()) {
        read[wanted->source] = found->inputs();
        std::vector<std::size_t>& sizes = sketch.layers[wanted->layer].sizes;
        if (found->type == kind::tab) sizes = {found->size.rows, found->size.columns};
        if (found->type == kind::softmax_class && std::ranges::count(sizes, dynamic) > 0)
            sizes = class_sizes_of(*found);
        for_each_leaf(*found, [&, layer = wanted->layer](const machine& leaf) {
            if (is_linear(leaf.type)) outputs[layer].push_back(leaf.size.columns);
        });
    }
    for (std::size_t layer = 0, product = 0; layer < roles.size(); ++layer) {
        layer_info& info = sketch.layers[layer];
        if (!outputs[layer].empty()) info.widths.output = sum_of(outputs[product = layer]);
        if (roles[layer] == role::block_softmax) info.sizes = outputs[product];
        if (roles[layer] == role::embedding) info.sizes = sketch.layers[info.owner].sizes;
    }
    find_slices(sketch, roles, std::move(read));
    return widths_for(rules, {file.inputs()}, sketch.layers);
}

} // namespace nnet::detail::mach
