// Moves a flat vector of parameters to and from tensors named and shaped as in PyTorch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/stored_tensor.hpp"
#include "nnet/io/subnormals.hpp"
#include "nnet/io/tensor_file.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::detail {

/// A checkpoint has this key in its metadata, and further tensors whose names start so.
inline constexpr const char* training_key = "nnet.training";
inline constexpr const char* training_prefix = "training.";

inline std::string tensor_name(const tensor_slot& slot) {
    return text(slot.layer, '.', slot.declared.name);
}

inline std::vector<std::size_t> stored_shape(const parameter& declared) {
    if (declared.dimensions)
        return {declared.dimensions->extents().begin(), declared.dimensions->extents().end()};
    const auto [rows, columns] = declared.shape;
    if (declared.role != parameter_role::weight && declared.role != parameter_role::table &&
        rows == 1)
        return {columns};
    return {rows, columns};
}

/// Transposes each `rows` x `columns` block.
template <class T>
std::vector<T> blocks_transposed(std::span<const T> values, std::size_t rows, std::size_t columns) {
    std::vector<T> turned(values.size());
    for (std::size_t block = 0; block < values.size(); block += rows * columns)
        for (std::size_t row = 0; row < rows; ++row)
            for (std::size_t column = 0; column < columns; ++column)
                turned[block + column * rows + row] = values[block + row * columns + column];
    return turned;
}

enum class order_of : std::uint8_t { files, memory };

/// A band of a tensor's values in one order, from those in the other. They differ for
/// `channels_last`.
template <class T>
std::vector<T> reordered(std::span<const T> values, const parameter& declared, order_of wanted) {
    const std::vector<std::size_t> shape = stored_shape(declared);
    if (!declared.dimensions || !declared.dimensions->channels_last || shape.size() < 3 ||
        values.empty())
        return {values.begin(), values.end()};
    const std::size_t taps = declared.shape.size() / shape[0] / shape[1];
    return wanted == order_of::files ? blocks_transposed(values, taps, shape[1])
                                     : blocks_transposed(values, shape[1], taps);
}

/// Doubles are stored as floats if that changes none of them. So equal values make the same file
/// on every backend, and nothing is ever rounded.
template <class T>
void add_tensors(tensor_file& file, const graph& network, std::span<const T> flat) {
    const keep_subnormals exact;
    const bool floats = std::ranges::all_of(
        flat, [](T value) { return as_rounded(static_cast<float>(value)) == value; });
    for (const tensor_slot& slot : network.slots) {
        const std::vector<T> own =
            reordered(flat.first(slot.declared.shape.size()), slot.declared, order_of::files);
        const std::span<const T> values{own};
        flat = flat.subspan(values.size());
        stored_tensor tensor = floats ? encode_tensor<float>(values, stored_shape(slot.declared))
                                      : encode_tensor<double>(values, stored_shape(slot.declared));
        if (!file.tensors.emplace(tensor_name(slot), std::move(tensor)).second)
            fail(network.title(slot.layer), " has two parameters named \"", slot.declared.name,
                 '"');
    }
}

/// Throws unless the file has the network's tensors, in their shapes, and no others.
inline void check_tensors(const tensor_file& file, const graph& network) {
    std::set<std::string> used;
    for (const tensor_slot& slot : network.slots) {
        const auto found = file.tensors.find(tensor_name(slot));
        if (found == file.tensors.end())
            fail<file_error>(network.title(slot.layer), ": the file has no tensor \"",
                             tensor_name(slot), '"');
        if (const auto shape = stored_shape(slot.declared); shape != found->second.shape)
            fail<file_error>(network.title(slot.layer), ": the network expects ", shape_text(shape),
                             slot.declared.name == "weight"
                                 ? " weights"
                                 : text(" values for ", slot.declared.name),
                             ", the file has ", shape_text(found->second.shape));
        used.insert(found->first);
    }
    for (const auto& [name, tensor] : file.tensors)
        if (!used.contains(name) &&
            !(name.starts_with(training_prefix) && file.metadata.contains(training_key)))
            fail<file_error>("the network has no use for the tensor \"", printable(name), '"');
}

template <class T>
void check_finite_values(std::span<const T> values) {
    if (!std::ranges::all_of(values, [](T value) { return is_finite(value); }))
        fail<file_error>("a value is not finite in this backend's precision");
}

/// Calls `use(slot, first, values)` for each band of each tensor of a file that passed
/// `check_tensors`.
template <class T>
void read_parameters(const tensor_file& file, const graph& network,
                     function_ref<void(const tensor_slot&, std::size_t, std::span<const T>)> use) {
    for (const tensor_slot& slot : network.slots) {
        blaming(text(network.title(slot.layer), ", ", slot.declared.name), [&] {
            for_each_band(slot.declared, [&](std::size_t first, std::size_t count) {
                std::vector<T> values;
                decode_tensor(file.tensors.at(tensor_name(slot)), values, first, count);
                check_finite_values<T>(values);
                use(slot, first, reordered<T>(values, slot.declared, order_of::memory));
            });
        });
    }
}

/// The same, in the order of `tensor_set::flat`.
template <class T>
std::vector<T> flat_parameters(const tensor_file& file, const graph& network) {
    std::vector<T> flat;
    flat.reserve(network.parameter_count);
    read_parameters<T>(file, network,
                       [&flat](const tensor_slot&, std::size_t, std::span<const T> values) {
                           flat.insert(flat.end(), values.begin(), values.end());
                       });
    return flat;
}

/// It reads the file twice, so that all the checks come before the first change.
template <class Backend, class T = typename Backend::scalar>
void set_parameters(tensor_storage<Backend>& to, const tensor_file& file) {
    read_parameters<T>(file, *to.graph, [](const tensor_slot&, std::size_t, std::span<const T>) {});
    to.version.renew();
    read_parameters<T>(file, *to.graph,
                       [&to](const tensor_slot& slot, std::size_t first,
                             std::span<const T> values) { to.set_elements(slot, first, values); });
}

} // namespace nnet::detail
