// The choices that a caller has when reading and writing Kaldi's files.
#pragma once

#include <cstdint>

namespace nnet::kaldi {

/// Kaldi takes `command |` and `| command` wherever it takes a file name. Such a name goes to the
/// shell, so it is refused unless the caller vouches for it.
struct allow {
    bool command = false;           ///< In the name that the caller passes.
    bool commands_in_files = false; ///< In an scp or a prototype, which anybody may have written.
};

/// Text keeps 7 digits of each number.
enum class format : std::uint8_t { binary, text };

/// The numbers are those of Kaldi's `--compression-method`.
enum class compression : std::uint8_t {
    none = 0,
    automatic = 1,         ///< `quartiles` for more than 8 rows, or else `two_bytes`.
    quartiles = 2,         ///< A byte for each value, spaced by the quartiles of its column.
    two_bytes = 3,         ///< Even steps from the least value to the greatest.
    two_byte_integers = 4, ///< -32768 to 32767.
    one_byte = 5,          ///< Even steps from the least value to the greatest.
    one_byte_integers = 6, ///< 0 to 255.
    one_byte_unit = 7,     ///< Even steps from 0 to 1.
};

} // namespace nnet::kaldi
