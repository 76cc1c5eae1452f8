// The `nnet` program, which works on any model file that the library reads.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <filesystem>
#include <functional>
#include <iostream>
#include <map>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "any_model.hpp"
#include "codegen.hpp"
#include "convert.hpp"
#include "embedded_header.hpp"
#include "info.hpp"
#include "opening.hpp"
#include "port_text.hpp"
#include "run.hpp"

namespace {

namespace detail = nnet::detail;

/// An option that may come once for each name.
CLI::Option* add_pairs(CLI::App& command, const std::string& flag, const std::string& form,
                       const std::function<void(const std::string&, const std::string&)>& take,
                       const std::string& meaning) {
    const auto split = [flag, form, take](const std::vector<std::string>& words) {
        std::set<std::string> names;
        for (const std::string& word : words) {
            const std::size_t sign = word.find('=');
            if (sign == std::string::npos || !names.insert(word.substr(0, sign)).second)
                throw CLI::ValidationError{
                    flag, detail::text("expected ", form, " once for each name, found ", word)};
            take(word.substr(0, sign), word.substr(sign + 1));
        }
    };
    return command.add_option_function<std::vector<std::string>>(flag, split, meaning)
        ->type_name(form)
        ->allow_extra_args(false);
}

CLI::App* add_command(CLI::App& app, const std::string& name, const std::string& purpose,
                      tools::source& from) {
    CLI::App* const command = app.add_subcommand(name, purpose);
    command->add_option("FILE", from.path, "A model")->required();
    const auto add_list = [&](const std::string& flag, auto& values, const std::string& meaning) {
        command->add_option(flag, values, meaning)
            ->delimiter(',')
            ->allow_extra_args(false)
            ->group("What CSLM does not record in its files");
    };
    add_list("--class-sizes", from.class_sizes, "The words in each class");
    add_list("--dropout", from.dropout, "A rate for each machine that has a bias");
    command->add_flag("--windowed", from.windowed,
                      "Let an nnet2 model take a frame with its context in each row");
    const auto set_size = [&from](const std::string& name, const std::string& number) {
        if (number.starts_with('-') || !CLI::detail::lexical_cast(number, from.onnx.sizes[name]))
            throw CLI::ValidationError{"--size", "expected a number, found " + number};
    };
    const auto set_constant = [&from](const std::string& name, const std::string& path) {
        from.onnx.constants[name] = nnet::npy::load_array<double>(detail::path_from(path));
    };
    const std::string group = "Reading ONNX";
    add_pairs(*command, "--size", "NAME=NUMBER", set_size, "Fix a symbolic dimension")
        ->group(group);
    add_pairs(*command, "--constant", "NAME=FILE.npy", set_constant, "Fix an input")->group(group);
    command
        ->add_option("--longest", from.onnx.longest, "The most frames to allow for (default: 2048)")
        ->group(group);
    command
        ->add_flag("--plain-attention", from.onnx.plain_attention, "Do not fuse masked attention")
        ->group(group);
    return command;
}

template <class Enum>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Enum& chosen,
                        const std::map<std::string, Enum>& all, const std::string& meaning) {
    const auto choose = [&chosen, all](const std::string& name) { chosen = all.at(name); };
    return command.add_option_function<std::string>(flag, choose, meaning)
        ->check(CLI::IsMember(all));
}

void add_target(CLI::App& command, tools::target& to) {
    using nnet::onnx::sequences, nnet::pytorch::dtype;
    const auto set_path = [&to](const std::string& path) { to.path = detail::path_from(path); };
    command
        .add_option_function<std::string>("OUT", set_path,
                                          "The file to write: NAME.safetensors or NAME.onnx")
        ->required();

    CLI::App* const onnx = command.add_option_group("ONNX");
    add_choice(
        *onnx, "--sequences", to.onnx.sequences,
        {{"whole", sequences::whole}, {"ragged", sequences::ragged}, {"chunks", sequences::chunks}},
        "What a call of a sequence network is given (default: whole)");
    onnx->add_option("--input", to.onnx.input, "The name of the real inputs");
    onnx->add_option("--tokens", to.onnx.tokens, "The name of the tokens");
    onnx->add_option("--output", to.onnx.outputs, "The name of a head; once for each")
        ->allow_extra_args(false);

    CLI::App* const torch = command.add_option_group("PyTorch");
    CLI::Option* const state_dict =
        torch->add_flag("--state-dict", to.state_dict, "Write what load_state_dict takes");
    torch->add_option("--modules", to.modules, "Those with parameters, such as embed,lstm:2,head")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->needs(state_dict);
    add_choice(
        *torch, "--dtype", to.dtype,
        {{"float32", dtype::float32}, {"float16", dtype::float16}, {"bfloat16", dtype::bfloat16}},
        "The type of its tensors (default: float32)")
        ->needs(state_dict);

    command.callback([&to, onnx, torch] {
        if (!to.is_onnx() && to.path.extension() != ".safetensors")
            throw CLI::ValidationError{"OUT", "expected a name that ends in .safetensors or .onnx"};
        if (const CLI::App* other = to.is_onnx() ? torch : onnx; other->count_all() > 0)
            throw CLI::ValidationError{"OUT",
                                       "takes none of the options for " + other->get_group()};
    });
}

void add_request(CLI::App& command, tools::request& wanted, std::vector<std::string>& read) {
    const auto load = [&](const std::string& name, const std::string& path) {
        wanted.inputs[name] =
            nnet::npy::load_array<double>(detail::path_from(read.emplace_back(path)));
    };
    add_pairs(command, "--input", "NAME=FILE.npy", load, "An input; once for each")->required();
    const auto set_outputs = [&wanted](const std::vector<std::string>& paths) {
        for (const std::string& path : paths) wanted.outputs.push_back(detail::path_from(path));
    };
    command
        .add_option_function<std::vector<std::string>>("--output", set_outputs,
                                                       "A file for each output, from the first on")
        ->type_name("FILE.npy")
        ->allow_extra_args(false);
    command.add_option("--threads", wanted.threads, "(default: 1)")->check(CLI::Range(1, 1024));
    command.add_option("--precision", wanted.precision, "Of the weights (default: fp32)")
        ->check(CLI::IsMember({"fp32", "bf16", "int8"}));
    command.add_flag("--time", wanted.timed, "Print the median microseconds of a call");
}

void refuse_overwriting(const std::vector<std::string>& read,
                        const std::vector<std::filesystem::path>& written) {
    for (const std::filesystem::path& target : written) {
        for (const std::string& source : read)
            if (std::error_code absent;
                std::filesystem::equivalent(detail::path_from(source), target, absent))
                detail::fail(source, " and ", detail::path_text(target), " are the same file");
        if (std::ranges::count(written, target) > 1)
            detail::fail(detail::path_text(target), " is named twice");
    }
}

void describe(const tools::opened_file& file, const std::string& path, bool as_code,
              bool as_picture) {
    if (!as_code && !as_picture && !file.content.metadata.contains(detail::architecture_key)) {
        std::cout << tools::tensor_list(file.content);
        return;
    }
    std::cout << detail::blaming(path, [&] {
        const detail::architecture found = detail::architecture_in(file.content);
        const auto ports = tools::ports_in(file.content);
        if (as_code) return tools::codegen(found, file.format, ports);
        const tools::any_model model = tools::model_in(found, file.content);
        const tools::model_info shown{model.plain};
        return as_picture ? shown.picture()
                          : (ports ? tools::port_table(*ports) + '\n' : "") + shown.summary();
    });
}

std::string stem_of(const std::string& path) {
    const std::string name = path.substr(path.find_last_of("/\\") + 1);
    return name.substr(0, name.find('.'));
}

/// An ONNX file may have fixed the length of a sequence that it reads ahead in. Such a model can be
/// embedded as one that takes a whole sequence.
bool needs_whole_sequences(const detail::tensor_file& content) {
    const auto ports = tools::ports_in(content);
    if (!ports || !ports->over_time || !ports->length.name.empty()) return false;
    const detail::graph network = tools::graph_in(detail::architecture_in(content));
    for (std::size_t layer = 0; layer < network.layers.size(); ++layer)
        if (tools::reads_later_frames(network, layer)) return true;
    return false;
}

void embed(tools::opened_file file, tools::source from, const std::string& name) {
    from.onnx.whole_sequences =
        detail::blaming(from.path, [&] { return needs_whole_sequences(file.content); });
    if (from.onnx.whole_sequences) file = tools::open(from, {});
    std::cout << detail::blaming(from.path, [&] {
        const detail::architecture found = detail::architecture_in(file.content);
        return tools::embedded_header(tools::model_in(found, file.content).plain,
                                      name.empty() ? stem_of(from.path) : name,
                                      tools::ports_in(file.content));
    });
}

} // namespace

int main(int argc, char** argv) try {
    CLI::App app{"Works on ONNX, safetensors, Kaldi nnet1 and nnet2, and CSLM model files."};
    app.allow_windows_style_options(false); // a path may start with a slash
    app.set_version_flag("--vectors", tools::backend_description,
                         "Print which vectors `run` uses on this processor");
    tools::source from;
    tools::target to;
    bool dot = false;
    CLI::App* const info = add_command(
        app, "info", "Print a model's layers and fusion plan, or a state_dict's tensors", from);
    info->add_flag("--dot", dot, "Print a picture for Graphviz instead");
    CLI::App* const codegen =
        add_command(app, "codegen", "Print the C++ type of a model's network", from);
    bool embeds = false;
    std::string name;
    CLI::Option* const embedded = codegen->add_flag(
        "--embed", embeds, "Print a header that holds the weights too, and runs with no heap");
    codegen
        ->add_option("--name", name, "Its namespace is embedded::NAME (default: the file's name)")
        ->needs(embedded);
    add_target(*add_command(app, "convert", "Write a model as safetensors or ONNX", from), to);
    tools::request wanted;
    std::vector<std::string> read;
    CLI::App* const run = add_command(app, "run", "Run a model on arrays", from);
    add_request(*run, wanted, read);
    app.require_subcommand(1);
    CLI11_PARSE(app, argc, argv);

    read.push_back(from.path);
    refuse_overwriting(read, *run ? wanted.outputs : std::vector{to.path});
    tools::opened_file file = tools::open(from, wanted.inputs);
    const auto checked = [&](const auto& step) { return detail::blaming(from.path, step); };
    if (embeds) {
        embed(std::move(file), from, name);
    } else if (*info || *codegen) {
        describe(file, from.path, codegen->parsed(), dot);
    } else if (*run) {
        checked([&] { tools::run(std::move(file.content), wanted); });
    } else {
        const auto found = checked([&] { return detail::architecture_in(file.content); });
        tools::convert(checked([&] { return tools::model_in(found, file.content); }), file.content,
                       to);
    }
    if (!std::cout.flush()) throw nnet::file_error{"cannot write to standard output"};
} catch (const std::exception& fault) {
    std::cerr << "nnet: " << fault.what() << '\n';
    return 1;
}
