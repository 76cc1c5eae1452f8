// What a caller says about a PyTorch `state_dict`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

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
struct submodule {
    std::string name;       ///< Its path in the `state_dict`; empty if it is the whole model.
    std::size_t layers = 1; ///< A recurrent module's `num_layers`.
    /// `bias::no` is `bias=False`, where nnet's layer has biases anyway. They are then zeros.
    pytorch::bias bias = bias::yes;
    pytorch::weight_norm weight_norm = weight_norm::no;

    submodule(const char* path) : name{path} {}
    submodule(std::string path, std::size_t count = 1, pytorch::bias has = bias::yes)
        : name{std::move(path)}, layers{count}, bias{has} {}
    submodule(std::string path, pytorch::weight_norm form)
        : name{std::move(path)}, weight_norm{form} {}
};

struct load_options {
    /// In the order of the network's layers. Without them, they are numbered as in `nn.Sequential`.
    std::vector<submodule> modules = {};
    /// Modules and tensors of the file that the network does without.
    std::vector<std::string> ignored = {};
};

enum class dtype : std::uint8_t { float32, float16, bfloat16 };

struct save_options {
    std::vector<submodule> modules = {}; ///< As in `load_options`.
    pytorch::dtype dtype = dtype::float32;
};

} // namespace nnet::pytorch
