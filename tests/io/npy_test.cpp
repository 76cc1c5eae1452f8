// Tests .npy files against bytes that are spelt out as NumPy's format describes them.
#include <cstdint>
#include <istream>
#include <sstream>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "nnet/io/npy.hpp"
#include "support/values.hpp"

namespace test {
namespace {

namespace npy = nnet::npy;
using io_test::check_mentions;
using io_test::complaint;
using namespace std::string_literals;

std::string with_header(const std::string& header, char version = 1) {
    return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
           std::string(version == 1 ? 1 : 3, '\0') + header;
}

std::string npy_file(const std::string& type, const std::string& shape, const std::string& values,
                     const std::string& fortran = "False") {
    return with_header("{'descr': '" + type + "', 'fortran_order': " + fortran +
                       ", 'shape': " + shape + ", }\n") +
           values;
}

template <class T = double>
npy::array<T> array_in(const std::string& bytes) {
    io_test::pipe_buffer pipe{bytes};
    std::istream in{&pipe};
    return npy::load_array<T>(in);
}

template <class T = double>
T scalar_in(const std::string& type, const std::string& bytes) {
    return array_in<T>(npy_file(type, "()", bytes)).values.at(0);
}

TEST_CASE("each .npy element type is read in either byte order") {
    struct sample {
        std::string type, big_endian;
        double value;
    };
    for (const auto& [type, bytes, value] :
         std::vector<sample>{{"b1", "\1", 1},
                             {"i1", "\xFE", -2},
                             {"u1", "\xFE", 254},
                             {"i2", "\xFF\0"s, -256},
                             {"u2", "\xFF\0"s, 65280},
                             {"i4", "\x80\0\0\1"s, -2147483647},
                             {"u4", "\x80\0\0\1"s, 2147483649},
                             {"i8", "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFD", -3},
                             {"u8", "\x80\0\0\0\0\0\0\0"s, 0x1p63},
                             {"f2", "\xC1\0"s, -2.5},
                             {"f4", "\x3F\xC0\0\0"s, 1.5},
                             {"f8", "\x3F\xB9\x99\x99\x99\x99\x99\x9A", 0.1}}) {
        CHECK(scalar_in('>' + type, bytes) == value);
        CHECK(scalar_in('<' + type, {bytes.rbegin(), bytes.rend()}) == value);
    }
}

TEST_CASE("any rank, order and version gives row-major values") {
    const std::string values = "\0\1\2\3\4\5\6\7\10\11\12\13"s;
    CHECK(array_in<int>(npy_file("|u1", "(2, 3, 2)", values, "True")) ==
          npy::array<int>{{2, 3, 2}, {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}});
    for (const char version : {'\1', '\2', '\3'})
        CHECK(
            array_in(with_header(R"({"shape":(2L,),"fortran_order":False,"descr":"i1"})", version) +
                     "\3\4") == npy::array<double>{{2}, {3, 4}});

    std::stringstream several{npy_file("|u1", "(2, 1, 2)", "\1\2\3\4") +
                              npy_file("|u1", "(2,)", "\5\6") + npy_file("|u1", "()", "\7") +
                              npy_file("<f4", "(0, 3)", "")};
    CHECK(npy::load(several) == nnet::matrix<float>{{1, 2}, {3, 4}});
    CHECK(npy::load(several) == nnet::matrix<float>{{5}, {6}});
    CHECK(npy::load(several) == nnet::matrix<float>(1, 1, 7));
    CHECK(npy::load(several).shape() == nnet::shape{0, 3});
}

TEST_CASE("a conversion to integers is exact, and one to float does not overflow") {
    CHECK(scalar_in<int>(">f4", "\xCF\0\0\0"s) == -2147483647 - 1);
    CHECK(scalar_in<std::int64_t>(">u8", "\x7F\xFF\xFF\xFF\xFF\xFF\xFF\xFF") == INT64_MAX);
    CHECK(is_nan(scalar_in<float>(">f8", "\x7F\xF8\0\0\0\0\0\0"s)));
    for (const std::string& real : {"\x4F\0\0\0"s, "\x3F\xC0\0\0"s, "\x7F\xC0\0\0"s})
        check_mentions(complaint([&] { return scalar_in<int>(">f4", real); }), "'i4' cannot hold");
    check_mentions(complaint([] { return scalar_in<float>(">f8", "\x7F\0\0\0\0\0\0\0"s); }),
                   "'f4' cannot hold");
    CHECK(complaint([] {
              return array_in<std::uint64_t>(npy_file("|i1", "(2, 2)", "\1\2\xFF\3"));
          }) == "stream: element [1, 0] is -1, which the type 'u8' cannot hold");
}

TEST_CASE("a damaged or foreign .npy file is refused by its cause") {
    const auto refused = [](const std::string& bytes, const std::string& cause) {
        check_mentions(complaint([&] { return array_in(bytes); }), cause);
    };
    constexpr bool has_64_bits = sizeof(std::size_t) == 8;
    refused(npy_file("<f8", "(1000000, 1000000)", "1234"),
            has_64_bits ? "8000000000000 bytes of values, found 4" : "the shape has more than");
    refused(npy_file("<f8", "(4294967296, 4294967296)", ""),
            has_64_bits ? "the shape has more than" : "expected a size");
    refused(npy_file("<f8", "(-1,)", ""), "expected a size");
    refused(npy_file("|O", "(1,)", "\x80\3"), "pickled");
    refused(npy_file("<c8", "(1,)", ""), "found the type '<c8'");
    refused(with_header("{'descr': [('a', '<f4')]}"), "records");
    refused(with_header("{'descr': '<f4', 'shape': ()}"), "has no 'fortran_order'");
    refused(with_header("{'shape': (), 'shape': ()}"), "twice");
    refused(with_header("{}", 4), "found 4.0");
    refused("\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s, "a header of at most 65535 bytes");
    refused("PK\3\4", ".npz");
    const std::string whole = npy_file("<i2", "(2,)", "1234");
    for (std::size_t size = 0; size < whole.size(); ++size)
        refused(whole.substr(0, size), "stream: ");
}

TEST_CASE("saving writes NumPy's own bytes, and a failure keeps the old file") {
    const io_test::scratch_folder folder;
    const auto path = folder / "values.npy";
    const nnet::matrix<std::int16_t> values{{1, 2, 3}, {4, 5, -1}};
    npy::save(values.slice_columns(1, 2), path);
    const std::string expected =
        with_header("{'descr': '<i2', 'fortran_order': False, 'shape': (2, 2), }" +
                    std::string(58, ' ') + '\n') +
        "\2\0\3\0\5\0\xFF\xFF"s;
    CHECK(io_test::contents(path) == expected);
    CHECK_REFUSED("calls for 6 values, found 1", npy::save(npy::array<float>{{2, 3}, {1}}, path));
    CHECK(npy::load(path) == nnet::matrix<float>{{2, 3}, {5, -1}});
    io_test::write_file(path, expected + "12");
    check_mentions(complaint([&] { return npy::load(path); }), "values.npy: has more bytes");

    std::stringstream stream;
    const npy::array<double> cube{{1, 2, 1}, {0.1, -3}};
    npy::save(cube, stream);
    npy::save(std::vector{7, 8}, stream);
    CHECK(npy::load_array<double>(stream) == cube);
    CHECK(npy::load_array<int>(stream) == npy::array<int>{{2}, {7, 8}});
}

} // namespace
} // namespace test
