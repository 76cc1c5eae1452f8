// A picture in memory, and as a binary PPM file.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <fstream>
#include <istream>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

namespace image {

struct picture {
    std::size_t width = 0;
    std::size_t height = 0;
    std::vector<float> colours = {}; ///< Red, green and blue of each pixel, from 0 to 1.

    [[nodiscard]] std::size_t pixels() const { return width * height; }
};

/// A Julia set, for those who bring no picture.
inline picture julia_set(std::size_t side) {
    picture set{side, side};
    const auto place = [side](std::size_t i) {
        return 3 * static_cast<float>(i) / static_cast<float>(side) - 1.5F;
    };
    for (std::size_t pixel = 0; pixel < set.pixels(); ++pixel) {
        std::complex z{place(pixel % side), place(pixel / side)};
        int steps = 0;
        for (; steps < 16 && std::abs(z) < 2; ++steps) z = z * z + std::complex{-0.12F, 0.75F};
        for (const float shift : {3.F, 2.2F, 1.F})
            set.colours.push_back(0.5F + 0.5F * std::cos(0.4F * static_cast<float>(steps) + shift));
    }
    return set;
}

inline std::size_t header_number(std::istream& in) {
    while ((in >> std::ws).peek() == '#')
        in.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    std::size_t number = 0;
    in >> number;
    return number;
}

inline picture read_ppm(const std::string& path) {
    constexpr std::size_t longest_side = 1U << 14U;
    std::ifstream in{path, std::ios::binary};
    if (!in) throw std::runtime_error{path + ": cannot open it"};
    const bool is_ppm = in.get() == 'P' && in.get() == '6';
    picture found{header_number(in), header_number(in)};
    if (!is_ppm || header_number(in) != 255 || found.pixels() == 0 ||
        std::max(found.width, found.height) > longest_side)
        throw std::runtime_error{path + ": expected an 8-bit binary PPM of sides 1 to 16384"};
    in.ignore();
    while (found.colours.size() < 3 * found.pixels()) {
        found.colours.push_back(static_cast<float>(in.get()) / 255);
        if (!in) throw std::runtime_error{path + ": is cut short"};
    }
    return found;
}

inline void write_ppm(const picture& shown, const std::string& path) {
    std::ofstream out{path, std::ios::binary};
    out << "P6\n" << shown.width << ' ' << shown.height << "\n255\n";
    for (const float colour : shown.colours) out.put(static_cast<char>(std::lround(255 * colour)));
    if (!out.flush()) throw std::runtime_error{path + ": cannot write it"};
}

} // namespace image
