// The fuzz targets for files of plain numbers: CSV and .npy.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iomanip>
#include <sstream>
#include <string>
#include <vector>

#include "fuzz/outcome.hpp"
#include "nnet/io/csv.hpp"
#include "nnet/io/npy.hpp"

namespace fuzz {

inline void check_numbers(const nnet::matrix<float>& found) {
    require(std::ranges::all_of(found.flat(), nnet::detail::is_finite<float>),
            "numbers are finite");
    std::stringstream clean;
    clean << "x\n" << std::setprecision(9);
    for (const float value : found.flat()) clean << value << '\n';
    require(nnet::csv::table{clean}.numbers({"x"}) == found, "a clean copy has the same numbers");
}

inline void check_column(const nnet::csv::table& file, const std::string& name) {
    if (const auto found =
            attempt([&] { return file.numbers({name}, {.empty = 0, .unreadable = 1}); }))
        check_numbers(*found);
    if (const auto found = attempt([&] { return file.classes(name); })) {
        const std::vector<std::string> cells = file.text(name);
        for (std::size_t row = 0; row < file.rows(); ++row)
            require(found->names.at(static_cast<std::size_t>(found->labels.at(row))) == cells[row],
                    "a label names its cell");
    }
}

inline void csv_tables(const std::string& bytes) {
    using options = nnet::csv::read_options;
    for (const options& given :
         {options{}, options{.delimiter = ';', .decimal = ',', .header_line = 3, .footer_rows = 1},
          options{.names = {"a", "b"}}}) {
        std::istringstream in{bytes};
        const auto file = attempt([&] { return nnet::csv::table{in, given}; });
        if (!file) continue;
        attempt([&] { return file->numbers_except<double>({"kind"}); });
        std::vector<std::string> names = file->names();
        names.resize(std::min<std::size_t>(names.size(), 8));
        for (const std::string& name : names) check_column(*file, name);
    }
}

template <class T>
void npy_array_of(const std::string& bytes) {
    std::istringstream in{bytes};
    const auto found = attempt([&] { return nnet::npy::load_array<T>(in); });
    if (!found) return;
    std::stringstream copy;
    nnet::npy::save(*found, copy);
    const nnet::matrix<T> again = nnet::npy::load<T>(copy);
    require(again.size() == found->values.size() &&
                (again.size() == 0 ||
                 std::memcmp(again.data(), found->values.data(), again.size() * sizeof(T)) == 0),
            "a copy has the same bits");
}

/// Hardly a mutation would keep the header's length true, so each input is also mended.
inline void npy_arrays(const std::string& bytes) {
    std::string mended = bytes;
    if (const std::size_t end = bytes.find('}', 10); end != std::string::npos) {
        mended[8] = static_cast<char>((end - 9) & 0xFFU);
        mended[9] = static_cast<char>((end - 9) >> 8U);
    }
    for (const std::string& each : {bytes, mended}) {
        npy_array_of<float>(each);
        npy_array_of<std::int32_t>(each);
        npy_array_of<std::uint64_t>(each);
    }
}

} // namespace fuzz
