// Makes networks that run out of nnet2 models, and nnet2 models out of networks.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "nnet/io/kaldi/nnet1/transfer.hpp"
#include "nnet/io/kaldi/nnet2.hpp" // IWYU pragma: export
#include "nnet/io/kaldi/nnet2/contraction.hpp"
#include "nnet/io/kaldi/nnet2/expansion.hpp"
#include "nnet/io/kaldi/nnet2/layers.hpp" // IWYU pragma: export
#include "nnet/model/model.hpp"

namespace nnet::detail::net2 {

template <class... More>
using network_with =
    runtime<affine<dynamic>, linear<dynamic>, block_affine<dynamic, dynamic>, nnet::sigmoid,
            nnet::tanh, relu, normalise, pnorm<dynamic>, maxout<dynamic>, sum_group<dynamic>,
            splice<dynamic>, kaldi::nnet2::soft_hinge, kaldi::nnet2::power<>, kaldi::nnet2::scale<>,
            kaldi::nnet2::scaled_dropout<>, kaldi::nnet2::additive_noise<>,
            kaldi::nnet2::first_max<dynamic>, kaldi::nnet2::speaker_once<dynamic, dynamic>,
            kaldi::nnet1::add_shift, kaldi::nnet1::rescale, kaldi::nnet1::copy_columns<dynamic>,
            kaldi::nnet1::convolutional<dynamic, dynamic, dynamic, dynamic>,
            kaldi::nnet1::max_pooling<dynamic, dynamic, dynamic>, More...>;

/// A raw net in place of a `.mdl` would lose its transition model and its priors.
inline void check_replaces_no_mdl(const ark::location& where) {
    if (std::error_code absent; where.kind != ark::channel::file ||
                                ark::is_written_in_place(where.target) ||
                                !std::filesystem::is_regular_file(path_from(where.target), absent))
        return;
    ark::source old{where};
    if (old.blame([&] {
            old.accept(ark::binary_mark);
            old.skip_space();
            return old.accept("<TransitionModel>");
        }))
        fail<file_error>(where.name,
                         ": has a transition model, which a raw net in its place would "
                         "lose; write nnet2::with_parameters(nnet2::read(name), model) instead");
}

inline bool has_window(const parts& layers) { return layers[0].name == "window"; }

template <class Model>
bool wants_window(bool asked) {
    using traits = network_traits<typename Model::network_type>;
    if constexpr (traits::typed)
        return has_window(net1::layers_in(typename traits::objects{}));
    else
        return asked;
}

} // namespace nnet::detail::net2

namespace nnet::kaldi::nnet2 {

/// The layers that any nnet2 model can need.
using network = detail::net2::network_with<softmax, log_softmax, window<dynamic, dynamic>>;

template <backend Backend = cpu>
using model = nnet::model<network, Backend>;

struct load_options {
    nnet::seed seed = {}; ///< For dropout and shuffling.
    /// Whether a `runtime` network takes examples, and not utterances. A typed one says so itself.
    bool windowed = false;
    kaldi::allow allow = {};
};

/// A new model, with the description's structure or `dynamic` widths, its parameters and its
/// layers' settings. Fixed components are frozen, and a `rate_factor` is a share of the largest
/// rate. Throws `file_error` if it does not fit the network.
template <class Model = model<>>
[[nodiscard]] Model build(const description& source, const load_options& options = {},
                          const typename Model::backend_type& backend = {}) {
    detail::net2::expansion all{source, detail::net2::wants_window<Model>(options.windowed)};
    return detail::net1::make_model<Model>(all.layers, all.inputs, options.seed, backend);
}

/// `build` from a raw net or a `.mdl`: a path, `-` or `command |`.
template <class Model = model<>>
[[nodiscard]] Model load(std::string_view name, const load_options& options = {},
                         const typename Model::backend_type& backend = {}) {
    const description source = read(name, options.allow);
    return detail::blaming(name, [&] { return build<Model>(source, options, backend); });
}

/// Components that compute what the model does. Throws `argument_error` for a layer that nnet2
/// cannot express, and `non_finite_error` for an infinite or NaN parameter.
template <class Network, class Backend, fusion Fusion>
[[nodiscard]] description describe(const nnet::model<Network, Backend, Fusion>& source,
                                   const save_options& options = {}) {
    return detail::net2::contraction(detail::net1::parts_of(source), options);
}

/// The description that a model was built from, with the model's parameters and all else as it was.
template <class Network, class Backend, fusion Fusion>
[[nodiscard]] description with_parameters(description original,
                                          const nnet::model<Network, Backend, Fusion>& source) {
    namespace net2 = detail::net2;
    const net2::parts own = detail::net1::parts_of(source);
    const net2::expansion all{original, net2::has_window(own)};
    detail::net1::match(own, all.layers);
    for (std::size_t i = 0; i < original.components.size(); ++i)
        net2::store_tensors(own[all.last_layers[i]], original.components[i]);
    check(original);
    return original;
}

/// Writes `describe(source)` as a raw net, but not over a `.mdl`. If this throws, a file is as it
/// was.
template <class Network, class Backend, fusion Fusion>
void save(const nnet::model<Network, Backend, Fusion>& source, std::string_view name,
          const save_options& options = {}) {
    detail::net2::check_replaces_no_mdl(
        detail::ark::output_location(name, detail::ark::from_caller(options.allow)));
    write(name, describe(source, options), options.format, options.allow);
}

} // namespace nnet::kaldi::nnet2

#include "nnet/core/restore_macros.hpp"
