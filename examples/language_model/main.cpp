// A neural n-gram language model: trains one on a text, scores sentences and writes new ones.
//
// Read the files in the order of the data: text.hpp, vocabulary.hpp, examples.hpp, network.hpp,
// recipes.hpp, training.hpp and predictor.hpp. This one joins them to a command line.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <map>
#include <nnet/io/safetensors.hpp>
#include <nnet/nnet.hpp>
#include <numbers>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples.hpp"
#include "network.hpp"
#include "predictor.hpp"
#include "recipes.hpp"
#include "text.hpp"
#include "training.hpp"
#include "vocabulary.hpp"

namespace {

struct options {
    std::string model;
    std::string text;
    std::size_t vocabulary = 8192;
    lm::network_options network;
    lm::training_options training;
    bool cslm = false;
    std::size_t samples = 5;
    std::size_t most_words = 100;
    std::uint64_t sample_seed = 1;
};

std::string joined(const lm::sentence& words) {
    std::string line;
    for (const std::string& word : words) line += (line.empty() ? "" : " ") + word;
    return line;
}

lm::examples prepare(const char* name, const std::vector<lm::sentence>& text,
                     const lm::vocabulary& words) {
    lm::examples made{text, words};
    std::cout << name << ": " << text.size() << " sentences, " << made.size() - text.size()
              << " words, " << std::ranges::count(made.targets(), lm::unknown_word) << " unknown\n";
    return made;
}

void train(const options& given) {
    // A mistyped path should not come to light only after the training.
    const auto folder = std::filesystem::absolute(given.model).parent_path();
    if (!std::filesystem::is_directory(folder))
        throw std::runtime_error{folder.string() + ": no such folder"};
    if (std::filesystem::is_directory(given.model))
        throw std::runtime_error{given.model + ": is a folder; name a file for the model"};

    const lm::corpus text = given.text.empty() ? lm::divide(lm::read_bible(), "bible")
                                               : lm::divide(lm::read_file(given.text), given.text);
    const lm::vocabulary words{text.training, given.vocabulary};
    const lm::examples training = prepare("training text", text.training, words);
    const lm::examples validation = prepare("validation text", text.validation, words);
    const lm::examples test = prepare("test text", text.test, words);

    lm::model net = lm::make_model(words, given.network);
    std::cout << "vocabulary: " << words.size() << " tokens\n\n" << nnet::summary(net) << '\n';
    if (net.output_width() < words.size())
        std::cout << "Each epoch's figures count all words outside the short list as one.\n";
    std::cout << std::flush;
    if (given.cslm)
        lm::train<lm::cslm_recipe>(net, words, training, validation, given.training);
    else
        lm::train<lm::tuned_recipe>(net, words, training, validation, given.training);
    nnet::save(net, given.model);
    words.save(lm::vocabulary_path(given.model));

    lm::predictor saved{given.model};
    std::cout << "\nSaved to " << given.model << " and loaded again:\n"
              << "validation perplexity " << saved.score(validation).perplexity() << '\n'
              << "test perplexity " << saved.score(test).perplexity() << '\n';
}

void score(const options& given) {
    lm::predictor saved{given.model};
    const std::string name = given.text.empty() ? "standard input" : given.text;
    const auto text = given.text.empty() ? lm::read_sentences(std::cin, name) : lm::read_file(name);
    if (text.empty()) throw std::runtime_error{name + ": expected a sentence, found none"};

    lm::text_score total;
    std::cout << "log10 P\tperplexity\tsentence\n";
    for (lm::sentence words : text) {
        const lm::text_score one = saved.score({{&words, 1}, saved.words()});
        total.log_probability += one.log_probability;
        total.predictions += one.predictions;
        for (std::string& word : words) word = saved.words().word_of(saved.words().token_of(word));
        std::cout << one.log_probability / std::numbers::ln10 << '\t' << one.perplexity() << '\t'
                  << joined(words) << '\n';
    }
    std::cout << total.log_probability / std::numbers::ln10 << '\t' << total.perplexity()
              << "\tTOTAL\n";
}

void sample(const options& given) {
    lm::predictor saved{given.model};
    std::mt19937_64 random{given.sample_seed};
    for (std::size_t i = 0; i < given.samples; ++i)
        std::cout << joined(saved.sample(random, given.most_words)) << '\n';
}

void add_count(CLI::App& command, const char* name, std::size_t& value, const char* meaning,
               int least = 1) {
    command.add_option(name, value, meaning)->check(CLI::Range(least, 1 << 24).description(""));
}

void describe_train(CLI::App& command, options& given) {
    command.add_option("MODEL", given.model, "File to write; the words go to MODEL.vocab")
        ->required();
    command.add_option("--text", given.text, "UTF-8, a sentence to a line (default: the Bible)");
    const std::map<std::string, lm::output_kind> outputs{
        {"full", lm::output_kind::full},
        {"classes", lm::output_kind::classes},
        {"short-list", lm::output_kind::short_list}};
    const auto choose = [&given, outputs](const std::string& name) {
        given.network.output = outputs.at(name);
    };
    command.add_option_function<std::string>("--output", choose, "The output layer")
        ->check(CLI::IsMember(outputs))
        ->default_str("full");
    add_count(command, "--short-list", given.network.short_list, "Words in a short list");
    add_count(command, "--vocabulary", given.vocabulary, "Most tokens to keep", 4);
    add_count(command, "--embedding", given.network.embedding_width, "Numbers for each word");
    add_count(command, "--hidden", given.network.hidden_width, "Units in the hidden layer");
    add_count(command, "--epochs", given.training.epochs, "Passes over the training text");
    add_count(command, "--threads", given.training.threads, "They do not change the result");
    command.add_option("--seed", given.network.seed, "Fixes every random choice");
    command.add_flag("--cslm", given.cslm, "Train with the CSLM toolkit's settings");
    command.callback([&given] { train(given); });
}

void describe_score(CLI::App& command, options& given) {
    command.add_option("MODEL", given.model, "A file that `train` wrote")->required();
    command.add_option("--text", given.text, "The sentences (default: standard input)");
    command.callback([&given] { score(given); });
}

void describe_sample(CLI::App& command, options& given) {
    command.add_option("MODEL", given.model, "A file that `train` wrote")->required();
    add_count(command, "--count", given.samples, "Sentences to write");
    add_count(command, "--most-words", given.most_words, "Cuts a sentence short");
    command.add_option("--seed", given.sample_seed, "The same seed gives the same sentences");
    command.callback([&given] { sample(given); });
}

} // namespace

int main(int argc, char** argv) try {
    options given;
    CLI::App program{"A neural n-gram language model."};
    program.require_subcommand(1)->option_defaults()->always_capture_default();
    describe_train(*program.add_subcommand("train", "Train a model on a text"), given);
    describe_score(*program.add_subcommand("score", "Give each sentence's probability"), given);
    describe_sample(*program.add_subcommand("sample", "Write new sentences"), given);
    std::cout << std::fixed << std::setprecision(2);
    CLI11_PARSE(program, argc, argv);
} catch (const std::exception& error) {
    std::cerr << "language_model: " << error.what() << '\n';
    return 1;
}
