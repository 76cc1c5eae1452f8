// The values of a .npy file, and their conversion to the caller's type in row-major order.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <istream>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/io/half.hpp"
#include "nnet/io/npy/header.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail::numpy {

/// Plain `char` is left out, since its sign depends on the processor.
template <class T>
concept element =
    ieee_float<T> || (std::integral<T> && !std::same_as<T, bool> && !std::same_as<T, char>);

template <element T>
constexpr char kind_of() {
    if (ieee_float<T>) return 'f';
    return std::is_signed_v<T> ? 'i' : 'u';
}

/// Nothing if an integer type cannot hold the value exactly, or a real type not even roughly.
template <element To, class From>
std::optional<To> converted(From value) {
    if constexpr (std::integral<From> && std::integral<To>) {
        if (!std::in_range<To>(value)) return std::nullopt;
    } else if constexpr (std::integral<To>) {
        const From end = std::ldexp(From{1}, std::numeric_limits<To>::digits);
        if (!is_finite(value) || value != std::trunc(value) || value >= end ||
            value < static_cast<From>(std::numeric_limits<To>::lowest()))
            return std::nullopt;
    } else if constexpr (ieee_float<From> && sizeof(From) > sizeof(To)) {
        constexpr double rounds_to_infinity = 0x1.FFFFFFp127;
        if (is_finite(value) && std::abs(value) >= rounds_to_infinity) return std::nullopt;
    }
    return static_cast<To>(value);
}

/// An array whose bytes have all arrived, so that its shape can be trusted.
class stored_array {
public:
    explicit stored_array(std::istream& in)
        : header_{read_header(in)}, size_{value_count(header_.shape)},
          bytes_{read_exactly(in, size_ * header_.element_size, "values")} {}

    [[nodiscard]] const std::vector<std::size_t>& shape() const { return header_.shape; }
    [[nodiscard]] std::size_t size() const { return size_; }

    template <element T>
    void copy_to(std::span<T> to) const {
        using bits = std::uint64_t;
        const std::size_t size = header_.element_size;
        if (header_.kind == 'b') return decode(to, [](bits raw) { return raw != 0 ? 1 : 0; });
        if (header_.kind == 'u') return decode(to, [](bits raw) { return raw; });
        if (header_.kind == 'i')
            return decode(to, [sign = bits{1} << (8 * size - 1)](bits raw) {
                return static_cast<std::int64_t>((raw ^ sign) - sign);
            });
        if (size == 8) return decode(to, [](bits raw) { return std::bit_cast<double>(raw); });
        decode(to, [size](bits raw) {
            return size == 2 ? f16_format.value(static_cast<std::uint16_t>(raw))
                             : std::bit_cast<float>(static_cast<std::uint32_t>(raw));
        });
    }

private:
    template <class T>
    void decode(std::span<T> to, const auto& value_of) const {
        const std::size_t size = header_.element_size;
        for (std::size_t index = 0; index < to.size(); ++index) {
            const auto value = value_of(unsigned_from(
                {bytes_.data() + stored_index(index) * size, size}, header_.byte_order));
            const std::optional<T> result = converted<T>(value);
            if (!result)
                fail<file_error>("element ", position(index), " is ", std::setprecision(17), value,
                                 ", which the type '", kind_of<T>(), sizeof(T), "' cannot hold");
            to[index] = *result;
        }
    }

    /// Where the element with this row-major index lies in the file.
    [[nodiscard]] std::size_t stored_index(std::size_t index) const {
        if (!header_.fortran_order) return index;
        std::size_t stored = 0;
        for (std::size_t axis = shape().size(); axis-- > 0; index /= shape()[axis])
            stored = stored * shape()[axis] + index % shape()[axis];
        return stored;
    }

    [[nodiscard]] std::string position(std::size_t index) const {
        std::string indices;
        for (std::size_t axis = shape().size(); axis-- > 0; index /= shape()[axis])
            indices = text(axis > 0 ? ", " : "", index % shape()[axis], indices);
        return text('[', indices, ']');
    }

    header header_;
    std::size_t size_;
    std::string bytes_;
};

} // namespace nnet::detail::numpy
