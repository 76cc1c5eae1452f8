// Classifies pictures with timm's weights, fine-tunes them, or trains a small network from scratch.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <nnet/io/pytorch.hpp>
#include <nnet/io/safetensors.hpp>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "clothes.hpp"
#include "networks.hpp"
#include "picture.hpp"
#include "tuning.hpp"

namespace {

using namespace vision;

struct request {
    std::string network;
    std::string weights;
    std::vector<std::string> pictures;
    std::string names;
    std::size_t top = 5;
};

template <class Network>
model<Network> pretrained(const std::string& weights) {
    model<Network> network{seed{1}, {1000}};
    pytorch::load(network, weights, timm_names(Network{}));
    return network;
}

void print_best(std::span<const float> logits, const std::vector<std::string>& names,
                std::size_t count) {
    std::vector<std::size_t> order(logits.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](std::size_t label) { return std::pair{-logits[label], label}; });
    const auto share = [&](float logit) { return std::exp(logit - logits[order[0]]); };
    const float total =
        std::transform_reduce(logits.begin(), logits.end(), 0.0F, std::plus{}, share);
    order.resize(std::min(count, order.size()));
    for (const std::size_t label : order)
        std::cout << std::fixed << "  class " << std::setw(3) << label << "  logit "
                  << std::setprecision(6) << std::setw(10) << logits[label] << std::setprecision(1)
                  << std::setw(7) << 100 * share(logits[label]) / total << " %"
                  << (label < names.size() ? "  " + names[label] : "") << '\n';
}

template <class Network>
void classify(const model<Network>& trained, const request& wanted) {
    std::vector<std::string> names;
    std::ifstream list{wanted.names};
    for (std::string line; std::getline(list, line);) names.push_back(line);

    // Freezing folds each batch norm into its convolution, and packs the filters once.
    const frozen_model network{trained};
    workspace work{network, max_rows{1}};
    for (const std::string& path : wanted.pictures) {
        std::vector<guchar> bytes;
        read_picture(path, bytes);
        std::cout << path << '\n';
        print_best(network.forward(as_rows(bytes), work).row(0), names, wanted.top);
    }
}

} // namespace

int main(int argc, char** argv) try {
    request wanted;
    std::string folder = fashion::usual_folder;
    std::string output;
    std::size_t epochs = 5;
    std::uint64_t origin = 1;
    std::size_t threads = std::max(std::thread::hardware_concurrency(), 1U);
    const char* const about_weights = "The model.safetensors of timm/resnet18.a1_in1k";

    CLI::App app{"Convolutional networks on pictures."};
    app.allow_windows_style_options(false); // a path may start with a slash
    app.require_subcommand(1);

    CLI::App& look =
        *app.add_subcommand("classify", "Prints the likeliest classes of JPEG or PNG pictures");
    look.add_option("network", wanted.network)
        ->required()
        ->check(CLI::IsMember({"resnet18", "mobilenetv3", "tuned"}));
    look.add_option("weights", wanted.weights,
                    "timm's model.safetensors, or a model that tune has written")
        ->required();
    look.add_option("pictures", wanted.pictures)->required();
    look.add_option("--names", wanted.names, "A file with a line for each class")
        ->check(CLI::ExistingFile);
    look.add_option("--top", wanted.top, "How many classes to print")->check(CLI::PositiveNumber);
    look.callback([&] {
        if (wanted.network == "mobilenetv3")
            return classify(pretrained<mobilenetv3>(wanted.weights), wanted);
        classify(wanted.network == "tuned" ? load<model<resnet18>>(wanted.weights)
                                           : pretrained<resnet18>(wanted.weights),
                 wanted);
    });

    CLI::App& learn =
        *app.add_subcommand("tune", "Teaches ResNet-18 the classes of your own pictures");
    learn.add_option("weights", wanted.weights, about_weights)->required();
    learn.add_option("folder", folder, "It has a folder of pictures for each class")
        ->required()
        ->check(CLI::ExistingDirectory);
    learn.add_option("model", output, "The file to write")->required()->check(CLI::NonexistentPath);
    learn.add_option("--epochs", epochs)->check(CLI::PositiveNumber);
    learn.callback([&] {
        tune(pretrained<resnet18>(wanted.weights), labelled_pictures{folder}, epochs, threads,
             output);
    });

    CLI::App& clothes =
        *app.add_subcommand("clothes", "Trains a small network on Fashion-MNIST for two epochs");
    clothes.add_option("folder", folder, "It has the four .gz files");
    clothes.add_option("--seed", origin);
    clothes.callback([&] { train_on_clothes(folder, origin, threads); });

    for (CLI::App* const command : {&learn, &clothes})
        command->add_option("--threads", threads)->check(CLI::Range(1, 1024));
    CLI11_PARSE(app, argc, argv);
} catch (const std::exception& error) {
    std::cerr << "vision: " << error.what() << '\n';
    return 1;
}
