// Moves arrays in a file's shapes to a network's rows, and back.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "nnet/core/matrix.hpp"
#include "nnet/graph/inputs.hpp"
#include "nnet/io/npy.hpp"
#include "nnet/io/onnx/import/tensor.hpp"
#include "nnet/io/onnx/key_masks.hpp"
#include "nnet/io/onnx/ports.hpp"

namespace nnet::onnx {

/// Integers and truth values are floats here too.
using array = npy::array<float>;
using arrays = std::map<std::string, array>;

} // namespace nnet::onnx

namespace nnet::detail::importing {

/// "batch x 3 x 224 x 224", for messages.
inline std::string dimensions_text(const std::vector<onnx::dimension>& shape) {
    std::string all;
    for (const onnx::dimension& extent : shape)
        all += text(all.empty() ? "" : " x ",
                    extent.name.empty() ? text(extent.size) : printable(extent.name));
    return shape.empty() ? "a scalar" : all;
}

/// The numbers that these arrays give the symbolic dimensions. Throws for one that does not fit.
inline std::map<std::string, std::size_t> sizes_from(const std::vector<onnx::port>& inputs,
                                                     const auto& given) {
    std::map<std::string, std::size_t> sizes;
    for (const auto& [name, array] : given) {
        const auto input = std::ranges::find(inputs, name, &onnx::port::name);
        if (input == inputs.end()) {
            std::string known;
            for (const onnx::port& one : inputs)
                known += text(known.empty() ? "" : ", ", '"', printable(one.name), '"');
            fail("there is no input \"", printable(name), "\"; the model has ", known);
        }
        const auto fits = [&](std::size_t size, const onnx::dimension& extent) {
            return size == (extent.name.empty() ? extent.size
                                                : sizes.emplace(extent.name, size).first->second);
        };
        if (!std::ranges::equal(array.shape, input->shape, fits))
            fail("input \"", printable(name), "\": expected ", dimensions_text(input->shape),
                 ", found ", shape_text(array.shape));
        if (array.values.size() != size_of(array.shape))
            fail("input \"", printable(name), "\": its shape calls for ", size_of(array.shape),
                 " values, found ", array.values.size());
    }
    return sizes;
}

class port_traffic {
public:
    onnx::ports ports;
    std::size_t batch = 0;
    std::size_t length = 0;

    explicit port_traffic(onnx::ports all) : ports{std::move(all)} {}

    [[nodiscard]] std::size_t frames() const { return ports.over_time ? length : 1; }

    /// It points into this object.
    inputs<float> rows_of(const onnx::arrays& given) {
        sizes_ = sizes_from(ports.inputs, given);
        extents widths{0, 0};
        for (const onnx::feed& one : ports.feeds) {
            if (one.input >= ports.inputs.size()) refuse_ports();
            array_for(given, ports.inputs[one.input]);
            widths[one.are_tokens ? 1 : 0] += size_of(extents{one.width});
        }
        batch = size_for(ports.batch);
        length = size_for(ports.length);
        if (length == 0) fail("expected at least one frame");
        if (ports.longest > 0 && length > ports.longest)
            fail("the model was imported for at most ", ports.longest, " frames, found ", length,
                 "; raise load_options::longest");
        for (const onnx::feed& one : ports.feeds) {
            const std::size_t own = array_for(given, ports.inputs[one.input]).values.size();
            if (size_of(extents{batch, length, one.columns.empty() ? one.width : 1}) > own ||
                (!one.columns.empty() && one.columns.size() != one.width))
                refuse_ports();
        }
        reals_.resize(size_of(extents{batch, length, widths[0]}));
        tokens_.resize(size_of(extents{batch, length, widths[1]}));
        for (extents firsts{0, 0}; const onnx::feed& one : ports.feeds) {
            const std::size_t kind = one.are_tokens ? 1 : 0;
            copy_in(one, array_for(given, ports.inputs[one.input]),
                    std::exchange(firsts[kind], firsts[kind] + one.width), widths[kind]);
        }
        for (const key_mask& mask : ports.masks) check_mask(mask, given);
        const auto view = [&]<class T>(const std::vector<T>& all, std::size_t width) {
            return width == 0 ? matrix_view<const T>{}
                              : matrix_view<const T>{all.data(), batch * frames(),
                                                     length / frames() * width};
        };
        return {view(tokens_, widths[1]), view(reals_, widths[0])};
    }

    /// `states` has the layers' states, as a `stream_state` gives them.
    void set_states(const onnx::arrays& given, std::map<std::size_t, matrix<float>>& states) const {
        for (const onnx::port& input : ports.inputs) {
            if (input.state.empty()) continue;
            const onnx::array& values = array_for(given, input);
            std::size_t next = 0;
            places_of(input, values.shape).for_each([&](std::size_t place) {
                state_at(states, input, next++) = values.values[place];
            });
        }
    }

    onnx::array output_from(const onnx::port& output,
                            std::span<const matrix_view<const float>> heads,
                            std::map<std::size_t, matrix<float>>& states) const {
        onnx::array made;
        for (const onnx::dimension& extent : output.shape) made.shape.push_back(size_for(extent));
        const std::size_t size = size_of(made.shape);
        if (size == 0) return made;
        const index_map places = places_of(output, made.shape);
        if (!output.head) {
            made.values.resize(size);
            for (std::size_t next = 0; next < size; ++next)
                made.values[places[next]] = state_at(states, output, next);
            return made;
        }
        if (*output.head >= heads.size()) refuse_ports();
        const matrix_view<const float> rows = heads[*output.head];
        const index_map by_example{{{batch, rows.stride()},
                                    {rows.rows() / batch, batch * rows.stride()},
                                    {rows.columns(), 1}}};
        if (size > by_example.size()) refuse_ports();
        made.values.resize(size);
        copy(rows.data(), by_example.first(size), made.values.data(), places);
        if (!is_real(output.type)) check_whole(output, made.values);
        return made;
    }

private:
    [[noreturn]] static void refuse_ports() { fail("the ports do not belong to this model"); }

    static const onnx::array& array_for(const onnx::arrays& given, const onnx::port& input) {
        const auto found = given.find(input.name);
        if (found == given.end())
            fail("input \"", printable(input.name), "\" is missing: expected ",
                 dimensions_text(input.shape));
        return found->second;
    }

    [[nodiscard]] std::size_t size_for(const onnx::dimension& extent) const {
        if (!extent.name.empty() && !sizes_.contains(extent.name)) refuse_ports();
        return extent.name.empty() ? extent.size : sizes_.at(extent.name);
    }

    void check_mask(const key_mask& mask, const onnx::arrays& given) const {
        if (mask.input >= ports.inputs.size()) refuse_ports();
        const onnx::port& input = ports.inputs[mask.input];
        if (const auto blind = find_blind_frame(mask, input, array_for(given, input), batch))
            fail(
                "input \"", printable(input.name), "\" leaves frame ", blind->frame, " of example ",
                blind->example,
                " no key to attend to, where fused attention differs from the file. ",
                "Pad otherwise, or import with load_options::plain_attention or --plain-attention");
    }

    static float& state_at(std::map<std::size_t, matrix<float>>& states, const onnx::port& one,
                           std::size_t element) {
        if (one.state.empty()) refuse_ports();
        const auto [layer, column] = one.state[element % one.state.size()];
        matrix<float>& all = states.at(layer);
        if (element / one.state.size() >= all.rows() || column >= all.columns()) refuse_ports();
        return all(element / one.state.size(), column);
    }

    static void check_whole(const onnx::port& one, std::span<const float> values) {
        constexpr float exact = 1 << 24;
        for (const float value : values)
            if (!is_finite(value) || std::abs(value) >= exact || value != std::floor(value))
                fail('"', printable(one.name), "\": expected whole numbers below ",
                     std::size_t{1} << 24U, ", found ", value);
    }

    /// It writes in the order of the target, whose places are all different.
    template <class T>
    static void copy(const float* from, const index_map& sources, T* to, const index_map& targets) {
        const index_map order = targets.order();
        const index_map sorted = targets.at(order);
        const bool is_dense = sorted == index_map::counting(sorted.size(), sorted[0]);
        std::size_t next = 0;
        if (T* out = to + sorted[0]; is_dense)
            sources.at(order).for_each(
                [&](std::size_t place) { *out++ = static_cast<T>(from[place]); });
        else
            sources.at(order).for_each(
                [&](std::size_t place) { to[sorted[next++]] = static_cast<T>(from[place]); });
    }

    void copy_in(const onnx::feed& one, const onnx::array& given, std::size_t first,
                 std::size_t width) {
        const onnx::port& input = ports.inputs[one.input];
        if (batch == 0) return;
        if (!is_real(input.type) || one.are_tokens) check_whole(input, given.values);
        if (one.is_binary &&
            std::ranges::any_of(given.values, [](float x) { return x != 0 && x != 1; }))
            fail("input \"", printable(input.name), "\" is a mask: expected only 0 and 1");
        const std::size_t rows = batch * length;
        const std::size_t own = given.values.size() / rows;
        const index_map columns =
            one.columns.empty() ? index_map::counting(own)
                                : index_map::tabulated(one.columns.size(), [&](std::size_t i) {
                                      return one.columns[i];
                                  });
        if (one.width == 0 || columns.size() != one.width || columns.bounds().second >= own)
            refuse_ports();
        const index_map sources =
            places_of(input, given.shape).at(index_map::counting(rows).around(columns, own));
        const index_map targets =
            ports.over_time
                ? index_map{{{batch, width}, {length, batch * width}, {one.width, 1}}, first}
                : index_map{{{rows, width}, {one.width, 1}}, first};
        if (!one.are_tokens) return copy(given.values.data(), sources, reals_.data(), targets);
        copy(given.values.data(), sources, tokens_.data(), targets);
        const auto table = static_cast<std::int32_t>(std::min(one.table, max_elements));
        targets.for_each([&](std::size_t place) {
            if (tokens_[place] < 0 && tokens_[place] >= -table) tokens_[place] += table;
        });
    }

    std::map<std::string, std::size_t> sizes_;
    std::vector<float> reals_;
    std::vector<std::int32_t> tokens_;
};

} // namespace nnet::detail::importing
