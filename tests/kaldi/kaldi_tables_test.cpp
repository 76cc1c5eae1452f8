// Tests Kaldi's archives and scripts against Kaldi's own files, and against damaged ones.
#include <doctest/doctest.h>

#include <fcntl.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifndef _WIN32
#include <sys/wait.h>
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <random>
#include <ranges>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "kaldi/support.hpp"
#include "nnet/backend/cpu/denormals.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/io/kaldi/tables.hpp"

namespace {

namespace kaldi = nnet::kaldi;
using io_test::check_mentions, io_test::complaint, io_test::contents, io_test::write_file;
using kaldi_test::null_device, kaldi_test::sandbox, kaldi_test::shell_tools, kaldi_test::working_in;
using nnet::detail::text;
using namespace std::string_literals;
using floats = nnet::matrix<>;
using row = std::vector<float>;

static_assert(std::ranges::input_range<kaldi::table_reader<>>);
static_assert(!kaldi::table_value<nnet::matrix<int>>);

constexpr const char* golden = "tests/kaldi/cases/tables";
constexpr kaldi::allow shell{.command = true};
constexpr kaldi::allow anything{.command = true, .commands_in_files = true};

template <class Value = floats>
void copy(const std::string& from, const std::string& to,
          const kaldi::table_options& options = {}) {
    kaldi::table_writer<Value> out{to, options};
    for (const auto& [key, value] : kaldi::table_reader<Value>{from, options.allow})
        out.write(key, value);
    out.close();
}

template <class Value = floats>
std::string copied(const std::string& from, const std::string& form = "ark,t",
                   const kaldi::table_options& options = {}) {
    const io_test::scratch_folder folder;
    copy<Value>(from, form + ':' + (folder / "copy").string(), options);
    return contents(folder / "copy");
}

template <class Value = floats>
std::string refusal(const std::string& from, kaldi::allow allowed = {}) {
    return complaint([&] { copy<Value>(from, "ark:"s + null_device, {.allow = allowed}); });
}

template <class Value = floats>
std::string refusal_of_bytes(const std::string& bytes) {
    write_file("t.ark", bytes);
    return refusal<Value>("ark:t.ark");
}

template <class Value>
void check_golden(const std::string& name) {
    CAPTURE(name);
    const std::string expected = contents(name + ".txt");
    REQUIRE(!expected.empty());
    CHECK(copied<Value>("ark:" + name + ".ark") == expected);
    CHECK(copied<Value>("scp:" + name + ".scp") == expected);
    CHECK(copied<Value>("ark:" + name + ".txt", "ark") == contents(name + ".ark"));
    const io_test::scratch_folder folder;
    for (const std::string& variant : kaldi_test::retyped(expected)) {
        write_file(folder / "t", variant);
        if (nnet::detail::ark::is_one_line<Value> && variant + '\n' == expected)
            check_mentions(refusal<Value>("ark:" + (folder / "t").string()), "is cut short");
        else
            CHECK(copied<Value>("ark:" + (folder / "t").string()) == expected);
    }
    for (const std::string& variant : kaldi_test::retyped(contents(name + ".scp"))) {
        write_file(folder / "t", variant);
        CHECK(copied<Value>("scp:" + (folder / "t").string()) == expected);
    }
}

/// An archive has no end mark, so the cuts between its records are the only ones that pass.
template <class Value>
void check_cuts(const std::string& name, std::size_t records) {
    CAPTURE(name);
    const std::string whole = contents(std::filesystem::path{golden} / name);
    const sandbox here;
    std::size_t passed = 0;
    for (std::size_t size = 0; size < whole.size(); ++size) {
        const std::string message = refusal_of_bytes<Value>(whole.substr(0, size));
        if (message.empty())
            ++passed;
        else
            CHECK(message.starts_with("t.ark: "));
    }
    CHECK(passed == records);
}

/// Puts a file behind standard input or output.
class redirection {
public:
    redirection(int number, const char* path) : number_{number}, before_{::dup(number)} {
        REQUIRE(std::fflush(stdout) == 0);
        const int file = ::open(path, O_RDWR | O_CREAT, 0600);
        ::dup2(file, number);
        ::close(file);
    }
    redirection(const redirection&) = delete;
    redirection& operator=(const redirection&) = delete;
    ~redirection() {
        ::dup2(before_, number_);
        ::close(before_);
    }

private:
    int number_;
    int before_;
};

} // namespace

TEST_CASE("each kind of table is read as Kaldi reads it, retyped too, and written byte for byte") {
    const working_in here{golden};
    check_golden<floats>("matrices");
    check_golden<floats>("empty-matrix");
    check_golden<row>("vectors");
    check_golden<kaldi::labels>("int-vectors");
    check_golden<kaldi::posteriors>("posteriors");
    CHECK(copied("scp:matrices.text.scp") == contents("matrices.txt"));

    CHECK(kaldi::keyed_reader<row>{"ark:vectors.ark"}.at("b-wide") == row{1e-20F, -3.25e12F, 0});
    CHECK(kaldi::keyed_reader<kaldi::labels>{"ark:int-vectors.ark"}.at("a")[1] == 174531);
    kaldi::keyed_reader<kaldi::posteriors> targets{"ark:posteriors.ark"};
    const auto soft = targets.at("b-soft").view();
    CHECK(soft.rows() == 4);
    CHECK(soft.row(1)[1].id == 4);
    CHECK(soft.row(1)[1].value == 0.522F);
    CHECK(soft.row(3).empty());
}

TEST_CASE("floats and doubles are converted into each other") {
    const working_in here{golden};
    using doubles = nnet::matrix<double>;
    CHECK(copied("ark:matrices.double.ark") == contents("matrices.txt"));
    CHECK(copied("ark:empty-matrix.double.ark") == contents("empty-matrix.txt"));
    CHECK(copied<row>("ark:vectors.double.ark") == contents("vectors.txt"));
    CHECK(copied<doubles>("ark:matrices.ark") == contents("matrices.txt"));
    CHECK(copied<doubles>("ark:cmvn.double.ark") == contents("cmvn.txt"));
    CHECK(copied<doubles>("ark:cmvn.double.ark", "ark") == contents("cmvn.double.ark"));
    CHECK(copied<std::vector<double>>("ark:vectors.txt", "ark") == contents("vectors.double.ark"));
}

TEST_CASE("all seven compression methods agree with Kaldi's, and mix in one archive") {
    const working_in here{golden};
    std::string mixed = contents("matrices.double.ark") + contents("matrices.txt");
    std::string expected = contents("matrices.txt") + contents("matrices.txt");
    for (int method = 1; method <= 7; ++method) {
        CAPTURE(method);
        const std::string name = text("matrices.method", method);
        const kaldi::table_options options{.compression = static_cast<kaldi::compression>(method)};
        CHECK(copied("scp:" + name + ".scp") == contents(name + ".txt"));
        CHECK(copied("ark:matrices.ark", "ark", options) == contents(name + ".ark"));
        CHECK(copied("ark:empty-matrix.ark", "ark", options).find("b-empty \0BFM "s) !=
              std::string::npos);
        mixed += contents(name + ".ark");
        expected += contents(name + ".txt");
    }
    const sandbox there;
    write_file("mixed", mixed + "kaldis-empty \0BCM "s + std::string(20, '\0') + "z [ 1 ]\n");
    CHECK(copied("ark:mixed") == expected + "kaldis-empty  [ ]\nz  [\n  1 ]\n");
}

TEST_CASE("compression is off by no more than a step, at any shape and scale") {
    const sandbox here;
    std::mt19937 random{1};
    for (int trial = 0; trial < 24; ++trial) {
        floats values(1 + random() % 20, 1 + random() % 5);
        const float scale = std::pow(10.0F, static_cast<float>(random() % 13) - 6);
        for (float& value : values.flat()) value = scale * static_cast<float>(random() % 999) / 999;
        const auto method = std::array{kaldi::compression::quartiles, kaldi::compression::one_byte,
                                       kaldi::compression::two_bytes}[random() % 3];
        const float steps = method == kaldi::compression::two_bytes ? 65535 : 63;
        kaldi::write("m", values, {.compression = method});
        const floats back = kaldi::read("m");
        REQUIRE(back.shape() == values.shape());
        for (std::size_t i = 0; i < values.size(); ++i)
            CHECK(std::abs(back.flat()[i] - values.flat()[i]) <= scale / steps);
    }
    for (const float bad : {nnet::detail::not_a_number<float>(), 3e38F})
        CHECK_THROWS_AS(kaldi::write("m", floats{{-3e38F, bad}},
                                     {.compression = kaldi::compression::automatic}),
                        nnet::argument_error);
}

TEST_CASE("ranges include both ends, and may name three rows too many") {
    const shell_tools tools;
    const working_in here{golden};
    CHECK(copied("scp:ranges.scp", "ark,t", {.allow = anything}) == contents("ranges.txt"));
    CHECK(copied<row>("scp:vector-ranges.scp") == contents("vector-ranges.txt"));
    const floats whole = kaldi::read("matrix.bin");
    REQUIRE(whole.shape() == nnet::shape{17, 6});
    CHECK(kaldi::read("matrices.ark:9") == whole);
    CHECK(kaldi::read("matrix.txt[16:19,5:5]") == floats{{whole(16, 5)}});
    for (const char* range : {"[16:20]", "[17:17]", "[:,0:6]"})
        check_mentions(complaint([&] { (void)kaldi::read("matrix.bin"s + range); }), "not fit");
    for (const char* range : {"[3:2]", "[-1:2]", "[3]", "[1:2:3]", "[:,:,:]", "[a:b]"})
        check_mentions(complaint([&] { (void)kaldi::read("matrix.bin"s + range); }), "FIRST:LAST");
    check_mentions(complaint([] { (void)kaldi::read<kaldi::posteriors>("posteriors.ark:7[0:1]"); }),
                   "only a matrix or a vector can have a range");
}

TEST_CASE("a script is written with Kaldi's offsets, or says where each value goes") {
    const std::filesystem::path cases = std::filesystem::absolute(golden);
    const std::string from = "ark:" + (cases / "matrices.ark").string();
    const sandbox here;
    copy(from, "ark,scp:matrices.ark,a.scp");
    copy(from, "ark,t,f,scp:matrices.text.ark,b.scp");
    CHECK(contents("a.scp") == contents(cases / "matrices.scp"));
    CHECK(contents("b.scp") == contents(cases / "matrices.text.scp"));

    write_file("to.scp", "a-normal one file\n");
    copy(from, "scp,p:to.scp");
    CHECK(contents("one file") == contents(cases / "matrix.bin"));
    check_mentions(complaint([&] { copy(from, "scp:to.scp"); }), "no file for the key \"b-short\"");
}

TEST_CASE("text may be typed in any of the ways that Kaldi takes") {
    const sandbox here;
    write_file("t", "a [ 1 2; 3 4] b []\nc [1e-60 +2 -INF\n\n.5 1E2 nan ]");
    CHECK(copied("ark:t") == "a  [\n  1 2 \n  3 4 ]\nb  [ ]\nc  [\n  0 2 -inf \n  0.5 100 nan ]\n");
    write_file("weights", "a 0.5\nb 2");
    copy<float>("ark:weights", "ark:binary");
    CHECK(contents("binary") == "a \0B\4\0\0\0\x3F"s + "b \0B\4\0\0\0\x40"s);
    CHECK(copied<float>("ark:binary") == "a 0.5 \nb 2 \n");
    write_file("joined", "\xEF\xBB\xBFx 1\n\xEF\xBB\xBFy 2\n");
    CHECK(copied<float>("ark:joined") == "x 1 \ny 2 \n");
    write_file("empty", "");
    CHECK(copied("ark:empty").empty());
}

TEST_CASE("a decimal-comma locale changes no table") {
    const working_in here{golden};
    const kaldi_test::german_locale german;
    check_golden<floats>("matrices");
    check_golden<kaldi::labels>("int-vectors");
    check_golden<kaldi::posteriors>("posteriors");
}

TEST_CASE("lookups work in any order, from files, scripts and pipes") {
    const shell_tools tools;
    const working_in here{golden};
    std::vector<kaldi::entry<floats>> all;
    for (auto& found : kaldi::table_reader{"ark:matrices.ark"}) all.push_back(std::move(found));
    REQUIRE(all.size() == 6);
    for (const char* from : {"ark:matrices.ark", "ark,s:matrices.txt", "scp:matrices.scp",
                             "scp,s:cat matrices.text.scp |", "ark:cat matrices.ark |"}) {
        CAPTURE(from);
        kaldi::keyed_reader table{from, shell};
        for (const std::size_t i : {3U, 3U, 0U, 5U, 3U, 1U, 4U, 2U, 0U}) {
            CHECK(table.at(all[i].key) == all[i].value);
            if (i < 2) CHECK(table.find("b-absent") == nullptr);
        }
        check_mentions(complaint([&] { (void)table.at("z"); }), "has no key \"z\"");
    }
}

TEST_CASE("the promises s, cs and o are used, and checked") {
    const sandbox here;
    const auto lookups = [](const std::string& from, const std::string& keys) {
        std::string found;
        const std::string message = complaint([&] {
            kaldi::keyed_reader<float> table{from};
            for (const char key : keys) {
                const float* const value = table.find({&key, 1});
                found += value == nullptr ? "-" : text(*value);
            }
        });
        return found + message;
    };
    write_file("t", "b 1\nd 2\nf 3\nh damaged\n");
    CHECK(lookups("ark,s,cs:t", "abbcef") == "-11--3");
    CHECK(lookups("ark,o:t", "ddbf") == "2213");
    CHECK(lookups("ark,p:t", "hzb") == "--1");
    check_mentions(lookups("ark:t", "c"), "line 4: key \"h\": expected a number");
    check_mentions(lookups("ark,s,ns:t", "c"), "line 4");
    check_mentions(lookups("ark,s,cs:t", "db"), R"("b" was asked for after "d")");
    check_mentions(lookups("ark,o:t", "bdb"), "\"b\" had a second");
    write_file("t", "b 1\na 2\nb 3\n");
    check_mentions(lookups("ark,s:t", "c"), R"("a" comes after "b")");
    check_mentions(lookups("ark:t", "c"), "has the key \"b\" twice");
    CHECK(copied<float>("ark:t") == "b 1 \na 2 \nb 3 \n");
}

TEST_CASE(
    "a last record that is empty needs no line end, but a script cannot point past the data") {
    const sandbox here;
    write_file("t", "a 1\nb ");
    kaldi::keyed_reader<kaldi::labels> table{"ark:t"};
    CHECK(table.find("c") == nullptr);
    CHECK(table.at("b").empty());
    write_file("t.scp", "b t:6");
    check_mentions(refusal<kaldi::labels>("scp:t.scp"), "t: byte 6: expected a value");
}

#ifdef __GLIBC__
TEST_CASE("memory does not grow with the length of a table") {
    const char* const from = "ark,s,cs:seq -f '%g [ 1 2 3 ]' 10000 29999 |";
    kaldi::table_reader features{from, shell};
    kaldi::keyed_reader targets{from, shell};
    kaldi::table_writer out{"ark:/dev/null"};
    std::vector<std::size_t> in_use;
    in_use.reserve(2);
    for (const auto& [key, value] : features) {
        out.write(key, targets.at(key));
        if (key == "14000" || key == "29999") in_use.push_back(::mallinfo2().uordblks);
    }
    REQUIRE(in_use.size() == 2);
    CHECK(in_use[1] < in_use[0] + 4096);
}
#endif

TEST_CASE("the option p hides what cannot be read, but no refused or failed command") {
    const shell_tools tools;
    const sandbox here;
    write_file("one", "[ 1 ]");
    write_file("t.scp", "a missing\nb one\nc one:99\n");
    check_mentions(refusal("scp:t.scp"), "t.scp: key \"a\": missing: cannot open it");
    kaldi::table_reader table{"scp,p:t.scp"};
    CHECK(std::ranges::distance(table) == 1);
    CHECK(table.unreadable() == 2);
    check_mentions(refusal("ark,p:echo a [ 1 ] b c && exit 3 |", shell), "status 3");
    write_file("t.scp", "a cat one |\n");
    check_mentions(refusal("scp,p:t.scp"), "is a command inside a file");
}

TEST_CASE("a command runs only where it was allowed") {
    const shell_tools tools;
    const sandbox here;
    write_file("in.scp", "a touch ran && echo [ 1 ] |\n");
    write_file("out.scp", "a | touch ran && cat > rest\n");
    write_file("t", "a [ 1 ]\n");
    check_mentions(refusal("ark:touch ran |"), "allow::command");
    check_mentions(refusal("ark:touch ran |", {.commands_in_files = true}), "allow::command");
    check_mentions(refusal("scp:in.scp", shell),
                   "in.scp: line 1: \"touch ran && echo [ 1 ] |\" is");
    check_mentions(refusal("scp:cat in.scp |", shell), "is a command inside a file");
    check_mentions(complaint([] { copy("ark:t", "ark:| touch ran"); }), "is a command");
    check_mentions(complaint([] { copy("ark:t", "scp:out.scp", {.allow = shell}); }), "a command");
    check_mentions(complaint([] { (void)kaldi::read("touch ran |[0:0]"); }), "is a command");
    CHECK(!std::filesystem::exists("ran"));
    CHECK(copied("scp:in.scp", "ark,t", {.allow = anything}) == "a  [\n  1 ]\n");
    CHECK(std::filesystem::exists("ran"));
}

TEST_CASE("tables pass through pipes and the standard streams") {
    const shell_tools tools;
    const sandbox here;
    floats large(300, 200);
    std::ranges::generate(large.flat(), [next = 0.0F]() mutable { return ++next; });
    kaldi::table_writer out{"ark:| cat > piped", {.allow = shell}};
    for (const char* key : {"a", "b"}) out.write(key, large);
    out.close();
    {
        const redirection input{STDIN_FILENO, "piped"};
        const redirection output{STDOUT_FILENO, "printed"};
        copy("ark:-", "ark,t:-");
    }
    CHECK(kaldi::keyed_reader{"ark: cat printed | ", shell}.at("b") == large);
}

TEST_CASE("a command that fails is an error, however much it had delivered") {
    const shell_tools tools;
    const sandbox here;
    check_mentions(refusal("ark:exit 1 |", shell), "\"exit 1 |\": line 1: the command failed");
    check_mentions(refusal("ark:echo a [ 1 ] && exit 3 |", shell), "failed with status 3");
    if (io_test::is_posix)
        check_mentions(refusal("ark:echo a [ 1; kill -9 $$ |", shell), "ended by signal 9");
    check_mentions(complaint([] { (void)kaldi::read("echo [ 1 ] && exit 3 |", shell); }),
                   "status 3");
    const char* const failing = "ark:echo a [ 1 ] b [ 2 ] && exit 4 |";
    kaldi::keyed_reader table{failing, shell};
    CHECK(table.at("a") == floats{{1}});
    check_mentions(complaint([&] { table.close(); }), "status 4");
    check_mentions(complaint([&] { (void)kaldi::keyed_reader{failing, shell}.at("b"); }),
                   "status 4");

    const auto sending = [](const char* to) {
        return complaint([&] { kaldi::write(to, floats(600, 600), {.allow = shell}); });
    };
    check_mentions(sending("| cat > rest && exit 5"), "status 5");
    check_mentions(sending("| exit 6"), "status 6");
    check_mentions(sending("| exit 0"), "cannot be written");
    if (io_test::is_posix) check_mentions(sending("/dev/full"), "/dev/full: cannot be written");
}

TEST_CASE("an output is whole, or as it was") {
    const sandbox here;
    write_file("bad", "a [ 1 ]\nb [ 1 x ]\n");
    write_file("old.ark", "old");
    check_mentions(complaint([] { copy("ark:bad", "ark,scp,f:old.ark,new.scp"); }), "line 2");
    check_mentions(complaint([] { copy("ark:bad", "ark,scp:old.ark,no/new.scp"); }), "no/new.scp");
    CHECK(contents("old.ark") == "old");
    CHECK(here.folder.entry_count() == 2);

    kaldi::table_writer<row> out{"ark,t:old.ark"};
    for (const char* key : {"", "two words", "a\n"})
        CHECK_THROWS_AS(out.write(key, row{1}), nnet::argument_error);
    out.write("a", row{1});
    out.close();
    check_mentions(complaint([&] { out.write("b", row{2}); }), "is closed");
    copy<row>("ark:old.ark", "ark,t:old.ark");
    CHECK(contents("old.ark") == "a  [ 1 ]\n");
}

TEST_CASE("a writer whose scope ends keeps its table, unless an exception ends it") {
    const shell_tools tools;
    const sandbox here;
    const auto writing = [](const char* to, float value) {
        kaldi::table_writer<float> out{to, {.allow = shell}};
        out.write("a", value);
        if (value < 0) throw nnet::argument_error{"stop"};
    };
    writing("ark,t,scp:t,t.scp", 1);
    writing("ark,t:| cat > piped", 2);
    CHECK_THROWS_AS(writing("ark,t,scp:t,other.scp", -1), nnet::argument_error);
    CHECK(copied<float>("scp:t.scp") == "a 1 \n");
    CHECK(contents("piped") == "a 2 \n");
    CHECK(here.folder.entry_count() == 3);
    if (io_test::is_posix)
        check_mentions(complaint([&] { writing("ark:/dev/full", 1); }), "cannot be written");
    check_mentions(complaint([&] { writing("ark:| cat > rest && exit 5", 1); }), "status 5");

    // Its own scope ends normally, in a destructor that an exception runs.
    const auto log = [&](const void* /*unused*/) { writing("ark,t:t", 3); };
    CHECK_THROWS((std::unique_ptr<const void, decltype(log)>{&here, log}, writing("ark:u", -1)));
    CHECK(contents("t") == "a 3 \n");
    {
        kaldi::table_writer<float> out{"ark,t:t"};
        out.write("a", 4);
        out.discard();
    }
    CHECK(contents("t") == "a 3 \n");
}

TEST_CASE("a writer's table goes with a move, and stays with the parent of a fork") {
    const sandbox here;
    std::optional<kaldi::table_writer<float>> out;
    {
        kaldi::table_writer<float> first{"ark,t:first"};
        first.write("a", 1);
        out.emplace(std::move(first));
    }
#ifndef _WIN32
    const ::pid_t child = ::fork();
    if (child == 0) {
        out.reset();
        ::_exit(0);
    }
    REQUIRE(::waitpid(child, nullptr, 0) == child);
#endif
    constexpr int unfinished = io_test::is_posix ? 0 : 1; // on Windows it has a temporary name
    CHECK(here.folder.entry_count() == unfinished);
    CHECK(!std::filesystem::exists("first"));
    *out = kaldi::table_writer<float>{"ark,t:second"};
    CHECK(contents("first") == "a 1 \n");
    CHECK(here.folder.entry_count() == 1 + unfinished);
    out->write("b", 2);
    out.reset();
    CHECK(contents("second") == "b 2 \n");
}

TEST_CASE("the reader of a pipe learns that its writer has failed") {
    const shell_tools tools;
    const sandbox here;
    write_file("bad", "a [ 1 ]\nb [ x ]\n");
    check_mentions(complaint([] { copy("ark:bad", "ark,f:| cat > piped", {.allow = shell}); }),
                   "line 2");
    check_mentions(refusal("ark:piped"), R"("the-writer-of-this-table-failed": is cut short)");
}

TEST_CASE("a read-only archive or script keeps both as they were") {
    const sandbox here;
    for (const char* name : {"t", "t.scp"}) write_file(name, "old");
    kaldi::table_writer<float> out{"ark,scp:t,t.scp"};
    out.write("a", 1);
    std::filesystem::permissions("t.scp", std::filesystem::perms{0444});
    check_mentions(complaint([&] { out.close(); }), "t.scp: is read-only");
    check_mentions(complaint([] { copy("ark:"s + null_device, "ark:t.scp"); }),
                   "t.scp: is read-only");
    check_mentions(complaint([] { kaldi::write("t.scp", floats{{1}}); }), "t.scp: is read-only");
    CHECK(contents("t") + contents("t.scp") == "oldold");
}

#ifdef _WIN32
TEST_CASE("a script that a reader has open keeps its archive as it was too") {
    const sandbox here;
    for (const char* name : {"t", "t.scp"}) write_file(name, "old");
    const std::ifstream reader{"t.scp"};
    kaldi::table_writer<float> out{"ark,scp:t,t.scp"};
    out.write("a", 1);
    check_mentions(complaint([&] { out.close(); }), "t.scp: cannot replace it");
    CHECK(contents("t") + contents("t.scp") == "oldold");
}
#endif

TEST_CASE("a table's name is UTF-8, in a script too") {
    const sandbox here;
    kaldi::table_writer<float> out{"ark,t,scp:größe-网络,t.scp"};
    out.write("a", 1);
    out.close();
    CHECK(contents(u8"größe-网络") == "a 1 \n");
    CHECK(copied<float>("scp:t.scp") == "a 1 \n");
    if (!io_test::is_posix) check_mentions(refusal("ark:gr\xF6"), "its name is not UTF-8");
}

TEST_CASE("a written line of text that is cut is refused, and a typed one needs no line end") {
    const sandbox here;
    const std::string labels = "a 1 2 \nb 30 41 \n";
    for (std::size_t size = labels.find('b') + 1; size < labels.size(); ++size)
        check_mentions(refusal_of_bytes<kaldi::labels>(labels.substr(0, size)), "is cut short");
    check_mentions(refusal_of_bytes<float>("a 0.5 \nb 0.7"), "line 2: key \"b\": is cut short");
    check_mentions(refusal_of_bytes<kaldi::posteriors>("a [ 1 1 ] \nb [ 2 1 ]"), "is cut short");
    write_file("t", "a 1 2\nb 30 41");
    CHECK(copied<kaldi::labels>("ark:t") == labels);
}

TEST_CASE("subnormal numbers keep their values while the processor flushes them") {
    const sandbox here;
    const std::string numbers = "a  [ 1.401298e-45 -1.175494e-38 -0 ]\n";
    write_file("t", numbers);
    const nnet::detail::flush_denormals as_with_fast_math;
    CHECK(copied<row>("ark:t") == numbers);
    copy<row>("ark:t", "ark:narrow");
    copy<std::vector<double>>("ark:narrow", "ark:wide");
    CHECK(copied<row>("ark:wide") == numbers);
}

TEST_CASE("an archive that is cut at any byte inside a record is refused") {
    check_cuts<floats>("empty-matrix.double.ark", 3);
    check_cuts<floats>("matrices.method1.ark", 6);
    check_cuts<row>("vectors.ark", 3);
    check_cuts<kaldi::labels>("int-vectors.ark", 3);
    check_cuts<kaldi::posteriors>("posteriors.ark", 3);
}

TEST_CASE("a size that the data cannot fill is refused before memory is taken for it") {
    const shell_tools tools;
    const sandbox here;
    const std::string most = "\xFF\xFF\xFF\x7F";
    const std::string sizes = '\4' + most + '\4' + most;
    const std::string packed = std::string(8, '\0') + most + most;
    for (const std::string& header :
         {"FM " + sizes, "DM " + sizes, "CM " + packed, "CM2 " + packed, "CM3 " + packed}) {
        check_mentions(refusal_of_bytes("a \0B"s + header + "data"), "is cut short");
        check_mentions(refusal("ark:cat t.ark |", shell), "is cut short");
    }
    check_mentions(refusal_of_bytes<row>("a \0BDV \4"s + most), "is cut short");
    check_mentions(refusal_of_bytes<kaldi::labels>("a \0B\4"s + most), "is cut short");
    check_mentions(refusal_of_bytes<kaldi::posteriors>("a \0B\4"s + most + '\4' + most), "short");
    check_mentions(refusal_of_bytes("a \0BFM \4"s + most + "\4\0\0\0\0"s), "found 2147483647 x 0");
    check_mentions(refusal_of_bytes("a \0BFM \4\xFF\xFF\xFF\xFF"s), "number of rows, found -1");
}

TEST_CASE("a wrong table is refused with its name, the place and what was found") {
    const std::string bare = contents(std::filesystem::path{golden} / "matrix.bin");
    const std::string vectors = contents(std::filesystem::path{golden} / "vectors.ark");
    const sandbox here;
    CHECK(refusal_of_bytes("a [\n 1 2\n 3 ]\n") ==
          "t.ark: line 3: key \"a\": expected 2 values, as in the rows before, found 1");
    CHECK(refusal_of_bytes(vectors) ==
          "t.ark: byte 4: key \"a\": expected a matrix, found \"FV\", which starts a vector");
    check_mentions(refusal_of_bytes(bare), "found a bare matrix");
    check_mentions(refusal_of_bytes(" [\n 1 2 ]\n"), "line 1: expected a key, found a bare matrix");
    check_mentions(refusal_of_bytes("\0B<Nnet> <Sigmoid> "s), "found a model");
    check_mentions(refusal_of_bytes("a [ 0,5 ]"), "found \"0,5\"; part numbers with spaces");
    check_mentions(refusal_of_bytes("a [ 1e40 ]"), "found \"1e40\"");
    check_mentions(refusal_of_bytes("a [\n 1 2\n 3"), "is cut short");
    check_mentions(refusal_of_bytes("a feats.ark:2\n"), "read it with scp:");
    check_mentions(refusal_of_bytes("\x1F\x8B\x08"), "gzip");
    check_mentions(refusal_of_bytes("\xFF\xFEk"), "UTF-16");
    check_mentions(refusal_of_bytes("\x93NUMPY\1"), "is a NumPy array");
    kaldi::write<nnet::matrix<double>>("wide", nnet::matrix<double>{{1e300}});
    check_mentions(complaint([] { (void)kaldi::read("wide"); }), "fits a float, found 1e+300");
    check_mentions(refusal_of_bytes<row>("a [ 1\n2 ]"), "found a matrix of 2 rows");
    check_mentions(refusal_of_bytes<float>("a 1 2\n"), "after one number, found \"2\"");
    check_mentions(refusal_of_bytes<kaldi::labels>("a [ 1 ]"), "without brackets");
    check_mentions(refusal_of_bytes<kaldi::labels>("a 1.5"), "expected an integer");
    check_mentions(refusal_of_bytes<kaldi::posteriors>("a 1 2"), "ali-to-post");
    check_mentions(refusal_of_bytes<kaldi::posteriors>("a [ 1 1\nb"), "the end of the line");
    write_file("t.ark", vectors);
    check_mentions(refusal("scp:t.ark"), "read it with ark:");
    write_file("t.scp", "\nlonely\n");
    check_mentions(refusal("scp:t.scp"), "t.scp: line 2: expected a key and a file name");
}

TEST_CASE("a reader that has met damage keeps saying so") {
    const sandbox here;
    write_file("t", "a 1 x 2\nb 3\n");
    kaldi::keyed_reader<kaldi::labels> table{"ark:t"};
    for (const char* key : {"b", "b", "x"})
        check_mentions(complaint([&] { (void)table.find(key); }), "key \"a\"");
}

TEST_CASE("a malformed specifier is refused") {
    const sandbox here;
    const auto writing = [](const char* to) {
        return complaint([&] { const kaldi::table_writer out{to}; });
    };
    check_mentions(refusal("feats.ark"), "expected a table specifier");
    check_mentions(refusal("ark,x:t"), "unknown option \"x\"");
    check_mentions(refusal("ark,scp:t"), "not from both");
    check_mentions(refusal("ark:ark:t"), "found a table specifier");
    check_mentions(refusal("ark: t"), "start or end with a space");
    check_mentions(refusal("ark:cat t | cat"), "at the end");
    check_mentions(refusal("ark:."), "is a folder");
    check_mentions(writing("ark:t:12"), "cannot have an offset");
    check_mentions(writing("ark:cat |"), "at the start");
    check_mentions(writing("scp,ark:a,b"), "in this order");
    check_mentions(writing("ark,scp:a"), "ARCHIVE,SCRIPT");
    check_mentions(writing("ark,scp:-,b"), "a file of its own");
    check_mentions(writing("ark,scp:a,./a"), "a file of its own");
    CHECK(here.folder.entry_count() == 0);
}

TEST_CASE("a published file of statistics is a bare matrix, despite its name" *
          doctest::skip(!kaldi_test::has_wild_files())) {
    const std::string name = "../shared/kaldi/wild/phonvoc/cmvn_out_glob.ark";
    check_mentions(refusal("ark:" + name), "bare matrix");
    const auto statistics = kaldi::read<nnet::matrix<double>>(name);
    CHECK(statistics.shape() == nnet::shape{2, 30});
    CHECK(statistics(0, 0) == 932360.2);
}
