// Calls a model with the names and shapes of the ONNX file that it came from. It needs
// nlohmann/json and Boost.CRC.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "nnet/exec/stream_state.hpp"
#include "nnet/io/onnx/port_traffic.hpp"
#include "nnet/io/onnx/ports_record.hpp"
#include "nnet/io/seal.hpp"
#include "nnet/model/workspace.hpp"

namespace nnet::onnx {

/// For one thread, as a workspace is. The model, which is on the CPU and may be frozen, must
/// outlive it.
template <class Model>
class runner {
public:
    runner(const Model& model, onnx::ports ports) : model_{&model}, traffic_{std::move(ports)} {}
    runner(const Model&& model, onnx::ports ports) = delete;

    /// An array for each output, in the file's order. Throws `argument_error` for an input that is
    /// missing or has another shape.
    std::vector<array> run(const arrays& given) {
        const inputs<float> rows = traffic_.rows_of(given);
        if (const std::size_t count = traffic_.batch * traffic_.frames(); !work_ || count > rows_)
            work_.emplace(*model_, max_rows{rows_ = count});
        std::vector<matrix_view<const float>> heads;
        std::map<std::size_t, matrix<float>> states;
        if (traffic_.batch > 0) heads = forward(given, rows, states);
        std::vector<array> outputs;
        outputs.reserve(traffic_.ports.outputs.size());
        for (const port& output : traffic_.ports.outputs)
            outputs.push_back(traffic_.output_from(output, heads, states));
        return outputs;
    }

private:
    std::vector<matrix_view<const float>> forward(const arrays& given, const inputs<float>& rows,
                                                  std::map<std::size_t, matrix<float>>& states) {
        for (const std::vector<port>* side : {&traffic_.ports.inputs, &traffic_.ports.outputs})
            for (const port& one : *side)
                for (const state_column place : one.state) states.try_emplace(place.layer);
        row_info<float> info;
        if (traffic_.ports.over_time) info.streams = traffic_.batch;
        std::optional<stream_state<typename Model::backend_type>> state;
        if (!states.empty()) {
            info.state = &state.emplace(
                *model_, state_options{traffic_.batch, look_ahead::within_chunk,
                                       std::min(traffic_.length, detail::max_cached_frames)});
            for (auto& [layer, values] : states) values = state->get(layer);
            traffic_.set_states(given, states);
            for (const auto& [layer, values] : states) state->set(layer, values);
        }
        const auto result =
            model_->forward(rows, *work_, info); // NOLINT(*-unchecked-optional-access)
        if (state)
            for (auto& [layer, values] : states) values = state->get(layer);
        if constexpr (requires { result[0].rows(); })
            return {result.begin(), result.end()};
        else
            return {result};
    }

    const Model* model_;
    detail::importing::port_traffic traffic_;
    std::optional<workspace<Model>> work_;
    std::size_t rows_ = 0;
};

/// Of a safetensors file that `nnet convert` made of an ONNX file.
[[nodiscard]] inline ports load_ports(const std::filesystem::path& path) {
    return detail::blaming(detail::path_text(path), [&] {
        const detail::tensor_file file = detail::open_tensor_file(path);
        detail::check_seal(file);
        if (!file.metadata.contains(detail::ports_key))
            detail::fail<file_error>("has no ports: it was not converted from an ONNX file");
        return detail::parse_ports(file.metadata.at(detail::ports_key));
    });
}

} // namespace nnet::onnx

#include "nnet/core/restore_macros.hpp"
