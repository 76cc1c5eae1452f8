// The `nnet` program, which works on any model file that the library reads.
#include <CLI/CLI.hpp>
#include <cstddef>
#include <exception>
#include <fstream>
#include <iostream>
#include <nnet/io/cslm.hpp>
#include <nnet/io/kaldi/networks.hpp>
#include <nnet/io/safetensors.hpp>
#include <string>
#include <vector>

#include "codegen.hpp"

namespace {

namespace detail = nnet::detail;

/// The format is told by the first bytes. Kaldi's reader names whatever else it is given.
std::string code_for(const std::string& path, const std::vector<std::size_t>& class_sizes) {
    const std::string start = detail::blaming(path, [&] {
        std::ifstream in = detail::open_for_reading(path);
        return detail::read_up_to(in, 9);
    });
    if (start.starts_with("HPerf "))
        return tools::codegen(detail::full_architecture(nnet::cslm::load(path, {class_sizes})),
                              {"nnet/io/cslm.hpp", "nnet::cslm::load"});
    if (start.size() == 9 && start.back() == '{')
        return detail::blaming(path, [&] {
            return tools::codegen(detail::architecture_in(detail::read_tensor_file(path)),
                                  {"nnet/io/safetensors.hpp", "nnet::load"});
        });
    return tools::codegen(detail::full_architecture(nnet::kaldi::nnet1::load(path)),
                          {"nnet/io/kaldi/networks.hpp", "nnet::kaldi::nnet1::load"});
}

} // namespace

int main(int argc, char** argv) try {
    CLI::App app{"Works on safetensors, Kaldi nnet1 and CSLM model files."};
    std::string path;
    std::vector<std::size_t> class_sizes;
    CLI::App* const codegen =
        app.add_subcommand("codegen", "Print the C++ type of a model's network");
    codegen->add_option("FILE", path)->required();
    codegen
        ->add_option("--class-sizes", class_sizes,
                     "The words in each class, which a CSLM file lacks")
        ->delimiter(',');
    app.require_subcommand(1);
    CLI11_PARSE(app, argc, argv);

    if (!(std::cout << code_for(path, class_sizes) << std::flush))
        throw nnet::file_error{"cannot write to standard output"};
} catch (const std::exception& fault) {
    std::cerr << "nnet: " << fault.what() << '\n';
    return 1;
}
