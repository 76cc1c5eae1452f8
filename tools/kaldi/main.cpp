// Runs the Kaldi program whose name it was called by, or whose name is its first argument.
#include <algorithm>
#include <array>
#include <exception>
#include <filesystem>
#include <iostream>
#include <nnet/io/lookup.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "command_line.hpp"
#include "model_programs.hpp"
#include "network_programs.hpp"
#include "nnet2_model_programs.hpp"
#include "nnet2_network_programs.hpp"

namespace {

struct program {
    std::string_view name;
    void (*run)(tools::command_line&);
    const char* purpose;
};

// meson.build makes a link for each.
constexpr auto programs = std::to_array<program>({
    {"nnet-initialize", tools::initialize, "Makes an nnet1 model from a prototype."},
    {"nnet-info", tools::info, "Prints the components of an nnet1 model, and their statistics."},
    {"nnet-copy", tools::copy, "Copies an nnet1 model, or a part of it, to text or binary."},
    {"nnet-concat", tools::concat, "Joins nnet1 models, one after another."},
    {"nnet-forward", tools::forward, "Takes features through an nnet1 model."},
    {"nnet-train-frmshuff", tools::train_frmshuff, "Trains an epoch on shuffled frames."},
    {"nnet-train-perutt", tools::train_perutt, "Trains an epoch, one utterance at a time."},
    {"nnet-train-multistream", tools::train_multistream,
     "Trains an epoch on chunks of several utterances, with truncated backprop."},
    {"nnet-train-multistream-perutt", tools::train_multistream_perutt,
     "Trains an epoch on groups of whole utterances."},
    {"nnet-init", tools::init, "Makes a raw nnet2 net from a config."},
    {"raw-nnet-copy", tools::raw_copy, "Copies a raw nnet2 net, to text or binary."},
    {"nnet-am-copy", tools::am_copy, "Copies an nnet2 model, with changes to its rates and more."},
    {"nnet-am-info", tools::am_info, "Prints the components of an nnet2 model."},
    {"nnet-am-average", tools::am_average, "Averages the parameters of nnet2 models."},
    {"nnet-compute", tools::compute, "Takes features through a raw nnet2 net."},
    {"nnet-am-compute", tools::am_compute, "Takes features through an nnet2 model."},
    {"nnet-compute-prob", tools::compute_prob, "Prints the mean log probability of examples."},
    {"nnet-train-simple", tools::train_simple, "Trains an nnet2 model on examples."},
    {"nnet-train-parallel", tools::train_parallel, "Trains an nnet2 model with Hogwild."},
    {"nnet-train-ensemble", tools::train_ensemble, "Trains nnet2 models towards each other."},
});

int run(const program& chosen, const std::vector<std::string>& arguments) {
    tools::command_line line{std::string{chosen.name}, chosen.purpose, arguments};
    try {
        chosen.run(line);
        return 0;
    } catch (const tools::early_exit& exit) {
        return exit.status;
    } catch (const std::exception& fault) {
        line.log(fault.what(), "ERROR");
        return 255;
    }
}

} // namespace

int main(int count, char** words) try {
    for (int at = 0; at < std::min(count, 2); ++at) {
        const std::string name = std::filesystem::path{words[at]}.filename();
        const auto* const found = nnet::detail::entry_with(programs, &program::name, name);
        if (found != nullptr) return run(*found, {words + at + 1, words + count});
    }
    std::cerr << "Usage: nnet-kaldi PROGRAM [flags] ARGUMENT...\n\n";
    for (const program& one : programs)
        std::cerr << "  " << one.name << ": " << one.purpose << '\n';
    return 1;
} catch (const std::exception& fault) {
    std::cerr << "nnet-kaldi: " << fault.what() << '\n';
    return 255;
}
