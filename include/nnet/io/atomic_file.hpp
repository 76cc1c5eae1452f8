// Writes a file so that a reader, even after a crash, finds either the old one or all of the new.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <ostream>
#include <streambuf>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/system/descriptor.hpp"
#include "nnet/system/posix_atomic_file.hpp"
#include "nnet/system/windows_atomic_file.hpp"

namespace nnet::detail {

/// Passes each write of a stream on to a file at once.
class descriptor_buffer : public std::streambuf {
public:
    explicit descriptor_buffer(const descriptor& file) : file_{&file} {}

protected:
    std::streamsize xsputn(const char* bytes, std::streamsize count) override {
        check_system(file_->write({bytes, static_cast<std::size_t>(count)}), "write it");
        return count;
    }

    int_type overflow(int_type byte) override {
        if (const auto one = static_cast<char>(byte); byte != traits_type::eof()) xsputn(&one, 1);
        return 0;
    }

private:
    const descriptor* file_;
};

/// If this throws, `write` included, the old file is whole and no other is left.
inline void write_atomically(const std::filesystem::path& path,
                             const std::function<void(std::ostream&)>& write) {
    atomic_file next{path};
    descriptor_buffer buffer{next.file()};
    std::ostream out{&buffer};
    out.exceptions(std::ios::badbit); // lets the buffer's error through
    write(out);
    next.commit();
}

/// Writes to a stream of the user's, and throws if it did not take everything.
inline void write_checked(std::ostream& out, const std::function<void(std::ostream&)>& write) {
    try {
        write(out);
        out.flush();
    } catch (const std::ios::failure&) { // NOLINT(bugprone-empty-catch): the state says why
    }
    if (!out) fail<file_error>("cannot be written");
}

/// Either of the two, with the path or the word "stream" in front of a complaint.
inline void write_to(const std::filesystem::path& path,
                     const std::function<void(std::ostream&)>& write) {
    blaming(path_text(path), [&] { write_atomically(path, write); });
}

inline void write_to(std::ostream& out, const std::function<void(std::ostream&)>& write) {
    blaming(stream_name, [&] { write_checked(out, write); });
}

void save_bytes(std::string_view bytes, auto& path_or_stream) {
    write_to(path_or_stream, [&](std::ostream& out) {
        out.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    });
}

} // namespace nnet::detail
