// The `atomic_file` of Windows.
#pragma once

#ifdef _WIN32
#include <chrono>
#include <filesystem>
#include <string>
#include <system_error>
#include <thread>

#include "nnet/core/error.hpp"
#include "nnet/system/descriptor.hpp"
#include "nnet/system/file_calls.hpp"
#include "nnet/system/paths.hpp"
#include "nnet/system/replacing.hpp"
#include "nnet/system/windows_api.hpp"

namespace nnet::detail {

/// The next content of a file. Windows removes its first name however the program ends, and only
/// `commit` gives it a second. A replaced file keeps its access control list, and a symbolic link
/// keeps pointing at it.
class atomic_file {
public:
    explicit atomic_file(const std::filesystem::path& path) {
        replaces_a_file(path);
        target_ = follow_links(std::filesystem::absolute(path));
        first_name_ = unused_name_beside(target_);
        file_ = create(first_name_, _O_TEMPORARY);
    }

    [[nodiscard]] const descriptor& file() const { return file_; }

    /// The part of `commit` that can be expected to fail. It changes no file, so of several files
    /// that belong together, all are prepared before the first is committed.
    void prepare() const {
        if (replaces_a_file(target_))
            patiently([&] {
                void* const old = windows::open_shared(target_.c_str(), windows::delete_access);
                return old != nullptr && ::CloseHandle(old) != 0;
            });
        file_.sync();
    }

    void commit() {
        replaces_a_file(target_);
        file_.sync();
        const std::filesystem::path next = next_name_of(target_, 0);
        while (::CreateHardLinkW(next.c_str(), first_name_.c_str(), nullptr) == 0) {
            if (::GetLastError() != windows::error_already_exists) return replace_by_copy();
            move_in(next);
        }
        file_ = {}; // while it is open, few programs could read it
        move_in(next);
    }

private:
    [[nodiscard]] descriptor create(const std::filesystem::path& path, int flags) const {
        descriptor file{file_calls::open(path, O_RDWR | O_CREAT | O_EXCL | flags), creating_a_file};
        // Some file systems have no access control lists.
        constexpr windows::dword which = windows::dacl_security_information;
        constexpr windows::dword longest = 1U << 17U;
        std::string list(longest, '\0');
        if (windows::dword size = 0;
            ::GetFileSecurityW(target_.c_str(), which, list.data(), longest, &size) != 0)
            ::SetFileSecurityW(path.c_str(), which, list.data());
        return file;
    }

    /// For a file system with no hard links, such as FAT.
    void replace_by_copy() const {
        const std::filesystem::path name = unused_name_beside(target_);
        try {
            const descriptor copy = create(name, 0);
            file_.copy_to(copy);
            copy.sync();
        } catch (...) {
            discard(name);
            throw;
        }
        move_in(name);
    }

    void move_in(const std::filesystem::path& name) const try {
        constexpr auto how = windows::movefile_replace_existing | windows::movefile_write_through;
        patiently([&] { return ::MoveFileExW(name.c_str(), target_.c_str(), how) != 0; });
    } catch (...) {
        discard(name);
        throw;
    }

    /// Windows replaces no file that is open, and virus scanners open each new one for a moment.
    /// A file that has gone was moved by another writer.
    static void patiently(const auto& succeeds) {
        using namespace windows;
        const auto patience = std::chrono::steady_clock::now() + std::chrono::seconds{2};
        while (!succeeds()) {
            const dword cause = ::GetLastError();
            if (cause == error_file_not_found) return;
            if (cause != error_access_denied && cause != error_sharing_violation)
                fail<file_error>("cannot replace it: ",
                                 std::system_category().message(static_cast<int>(cause)));
            if (std::chrono::steady_clock::now() > patience)
                fail<file_error>("cannot replace it: a program has it open, or it is protected");
            std::this_thread::sleep_for(std::chrono::milliseconds{10});
        }
    }

    static void discard(const std::filesystem::path& name) {
        std::error_code ignored; // the failure that led here is reported
        std::filesystem::remove(name, ignored);
    }

    std::filesystem::path target_;
    std::filesystem::path first_name_;
    descriptor file_;
};

} // namespace nnet::detail
#endif
