// Reads and writes Kaldi's compressed matrices. After the token come the least value and the range
// as floats, and the rows and columns as int32, none with a size byte. Then:
//
// CM2, CM3   a code of 16 or 8 bits for each value, row after row, in even steps over the range
// CM         the 16-bit codes of each column's least value, quartiles and greatest value; then a
//            byte for each value, column after column, with those four at 0, 64, 192 and 255
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/io/kaldi/decoder.hpp"
#include "nnet/io/kaldi/encoder.hpp"
#include "nnet/io/kaldi/options.hpp"

namespace nnet::detail::ark {

// Each step below is rounded as Kaldi rounds it, which -ffast-math would be free to change.

/// The divisor is read afresh each time, so that no loop multiplies by its reciprocal instead.
inline float exact_quotient(float dividend, float divisor) {
    const volatile float unknown = divisor;
    return as_rounded(as_rounded(dividend) / unknown);
}

/// Rounds the product before it adds, as Kaldi's builds do. A fused multiply-add would change the
/// last bit, and with it the seventh digit of a text copy.
inline float scale_and_shift(float value, float scale, float shift) {
    const volatile float product = as_rounded(value) * as_rounded(scale);
    return as_rounded(product + as_rounded(shift));
}

/// Cuts off the fraction. Gives 0 for NaN, which comes of quartiles that round to one float.
inline int whole_part(double value, int most) {
    return !is_nan(value) && value > 0 ? static_cast<int>(std::min<double>(value, most)) : 0;
}

struct value_range {
    float least = 0;
    float width = 0;

    template <class Code>
    [[nodiscard]] Code code(float value) const {
        constexpr int most = std::numeric_limits<Code>::max();
        return static_cast<Code>(
            whole_part(as_rounded(exact_quotient(value - least, width) * most) + 0.499, most));
    }
};

class column_scale {
public:
    column_scale(value_range range, const std::array<std::uint16_t, 4>& codes) {
        for (std::size_t k = 0; k < 4; ++k)
            marks_[k] = scale_and_shift(codes[k], range.width * (1.0F / 65535), range.least);
    }

    [[nodiscard]] float value(int code) const {
        const std::size_t k = (code > 64 ? 1U : 0U) + (code > 192 ? 1U : 0U);
        const float rise = as_rounded(as_rounded(marks_[k + 1] - marks_[k]) *
                                      static_cast<float>(code - starts[k]));
        const volatile double offset = rise * steps[k];
        return as_rounded(static_cast<float>(marks_[k] + offset));
    }

    [[nodiscard]] std::uint8_t code(float value) const {
        const std::size_t k = (value < marks_[1] ? 0U : 1U) + (value < marks_[2] ? 0U : 1U);
        const int count = starts[k + 1] - starts[k];
        const float part = exact_quotient(value - marks_[k], marks_[k + 1] - marks_[k]);
        return static_cast<std::uint8_t>(
            starts[k] + whole_part(as_rounded(part * static_cast<float>(count)) + 0.5, count));
    }

private:
    static constexpr std::array starts{0, 64, 192, 255};
    static constexpr std::array steps{1.0 / 64, 1.0 / 128, 1.0 / 63};

    std::array<float, 4> marks_{};
};

inline void check_stored_shape(shape size) {
    if ((size.rows == 0) != (size.columns == 0))
        fail<file_error>("expected an empty matrix to be 0 x 0, found ", size);
}

template <class Code, class Real>
matrix<Real> read_even_steps(source& in, value_range range, shape size) {
    const std::string_view codes = in.take(size.size(), sizeof(Code), "a compressed matrix");
    const auto step = static_cast<float>(range.width * (1.0 / std::numeric_limits<Code>::max()));
    matrix<Real> values(size.rows, size.columns);
    for (std::size_t i = 0; i < values.size(); ++i)
        values.data()[i] = scale_and_shift(number_at<Code>(codes, i), step, range.least);
    return values;
}

template <class Real>
matrix<Real> read_by_quartiles(source& in, value_range range, shape size) {
    const std::string_view bytes = in.take(size.columns, 8 + size.rows, "a compressed matrix");
    matrix<Real> values(size.rows, size.columns);
    for (std::size_t column = 0; column < size.columns; ++column) {
        std::array<std::uint16_t, 4> marks{};
        for (std::size_t k = 0; k < 4; ++k)
            marks[k] = number_at<std::uint16_t>(bytes, 4 * column + k);
        const column_scale scale{range, marks};
        const std::string_view codes = bytes.substr(8 * size.columns + column * size.rows);
        for (std::size_t row = 0; row < size.rows; ++row)
            values.data()[row * size.columns + column] =
                scale.value(static_cast<unsigned char>(codes[row]));
    }
    return values;
}

/// Starts after the token.
template <class Real>
matrix<Real> read_compressed(const decoder& in, std::string_view token) {
    const value_range range{in.raw<float>("a header"), in.raw<float>("a header")};
    const shape size{in.raw_size("a number of rows"), in.raw_size("a number of columns")};
    check_stored_shape(size);
    // Kaldi writes four zeros too many for an empty matrix, and then cannot read on itself.
    if (size.rows == 0) in.bytes().accept({"\0\0\0\0", 4});
    if (token == "CM2") return read_even_steps<std::uint16_t, Real>(in.bytes(), range, size);
    if (token == "CM3") return read_even_steps<std::uint8_t, Real>(in.bytes(), range, size);
    return read_by_quartiles<Real>(in.bytes(), range, size);
}

inline value_range range_for(const matrix<>& values, kaldi::compression method) {
    if (!std::ranges::all_of(values.flat(), [](float v) { return is_finite(v); }))
        fail("only finite values can be compressed");
    if (method == kaldi::compression::two_byte_integers) return {-32768, 65535};
    if (method == kaldi::compression::one_byte_integers) return {0, 255};
    if (method == kaldi::compression::one_byte_unit) return {0, 1};
    auto [least, most] = std::ranges::minmax(values.flat());
    if (least == most)
        most = as_rounded(static_cast<float>(least + as_rounded(1.0 + std::abs(least))));
    if (!is_finite(most - least)) fail("the values lie too far apart to be compressed");
    return {least, most - least};
}

inline void write_by_quartiles(const encoder& out, const matrix<>& values, value_range range) {
    const std::size_t rows = values.rows();
    using places = std::array<std::size_t, 4>;
    const places at = rows < 5 ? places{0, 1, 2, 3} : places{0, rows / 4, rows / 4 * 3, rows - 1};
    std::vector<float> sorted(rows);
    std::vector<std::uint8_t> codes;
    codes.reserve(values.size());
    for (std::size_t column = 0; column < values.columns(); ++column) {
        for (std::size_t row = 0; row < rows; ++row) sorted[row] = values(row, column);
        std::ranges::sort(sorted);
        std::array<std::uint16_t, 4> marks{};
        for (std::size_t k = 0; k < 4; ++k) {
            const std::size_t code = at[k] < rows ? range.code<std::uint16_t>(sorted[at[k]]) : 0;
            const std::size_t least = k == 0 ? 0 : marks[k - 1] + std::size_t{1};
            marks[k] = static_cast<std::uint16_t>(std::clamp(code, least, 65532 + k));
        }
        out.raw_values<std::uint16_t>(marks);
        const column_scale scale{range, marks};
        for (std::size_t row = 0; row < rows; ++row)
            codes.push_back(scale.code(values(row, column)));
    }
    out.raw_values<std::uint8_t>(codes);
}

/// The matrix is not empty, and the method is not `none`.
inline void write_compressed(const encoder& out, const matrix<>& values,
                             kaldi::compression method) {
    using enum kaldi::compression;
    if (method > one_byte_unit) fail("there is no compression method ", static_cast<int>(method));
    if (method == automatic) method = values.rows() > 8 ? quartiles : two_bytes;
    const value_range range = range_for(values, method);
    const bool wide = method == two_bytes || method == two_byte_integers;
    const std::string_view narrow_token = method == quartiles ? "CM" : "CM3";
    out.token(wide ? "CM2" : narrow_token);
    out.raw(range.least);
    out.raw(range.width);
    out.raw(to_int32(values.rows()));
    out.raw(to_int32(values.columns()));
    if (method == quartiles) return write_by_quartiles(out, values, range);
    for (const float value : values.flat()) {
        if (wide)
            out.raw(range.code<std::uint16_t>(value));
        else
            out.raw(range.code<std::uint8_t>(value));
    }
}

} // namespace nnet::detail::ark
