// The forward pass of a first layer. With so few channels, gathering a patch would cost as much as
// multiplying it, so the tiles read the image's lines instead.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "nnet/backend/cpu/convolution/plan.hpp"
#include "nnet/backend/cpu/convolution/walk.hpp"
#include "nnet/backend/cpu/kernels.hpp"
#include "nnet/backend/cpu/tile.hpp"
#include "nnet/core/attributes.hpp"

namespace nnet::detail::inline NNET_ISA {

class few_channel_convolution {
public:
    static std::size_t own_room(const convolution_shape& all) {
        return all.down.kernel * line_size(all);
    }

    static void run(const cpu_kernels& kernels, const convolution_job& job,
                    const strip_epilogue& epilogue) {
        const std::size_t lines = job.images * job.down.output;
        const std::size_t tasks = std::min(lines, kernels.threads());
        kernels.share(tasks, [&](std::size_t task, std::size_t worker) {
            float* const room = job.own_room(worker);
            std::fill_n(room, own_room(job), 0.0F);
            for (std::size_t line = lines * task / tasks; line < lines * (task + 1) / tasks;
                 ++line) {
                copy_lines(job, line, room);
                multiply_line(job, line, room, epilogue);
            }
        });
    }

private:
    /// The terms of a pixel lie in `runs`, each of which has `depth` of them.
    struct line_product {
        const float* a;
        std::size_t pixel_step;
        std::size_t run_step;
        std::size_t runs;
        std::size_t depth;
        const float* b;
        float* sums;
        std::size_t pixels;
    };

    /// With zeros on both sides, for whole strips of pixels.
    static std::size_t line_size(const convolution_shape& all) {
        const convolution_axis& axis = all.across;
        const std::size_t reach = round_up(axis.output, strip_height) * axis.stride + axis.kernel;
        return std::max(reach, axis.before + axis.input) * all.inputs;
    }

    static void copy_lines(const convolution_job& job, std::size_t line, float* to) {
        const axis_walk down = axis_walk::forward(job.down);
        const std::size_t count = job.across.input * job.inputs;
        to += job.across.before * job.inputs;
        for (std::size_t tap = 0; tap < down.taps; ++tap, to += line_size(job)) {
            const std::size_t y = down.source(line % down.count, tap);
            if (y < down.source_size)
                std::copy_n(
                    &job.first((line / down.count * down.source_size + y) * job.across.input, 0),
                    count, to);
            else
                std::fill_n(to, count, 0.0F);
        }
    }

    static void multiply_line(const convolution_job& job, std::size_t line, const float* lines,
                              const strip_epilogue& epilogue) {
        static constexpr auto kernels = []<std::size_t... Index>(std::index_sequence<Index...>) {
            return std::array{&multiply_pixels<Index + 1>...};
        }(std::make_index_sequence<panel_vectors>{});
        const filter_layout layout = filter_layout::of(job);
        const std::size_t step = job.across.stride * job.inputs;
        alignas(cache_line) std::array<float, strip_height * panel_width> sums; // NOLINT(*-init)
        for (std::size_t x = 0; x < job.across.output; x += strip_height) {
            const std::size_t pixels = std::min(strip_height, job.across.output - x);
            for (std::size_t panel = 0; panel < layout.panels(); ++panel) {
                const std::size_t columns = layout.columns(panel);
                kernels[(columns - 1) / lane_count](
                    {lines + x * step, step, line_size(job), job.down.kernel,
                     job.across.kernel * job.inputs,
                     job.packed + layout.offset(0, 0, layout.taps, panel), sums.data(), pixels});
                epilogue(sums.data(),
                         {line * job.across.output + x, pixels, panel * panel_width, columns});
            }
        }
    }

    template <std::size_t Vectors>
    static void multiply_pixels(line_product all) {
        constexpr std::size_t rows = tile_height<Vectors>;
        for (std::size_t first = 0; first < all.pixels; first += rows) {
            std::array<float_vector, rows * Vectors> sums; // NOLINT(*-member-init): set below
            NNET_UNROLL(32)
            for (std::size_t i = 0; i < rows * Vectors; ++i) sums[i] = hn::Zero(float_tag{});
            const float* b = all.b;
            for (std::size_t run = 0; run < all.runs; ++run) {
                const float* const a = all.a + first * all.pixel_step + run * all.run_step;
                NNET_UNROLL(1)
                for (std::size_t k = 0; k < all.depth; ++k, b += Vectors * lane_count)
                    add_outer_product<fp32_terms, rows, Vectors>(a + k, all.pixel_step, b, sums);
            }
            NNET_UNROLL(32)
            for (std::size_t i = 0; i < rows * Vectors; ++i)
                hn::Store(sums[i], float_tag{},
                          all.sums + (first + i / Vectors) * panel_width +
                              i % Vectors * lane_count);
        }
    }
};

} // namespace nnet::detail::inline NNET_ISA
