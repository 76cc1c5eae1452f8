// Reads and writes NumPy's .npy files.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <istream>
#include <ostream>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/io/atomic_file.hpp"
#include "nnet/io/npy/header.hpp"
#include "nnet/io/npy/values.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::npy {

/// An array of any rank. Its last index runs fastest.
template <detail::numpy::element T = float>
struct array {
    std::vector<std::size_t> shape;
    std::vector<T> values;

    friend bool operator==(const array&, const array&) = default;
};

} // namespace nnet::npy

namespace nnet::detail::numpy {

template <class T>
npy::array<T> as_array(const stored_array& stored) {
    npy::array<T> result{stored.shape(), std::vector<T>(stored.size())};
    stored.copy_to<T>(result.values);
    return result;
}

template <class T>
matrix<T> as_matrix(const stored_array& stored) {
    const std::span extents{stored.shape()};
    matrix<T> result =
        extents.empty() ? matrix<T>(1, 1) : matrix<T>(extents[0], value_count(extents.subspan(1)));
    stored.copy_to(result.flat());
    return result;
}

auto read_from(std::istream& in, const auto& convert) {
    return blaming(stream_name, [&] { return convert(stored_array{in}); });
}

auto read_from(const std::filesystem::path& path, const auto& convert) {
    return blaming(path_text(path), [&] {
        std::ifstream in = open_for_reading(path);
        const stored_array stored{in};
        if (!read_up_to(in, 1).empty())
            fail<file_error>("has more bytes than its shape calls for; if it holds several arrays, "
                             "read them from a stream");
        return convert(stored);
    });
}

template <element T>
void write_array(matrix_view<const T> rows, const std::vector<std::size_t>& extents,
                 auto& path_or_stream) {
    if (const std::size_t count = value_count(extents); count != rows.size())
        fail("npy: the shape calls for ", count, " values, found ", rows.size());
    // Each write to a file is a system call, so rows with gaps between them are gathered first.
    const matrix<T> gathered = rows.stride() == rows.columns() ? matrix<T>{} : matrix<T>{rows};
    const T* const values = gathered.size() > 0 ? gathered.data() : rows.data();
    write_to(path_or_stream, [&](std::ostream& out) {
        const std::string start =
            header_bytes({.kind = kind_of<T>(), .element_size = sizeof(T), .shape = extents});
        out.write(start.data(), static_cast<std::streamsize>(start.size()));
        if (rows.size() > 0)
            out.write(reinterpret_cast<const char*>(values),
                      static_cast<std::streamsize>(rows.size() * sizeof(T)));
    });
}

template <class T>
void write_any(const npy::array<T>& source, auto& path_or_stream) {
    write_array<T>(source.values, source.shape, path_or_stream);
}

template <class T>
void write_any(const std::vector<T>& source, auto& path_or_stream) {
    write_array<T>(source, {source.size()}, path_or_stream);
}

template <class T>
void write_any(matrix_view<T> source, auto& path_or_stream) {
    write_array<std::remove_const_t<T>>(source, {source.rows(), source.columns()}, path_or_stream);
}

template <class T>
void write_any(const matrix<T>& source, auto& path_or_stream) {
    write_any(source.view(), path_or_stream);
}

} // namespace nnet::detail::numpy

namespace nnet::npy {

/// The first dimension by all the others, so a 1-D array is a column. Values are converted to `T`.
/// One that is out of its range, or no whole number for an integer `T`, is a `file_error`.
template <detail::numpy::element T = float>
[[nodiscard]] matrix<T> load(const std::filesystem::path& path) {
    return detail::numpy::read_from(path, detail::numpy::as_matrix<T>);
}

/// Reads one array and not a byte more. The stream need not be able to seek.
template <detail::numpy::element T = float>
[[nodiscard]] matrix<T> load(std::istream& in) {
    return detail::numpy::read_from(in, detail::numpy::as_matrix<T>);
}

/// As `load`, but it keeps the shape.
template <detail::numpy::element T = float>
[[nodiscard]] array<T> load_array(const std::filesystem::path& path) {
    return detail::numpy::read_from(path, detail::numpy::as_array<T>);
}

template <detail::numpy::element T = float>
[[nodiscard]] array<T> load_array(std::istream& in) {
    return detail::numpy::read_from(in, detail::numpy::as_array<T>);
}

/// Saves an `array`, a matrix, a view of host memory, or a `std::vector` as a 1-D array. Atomic: if
/// it throws, a file that was there is still whole.
void save(const auto& source, const std::filesystem::path& path) {
    detail::numpy::write_any(source, path);
}

void save(const auto& source, std::ostream& out) { detail::numpy::write_any(source, out); }

} // namespace nnet::npy

#include "nnet/core/restore_macros.hpp"
