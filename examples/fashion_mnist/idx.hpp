// Reads the IDX files in which Fashion-MNIST comes, gzipped or not.
//
// An IDX file of bytes is 0, 0, 8, the number of dimensions, each dimension as a big-endian 32-bit
// number, and then the values.
#pragma once

#include <zlib.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace idx {

/// All the bytes of a file, unpacked.
inline std::vector<std::uint8_t> unpack(const std::filesystem::path& path) {
    const std::unique_ptr<gzFile_s, int (*)(gzFile)> file{gzopen(path.string().c_str(), "rb"),
                                                          gzclose};
    if (!file) throw std::system_error{errno, std::generic_category(), path.string()};
    std::vector<std::uint8_t> bytes;
    std::vector<std::uint8_t> block(std::size_t{1} << 16U);
    for (int count = 0;
         (count = gzread(file.get(), block.data(), static_cast<unsigned>(block.size()))) > 0;)
        bytes.insert(bytes.end(), block.begin(), block.begin() + count);
    int status = Z_OK;
    const char* const message = gzerror(file.get(), &status); // it starts with the path
    if (status != Z_OK) throw std::runtime_error{message};
    return bytes;
}

/// The values of a file that lists items of the given shape: {28, 28} for images, {} for labels.
inline std::vector<std::uint8_t> read(const std::filesystem::path& path,
                                      const std::vector<std::size_t>& item_shape) {
    const auto fault = [&](const std::string& what, std::size_t expected, std::size_t found) {
        return std::runtime_error{path.string() + ": expected " + std::to_string(expected) + ' ' +
                                  what + ", found " + std::to_string(found)};
    };
    std::vector<std::uint8_t> bytes = unpack(path);
    const std::size_t rank = 1 + item_shape.size();
    const std::size_t header = 4 + 4 * rank;
    if (bytes.size() < header || bytes[0] != 0 || bytes[1] != 0 || bytes[2] != 8)
        throw std::runtime_error{path.string() + ": is not an IDX file of bytes"};
    if (bytes[3] != rank) throw fault("dimensions", rank, bytes[3]);

    std::size_t size = 1;
    for (std::size_t axis = 0; axis < rank; ++axis) {
        std::size_t extent = 0;
        for (std::size_t i = 0; i < 4; ++i) extent = extent * 256 + bytes[4 + 4 * axis + i];
        if (axis > 0 && extent != item_shape[axis - 1])
            throw fault("values along dimension " + std::to_string(axis), item_shape[axis - 1],
                        extent);
        size *= extent;
    }
    if (bytes.size() - header != size) throw fault("values", size, bytes.size() - header);
    bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(header));
    return bytes;
}

} // namespace idx
