// Gives a component of a prototype its lists and arrays, drawing numbers in Kaldi's order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/allowance.hpp"
#include "nnet/io/kaldi/nnet1/body.hpp"
#include "nnet/io/kaldi/nnet1/checks.hpp"
#include "nnet/io/kaldi/nnet1/prototype_line.hpp"
#include "nnet/io/kaldi/random.hpp"

namespace nnet::detail::net1 {

inline const std::string& required_word(const recipe& given, std::string_view option) {
    const std::vector<std::string>& words = given.words.at(option);
    if (words.empty()) fail("expected the option ", option);
    return words.front();
}

/// A pool of n frames starts at its central offset, or ends there if n is negative.
inline void set_frame_pools(component& c, const recipe& given, ark::allowance& room) {
    const std::vector<std::int32_t>& centres = given.integers.at("<CentralOffset>");
    const std::vector<std::int32_t>& sizes = given.integers.at("<PoolSize>");
    check_equal(centres.size(), sizes.size(), "pool sizes, one for each central offset");
    const auto frames = static_cast<std::int64_t>(c.inputs / c.settings.feature_dim);
    std::size_t total = 0;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const std::int64_t size = sizes[i];
        const std::int64_t first = (frames - 1) / 2 + centres[i] + std::min(size + 1, {});
        if (size == 0 || first < 0 || first + std::abs(size) > frames)
            fail("pool ", i + 1, " is empty, or reaches outside the ", frames, " frames");
        room.take({1, static_cast<std::size_t>(std::abs(size))});
        c.integers.push_back(static_cast<std::int32_t>(first));
        c.arrays.emplace_back(1, std::abs(size), 1 / static_cast<float>(std::abs(size)));
        total += c.arrays.back().size();
    }
    std::span<const float> weights = given.vectors.at("<PoolWeight>");
    if (weights.empty()) return;
    check_equal(total, weights.size(), "pool weights");
    for (matrix<>& pool : c.arrays) {
        std::ranges::copy(weights.first(pool.size()), pool.data());
        weights = weights.subspan(pool.size());
    }
}

inline bool is_gaussian(const recipe& given, std::string_view option) {
    ark::source word{required_word(given, option), {}};
    return read_unit_type(ark::decoder{word});
}

/// Completes what `check_settings` looks at.
inline void set_structure(component& c, const recipe& given, ark::allowance& room) {
    check_fields(c);
    if (c.type == kind::block_softmax) {
        for (const std::string_view size : ark::parts_of(required_word(given, "<BlockDims>"), ":,"))
            c.integers.push_back(ark::number_in<std::int32_t>(size));
    } else if (c.type == kind::splice || c.type == kind::copy) {
        const std::vector<std::string>& items = given.words.at("<BuildVector>");
        room.take({1, c.outputs});
        c.integers =
            items.empty() ? given.integers.at("<ReadVector>") : build_vector(items, c.outputs);
    } else if (c.type == kind::frame_pooling) {
        set_frame_pools(c, given, room);
    } else if (c.type == kind::rbm) {
        c.settings.gaussian_visible = is_gaussian(given, "<VisibleType>");
        c.settings.gaussian_hidden = is_gaussian(given, "<HiddenType>");
    }
}

/// Fills them with zeros.
inline void make_arrays(component& c, ark::allowance& room) {
    if (c.type == kind::frame_pooling) return;
    for (const array_form& form : forms_of(c)) {
        room.take(form.size);
        c.arrays.emplace_back(form.size.rows, form.size.columns);
    }
    if (c.type != kind::kl_hmm) return;
    room.take({c.outputs, c.inputs});
    c.counts = matrix<double>(c.outputs, c.inputs);
}

/// Leaves out an array that the prototype takes from a file, as Kaldi draws nothing for it.
inline void draw_arrays(component& c, const recipe& given, ark::c_random& random) {
    const auto number = [&](std::string_view option) { return given.numbers.at(option); };
    const auto uniform = [&](matrix<>& array, float mean, float width) {
        for (float& value : array.flat()) value = random.uniform(mean, width);
    };
    const auto gaussian_weight = [&] {
        const float scale = number("<ParamStddev>");
        for (float& value : c.arrays[0].flat()) value = random.gaussian(scale);
    };
    switch (c.type) {
    case kind::affine:
    case kind::convolutional:
        gaussian_weight();
        return uniform(c.arrays[1], number("<BiasMean>"), number("<BiasRange>"));
    case kind::linear:
        if (given.words.at("<ReadMatrix>").empty()) gaussian_weight();
        return;
    case kind::parametric_relu:
        std::ranges::fill(c.arrays[0].flat(), number("<Alpha>"));
        std::ranges::fill(c.arrays[1].flat(), number("<Beta>"));
        return;
    case kind::add_shift:
    case kind::rescale: std::ranges::fill(c.arrays[0].flat(), number("<InitParam>")); return;
    case kind::lstm:
    case kind::blstm:
        for (matrix<>& array : c.arrays) uniform(array, 0, 2 * number("<ParamRange>"));
        // Only the BLSTM starts with its forget gates open.
        for (std::size_t bias = 2; c.type == kind::blstm && bias < c.arrays.size();
             bias += lstm_arrays)
            for (float& value :
                 c.arrays[bias].flat().subspan(2 * c.settings.cell_dim, c.settings.cell_dim))
                value += 1;
        return;
    case kind::recurrent:
        for (matrix<>& array : c.arrays) uniform(array, 0, 2 * number("<ParamScale>"));
        return;
    case kind::rbm:
        gaussian_weight();
        uniform(c.arrays[2], number("<HiddenBiasMean>"), number("<HiddenBiasRange>"));
        if (given.words.at("<VisibleBiasCmvnFilename>").empty())
            uniform(c.arrays[1], number("<VisibleBiasMean>"), number("<VisibleBiasRange>"));
        return;
    default: return;
    }
}

} // namespace nnet::detail::net1
