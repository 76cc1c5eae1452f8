// A tree of CSLM machines. A file and a network are both brought into this form, in which trees
// that differ only in their grouping are equal.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/io/cslm/options.hpp"
#include "nnet/io/dynamic_sizes.hpp"

// NOLINTBEGIN(misc-no-recursion): trees are at most `max_depth` deep
namespace nnet::detail::mach {

inline constexpr std::size_t max_depth = 64;
inline constexpr std::size_t max_machines = 16384;

inline constexpr std::string_view magic = "HPerf ";
inline constexpr std::int32_t value_bytes = 4;

/// All the Tabs with this share id have one table, but a linear machine with it shares nothing.
inline constexpr std::int32_t default_share_id = -1;

/// The numbers are those of the file. A tree has `copy` for `base`, and `softmax` for both kinds.
enum class kind : std::uint8_t {
    base = 0,
    tab = 1,
    lin = 3,
    sig = 4,
    tanh = 5,
    softmax = 6,
    softmax_stable = 8,
    lin_rectif = 9,
    softmax_class = 10,
    copy = 11,
    seq = 17,
    split1 = 18,
    par = 19,
    split = 20,
    join = 21,
};

constexpr bool is_linear(kind type) { return type >= kind::lin && type <= kind::softmax_class; }
constexpr bool is_container(kind type) { return type >= kind::seq; }

/// Empty for a number that is no `kind`.
constexpr std::string_view kind_name(kind type) {
    switch (type) {
    case kind::base: return "Mach";
    case kind::tab: return "Tab";
    case kind::lin: return "Lin";
    case kind::sig: return "Sig";
    case kind::tanh: return "Tanh";
    case kind::softmax: return "Softmax";
    case kind::softmax_stable: return "SoftmaxStable";
    case kind::lin_rectif: return "LinRectif";
    case kind::softmax_class: return "SoftmaxClass";
    case kind::copy: return "Copy";
    case kind::seq: return "Seq";
    case kind::split1: return "Split1";
    case kind::par: return "Par";
    case kind::split: return "Split";
    case kind::join: return "Join";
    }
    return {};
}

/// A machine's header ends in 8 bytes that CSLM fills with spaces and never reads. Where a machine
/// has dropout, nnet puts this mark and the rate there.
inline constexpr std::string_view dropout_mark = "drop";

/// In the tree of a network type, any size may be `dynamic`.
struct machine {
    kind type = kind::copy;
    shape size = {};           ///< idim x odim of all but a container; a Tab's is its table's.
    std::size_t positions = 1; ///< How many Tabs on one table, side by side, this one stands for.
    /// Which set of parameters it uses. Sets are numbered in the order of their first use.
    std::size_t set = 0;
    std::vector<machine> children = {}; ///< A SoftmaxClass has one: its class predictor.
    std::vector<std::size_t> class_sizes = {};
    float dropout = 0;                             ///< The rate, after its activation.
    std::optional<std::size_t> dropout_layer = {}; ///< In a network: the layer that has that rate.
    std::size_t layer = 0;                         ///< In a network: the layer that it starts with,
    std::size_t source = 0;                        ///< and the value that it reads.

    [[nodiscard]] bool may_have_dropout() const {
        return is_linear(type) && type != kind::lin && type != kind::softmax_class;
    }

    [[nodiscard]] bool has_parameters() const { return type == kind::tab || is_linear(type); }

    /// A Tab's table; or the weights, with a row for each input, and then the biases.
    [[nodiscard]] std::uint64_t value_count() const {
        const std::uint64_t rows = size.rows + (type == kind::tab ? 0 : 1);
        return has_parameters() ? rows * size.columns : 0;
    }

    [[nodiscard]] std::size_t inputs() const {
        if (!is_container(type)) return type == kind::tab ? positions : size.rows;
        if (type != kind::par && type != kind::join) return children.front().inputs();
        std::size_t sum = 0;
        for (const machine& child : children) sum += child.inputs();
        return sum;
    }

    [[nodiscard]] std::size_t outputs() const {
        if (!is_container(type)) return positions * size.columns;
        if (type == kind::seq || type == kind::join) return children.back().outputs();
        std::size_t sum = 0;
        for (const machine& child : children) sum += child.outputs();
        return sum;
    }
};

struct model_file {
    machine root;
    std::vector<std::vector<float>> sets;
    cslm::properties properties;
};

/// Visits, in the file's order, all but containers and class predictors.
template <class Machine, class Visit>
void for_each_leaf(Machine& tree, const Visit& visit) {
    if (!is_container(tree.type)) return visit(tree);
    for (Machine& child : tree.children) for_each_leaf(child, visit);
}

/// For each set, whether more than one machine of the tree uses it.
inline std::vector<bool> shared_sets(const model_file& file) {
    std::vector<bool> used(file.sets.size());
    std::vector<bool> shared(file.sets.size());
    const auto note = [&](const machine& user) {
        shared[user.set] = used[user.set];
        used[user.set] = true;
    };
    for_each_leaf(file.root, [&](const machine& leaf) {
        if (leaf.has_parameters()) note(leaf);
        std::ranges::for_each(leaf.children, note);
    });
    return shared;
}

inline void adopt(machine& parent, machine child) {
    const auto run = [](const machine& m) { return m.type == kind::tab && m.positions != dynamic; };
    std::vector<machine>& all = parent.children;
    if (child.type == parent.type) {
        for (machine& inner : child.children) adopt(parent, std::move(inner));
    } else if (parent.type == kind::seq && !all.empty() && all.back().type == kind::copy) {
        all.back() = std::move(child);
    } else if (parent.type == kind::par && !all.empty() && run(all.back()) && run(child) &&
               all.back().set == child.set) {
        all.back().positions += child.positions;
    } else if (parent.type == kind::par || all.empty() || child.type != kind::copy) {
        all.push_back(std::move(child));
    }
}

/// A container of one or more children. A Seq or a Par takes over the children of its like, and
/// gives way to an only child. A Seq drops needless Copys, and a Par merges Tabs on one table.
inline machine container(kind type, std::vector<machine> children) {
    machine parent{.type = type, .layer = children.front().layer};
    if (type != kind::seq && type != kind::par) {
        parent.children = std::move(children);
        return parent;
    }
    for (machine& child : children) adopt(parent, std::move(child));
    if (parent.children.size() == 1) return std::move(parent.children.front());
    return parent;
}

/// "Seq(3 x Tab 17>7, Tanh 21>13)", for messages.
inline std::string outline(const machine& tree) {
    if (!is_container(tree.type))
        return text(tree.positions == 1 ? "" : size_text(tree.positions) + " x ",
                    kind_name(tree.type), ' ', size_text(tree.size.rows), '>',
                    size_text(tree.size.columns));
    std::string list;
    for (const machine& child : tree.children) list += (list.empty() ? "" : ", ") + outline(child);
    return text(kind_name(tree.type), '(', list.empty() ? "..." : list, ')');
}

} // namespace nnet::detail::mach
// NOLINTEND(misc-no-recursion)
