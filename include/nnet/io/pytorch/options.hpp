// What a caller says about a PyTorch `state_dict`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::pytorch {

enum class bias : std::uint8_t { no, yes };

/// The form in which a module keeps its weight. Loading knows each by its names.
enum class weight_norm : std::uint8_t {
    no,
    parametrized, ///< By `torch.nn.utils.parametrizations.weight_norm`.
    legacy,       ///< By `torch.nn.utils.weight_norm`: `weight_g` and `weight_v`.
};

/// In place of a number of layers: an `LSTMCell`, a `GRUCell` or an `RNNCell`.
inline constexpr std::size_t cell = 0;

/// A module with parameters: `"encoder.fc"`, or `{"lstm", 2}`.
struct submodule {          // NOLINT(misc-no-recursion): it copies its members
    std::string name;       ///< Its path in the `state_dict`; empty if it is the whole model.
    std::size_t layers = 1; ///< A recurrent module's `num_layers`.
    /// `bias::no` is `bias=False`, where nnet's layer has biases anyway. They are then zeros.
    pytorch::bias bias = bias::yes;
    pytorch::weight_norm weight_norm = weight_norm::no;
    // The functions below set these.
    bool transposed = false;
    bool is_list = false; ///< It stands for its members, which are otherwise its projections.
    std::vector<submodule> members = {};

    submodule(const char* path) : name{path} {}
    submodule(std::string path, std::size_t count = 1, pytorch::bias has = bias::yes)
        : name{std::move(path)}, layers{count}, bias{has} {}
    submodule(std::string path, pytorch::weight_norm form)
        : name{std::move(path)}, weight_norm{form} {}
};

} // namespace nnet::pytorch

namespace nnet::detail::torch {

inline constexpr std::string_view number_mark = "{}";

inline std::string joined_path(const std::string& outer, const std::string& inner) {
    return outer.empty() || inner.empty() ? outer + inner : outer + '.' + inner;
}

/// With each list replaced by its members.
inline std::vector<pytorch::submodule> unlisted(std::span<const pytorch::submodule> modules) {
    std::vector<pytorch::submodule> all;
    for (const pytorch::submodule& each : modules)
        for (const auto& one : each.is_list ? std::span{each.members} : std::span{&each, 1})
            all.push_back(one);
    return all;
}

} // namespace nnet::detail::torch

namespace nnet::pytorch {

/// A module whose weight has a row for each input, as has the `Conv1D` of GPT-2.
inline submodule transposed(submodule made) {
    made.transposed = true;
    return made;
}

/// Attention that is no `MultiheadAttention`, by its `Linear` modules: those of the queries, the
/// keys, the values and the output, or one for the first three and that of the output.
inline submodule projections(std::string path, std::vector<submodule> linears) {
    submodule made{std::move(path)};
    made.members = std::move(linears);
    return made;
}

/// The modules of a block, `count` times over. In the block's path, `{}` counts from 0.
inline submodule repeated(std::size_t count, const std::string& path,
                          const std::vector<submodule>& block) {
    using namespace detail::torch;
    const std::size_t mark = path.find(number_mark);
    if (mark == std::string::npos)
        detail::fail("repeated: expected {} for the block's number in \"", path, '"');
    detail::check_layer_count(count);
    submodule list{path};
    list.is_list = true;
    for (std::size_t index = 0; index < count; ++index) {
        const std::string own =
            std::string{path}.replace(mark, number_mark.size(), detail::text(index));
        for (submodule& each : unlisted(block)) {
            each.name = joined_path(own, each.name);
            list.members.push_back(std::move(each));
        }
    }
    return list;
}

struct load_options {
    /// In the order of the network's layers. Without them, they are numbered as in `nn.Sequential`.
    std::vector<submodule> modules = {};
    /// Modules and tensors of the file that the network does without. `{}` is any number.
    std::vector<std::string> ignored = {};
};

enum class dtype : std::uint8_t { float32, float16, bfloat16 };

struct save_options {
    std::vector<submodule> modules = {}; ///< As in `load_options`.
    pytorch::dtype dtype = dtype::float32;
};

} // namespace nnet::pytorch
