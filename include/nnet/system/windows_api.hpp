// Declares the few calls of Windows that nnet makes, so that no program gets the macros of
// <windows.h> from it. The types are exactly that header's, which may come before or after.
#pragma once

#ifdef _WIN32
#include <cstdint>

// NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming)
struct _SECURITY_ATTRIBUTES;

extern "C" {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a type
#define NNET_WINDOWS_CALL(result) __declspec(dllimport) result __stdcall
NNET_WINDOWS_CALL(int) CloseHandle(void*);
NNET_WINDOWS_CALL(void*)
CreateFileW(const wchar_t*, unsigned long, unsigned long, _SECURITY_ATTRIBUTES*, unsigned long,
            unsigned long, void*);
NNET_WINDOWS_CALL(int) CreateHardLinkW(const wchar_t*, const wchar_t*, _SECURITY_ATTRIBUTES*);
NNET_WINDOWS_CALL(int) GetConsoleMode(void*, unsigned long*);
NNET_WINDOWS_CALL(unsigned long) GetFileAttributesW(const wchar_t*);
NNET_WINDOWS_CALL(int)
GetFileSecurityW(const wchar_t*, unsigned long, void*, unsigned long, unsigned long*);
NNET_WINDOWS_CALL(unsigned long)
GetFinalPathNameByHandleW(void*, wchar_t*, unsigned long, unsigned long);
NNET_WINDOWS_CALL(unsigned long) GetLastError();
NNET_WINDOWS_CALL(void*) GetStdHandle(unsigned long);
NNET_WINDOWS_CALL(int) MoveFileExW(const wchar_t*, const wchar_t*, unsigned long);
NNET_WINDOWS_CALL(int)
MultiByteToWideChar(unsigned, unsigned long, const char*, int, wchar_t*, int);
NNET_WINDOWS_CALL(int) SetConsoleMode(void*, unsigned long);
NNET_WINDOWS_CALL(int) SetFileSecurityW(const wchar_t*, unsigned long, void*);
NNET_WINDOWS_CALL(int)
WideCharToMultiByte(unsigned, unsigned long, const wchar_t*, int, char*, int, const char*, int*);
#undef NNET_WINDOWS_CALL
}
// NOLINTEND(*-reserved-identifier, cert-dcl*, readability-identifier-naming)

#ifdef _MSC_VER
#pragma comment(lib, "advapi32")
#endif

/// Each constant has the name of its macro, in lower case, but for `DELETE`.
namespace nnet::detail::windows {

using dword = unsigned long;

inline constexpr dword cp_utf8 = 65001, mb_err_invalid_chars = 8;
inline constexpr dword std_error_handle = 0xFFFFFFF4, enable_virtual_terminal_processing = 4;
inline constexpr dword file_share_read = 1, file_share_write = 2, file_share_delete = 4;
inline constexpr dword open_existing = 3, delete_access = 0x10000;
inline constexpr dword file_attribute_reparse_point = 0x400, invalid_file_attributes = 0xFFFFFFFF;
inline constexpr dword movefile_replace_existing = 1, movefile_write_through = 8;
inline constexpr dword dacl_security_information = 4;
inline constexpr dword error_file_not_found = 2, error_access_denied = 5,
                       error_sharing_violation = 32, error_already_exists = 183;

/// A handle that lets others do anything to the file, or null.
inline void* open_shared(const wchar_t* path, dword access) {
    void* const file =
        ::CreateFileW(path, access, file_share_read | file_share_write | file_share_delete, nullptr,
                      open_existing, 0, nullptr);
    return reinterpret_cast<std::intptr_t>(file) == -1 ? nullptr : file;
}

} // namespace nnet::detail::windows
#endif
