// Time-delay networks on examples: each row of input is one labelled frame with its context, and
// each layer computes only the frames that the output needs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/context.hpp" // IWYU pragma: export
#include "nnet/core/error.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/layer/splice.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/flatten.hpp"

namespace nnet {

namespace detail {

/// Walks back from the heads. The two functions give a layer's sizes and the values that it reads.
constexpr context reach_of(std::span<const wired_layer> layers, const auto& sizes_of,
                           const auto& sources_of) {
    // Each value's earliest and latest time. A head starts them at 0.
    constexpr std::int64_t far = max_offset << 20;
    std::vector<std::int64_t> first(layers.size() + 1, far);
    std::vector<std::int64_t> last(layers.size() + 1, -far);
    for (std::size_t i = layers.size(); i-- > 0;) {
        if (layers[i].ends_head) first[i + 1] = last[i + 1] = 0;
        std::int64_t low = 0;
        std::int64_t high = 0;
        if (layers[i].traits.splices) {
            const layer_sizes sizes = sizes_of(i);
            if (sizes[0] == dynamic) fail("context_of: ask the model, since a splice is dynamic");
            const auto [least, most] = std::ranges::minmax(sizes.subspan(1));
            low = static_cast<std::ptrdiff_t>(least - sizes[0]);
            high = static_cast<std::ptrdiff_t>(most - sizes[0]);
        } else if (layers[i].over_time()) {
            fail("context_of: layer ", i, " is a sequence layer that reaches any distance");
        }
        for (const std::size_t value : sources_of(i)) {
            first[value] = std::min(first[value], first[i + 1] + low);
            last[value] = std::max(last[value], last[i + 1] + high);
        }
    }
    return {static_cast<std::size_t>(std::max<std::int64_t>(-first[0], 0)),
            static_cast<std::size_t>(std::max<std::int64_t>(last[0], 0))};
}

/// Gives each value of a network that opens with a window the times at which it is needed.
class time_finder {
public:
    explicit time_finder(graph& network) : network_{&network} {}

    void arrange(bool whole_window) {
        const std::vector<std::size_t>& sizes = network_->layers[0].sizes;
        first_ = 1 - static_cast<int>(sizes[1]);
        last_ = first_ + static_cast<int>(sizes[0]) - 1;
        for (const head_info& head : network_->heads) add(head.end_layer, {0});
        for (int time = first_; whole_window && time <= last_; ++time) add(1, {time});
        while (std::exchange(changed_, false))
            for (std::size_t layer = network_->layers.size(); layer-- > 1;) pass_on(layer);
        for (const head_info& head : network_->heads)
            if (times(head.end_layer).size() > 1)
                fail(network_->title(head.end_layer - 1), " ends a head, but would have ",
                     times(head.end_layer).size(), " frames of each example", hint);
        for (graph_node& node : network_->nodes) node.time = {};
        network_->over_time = false;
    }

private:
    static constexpr std::size_t max_times = std::size_t{1} << 12U;
    static constexpr std::size_t max_reads = std::size_t{1} << 21U; ///< In at least two passes.
    static constexpr const char* hint =
        "; where another branch splices, a branch picks its own frames with splice<0>";

    std::vector<int>& times(std::size_t value) { return network_->nodes[value - 1].times; }

    /// By value, because they may be the very list that grows.
    void add(std::size_t value, std::vector<int> more, int offset = 0) { // NOLINT(*-value-param)
        std::vector<int>& list = times(value);
        for (int time : more) {
            time += offset;
            // No chain of splices within the window could lead so far and back.
            if (value == 1 ? time < first_ || time > last_ : std::abs(time) > 2 * max_offset)
                fail(network_->title(0), " holds the frames from ", first_, " to ", last_,
                     ", but the network needs frame ", time,
                     network_->heads.size() > 1 || branches() ? hint : "");
            if (++reads_ > max_reads || list.size() > max_times)
                fail(network_->title(value - 1), ": behind a window, a layer may have ", max_times,
                     " frames of each example, and all layers may read ", max_reads / 2);
            const auto place = std::ranges::lower_bound(list, time);
            if (place != list.end() && *place == time) continue;
            list.insert(place, time);
            changed_ = true;
        }
    }

    [[nodiscard]] bool branches() const {
        return std::ranges::any_of(network_->wired, &wired_layer::forks);
    }

    /// Any layer but a splice has the same frames on both its sides.
    void pass_on(std::size_t layer) {
        const layer_info& info = network_->layers[layer];
        const layer_traits traits = network_->wired[layer].traits;
        if (traits.over_time && !traits.splices)
            fail(network_->title(layer), " needs whole sequences, so it cannot follow a window");
        for (const std::size_t source : info.sources) {
            if (source == 0) fail(network_->title(layer), " reads the input around its window");
            if (traits.splices) {
                for (const int offset : offsets_in(info.sizes))
                    add(source, times(layer + 1), offset);
            } else {
                add(source, times(layer + 1));
                add(layer + 1, times(source));
            }
        }
    }

    graph* network_;
    int first_ = 0;
    int last_ = 0;
    std::size_t reads_ = 0;
    bool changed_ = false;
};

template <bool Whole>
struct windowing {
    static constexpr std::string_view name = "window";
    static constexpr needs backward_needs = needs::nothing;

    static constexpr std::size_t output_width(std::size_t input, layer_sizes given) {
        if (given[0] == 0 || given[1] > given[0] || input % given[0] != 0 || given[0] > max_offset)
            fail("window: expected an input of ", given[0], " frames, with frame ", given[1],
                 " among them, found ", input, " columns");
        return input / given[0];
    }

    static void arrange(graph& network, std::size_t layer) {
        if (layer != 0) fail(network.title(layer), " must be the network's first layer");
        if (network.has_images) fail(network.title(layer), " cannot open a network with images");
        time_finder{network}.arrange(Whole);
    }

    static void forward(const auto& pass) {
        for_each_frame(pass, pass.output.columns(), [&](std::size_t index, column_block frame) {
            evaluate(pass.backend, one_frame(pass.output, pass.times.output, index),
                     frame(pass.input));
        });
    }

    static void backward(const auto& pass) {
        evaluate(pass.backend, pass.input_gradient, expr::zero);
        for_each_frame(pass, pass.output_gradient.columns(),
                       [&](std::size_t index, column_block frame) {
                           evaluate(pass.backend, frame(pass.input_gradient),
                                    one_frame(pass.output_gradient, pass.times.output, index));
                       });
    }

private:
    static void for_each_frame(const auto& pass, std::size_t width, const auto& visit) {
        for (std::size_t index = 0; const int time : pass.times.output) {
            const auto place = static_cast<std::size_t>(time + static_cast<int>(pass.sizes[1]) - 1);
            visit(index++, column_block{place, place * width, width});
        }
    }
};

} // namespace detail

/// As a network's first layer, it reads each row as `Frames` frames side by side, of which frame
/// `Present`, counted from 1, has the label. The splices after it stay within their example, so
/// rows can be shuffled, and a head has one row for each.
template <std::size_t Frames, std::size_t Present>
struct window : detail::windowing<false> {
    static constexpr std::array sizes{Frames, Present};
};

/// At compile time, for a network whose only sequence layers are splices with constant offsets.
template <class Network>
constexpr context context_of() {
    const detail::wiring wired = detail::wire(detail::network_traits<Network>::rules, {});
    return detail::reach_of(
        wired.layers, [&](std::size_t layer) { return wired.sizes[layer]; },
        [&](std::size_t layer) { return wired.sources[layer]; });
}

/// The same for any model.
template <class Model>
context context_of(const Model& model) {
    const detail::graph& network = detail::graph_of(model);
    return detail::reach_of(
        network.wired, [&](std::size_t layer) { return layer_sizes{network.layers[layer].sizes}; },
        [&](std::size_t layer) { return layer_sizes{network.layers[layer].sources}; });
}

namespace detail {

template <class Network>
struct with_window {
    static constexpr context reach = context_of<Network>();
    static constexpr std::size_t width = network_traits<Network>::rules[0].expects;

    using type = sequential<input<width == dynamic ? dynamic : width * reach.frames()>,
                            window<reach.frames(), reach.left + 1>, Network>;
};

} // namespace detail

/// The network behind a `window` of just its context. It has the same parameters, in the same
/// order.
template <class Network>
using windowed = typename detail::with_window<Network>::type;

} // namespace nnet
