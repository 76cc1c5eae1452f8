// Tests the safetensors container and atomic writing, neither of which knows about models.
#include <doctest/doctest.h>
#ifndef _WIN32
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "nnet/io/atomic_file.hpp"
#include "nnet/io/tensor_file.hpp"

namespace {

namespace fs = std::filesystem;
using namespace io_test;
using nnet::detail::text;

std::string framed(const std::string& header, const std::string& data = "") {
    const std::uint64_t length = header.size();
    std::string start(sizeof length, '\0');
    std::memcpy(start.data(), &length, sizeof length);
    return start + header + data;
}

std::string entry(const char* name, const char* shape, std::uint64_t begin, std::uint64_t end,
                  const char* type = "F32") {
    return text('"', name, R"(":{"dtype":")", type, R"(","shape":[)", shape,
                R"(],"data_offsets":[)", begin, ',', end, "]}");
}

nnet::detail::tensor_file parse(const std::string& bytes) {
    pipe_buffer pipe{bytes};
    std::istream in{&pipe};
    return nnet::detail::read_tensor_file(in);
}

void check_refused(const std::string& bytes, const std::string& cause) {
    check_mentions(complaint([&] { parse(bytes); }), cause);
}

void check_header_refused(const std::string& entries, const std::string& cause) {
    check_refused(framed('{' + entries + '}', std::string(16, '\0')), cause);
}

unsigned user() {
#ifdef _WIN32
    return 0;
#else
    return ::geteuid();
#endif
}

void replace(const fs::path& path, const std::string& bytes) {
    nnet::detail::write_atomically(path, [&](std::ostream& out) { out << bytes; });
}

} // namespace

TEST_CASE("tensors may be misaligned, empty, scalar or listed in any order") {
    const std::string header = '{' + entry("a", "2", 1, 9) + ',' + entry("z", "", 0, 1, "U8") +
                               ',' + entry("none", "0,3", 1, 1) + '}';
    for (std::size_t padding = 0; padding < 8; ++padding) {
        const auto file = parse(
            framed(header + std::string(padding, ' '), std::string{"\7\0\0\xC0\x3F\0\0\0\xC0", 9}));
        std::vector<float> values;
        decode_tensor(file.tensors.at("a"), values);
        CHECK(values == std::vector{1.5F, -2.0F});
        CHECK(file.tensors.at("z").bytes == "\7");
        CHECK(file.tensors.at("none").bytes.empty());
    }
}

TEST_CASE("files of other kinds are named") {
    check_refused("", "is empty");
    check_refused("abc", "not a safetensors file");
    check_refused("version https://git-lfs.github.com/spec/v1\noid sha256:12\n", "Git LFS pointer");
    check_refused("PK\3\4 and the rest", "zip archive");
    check_refused("\x1F\x8B and the rest", "gzip");
    check_refused("<!DOCTYPE html>", "is a web page");
    check_refused("\x80\2\x8A\x0A and the rest", "Python pickle");
    check_refused("\x93NUMPY\1 and the rest", "NumPy array");
    check_refused("\x89HDF\r\n\x1A\n and the rest", "HDF5");
    check_refused("GGUF\3 and the rest", "GGUF model");
    check_refused("\x08\x08\x12\4nnet and the rest", "ONNX model");
    check_refused("<Nnet> <Sigmoid> 2 2", "is a Kaldi file");
    check_refused("a line of text", "not a safetensors file: it starts with \"a line of\"");
    // The lengths of these headers spell the signatures of a pickle, of gzip and of ONNX.
    for (const std::size_t length : {0x0280U, 0x8B1FU, 0x120808U})
        CHECK(parse(framed("{}" + std::string(length - 2, ' '))).tensors.empty());
    check_refused(R"({"model":{"a":1}})", "not a safetensors file");
    check_refused(std::string(64, '\0'), "not a safetensors file: it starts with \"?????????\"");
}

TEST_CASE("tensors must cover the data exactly once") {
    check_header_refused(entry("a", "2", 0, 8) + ',' + entry("a", "2", 8, 16), "has \"a\" twice");
    check_header_refused(entry("a", "2", 0, 8) + ',' + entry("b", "2", 4, 12),
                         R"(tensor "b" overlaps tensor "a")");
    check_header_refused(entry("a", "2", 0, 8) + ',' + entry("b", "2", 0, 8), "overlaps");
    check_header_refused(entry("a", "2", 4, 12), "leaves a gap");
    check_header_refused(entry("a", "2", 8, 0), "its offsets are 8 to 0");
    check_header_refused(entry("a", "3", 0, 8), "take 12 bytes");
}

TEST_CASE("a malformed header is refused with its place") {
    check_header_refused(entry("a", "-2", 0, 8), R"(tensor "a", "shape": expected a whole number)");
    check_header_refused(entry("a", "2.0", 0, 8), "expected a whole number");
    check_header_refused(entry("a", "1e999", 0, 8), "not valid JSON");
    check_header_refused(entry("a", "2", 8, 0, "F31"), "its offsets are 8 to 0");
    check_header_refused(entry("a", "2", 0, 8, "C64"), "take 16 bytes");
    check_header_refused(R"("a":{"dtype":"F32","shape":[]})", "has no \"data_offsets\"");
    check_header_refused(R"("a":{"dtype":"F32","shape":[],"data_offsets":[0]})", "2 numbers");
    check_header_refused(R"("a":{"dtype":"F32","dtype":"F64"})", "has \"dtype\" twice");
    check_header_refused(R"("a":7)", "expected an object, found 7");
    check_header_refused(R"("__metadata__":{"k":1})", R"("k": expected a string)");
    check_header_refused("\"\xFF\":1", "not valid JSON");
    check_header_refused(std::string{"}\0{", 3}, "NUL");
}

TEST_CASE("deep nesting is refused, and many tensors are not") {
    check_header_refused("\"a\":" + std::string(1'000'000, '['), "nested more than 64 deep");
    std::string header = '{' + entry("first", "0", 0, 0);
    for (int i = 1; i < 20'000; ++i) header += ',' + entry(text(i).c_str(), "0", 0, 0);
    CHECK(parse(framed(header + '}')).tensors.size() == 20'000);
}

TEST_CASE("a false size is refused without allocating it") {
    check_refused(std::string{"\0\0\0\x7F\0\0\0\0{}", 10}, "over the limit");
    check_header_refused(entry("a", "4294967296,4294967296", 0, 0), "is too large");
    check_header_refused(entry("a", "1073741824,1073741824", 0, 1ULL << 62U),
                         sizeof(std::size_t) == 8
                             ? "expected 4611686018427387904 bytes of tensor \"a\", found 16"
                             : "too large for a 32-bit program");
}

TEST_CASE("a new file follows the umask, and a replaced one keeps its permissions" *
          doctest::skip(!is_posix)) {
#ifndef _WIN32
    const scratch_folder folder;
    const auto mask = ::umask(027);
    replace(folder / "m", "old");
    ::umask(mask);
    CHECK(fs::status(folder / "m").permissions() == fs::perms{0640});
    fs::permissions(folder / "m", fs::perms{0604});
    replace(folder / "m", "new");
    CHECK(contents(folder / "m") == "new");
    CHECK(fs::status(folder / "m").permissions() == fs::perms{0604});
    CHECK(folder.entry_count() == 1);
#endif
}

TEST_CASE("a read-only file is not replaced, not even by root or through a link") {
    const scratch_folder folder;
    write_file(folder / "m", "old");
    if (is_posix) fs::create_symlink("m", folder / "link");
    const auto protect = [&](std::ostream& /*out*/) {
        fs::permissions(folder / "m", fs::perms{0444});
    };
    check_mentions(complaint([&] { nnet::detail::write_atomically(folder / "m", protect); }),
                   "is read-only");
    for (const char* name : {"m", is_posix ? "link" : "M"})
        check_mentions(complaint([&] { replace(folder / name, "new"); }), "is read-only");
    CHECK(contents(folder / "m") == "old");
    CHECK(folder.entry_count() == (is_posix ? 2 : 1));
}

TEST_CASE("another user's file is not replaced, though its folder is open to all" *
          doctest::skip(user() != 0 || !is_posix)) {
#ifndef _WIN32
    const scratch_folder folder;
    fs::permissions(folder / ".", fs::perms::all);
    write_file(folder / "m", "old");
    fs::permissions(folder / "m", fs::perms{0644});
    REQUIRE(::seteuid(65534) == 0);
    const std::string refused = complaint([&] { replace(folder / "m", "new"); });
    const std::string own = complaint([&] {
        for (const char* bytes : {"first", "second"}) replace(folder / "own", bytes);
    });
    REQUIRE(::seteuid(0) == 0);
    CHECK(refused == "cannot write to it: Permission denied");
    CHECK(contents(folder / "m") == "old");
    CHECK(own == "");
    CHECK(contents(folder / "own") == "second");

    replace(folder / "own", "third");
    struct ::stat status{};
    REQUIRE(::stat((folder / "own").c_str(), &status) == 0);
    CHECK(status.st_uid == 65534);
#endif
}

TEST_CASE("a replaced file keeps its extended attributes, and a hard link the old content") {
    const scratch_folder folder;
    write_file(folder / "m", "old");
    fs::create_hard_link(folder / "m", folder / "backup");
#ifdef __linux__
    const bool marked = ::setxattr((folder / "m").c_str(), "user.origin", "lab", 3, 0) == 0;
#endif
    replace(folder / "m", "new");
    CHECK(contents(folder / "m") == "new");
    CHECK(contents(folder / "backup") == "old");
#ifdef __linux__
    if (!marked) {
        MESSAGE("skipped the attributes: this file system has none");
        return;
    }
    std::string origin(3, ' ');
    CHECK(::getxattr((folder / "m").c_str(), "user.origin", origin.data(), origin.size()) == 3);
    CHECK(origin == "lab");
#else
    MESSAGE("skipped the attributes: they are Linux's");
#endif
}

TEST_CASE("a signal in mid-write leaves the old file and no other" * doctest::skip(!is_posix)) {
#ifndef _WIN32
    const scratch_folder folder;
    write_file(folder / "m", "old");
    for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
        const ::pid_t child = ::fork();
        if (child == 0) {
            static_cast<void>(std::signal(signal, SIG_DFL));
            nnet::detail::write_atomically(folder / "m", [&](std::ostream& out) {
                out << std::string(100'000, 'x') << std::flush;
                static_cast<void>(std::raise(signal));
            });
            ::_exit(0);
        }
        int status = 0;
        REQUIRE(::waitpid(child, &status, 0) == child);
        CHECK(WTERMSIG(status) == signal);
        CHECK(contents(folder / "m") == "old");
        CHECK(folder.entry_count() == 1);
    }
#endif
}

#ifdef _WIN32
TEST_CASE("a save waits for a reader that soon closes the file") {
    const scratch_folder folder;
    write_file(folder / "m", "old");
    std::ifstream reader{folder / "m"};
    auto writer = std::async(std::launch::async, [&] { replace(folder / "m", "new"); });
    CHECK(writer.wait_for(std::chrono::milliseconds{200}) == std::future_status::timeout);
    reader.close();
    writer.get();
    CHECK(contents(folder / "m") == "new");
}

TEST_CASE("a file that cannot be linked in, as on FAT, is copied") {
    const scratch_folder folder;
    write_file(folder / "m", "old");
    const std::string bytes = std::string(3'000'000, 'x') + "end";
    {
        nnet::detail::atomic_file next{folder / "m"};
        REQUIRE(next.file().write(bytes));
        // A link needs the name that the file was made with.
        for (const auto& entry : fs::directory_iterator{folder / "."})
            if (entry.path().extension() == ".tmp") fs::rename(entry, folder / "moved");
        next.commit();
    }
    CHECK((contents(folder / "m") == bytes));
}
#endif

TEST_CASE("writers of one file never mix, and clear up after one that was killed") {
    const scratch_folder folder;
    write_file(folder / "m", "old");
    write_file(folder / nnet::detail::next_name_of("m", user()).string(), "dead");
    const auto writing = [&](char letter) {
        return std::async(std::launch::async, [&folder, letter] {
            for (int i = 0; i < 30; ++i) replace(folder / "m", std::string(999, letter));
        });
    };
    std::array writers{writing('a'), writing('b'), writing('c')};
    for (auto& writer : writers) writer.get();
    const std::string last = contents(folder / "m");
    CHECK(last == std::string(999, last.at(0)));
    CHECK(folder.entry_count() == 1);
}

TEST_CASE("a file that cannot be linked in, as on NFS, is copied" * doctest::skip(!is_posix)) {
#ifndef _WIN32
    const scratch_folder folder;
    write_file(folder / "m", "old");
    fs::permissions(folder / "m", fs::perms{0640});
    const std::string bytes = std::string(3'000'000, 'x') + "end";
    nnet::detail::atomic_file next{folder / "m"};
    REQUIRE(next.file().write(bytes));
    // A file that has had a name and lost it can never get another.
    [[maybe_unused]] const int linked =
        ::linkat(AT_FDCWD, text("/proc/self/fd/", next.file().number()).c_str(), AT_FDCWD,
                 (folder / "once").c_str(), AT_SYMLINK_FOLLOW);
    fs::remove(folder / "once");
    next.commit();
    CHECK((contents(folder / "m") == bytes));
    CHECK(fs::status(folder / "m").permissions() == fs::perms{0640});
    CHECK(folder.entry_count() == 1);
#endif
}

TEST_CASE("writing follows symbolic links, also to a file that is not there yet" *
          doctest::skip(!is_posix)) {
    const scratch_folder folder;
    fs::create_directory(folder / "runs");
    fs::create_symlink("runs/latest", folder / "link");
    fs::create_symlink("m", folder / "runs/latest");
    for (const std::string bytes : {"first", "second"}) {
        replace(folder / "link", bytes);
        CHECK(contents(folder / "runs/m") == bytes);
        CHECK(fs::is_symlink(folder / "link"));
        CHECK(fs::is_symlink(folder / "runs/latest"));
    }
}

TEST_CASE("the longest file name can be written") {
    const scratch_folder folder;
    replace(folder / std::string(255, 'n'), "bytes");
    CHECK(contents(folder / std::string(255, 'n')) == "bytes");
}

TEST_CASE("a failed write leaves the old file whole and no other") {
    const scratch_folder folder;
    write_file(folder / "m", "old");

    SUBCASE("the writer throws") {
        const auto write = [&](std::ostream& out) {
            out << "half" << std::flush;
            CHECK(contents(folder / "m") == "old");
            throw std::logic_error{"stop"};
        };
        CHECK_THROWS_AS(nnet::detail::write_atomically(folder / "m", write), std::logic_error);
    }
#ifndef _WIN32
    SUBCASE("there is no room, while writing or only on closing") {
        for (const std::size_t size : {100'000U, 100U}) {
            ::rlimit before{};
            REQUIRE(::getrlimit(RLIMIT_FSIZE, &before) == 0);
            const ::rlimit small{50, before.rlim_max};
            const auto handler = std::signal(SIGXFSZ, SIG_IGN);
            REQUIRE(::setrlimit(RLIMIT_FSIZE, &small) == 0);
            const auto message = complaint([&] { replace(folder / "m", std::string(size, 'x')); });
            REQUIRE(::setrlimit(RLIMIT_FSIZE, &before) == 0);
            REQUIRE((std::signal(SIGXFSZ, handler) != SIG_ERR));
            CHECK(message == "cannot write it: File too large");
        }
    }
#else
    SUBCASE("a reader keeps the file open") {
        const std::ifstream reader{folder / "m"};
        check_mentions(complaint([&] { replace(folder / "m", "new"); }), "a program has it open");
    }
#endif
    CHECK(contents(folder / "m") == "old");
    CHECK(folder.entry_count() == 1);
}

TEST_CASE("only a regular file is replaced") {
    const scratch_folder folder;
    fs::create_directory(folder / "folder");
    check_mentions(complaint([&] { replace(folder / "folder", "x"); }), "is a folder");
    check_mentions(complaint([&] { replace(folder / "missing/m", "x"); }), "No such file");
    check_mentions(complaint([&] { replace("", "x"); }), "the path is empty");
    CHECK(folder.entry_count() == 1);
#ifdef _WIN32
    check_mentions(complaint([&] { replace("NUL", "x"); }), "not a regular file");
#else
    fs::create_symlink("loop", folder / "loop");
    REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);
    check_mentions(complaint([&] { replace(folder / "pipe", "x"); }), "not a regular file");
    check_mentions(complaint([&] { replace(folder / "loop", "x"); }), "loop");
    CHECK(fs::is_fifo(folder / "pipe"));
    CHECK(folder.entry_count() == 3);
#endif
}
