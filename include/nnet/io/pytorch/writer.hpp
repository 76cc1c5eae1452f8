// Turns a model into the tensors of a `state_dict`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/io/half.hpp"
#include "nnet/io/plain_model.hpp"
#include "nnet/io/pytorch/naming.hpp"
#include "nnet/io/pytorch/options.hpp"
#include "nnet/io/pytorch/weight_norm.hpp"
#include "nnet/io/stored_tensor.hpp"
#include "nnet/io/tensor_file.hpp"

namespace nnet::detail::torch {

inline stored_tensor encode_as(pytorch::dtype type, std::span<const float> values,
                               std::vector<std::size_t> shape, const std::string& title) {
    if (type == pytorch::dtype::float32) return encode_tensor<float>(values, std::move(shape));
    const half_format format = type == pytorch::dtype::float16 ? f16_format : bf16_format;
    return {std::string{format.type}, std::move(shape), bytes_of(values, [&](float value) {
                const auto bits = format.bits(value);
                if (!is_finite(format.value(bits)))
                    fail<non_finite_error>(title, ": ", value, " is too large for ", format.type);
                return bits;
            })};
}

/// Turns a binding's values into those of the file's tensor, unless more of its outputs are to
/// come. They then wait among the `earlier` ones.
inline bool complete(const binding& use, std::vector<float>& values, std::vector<float>& earlier) {
    values.insert(values.begin(), earlier.begin(), earlier.end());
    earlier.clear();
    if (use.all_outputs > 0 &&
        use.skipped_outputs + stored_shape(use.declared)[0] < use.all_outputs) {
        earlier = values;
        return false;
    }
    if (use.transposed) values = blocks_transposed<float>(values, use.shape()[1], use.shape()[0]);
    return true;
}

inline tensor_file state_dict(const plain_model& model, const pytorch::save_options& options) {
    tensor_file file{{{"format", "pt"}}, {}};
    std::map<std::string, std::vector<float>> earlier;
    for (const binding& use : naming::of(model.network(), options.modules)) {
        const std::string title =
            text(model.network().title(use.layer), ", ", use.slot->declared.name);
        const auto own = model.values(*use.slot).subspan(use.first, use.declared.shape.size());
        std::vector<float> values =
            use.convolution ? blocks_transposed(own, use.taps, use.convolution_shape()[1])
                            : reordered(own, use.declared, order_of::files);
        if (use.names.empty() && std::ranges::count(values, 0.F) != std::ssize(values))
            fail(title, ": its module is given with bias::no, but the values are not all zero");
        if (use.names.empty() || !complete(use, values, earlier[use.names[0]])) continue;
        if (const auto steps = step_count_name(use))
            file.tensors[*steps] = {"I64", {}, std::string(sizeof(std::int64_t), '\0')};
        if (use.weight_norm != pytorch::weight_norm::no) {
            const auto [lengths, directions] = weight_norm_names(use.names[0], use.weight_norm);
            std::vector<std::size_t> shape(use.shape().size(), 1);
            shape[0] = use.shape()[0];
            file.tensors[lengths] =
                encode_as(options.dtype, split_weight(values, shape[0]), shape, title);
            file.tensors[directions] = encode_as(options.dtype, values, use.shape(), title);
            continue;
        }
        for (const std::string& name : use.names) {
            file.tensors[name] = encode_as(options.dtype, values, use.shape(), title);
            std::ranges::fill(values, 0.F); // the first term is the whole sum
        }
    }
    return file;
}

} // namespace nnet::detail::torch
