// Writes a case for the tests of embedded models: a seeded model's header, as `nnet codegen
// --embed` makes it, some frames, and what the ordinary model gives for them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <nnet/images.hpp>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "../../tools/cli/embedded_header.hpp"

namespace test {

class case_writer {
public:
    explicit case_writer(std::filesystem::path folder) : folder_{std::move(folder)} {}

    /// The folder NAME gets model.hpp, input.f32 and expected.f32. `adjust(model, frames)` may
    /// change both first.
    template <class Network>
    void write(const std::string& name, const auto& adjust) {
        nnet::model<Network> model{nnet::seed{1}};
        unsettle(model);
        nnet::matrix<float> input(frames, model.input_width());
        for (float& value : input.flat()) value = uniform(-2, 2);
        adjust(model, input);
        std::filesystem::create_directories(folder_ / name);
        put(name, "model.hpp", tools::embedded_header(nnet::detail::plain_model{model}, "example"));
        put(name, "input.f32", input.flat());
        put(name, "expected.f32", outputs_of(model, input));
    }

    template <class Network>
    void write(const std::string& name) {
        write<Network>(name, [](auto& /*model*/, auto& /*frames*/) {});
    }

private:
    static constexpr std::size_t frames = 40;

    float uniform(float low, float high) {
        return low + (high - low) * static_cast<float>(bits_() >> 8U) * 0x1p-24F;
    }

    /// Seeded gains are all 1 and seeded means all 0, which would hide a wrong use of them. Larger
    /// weights keep the signal from fading.
    void unsettle(auto& model) {
        for (std::size_t layer = 0; layer < model.layers().size(); ++layer) {
            if (model.layers()[layer].owner != layer) continue;
            for (const nnet::parameter& tensor : model.layers()[layer].parameters) {
                const auto values = model.parameters().view(layer, tensor.name);
                for (float& value : std::span{values.data(), values.size()})
                    value = tensor.initial.spread > 0 ? 2 * value : value + uniform(-0.3F, 0.3F);
            }
        }
    }

    /// For each frame, the last row of each head, from a call with all the frames up to that one.
    static std::vector<float> outputs_of(const auto& model, nnet::matrix_view<const float> input) {
        nnet::workspace work{model, nnet::max_rows{frames}};
        const bool remembers = nnet::detail::graph_of(model).over_time;
        const std::size_t tokens = model.token_count(); // they are the first columns
        const nnet::matrix<std::int32_t> ids{input.slice_columns(0, tokens)};
        const auto reals = input.slice_columns(tokens, input.columns() - tokens);
        std::vector<float> all;
        const auto keep = [&all](nnet::matrix_view<const float> head) {
            const auto last = head.row(head.rows() - 1);
            all.insert(all.end(), last.begin(), last.end());
        };
        for (std::size_t frame = 0; frame < frames; ++frame) {
            const std::size_t first = remembers ? 0 : frame;
            const auto rows = [&](auto view) {
                return view.columns() == 0 ? decltype(view){}
                                           : view.slice_rows(first, frame + 1 - first);
            };
            const auto heads = model.forward({rows(ids.view()), rows(reals)}, work);
            if constexpr (requires { heads.rows(); })
                keep(heads);
            else
                for (const nnet::matrix_view<const float> head : heads) keep(head);
        }
        return all;
    }

    void put(const std::string& name, const char* file, const auto& content) const {
        const auto bytes = std::as_bytes(std::span{content});
        std::ofstream out{folder_ / name / file, std::ios::binary};
        out.exceptions(std::ios::failbit | std::ios::badbit);
        out.write(reinterpret_cast<const char*>(bytes.data()),
                  static_cast<std::streamsize>(bytes.size()));
        out.close();
    }

    std::filesystem::path folder_;
    std::mt19937 bits_{2}; // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed): cases repeat
};

} // namespace test
