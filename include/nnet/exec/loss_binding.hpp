// How a model's heads meet their losses: which loss runs, and whether it takes in the last layer.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "nnet/core/error.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/core/type_name.hpp"
#include "nnet/exec/model_schedule.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/loss/per_head.hpp"

namespace nnet::detail {

inline output_form form_of_head(const graph& network, std::size_t head, std::size_t rows) {
    const std::size_t last = network.heads[head].end_layer - 1;
    if (network.wired[last].traits.has_blocks && network.heads[head].image.pixels() > 1)
        fail(network.title(last), " cannot end a head that is an image");
    return {{rows, network.heads[head].width},
            network.wired[last].traits.has_blocks ? layer_sizes{network.layers[last].sizes}
                                                  : layer_sizes{},
            network.wired[last].traits.one_distribution,
            network.heads[head].image.pixels(),
            network.heads[head].per_sequence};
}

template <class Loss, class Model>
void check_loss_count(const Model& model, std::string_view caller) {
    using network = typename model_traits<Model>::network;
    if constexpr (network::typed)
        static_assert(head_losses<Loss>::count == network::inferred.heads,
                      "nnet: give one loss for each head: std::tuple{a, b}");
    if (model.heads().size() != head_losses<Loss>::count)
        fail(caller, ": expected a loss for each of the ", model.heads().size(), " heads, found ",
             head_losses<Loss>::count);
}

template <std::size_t Head, class Model>
void with_last_layer(const Model& model, const auto& visit) {
    using network = typename model_traits<Model>::network;
    if constexpr (!network::typed)
        std::visit(visit, inside(model).layers[model.heads()[Head].end_layer - 1]);
    else if constexpr (Head < network::inferred.heads)
        visit(at<network::inferred.outputs[Head] - 1>(inside(model).layers));
}

template <class Loss, class Layer>
concept unsuited_loss = requires { requires !Loss::template suits<Layer>; };

/// Calls `visit(loss)` with the loss to apply to a head's output. One that does not suit the head
/// is a compile error, or for a `runtime` network an exception.
template <std::size_t Head, class Model, class Loss>
void with_following_loss(const Model& model, const Loss& loss, const auto& visit) {
    with_last_layer<Head>(model, [&]<class Layer>(const Layer& last) {
        if constexpr (!model_traits<Model>::network::typed && unsuited_loss<Loss, Layer>)
            fail(type_name<Loss>(), " does not suit ", name_of<Layer>(),
                 " as the last layer: one has logits where the other has probabilities");
        else
            visit(loss_following(loss, last));
    });
}

/// A loss can take in a head's last layer only if nothing else reads that layer's input.
constexpr bool can_be_absorbed(const wired_layer& last) { return last.follows && last.source > 0; }

template <class Loss, class Layer>
concept absorbing_loss = requires(const Loss loss, const Layer last) { loss.absorbing(last); };

/// In a generic lambda, clang would look for the member even in a branch that is discarded.
auto loss_absorbing(const auto& loss, const auto& last) { return loss.absorbing(last); }

template <class Model, class Loss>
struct head_loss_binding {
    using network = typename model_traits<Model>::network;
    using losses = head_losses<Loss>;

    static constexpr bool fuses = Model::fusion_steps.loss;

    /// Whether the compiler knows that the loss takes in the head's last layer.
    template <std::size_t Head>
    static constexpr bool always_absorbs() {
        if constexpr (requires { requires losses::count == network::inferred.heads; }) {
            constexpr std::size_t last = network::inferred.outputs[Head] - 1;
            if constexpr (last < network::objects::count)
                return fuses && can_be_absorbed(network::inferred.wired[last]) &&
                       absorbing_loss<head_loss<Loss, Head>,
                                      type_at<last, typename network::objects>>;
        }
        return false;
    }

    /// Calls `visit(loss)` with the loss that runs. Returns whether that is on the input of the
    /// head's last layer, and not on its output.
    template <std::size_t Head>
    static bool with_final_loss(const Model& model, const Loss& all, const auto& visit) {
        const auto& loss = unscaled(losses::template of<Head>(all));
        bool absorbed = false; // NOLINT(misc-const-correctness): for some losses
        if constexpr (always_absorbs<Head>() || (fuses && !network::typed)) {
            with_last_layer<Head>(model, [&]<class Layer>([[maybe_unused]] const Layer& last) {
                if constexpr (absorbing_loss<head_loss<Loss, Head>, Layer>) {
                    absorbed =
                        can_be_absorbed(graph_of(model).wired[model.heads()[Head].end_layer - 1]);
                    if (absorbed) visit(loss_absorbing(loss, last));
                }
            });
        }
        if constexpr (!always_absorbs<Head>())
            if (!absorbed) with_following_loss<Head>(model, loss, visit);
        return absorbed;
    }

    /// The network's forward ops, without the layers that losses take in. Throws unless each loss
    /// suits its head.
    template <class Target>
    static op_graph lower(const Model& model, const Loss& all) {
        std::array<bool, losses::count> absorbed{};
        for_each_index<losses::count>([&](auto head) {
            check_in_head(head, losses::count, [&] {
                absorbed[head] = with_final_loss<head>(
                    model, all, [](const auto& loss) { check_settings(loss); });
            });
        });
        return lower_without<Target>(model, absorbed, std::make_index_sequence<losses::count>{});
    }

private:
    template <class Target, std::size_t... Head>
    static op_graph lower_without(const Model& model, std::span<const bool> absorbed,
                                  std::index_sequence<Head...> /*all*/) {
        if constexpr ((always_absorbs<Head>() || ...))
            return lower_model<Target, always_absorbs<Head>()...>(model, absorbed);
        else
            return lower_model<Target>(model, absorbed);
    }
};

} // namespace nnet::detail
