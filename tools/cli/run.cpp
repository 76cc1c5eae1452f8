// Runs a model on arrays from .npy files. It is compiled once for each level of processor.
#include "run.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iomanip>
#include <iostream>
#include <nnet/int8.hpp>
#include <nnet/io/model_file.hpp>
#include <nnet/io/onnx_runner.hpp>
#include <utility>

#include "every_layer.hpp"
#include "port_text.hpp"

namespace tools {
namespace {

namespace detail = nnet::detail;
namespace onnx = nnet::onnx;
using any_frozen = nnet::frozen_model<every_layer>;

onnx::port exported_port(const std::string& name, detail::value_shape each, bool has_frames) {
    onnx::port made{name, onnx::element_type::float32, {{0, "batch"}, {each.width}}, {0, 1}};
    if (each.image.is_image()) {
        made.shape.insert(made.shape.end(), {{each.image.height}, {each.image.width}});
        made.order = {0, 2, 3, 1};
    }
    if (has_frames) {
        made.shape.insert(made.shape.begin(), {0, "frames"});
        for (std::size_t& axis : made.order) ++axis;
        made.order.insert(made.order.begin() + 1, 0);
    }
    return made;
}

onnx::ports exported_ports(const detail::graph& network) {
    onnx::ports all{.batch = {0, "batch"},
                    .length = {network.input_image.pixels()},
                    .over_time = network.over_time};
    if (network.over_time) all.length = {0, "frames"};
    const auto add = [&](const char* name, std::size_t width, bool are_tokens) {
        if (width == 0) return;
        const std::size_t pixels = network.over_time ? network.input_image.pixels() : 1;
        all.feeds.push_back({all.inputs.size(), width * pixels, {}, are_tokens});
        all.inputs.push_back(exported_port(name, {width, network.input_image}, network.over_time));
    };
    add("tokens", network.token_count, true);
    add("input", network.width(0) - network.token_count, false);
    for (const nnet::head_info& head : network.heads) {
        all.outputs.push_back(exported_port("output", network.shape_of(head.end_layer),
                                            network.over_time && !head.per_sequence));
        all.outputs.back().head = all.outputs.size() - 1;
    }
    return all;
}

/// An array that is no port's has become a constant, if the file had such an input.
onnx::arrays arrays_for(const onnx::ports& ports, const named_arrays& given, bool is_imported) {
    onnx::arrays all;
    for (const auto& [name, array] : given)
        if (!is_imported || std::ranges::count(ports.inputs, name, &onnx::port::name) > 0)
            all[name] = {array.shape, {array.values.begin(), array.values.end()}};
    return all;
}

/// In the port's type. NumPy has no bfloat16, which is written as float32.
void save_output(const onnx::array& array, onnx::element_type type,
                 const std::filesystem::path& path) {
    const detail::element_facts facts = detail::facts_of(type);
    const auto bytes_as = [&](const auto& convert) {
        return detail::bytes_of<float>(array.values, convert);
    };
    std::string bytes;
    if (facts.kind != 'f' && facts.bytes > 0) {
        for (const float value : array.values) {
            const auto number = static_cast<std::int64_t>(value);
            bytes.append(reinterpret_cast<const char*>(&number), facts.bytes);
        }
    } else if (type == onnx::element_type::float16) {
        bytes = bytes_as([](float x) {
            return detail::is_nan(x) ? std::uint16_t{0x7E00} : detail::f16_format.bits(x);
        });
    } else if (type == onnx::element_type::float64) {
        bytes = bytes_as([](float x) { return double{x}; });
    } else {
        return nnet::npy::save(array, path);
    }
    detail::save_bytes(
        detail::numpy::header_bytes(
            {.kind = facts.kind, .element_size = facts.bytes, .shape = array.shape}) +
            bytes,
        path);
}

/// Of at least 5 calls, and of as many as take a second.
double median_microseconds(onnx::runner<any_frozen>& runner, const onnx::arrays& inputs) {
    using clock = std::chrono::steady_clock;
    std::vector<double> times;
    for (const auto end = clock::now() + std::chrono::seconds{1};
         times.size() < 5 || clock::now() < end;) {
        const auto start = clock::now();
        runner.run(inputs);
        times.push_back(std::chrono::duration<double, std::micro>{clock::now() - start}.count());
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
}

std::pair<any_frozen, onnx::ports> frozen_in(detail::tensor_file file, const std::string& precision,
                                             nnet::thread_pool& pool) {
    const std::optional<onnx::ports> ports = ports_in(file);
    const auto model =
        detail::from_tensor_file<nnet::model<every_layer>>(std::exchange(file, {}), {});
    const nnet::cpu backend{pool,
                            precision == "bf16" ? nnet::precision::bf16 : nnet::precision::fp32};
    return {precision == "int8" ? any_frozen{model, nnet::int8, backend}
                                : any_frozen{model, backend},
            ports ? *ports : exported_ports(detail::graph_of(model))};
}

void run_here(detail::tensor_file file, const request& wanted) {
    const bool has_ports = file.metadata.contains(detail::ports_key);
    nnet::thread_pool pool{wanted.threads};
    const auto [model, ports] = frozen_in(std::move(file), wanted.precision, pool);
    if (wanted.outputs.size() > ports.outputs.size())
        detail::fail("--output: expected at most ", ports.outputs.size(), " files, found ",
                     wanted.outputs.size());
    const onnx::arrays inputs = arrays_for(ports, wanted.inputs, has_ports);
    onnx::runner runner{model, ports};
    const std::vector<onnx::array> outputs = runner.run(inputs);
    for (std::size_t output = 0; output < wanted.outputs.size(); ++output)
        save_output(outputs[output], ports.outputs[output].type, wanted.outputs[output]);
    if (wanted.timed)
        std::cout << std::fixed << std::setprecision(3) << median_microseconds(runner, inputs)
                  << '\n';
}

std::string describe_backend() { return nnet::cpu{}.description(); }

} // namespace

NNET_DEFINE_DISPATCHED(run, run_here);
NNET_DEFINE_DISPATCHED(backend_description, describe_backend);

} // namespace tools
