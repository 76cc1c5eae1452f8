// Says which machines a network's layers amount to, and where their parameters lie.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/io/cslm/machine.hpp"
#include "nnet/layer/activations.hpp"
#include "nnet/layer/affine.hpp"
#include "nnet/layer/block_softmax.hpp"
#include "nnet/layer/class_softmax.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/layer/embedding.hpp"
#include "nnet/layer/softmax.hpp"

namespace nnet::detail::mach {

/// What a layer is to CSLM.
enum class role : std::uint8_t {
    foreign,
    identity,
    dropout,        ///< Scaled at evaluation, as in CSLM.
    scaled_dropout, ///< Scaled in training.
    embedding,
    affine,
    linear,
    sigmoid,
    tanh,
    relu,
    softmax,
    block_softmax,
    class_softmax,
};

// clang-format off
template <class Layer>                  inline constexpr role role_of                      = role::foreign;
template <>                             inline constexpr role role_of<identity>            = role::identity;
template <std::size_t T, std::size_t W> inline constexpr role role_of<embedding<T, W>>     = role::embedding;
template <std::size_t W>                inline constexpr role role_of<affine<W>>           = role::affine;
template <std::size_t W>                inline constexpr role role_of<linear<W>>           = role::linear;
template <>                             inline constexpr role role_of<sigmoid>             = role::sigmoid;
template <>                             inline constexpr role role_of<nnet::tanh>          = role::tanh;
template <>                             inline constexpr role role_of<relu>                = role::relu;
template <>                             inline constexpr role role_of<softmax>             = role::softmax;
template <std::size_t... S>             inline constexpr role role_of<block_softmax<S...>> = role::block_softmax;
template <std::size_t... S>             inline constexpr role role_of<class_softmax<S...>> = role::class_softmax;
// clang-format on

template <auto Rate, scaling Scaling>
inline constexpr role role_of<dropout<Rate, Scaling>> =
    Scaling == scaling::at_evaluation ? role::dropout : role::scaled_dropout;

/// Whether such a layer is no machine, and no part of one that matching compares.
constexpr bool is_skipped(role what) {
    return what == role::identity || what == role::dropout || what == role::scaled_dropout;
}

/// The part of a network that one set of a file's parameters fills.
struct place {
    std::size_t layer = 0;
    std::size_t tensor = 0;    ///< Of the weights or the table. Any bias comes next.
    std::size_t first_row = 0; ///< Among that tensor's rows.
    shape size = {};           ///< As in `machine`.
};

struct translation {
    machine root;
    std::vector<place> places; ///< One for each set.
};

// NOLINTBEGIN(misc-no-recursion): it goes no deeper than `max_depth`
class translator {
public:
    /// It needs no tensors in the graph, and widths may be `dynamic`. Throws `argument_error` for
    /// a layer that CSLM cannot express.
    static translation translate(const graph& network, std::span<const role> roles) {
        translator walk{network, roles};
        if (std::ranges::any_of(network.structure, is_named))
            fail("CSLM's networks have no remember or recall");
        if (network.has_images) fail("CSLM's networks have no images");
        machine root = walk.chain(0, 0);
        return {std::move(root), std::move(walk.places_)};
    }

private:
    translator(const graph& network, std::span<const role> roles)
        : network_{&network}, roles_{roles} {}

    [[noreturn]] void refuse(std::size_t layer, const auto&... reason) const {
        fail(network_->title(layer), ": CSLM ", reason...);
    }

    [[nodiscard]] bool at(part_kind part) const {
        return part_ < network_->structure.size() && network_->structure[part_] == part;
    }

    [[nodiscard]] layer_traits next_layer() const {
        return at(part_kind::layer) ? network_->wired[layer_].traits : layer_traits{};
    }

    std::size_t take_layer() {
        ++part_;
        return layer_++;
    }

    /// Up to the end of the branch, or of the network.
    machine chain(std::size_t source, std::size_t depth) {
        if (depth > max_depth) refuse(layer_, "files may nest at most ", max_depth, " deep");
        const std::size_t width = network_->width(source);
        std::vector<machine> links{{.size = {width, width},
                                    .layer = std::min(layer_, roles_.size() - 1),
                                    .source = source}};
        for (; part_ < network_->structure.size() && !at(part_kind::branch_end); source = layer_) {
            if (at(part_kind::layer))
                add_layer(links, take_layer());
            else
                links.push_back(branches(source, depth));
        }
        return container(kind::seq, std::move(links));
    }

    machine branches(std::size_t source, std::size_t depth) {
        const bool heads = at(part_kind::split);
        ++part_;
        const bool sliced = next_layer().slices && network_->layers[layer_].sizes.empty();
        std::vector<machine> all;
        for (; !at(part_kind::split_end) && !next_layer().joins(); ++part_)
            all.push_back(chain(sliced ? take_layer() + 1 : source, depth + 1));
        if (heads) {
            ++part_;
            return container(kind::split, std::move(all));
        }
        const join_kind join = next_layer().join;
        const std::size_t layer = take_layer();
        if (join == join_kind::concat)
            return container(sliced ? kind::par : kind::split1, std::move(all));
        if (join != join_kind::mean) refuse(layer, "has no such machine");
        if (!sliced) refuse(layer, "averages only the branches of a parallel");
        return container(kind::join, std::move(all));
    }

    void add_layer(std::vector<machine>& links, std::size_t layer) {
        const layer_info& info = network_->layers[layer];
        const shape size{info.widths.input, info.widths.output};
        switch (roles_[layer]) {
        case role::foreign: refuse(layer, "has no such machine");
        case role::dropout:
            if (links.back().may_have_dropout() && !links.back().dropout_layer)
                links.back().dropout_layer = layer;
            return;
        case role::identity:
        case role::scaled_dropout: return;
        case role::embedding:
            links.push_back(leaf(kind::tab, {layer, 0, 0, {info.sizes[0], info.sizes[1]}}));
            links.back().positions = info.widths.input;
            return;
        case role::affine:
        case role::linear: return links.push_back(leaf(kind::lin, {layer, 0, 0, size}));
        case role::sigmoid: product_before(links, layer).type = kind::sig; return;
        case role::tanh: product_before(links, layer).type = kind::tanh; return;
        case role::relu: product_before(links, layer).type = kind::lin_rectif; return;
        case role::softmax: product_before(links, layer).type = kind::softmax; return;
        case role::block_softmax: return cut_into_blocks(product_before(links, layer), layer);
        case role::class_softmax: return links.push_back(classes(layer, size));
        }
    }

    machine& product_before(std::vector<machine>& links, std::size_t layer) const {
        if (links.back().type != kind::lin)
            refuse(layer, "has it only as part of a machine, so it must follow an affine layer");
        return links.back();
    }

    machine leaf(kind type, place where) {
        const std::size_t layer = where.layer;
        where.layer = network_->layers[layer].owner;
        if (roles_[where.layer] != roles_[layer] || std::ranges::count(cut_, where.layer) > 0)
            refuse(layer, "cannot share its parameters with ", network_->title(where.layer));
        const auto found = std::ranges::find_if(places_, [&](const place& known) {
            return known.layer == where.layer && known.tensor == where.tensor;
        });
        const auto set = static_cast<std::size_t>(found - places_.begin());
        if (found == places_.end()) places_.push_back(where);
        return {.type = type,
                .size = where.size,
                .set = set,
                .layer = layer,
                .source = network_->wired[layer].source};
    }

    machine classes(std::size_t layer, shape size) {
        const std::vector<std::size_t>& sizes = network_->layers[layer].sizes;
        const shape predictor{size.rows, sizes == std::vector{dynamic} ? dynamic : sizes.size()};
        machine words = leaf(kind::softmax_class, {layer, class_factored::word_weight, 0, size});
        words.children = {leaf(kind::softmax, {layer, class_factored::class_weight, 0, predictor})};
        words.class_sizes = sizes;
        return words;
    }

    /// A Split1 with a Softmax for each block. It is empty while the list of blocks is `dynamic`.
    void cut_into_blocks(machine& product, std::size_t layer) {
        if (network_->layers[product.layer].owner != product.layer)
            refuse(product.layer, "cannot share parameters that a block_softmax cuts up");
        machine block = std::exchange(product, {.type = kind::split1,
                                                .size = product.size,
                                                .layer = product.layer,
                                                .source = product.source});
        cut_.push_back(block.layer);
        places_.pop_back();
        const std::vector<std::size_t>& sizes = network_->layers[layer].sizes;
        if (sizes == std::vector{dynamic}) return;
        block.type = kind::softmax;
        for_each_block(sizes, [&](const column_block& columns) {
            block.size.columns = columns.count;
            block.set = places_.size();
            places_.push_back({block.layer, 0, columns.first, block.size});
            product.children.push_back(block);
        });
    }

    const graph* network_;
    std::span<const role> roles_;
    std::size_t part_ = 0;
    std::size_t layer_ = 0;
    std::vector<place> places_;
    std::vector<std::size_t> cut_; ///< The products before a `block_softmax`.
};
// NOLINTEND(misc-no-recursion)

} // namespace nnet::detail::mach
