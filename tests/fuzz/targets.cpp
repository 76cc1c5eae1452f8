// A libFuzzer target for each parser. NNET_FUZZ_TARGET chooses one, and run.py starts them.
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/arrays.hpp"
#include "fuzz/onnx_models.hpp"
#include "fuzz/support.hpp"
#include "nnet/io/checkpoint.hpp"
#include "nnet/io/cslm.hpp"
#include "nnet/io/kaldi/tables.hpp"
#include "nnet/io/pytorch.hpp"
#include "release/0.1/stored.hpp"

namespace fuzz {
namespace {

namespace detail = nnet::detail;
namespace kaldi = nnet::kaldi;
namespace nnet1 = kaldi::nnet1;
namespace nnet2 = kaldi::nnet2;

constexpr std::size_t few_values = 20'000;

template <class Value>
void read_as(const std::string& file, bool as_script) {
    attempt([&] { return kaldi::read<Value>(file); });
    for (const std::string kind : {"ark:", "ark,p,s,cs,o:", "scp:", "scp,p:"}) {
        if (kind.starts_with("scp") && !as_script) continue;
        attempt([&] { return std::ranges::distance(kaldi::table_reader<Value>{kind + file}); });
        attempt([&] { return kaldi::keyed_reader<Value>{kind + file}.find("utt2") != nullptr; });
    }
}

/// An input's length chooses one type of value, so that many inputs are tried in a second.
void tables(const std::string& bytes) {
    constexpr std::array readers{read_as<nnet::matrix<float>>,
                                 read_as<std::vector<double>>,
                                 read_as<kaldi::labels>,
                                 read_as<kaldi::posteriors>,
                                 read_as<float>,
                                 read_as<nnet2::example>};
    readers[bytes.size() % readers.size()](as_file(bytes), stays_in_the_folder(bytes));
    attempt([&] { return detail::ark::parse_rspecifier(bytes, {}); });
    attempt([&] { return detail::ark::parse_wspecifier(bytes, {}); });
}

void use_nnet1(const std::optional<nnet1::description>& found) {
    if (!found) return;
    std::stringstream copy;
    nnet1::write(copy, *found);
    require(nnet1::summary(nnet1::read(copy)) == nnet1::summary(*found), "a copy is the same");
    use(attempt<nnet::error>([&] { return nnet1::build<any_model>(*found); }));
}

void use_nnet2(const std::optional<nnet2::description>& found) {
    if (!found) return;
    std::stringstream copy;
    nnet2::write(copy, *found);
    require(nnet2::summary(nnet2::read(copy)) == nnet2::summary(*found), "a copy is the same");
    for (const bool windowed : {false, true})
        use(attempt<nnet::error>(
            [&] { return nnet2::build<any_model>(*found, {.windowed = windowed}); }));
}

void nnet1_models(const std::string& bytes) {
    std::istringstream in{bytes};
    use_nnet1(attempt([&] { return nnet1::read(in); }));
}

void nnet2_models(const std::string& bytes) {
    std::istringstream in{bytes};
    use_nnet2(attempt([&] { return nnet2::read(in); }));
}

void prototypes(const std::string& bytes) {
    if (stays_in_the_folder(bytes))
        use_nnet1(
            attempt([&] { return nnet1::initialise(as_file(bytes), {.max_values = few_values}); }));
}

void configs(const std::string& bytes) {
    if (stays_in_the_folder(bytes))
        use_nnet2(
            attempt([&] { return nnet2::initialise(as_file(bytes), {.max_values = few_values}); }));
}

void machines(const std::string& bytes) {
    for (const std::vector<std::size_t>& classes : {std::vector<std::size_t>{}, {4, 2, 5}}) {
        std::istringstream in{bytes};
        use(attempt([&] { return nnet::cslm::load<any_model>(in, {.class_sizes = classes}); }));
    }
}

/// A file of the architecture in `json`, with the tensors that it calls for.
detail::tensor_file with_tensors(const std::string& json) {
    using network = any_model::network_type;
    detail::tensor_file file{{{detail::architecture_key, json}}, {}};
    const auto graph = detail::graph_for<network>(
        detail::description_in<network>(detail::parse_architecture(json)));
    if (graph->parameter_count < few_values)
        detail::add_tensors<float>(file, *graph, std::vector(graph->parameter_count, 0.25F));
    return file;
}

/// A file whose header may have changed its length.
detail::tensor_file with_true_length(std::string bytes) {
    if (const std::size_t end = bytes.find("]}}", 8); end != std::string::npos) {
        const std::uint64_t length =
            std::min(bytes.find_first_not_of(' ', end + 3), bytes.size()) - 8;
        std::memcpy(bytes.data(), &length, sizeof length);
    }
    std::istringstream in{bytes};
    return detail::read_tensor_file(in);
}

/// Hardly a mutation would pass the checksum, so each input is also mended and sealed.
void safetensors(const std::string& bytes) {
    std::istringstream raw{bytes};
    use(attempt([&] { return nnet::load<any_model>(raw); }));
    auto file = attempt<nnet::error>(
        [&] { return bytes.starts_with('{') ? with_tensors(bytes) : with_true_length(bytes); });
    if (!file) return;
    detail::seal(*file);
    std::ostringstream sealed;
    detail::write_tensor_file(*file, sealed);
    const std::string path = as_file(sealed.str());
    use(attempt([&] { return nnet::load<any_model>(path); }));

    release_0_1::training_run<nnet::adam> run;
    attempt([&] {
        nnet::pytorch::load(run.learner, path, {.modules = {"2", "5"}});
        return true;
    });
    const auto resumed = attempt([&] {
        nnet::load(run.teacher, path);
        return true;
    });
    if (resumed) attempt<nnet::error>([&] { return run.fit(), true; });
}

} // namespace
} // namespace fuzz

/// No target allows a command.
extern "C" FILE* popen(const char* /*command*/, const char* /*modes*/) { std::abort(); }

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    using namespace fuzz;
    static const auto target = std::map<std::string_view, void (*)(const std::string&)>{
        {"tables", tables},           {"nnet1", nnet1_models}, {"nnet2", nnet2_models},
        {"prototypes", prototypes},   {"configs", configs},    {"cslm", machines},
        {"safetensors", safetensors}, {"csv", csv_tables},     {"npy", npy_arrays},
        {"onnx", onnx_models}}.at(std::getenv("NNET_FUZZ_TARGET"));
    target({data, size});
    return 0;
}
