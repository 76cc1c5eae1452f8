// Trains a small GPT on bytes, or runs a public transformer on the ids that a tokeniser has made.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <nnet/int8.hpp>
#include <nnet/io/pytorch.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "lesson.hpp"
#include "models.hpp"
#include "writing.hpp"

namespace {

using namespace transformers;

using texts = std::vector<std::vector<std::int32_t>>;

struct request {
    std::string network;
    std::string weights;
    bool in_int8 = false;
    std::size_t threads = std::max(std::thread::hardware_concurrency(), 1U);
};

texts read_ids() {
    texts all;
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words{line};
        std::vector<std::int32_t>& ids = all.emplace_back();
        for (std::int32_t id = 0; !(words >> std::ws).eof(); ids.push_back(id))
            if (!(words >> id))
                throw std::invalid_argument{"line " + std::to_string(all.size()) +
                                            ": expected the ids of tokens, between spaces"};
    }
    return all;
}

/// Calls `use` with the frozen model.
void with_model(const request& wanted, const auto& use) {
    thread_pool pool{wanted.threads};
    const auto open = [&]<class Network>(Network /*type*/, const pytorch::load_options& names) {
        model<Network> network{seed{1}};
        pytorch::load(network, wanted.weights, names);
        use(wanted.in_int8 ? frozen_model{network, int8, cpu{pool}}
                           : frozen_model{network, cpu{pool}});
    };
    if (wanted.network == "minilm") open(minilm{}, bert_names(6));
    if (wanted.network == "distilgpt2") open(distilgpt2{}, gpt2_names(6));
    if (wanted.network == "smollm2") open(smollm2<>{}, llama_names(30));
}

/// All the texts are one batch, in which row t S + s is token t of text s.
void write_outputs(const auto& network, const texts& all) {
    if (all.empty()) return;
    std::vector<std::size_t> lengths;
    for (const auto& ids : all) lengths.push_back(ids.size());
    matrix<std::int32_t> batch(std::ranges::max(lengths) * all.size(), network.input_width());
    for (std::size_t s = 0; s < all.size(); ++s)
        for (std::size_t t = 0; t < lengths[s]; ++t) batch(t * all.size() + s, 0) = all[s][t];

    workspace work{network, max_rows{batch.rows()}};
    const auto outputs = network.forward(batch, work, row_info<>{.lengths = lengths});
    for (std::size_t s = 0; s < all.size(); ++s) {
        for (std::size_t t = 0; t < lengths[s]; ++t) {
            const auto bytes = std::as_bytes(outputs.row(t * all.size() + s));
            std::cout.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
        }
    }
}

} // namespace

int main(int argc, char** argv) try {
    request wanted;
    lesson plan;
    sampling_options sampling;
    std::size_t count = 32;
    std::uint64_t origin = 1;

    CLI::App app{"Transformers on text."};
    app.allow_windows_style_options(false); // a path may start with a slash
    app.require_subcommand(1);

    CLI::App& train = *app.add_subcommand("train", "Trains a small GPT on the bytes of a file");
    train.add_option("text", plan.training)->required()->check(CLI::ExistingFile);
    train.add_option("--validation", plan.validation, "(default: the last twentieth of the text)")
        ->check(CLI::ExistingFile);
    train.add_option("--steps", plan.steps)->check(CLI::Range(1, 1000000));
    train.callback([&] { train_on_text(plan, origin, wanted.threads); });

    CLI::App& write = *app.add_subcommand(
        "write", "For each line of ids on the standard input, prints those that follow");
    write.add_option("network", wanted.network)
        ->required()
        ->check(CLI::IsMember({"distilgpt2", "smollm2"}));
    write.add_option("--tokens", count, "How many to write")->check(CLI::Range(1, 8192));
    write.add_option("--temperature", sampling.temperature, "0 is greedy");
    write.add_option("--top-k", sampling.top_k)->check(CLI::NonNegativeNumber);
    write.add_option("--top-p", sampling.top_p);
    write.callback([&] {
        sampler choose{seed{origin}, sampling};
        with_model(wanted, [&](const auto& network) {
            for (const auto& prompt : read_ids()) {
                for (const std::int32_t id : continuation(network, prompt, count, choose))
                    std::cout << id << ' ';
                std::cout << '\n';
            }
        });
    });

    CLI::App& run = *app.add_subcommand(
        "run",
        "For lines of ids on the standard input, writes each token's outputs as raw float32");
    run.add_option("network", wanted.network)
        ->required()
        ->check(CLI::IsMember({"minilm", "distilgpt2", "smollm2"}));
    run.callback([&] {
        with_model(wanted, [](const auto& network) { write_outputs(network, read_ids()); });
    });

    for (CLI::App* const command : {&write, &run}) {
        command->add_option("weights", wanted.weights, "Its model.safetensors")->required();
        command->add_flag("--int8", wanted.in_int8);
    }
    for (CLI::App* const command : {&train, &write}) command->add_option("--seed", origin);
    for (CLI::App* const command : {&train, &write, &run})
        command->add_option("--threads", wanted.threads)->check(CLI::Range(1, 1024));
    CLI11_PARSE(app, argc, argv);
} catch (const std::exception& error) {
    std::cerr << "text: " << error.what() << '\n';
    return 1;
}
