// A short test of a platform's files: atomic saves, names beyond ASCII, locks and checkpoints.
#include <doctest/doctest.h>

#include <filesystem>
#include <nnet/io/checkpoint.hpp>
#include <nnet/io/safetensors.hpp>
#include <nnet/nnet.hpp>
#include <ostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "io/support.hpp"
#include "support/children.hpp"
#include "support/values.hpp"

namespace {

namespace fs = std::filesystem;
using io_test::check_mentions, io_test::complaint, io_test::contents, io_test::scratch_folder;
using nnet::detail::write_atomically;

/// Latin, Cyrillic, Chinese, and a character that takes two units of UTF-16.
constexpr const char8_t* far_name = u8"größe-сеть-网络-🧠";

// The training test beside this file has the same types, so they are compiled once.
using classifier = nnet::model<
    nnet::sequential<nnet::input<2>, nnet::affine<64>, nnet::tanh, nnet::affine<2>, nnet::softmax>>;

void die_while_writing(const children::arguments& given) {
    const nnet::detail::file_lock lock{given.at(0)};
    write_atomically(given.at(0), [](std::ostream& out) {
        out << std::string(100'000, 'x') << std::flush;
        children::die();
    });
}
const children::part killed_writer{"killed-writer", die_while_writing};

void take_the_lock(const children::arguments& given) {
    const nnet::detail::file_lock lock{given.at(0)};
}
const children::part second_holder{"second-holder", take_the_lock};

} // namespace

TEST_CASE("a save keeps every byte, and replaces a file whole or not at all") {
    const scratch_folder folder;
    const std::string bytes{"\n\r\n\x1A\0\xFF", 6}; // what a text mode would change
    for (const std::string& next : {std::string{"first"}, bytes}) {
        write_atomically(folder / "m", [&](std::ostream& out) { out << next; });
        CHECK(contents(folder / "m") == next);
    }
    const auto failing = [&](std::ostream& out) {
        out << "half" << std::flush;
        throw std::logic_error{contents(folder / "m") == bytes ? "old" : "changed"};
    };
    CHECK_THROWS_WITH(write_atomically(folder / "m", failing), "old");
    CHECK(contents(folder / "m") == bytes);
    CHECK(folder.entry_count() == 1);
}

TEST_CASE("a process that is killed in a save leaves the old file, and frees its lock" *
          doctest::skip(!children::exist)) {
    const scratch_folder folder;
    io_test::write_file(folder / "m", "old");
    CHECK(killed_writer.run({(folder / "m").string()}) == children::killed_status);
    CHECK_NOTHROW(nnet::detail::file_lock{folder / "m"});
    CHECK(contents(folder / "m") == "old");
    CHECK(folder.entry_count() == 1);
}

TEST_CASE("a lock keeps out this process and others" * doctest::skip(!children::exist)) {
    const scratch_folder folder;
    {
        const nnet::detail::file_lock held{folder / "m"};
        check_mentions(complaint([&] { const nnet::detail::file_lock again{folder / "./m"}; }),
                       "another run keeps this checkpoint");
        CHECK(second_holder.run({(folder / "m").string()}) == 1);
    }
    CHECK(second_holder.run({(folder / "m").string()}) == 0);
    CHECK(folder.entry_count() == 0);
}

TEST_CASE("a name beyond ASCII serves for a model, and is UTF-8 in an error") {
    const scratch_folder folder;
    const fs::path place = folder / "." / far_name;
    fs::create_directory(place);
    classifier model{nnet::seed{1}};
    check_mentions(complaint([&] { nnet::load(model, place / far_name); }),
                   reinterpret_cast<const char*>(far_name) + std::string{": cannot open it"});
    nnet::save(model, place / far_name);
    CHECK(fs::directory_iterator { place } -> path().filename().u8string().compare(far_name) == 0);
    classifier loaded{nnet::seed{2}};
    nnet::load(loaded, place / far_name);
    CHECK(loaded.parameters().flat() == model.parameters().flat());
}

TEST_CASE("a run goes on from its checkpoint to the same bits") {
    const scratch_folder folder;
    const nnet::matrix<float> points = test::generator{3}.floats(8, 2);
    const std::vector<int> labels{0, 1, 1, 0, 1, 0, 0, 1};
    const nnet::dataset data{points, labels};
    const auto train = [&](const fs::path& file, int epochs, bool resumes) {
        classifier model{nnet::seed{1}};
        nnet::trainer training{model, nnet::cross_entropy{}, nnet::adam{}, {.batch = 4}};
        CHECK(nnet::keep_checkpoint(training, file) == resumes);
        for (int epoch = 0; epoch < epochs; ++epoch) training.epoch(data);
        return model.parameters().flat();
    };
    const fs::path broken = folder / "." / far_name;
    train(broken, 1, false);
    CHECK(train(broken, 2, true) == train(folder / "whole", 3, false));
    CHECK(folder.entry_count() == 2);
}
