// Converts between paths and text, and finds what a path leads to.
//
// A path of Windows is UTF-16, and its text is UTF-8. Elsewhere the two are the same bytes.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "nnet/core/error.hpp"
#include "nnet/system/windows_api.hpp"

namespace nnet::detail {

#ifdef _WIN32

inline std::string path_text(const std::filesystem::path& path) {
    const std::wstring& wide = path.native();
    std::string bytes(3 * wide.size(), '\0');
    bytes.resize(static_cast<std::size_t>(
        ::WideCharToMultiByte(windows::cp_utf8, 0, wide.data(), static_cast<int>(wide.size()),
                              bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr)));
    return bytes;
}

inline std::wstring wide_text(std::string_view bytes) {
    std::wstring wide(bytes.size(), L'\0');
    const auto room = static_cast<int>(bytes.size());
    const char* const first = bytes.data();
    wide.resize(static_cast<std::size_t>(::MultiByteToWideChar(
        windows::cp_utf8, windows::mb_err_invalid_chars, first, room, wide.data(), room)));
    if (wide.empty() && !bytes.empty()) fail<file_error>("its name is not UTF-8");
    return wide;
}

inline std::filesystem::path path_from(std::string_view bytes) { return wide_text(bytes); }

/// Where a chain of symbolic links ends, if a file is there. MinGW's library cannot read a link.
inline std::filesystem::path follow_links(const std::filesystem::path& path) {
    using namespace windows;
    const dword attributes = ::GetFileAttributesW(path.c_str());
    if (attributes == invalid_file_attributes || (attributes & file_attribute_reparse_point) == 0)
        return path;
    void* const file = open_shared(path.c_str(), 0);
    if (file == nullptr) return path;
    constexpr dword longest = 1U << 15U;
    std::wstring end(longest, L'\0');
    end.resize(::GetFinalPathNameByHandleW(file, end.data(), longest, 0));
    ::CloseHandle(file);
    if (end.starts_with(LR"(\\?\UNC\)")) return L'\\' + end.substr(7);
    return end.starts_with(LR"(\\?\)") ? end.substr(4) : path.native();
}

/// Whether it is a device or a named pipe. `NUL` and its like are devices in any folder.
inline bool is_special_file(const std::filesystem::path& path) {
    std::error_code ignored; // opening the file reports it
    return std::filesystem::absolute(path, ignored).native().starts_with(LR"(\\.\)");
}

#else

inline std::string path_text(const std::filesystem::path& path) { return path.native(); }

inline std::filesystem::path path_from(std::string_view bytes) { return bytes; }

/// Where a chain of symbolic links ends, whether or not a file is there yet.
inline std::filesystem::path follow_links(std::filesystem::path path) {
    constexpr int most_links = 40; // as in Linux
    for (int link = 0; link <= most_links; ++link) {
        std::error_code not_a_link;
        const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
        if (not_a_link) return path;
        path = path.parent_path() / next;
    }
    fail<file_error>("its symbolic links go round in a loop");
}

/// Whether it is a device, a named pipe or a socket.
inline bool is_special_file(const std::filesystem::path& path) {
    std::error_code ignored; // opening the file reports it
    return std::filesystem::is_other(path, ignored);
}

#endif

inline void refuse_folder(const std::filesystem::path& path) {
    std::error_code ignored; // opening the file reports it
    if (std::filesystem::is_directory(path, ignored)) fail<file_error>("is a folder, not a file");
}

} // namespace nnet::detail
