// Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) as arrays.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <nnet/core/matrix.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "idx.hpp"

namespace fashion {

inline constexpr std::size_t side = 28;
inline constexpr const char* usual_folder = "/usr/share/datasets/fashion-mnist";

// nnet takes examples as the rows of a matrix, and class labels as any array of integers.
struct data_set {
    nnet::matrix<float> images;
    std::vector<int> labels;
};

/// `part` is "train" or "t10k".
inline data_set read_data(const std::filesystem::path& folder, const std::string& part) {
    if (!std::filesystem::is_directory(folder))
        throw std::runtime_error{folder.string() +
                                 ": no such folder; install dataset-fashion-mnist, or "
                                 "name the folder that holds its four .gz files"};
    const auto pixels = idx::read(folder / (part + "-images-idx3-ubyte.gz"), {side, side});
    const auto labels = idx::read(folder / (part + "-labels-idx1-ubyte.gz"), {});
    data_set data{{pixels.size() / (side * side), side * side}, {labels.begin(), labels.end()}};
    std::ranges::transform(pixels, data.images.data(), [](float pixel) { return pixel / 255; });
    return data;
}

} // namespace fashion
