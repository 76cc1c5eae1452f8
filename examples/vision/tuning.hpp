// Fine-tunes the last layers of ResNet-18 on a folder that has a folder of pictures for each class.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <iostream>
#include <nnet/images.hpp>
#include <nnet/io/safetensors.hpp>

#include <stdexcept>
#include <string>
#include <vector>

#include "networks.hpp"
#include "picture.hpp"

namespace vision {

/// In the order of their names, without the hidden ones.
inline std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> all;
    for (const auto& entry : std::filesystem::directory_iterator{folder})
        if (!entry.path().filename().string().starts_with('.')) all.push_back(entry.path());
    std::ranges::sort(all);
    return all;
}

inline bool is_picture(const std::filesystem::path& path) {
    const std::string ending = path.extension().string();
    return std::ranges::any_of(std::array{".jpg", ".jpeg", ".png"}, [&](const char* known) {
        return g_ascii_strcasecmp(ending.c_str(), known) == 0;
    });
}

struct labelled_pictures {
    std::vector<std::string> classes;
    matrix<float> rows;
    std::vector<int> labels;

    explicit labelled_pictures(const std::filesystem::path& folder) {
        std::vector<guchar> bytes;
        for (const auto& own : entries_of(folder)) {
            if (!is_directory(own)) continue;
            const std::size_t before = labels.size();
            for (const auto& path : entries_of(own)) {
                if (!is_picture(path)) {
                    std::cerr << path.string() << ": left out, as it is no .jpg, .jpeg or .png\n";
                    continue;
                }
                read_picture(path, bytes);
                labels.push_back(static_cast<int>(classes.size()));
            }
            if (labels.size() == before)
                throw std::runtime_error{own.string() + ": has no pictures"};
            classes.push_back(own.filename().string());
        }
        if (classes.size() < 2)
            throw std::runtime_error{folder.string() +
                                     ": expected a folder for each of 2 or more classes"};
        rows = as_rows(bytes);
    }
};

inline void tune(const model<resnet18>& pretrained, const labelled_pictures& data,
                 std::size_t epochs, std::size_t threads, const std::filesystem::path& output) {
    // A new last layer, with an output for each class.
    constexpr std::size_t last = model<resnet18>::layer_count() - 1;
    auto network = replace_layers<last, 1, affine<dynamic>>(pretrained, {data.classes.size()});

    // Only that and the last block learn, the block slowly. A frozen batch norm keeps to its
    // running statistics, which a few pictures would only spoil.
    constexpr std::size_t last_block = last - 9;
    for (std::size_t layer = 0; layer < last; ++layer)
        network.set_training(
            layer, {.rate_factor = 0.05F,
                    .frozen = layer < last_block || network.layers()[layer].name != "conv2d"});

    trainer teacher{network,
                    smoothed_cross_entropy<scores::logits>{},
                    adamw{.learn_rate = 3e-3F},
                    {.batch = 8, .threads = threads}};
    teacher.on_progress(progress_bar{});
    teacher.fit(augmented{dataset{data.rows, data.labels}, {.flip = true, .crop_padding = 16}},
                {.epochs = epochs});
    std::cout << "On its own pictures: " << teacher.evaluate(data.rows, data.labels) << '\n';
    save(network, output);
    for (std::size_t label = 0; label < data.classes.size(); ++label)
        std::cout << "class " << label << ": " << data.classes[label] << '\n';
}

} // namespace vision
