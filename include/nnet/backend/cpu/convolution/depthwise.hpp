// Depthwise convolution: vectors run across the channels, and a kernel makes a run of one line.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "nnet/backend/cpu/convolution/plan.hpp"
#include "nnet/backend/cpu/convolution/walk.hpp"
#include "nnet/backend/cpu/kernels.hpp"
#include "nnet/core/attributes.hpp"

namespace nnet::detail::inline NNET_ISA {

class depthwise_convolution {
public:
    static void run(const cpu_kernels& kernels, const convolution_job& job,
                    const strip_epilogue& epilogue) {
        for_each_walk(job, [&](const image_walk& walk) {
            const std::size_t lines = job.images * walk.down.count;
            const std::size_t terms = lines * walk.across.count * job.groups * walk.taps();
            const std::size_t tasks = std::clamp<std::size_t>(terms >> 16U, 1, kernels.threads());
            kernels.share(tasks, [&](std::size_t task, std::size_t /*worker*/) {
                make_lines(job, walk, lines * task / tasks, lines * (task + 1) / tasks, epilogue);
            });
        });
    }

    static gradient_layout gradient(const convolution_shape& all, std::size_t images) {
        return gradient_layout::of(all, images * all.down.output);
    }

    static void sum_gradient(const cpu_kernels& kernels, const convolution_job& job) {
        const gradient_layout layout = gradient(job, job.images);
        const std::size_t lines = job.images * job.down.output;
        for_each_walk(job, [&](const image_walk& walk) {
            kernels.share(layout.shards, [&](std::size_t shard, std::size_t /*worker*/) {
                float* const sums = job.sums + layout.offset(shard, 0, 0);
                std::fill(sums, job.sums + layout.offset(shard + 1, 0, 0), 0.0F);
                for (std::size_t line = layout.first_of(shard, lines);
                     line < layout.first_of(shard + 1, lines); ++line)
                    for (std::size_t tap = 0; tap < walk.taps(); ++tap)
                        sum_tap(job, walk, line, tap, sums);
            });
        });
    }

private:
    static constexpr std::size_t run_pixels = 8;

    /// Some pixels of a line, for the channels of one panel.
    struct pixel_run {
        const float* first_line; ///< That the first of the `lines` of taps reads.
        std::size_t line_step;
        std::size_t lines;
        std::size_t pixel_step;
        std::size_t x; ///< Which the first tap of the first pixel reads.
        axis_walk across;
        const float* filters; ///< From the first of those lines on.
        std::size_t channels;
        float* sums;
    };

    using run_sums = std::array<float_vector, run_pixels>;

    /// For any kernel, stride and dilation.
    NNET_ALWAYS_INLINE static void add_any_line(const pixel_run& run, auto lanes, const float* line,
                                                const float* filters, run_sums& sums) {
        for (std::size_t tap = 0; tap < run.across.taps;
             ++tap, filters += round_up(run.channels, lane_count)) {
            const float_vector weight = hn::Load(float_tag{}, filters + lanes.column);
            std::size_t x = run.x + tap * run.across.tap_step;
            NNET_UNROLL(8)
            for (std::size_t pixel = 0; pixel < run_pixels; ++pixel, x += run.across.source_step)
                if (x < run.across.source_size)
                    sums[pixel] = ieee::multiply_add(lanes.load(line + x * run.pixel_step), weight,
                                                     sums[pixel]);
        }
    }

    /// It loads each pixel of the source once.
    template <std::size_t Taps, std::size_t Step>
    NNET_ALWAYS_INLINE static void add_line(const pixel_run& run, auto lanes, const float* line,
                                            const float* filters, run_sums& sums) {
        std::array<float_vector, Taps> weights; // NOLINT(*-member-init): set below
        NNET_UNROLL(8)
        for (std::size_t tap = 0; tap < Taps; ++tap)
            weights[tap] = hn::Load(
                float_tag{}, filters + tap * round_up(run.channels, lane_count) + lanes.column);
        std::size_t offset = run.x * run.pixel_step;
        const std::size_t end = run.across.source_size * run.pixel_step;
        NNET_UNROLL(32)
        for (std::size_t x = 0; x < (run_pixels - 1) * Step + Taps; ++x, offset += run.pixel_step) {
            if (offset >= end) continue;
            const float_vector value = lanes.load(line + offset);
            NNET_UNROLL(8)
            for (std::size_t tap = 0; tap < Taps; ++tap)
                if (x >= tap && (x - tap) % Step == 0 && (x - tap) / Step < run_pixels)
                    sums[(x - tap) / Step] =
                        ieee::multiply_add(value, weights[tap], sums[(x - tap) / Step]);
        }
    }

    /// `Taps` is 0 for any window.
    template <std::size_t Taps, std::size_t Step>
    static void make_run(const pixel_run& given) {
        pixel_run run = given; // NOLINT(misc-const-correctness): a copy that no store can alias
        const std::size_t filter_line = run.across.taps * round_up(run.channels, lane_count);
        vector_team{0, run.channels}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
            run_sums sums; // NOLINT(*-member-init): set below
            NNET_UNROLL(8)
            for (std::size_t pixel = 0; pixel < run_pixels; ++pixel)
                sums[pixel] = hn::Zero(float_tag{});
            for (std::size_t line = 0; line < run.lines; ++line) {
                const float* const source = run.first_line + line * run.line_step;
                if constexpr (Taps == 0)
                    add_any_line(run, lanes, source, run.filters + line * filter_line, sums);
                else
                    add_line<Taps, Step>(run, lanes, source, run.filters + line * filter_line,
                                         sums);
            }
            NNET_UNROLL(8)
            for (std::size_t pixel = 0; pixel < run_pixels; ++pixel)
                hn::Store(sums[pixel], float_tag{}, run.sums + pixel * panel_width + lanes.column);
        });
    }

    static auto kernel_for(const axis_walk& across) {
        const std::size_t step = across.tap_step == 1 ? across.source_step : 0;
        if (across.taps == 3 && step == 1) return &make_run<3, 1>;
        if (across.taps == 3 && step == 2) return &make_run<3, 2>;
        if (across.taps == 5 && step == 1) return &make_run<5, 1>;
        if (across.taps == 5 && step == 2) return &make_run<5, 2>;
        if (across.taps == 7 && step == 1) return &make_run<7, 1>;
        return &make_run<0, 0>;
    }

    /// Points a run at the lines of taps that lie within the image.
    static void aim(pixel_run& run, const convolution_job& job, const image_walk& walk,
                    std::size_t line, std::size_t panel) {
        const axis_walk& down = walk.down;
        const std::size_t y = line % down.count;
        std::size_t tap = 0;
        while (tap < down.taps && down.source(y, tap) >= down.source_size) ++tap;
        run.lines = 0;
        while (tap + run.lines < down.taps && down.source(y, tap + run.lines) < down.source_size)
            ++run.lines;
        if (run.lines == 0) return;
        run.first_line = &job.first(walk.source_line(line / down.count, down.source(y, tap)),
                                    panel * panel_width);
        const filter_layout layout{1, 1, job.groups, job.taps()};
        run.filters = job.packed + layout.offset(0, walk.taps_before, walk.taps(), panel) +
                      tap * walk.across.taps * round_up(run.channels, lane_count);
    }

    static void make_lines(const convolution_job& job, const image_walk& walk, std::size_t first,
                           std::size_t end, const strip_epilogue& epilogue) {
        alignas(cache_line) std::array<float, (strip_height + run_pixels) * panel_width>
            sums; // NOLINT(*-init)
        const auto kernel = kernel_for(walk.across);
        const filter_layout layout = filter_layout::of(job);
        const std::size_t width = walk.across.count;
        pixel_run run{};
        run.pixel_step = job.first.stride();
        run.line_step = walk.down.tap_step * walk.across.source_size * run.pixel_step;
        run.across = walk.across;
        // A few lines at a time, so that their source stays in the cache for all the panels.
        const std::size_t band = divide_up(2 * strip_height, width);
        for (; first < end; first += band) {
            for (std::size_t panel = 0; panel < layout.panels(); ++panel) {
                block done{first * width, 0, panel * panel_width, layout.columns(panel)};
                const auto deliver = [&] {
                    walk.deliver(epilogue, sums.data(), done);
                    done.row += std::exchange(done.rows, 0);
                };
                run.channels = done.columns;
                for (std::size_t line = first; line < std::min(first + band, end); ++line) {
                    aim(run, job, walk, line, panel);
                    for (std::size_t x = 0; x < width; x += run_pixels) {
                        if (done.rows > strip_height) deliver();
                        run.x = walk.across.source(x);
                        run.sums = &sums[done.rows * panel_width];
                        kernel(run);
                        done.rows += std::min(run_pixels, width - x);
                    }
                }
                deliver();
            }
        }
    }

    static void sum_tap(const convolution_job& job, const image_walk& walk, std::size_t line,
                        std::size_t tap, float* sums) {
        const axis_walk across = walk.across;
        const std::size_t y = walk.down.source(line % walk.down.count, tap / across.taps);
        if (y >= walk.down.source_size) return;
        std::size_t first = 0;
        std::size_t end = across.count;
        while (first < end && across.source(first, tap % across.taps) >= across.source_size)
            ++first;
        while (first < end && across.source(end - 1, tap % across.taps) >= across.source_size)
            --end;
        if (first == end) return;
        const float* const inputs = &job.first(walk.source_line(line / walk.down.count, y) +
                                                   across.source(first, tap % across.taps),
                                               0);
        const float* const slopes = &job.second(line * across.count + first, 0);
        const std::size_t input_step = across.source_step * job.first.stride();
        const std::size_t slope_step = job.second.stride();
        const std::size_t taps = walk.taps();
        vector_team{0, job.groups}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
            float_vector sum = hn::Zero(float_tag{});
            for (std::size_t x = 0; x < end - first; ++x)
                sum = ieee::multiply_add(lanes.load(inputs + x * input_step),
                                         lanes.load(slopes + x * slope_step), sum);
            float* const to = sums + (lanes.column / panel_width * taps + tap) * panel_width +
                              lanes.column % panel_width;
            hn::Store(ieee::add(hn::Load(float_tag{}, to), sum), float_tag{}, to);
        });
    }
};

} // namespace nnet::detail::inline NNET_ISA
