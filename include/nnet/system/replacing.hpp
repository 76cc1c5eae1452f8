// What both kinds of `atomic_file` share: which files they may replace, and their temporary names.
#pragma once

#include <filesystem>
#include <random>
#include <string_view>
#include <system_error>

#include "nnet/core/error.hpp"
#include "nnet/system/paths.hpp"
#include "nnet/system/process.hpp"

namespace nnet::detail {

/// Whether a write to `path` replaces a file. Throws if it may not. A file that nobody may write to
/// is refused to root too, who is the usual user in a container.
inline bool replaces_a_file(const std::filesystem::path& path) {
    namespace fs = std::filesystem;
    if (path.empty()) fail<file_error>("the path is empty");
    refuse_folder(path);
    if (is_special_file(path))
        fail<file_error>("is not a regular file; open it, and save to the stream");
    std::error_code absent;
    const fs::file_status old = fs::status(path, absent);
    if (absent) return false;
    constexpr auto writers =
        fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
    if ((old.permissions() & writers) == fs::perms::none)
        fail<file_error>("is read-only, so it is not replaced");
    return true;
}

inline std::filesystem::path unused_name_beside(const std::filesystem::path& target) {
    return target.parent_path() / text(".nnet-", process_id(), '-', std::random_device{}(), ".tmp");
}

/// Only a rename can replace a file in one step, and it needs a name to start from. A process can
/// be killed between the link and the rename, so that name is always the same for one target, and a
/// writer who finds it taken first does the other's rename. Such a file is always complete.
inline std::filesystem::path next_name_of(const std::filesystem::path& target, unsigned user) {
    return target.parent_path() / text(".nnet-", user, '-', hash_value(target.filename()), ".next");
}

inline constexpr std::string_view creating_a_file = "create a file in its folder";

} // namespace nnet::detail
