// Any convolution as a product, whose left side is gathered a block of patches at a time.
#pragma once

#include <algorithm>
#include <cstddef>

#include "nnet/backend/cpu/convolution/plan.hpp"
#include "nnet/backend/cpu/convolution/walk.hpp"
#include "nnet/backend/cpu/kernels.hpp"
#include "nnet/backend/cpu/product.hpp"

namespace nnet::detail::inline NNET_ISA {

/// Copies the channels under some of a walk's taps, for a run of its pixels.
class patch_gatherer {
public:
    patch_gatherer(const image_walk& walk, matrix_view<const float> source, std::size_t first_tap,
                   std::size_t end_tap)
        : walk_{walk}, source_{source}, first_tap_{first_tap}, end_tap_{end_tap},
          end_{&source(source.rows() - 1, 0) + source.columns()} {}

    /// Each row has room for a vector beyond its end.
    static std::size_t stride_for(std::size_t depth) {
        return product_scratch::left_stride(depth + lane_count);
    }

    [[nodiscard]] std::size_t depth() const { return (end_tap_ - first_tap_) * source_.columns(); }

    void gather(std::size_t first, std::size_t count, float* to) const {
        if (depth() == 0) return;
        const axis_walk down = walk_.down;
        const std::size_t width = walk_.across.taps;
        const std::size_t first_line = first_tap_ / width;
        const std::size_t stride = stride_for(depth());
        walk_place place = walk_.place_of(first);
        for (std::size_t row = 0; row < count; ++row, walk_.advance(place)) {
            float* next = to + row * stride;
            for (std::size_t line = first_line, tap = first_tap_; tap < end_tap_; ++line) {
                const std::size_t taps = std::min(end_tap_, (line + 1) * width) - tap;
                const std::size_t y = down.source(place.y, line);
                if (y < down.source_size)
                    copy_line(walk_.source_line(place.image, y),
                              walk_.across.source(place.x, tap - line * width), taps, next);
                else
                    clear(next, taps * source_.columns());
                tap += taps;
                next += taps * source_.columns();
            }
        }
    }

private:
    // Both write whole vectors. The next run covers what they write too much.

    NNET_ALWAYS_INLINE static void clear(float* to, std::size_t count) {
        for (std::size_t done = 0; done < count; done += lane_count)
            hn::StoreU(hn::Zero(float_tag{}), float_tag{}, to + done);
    }

    NNET_ALWAYS_INLINE void copy(const float* from, float* to, std::size_t count) const {
        const auto left = static_cast<std::size_t>(end_ - from);
        for (std::size_t done = 0; done < count; done += lane_count)
            hn::StoreU(load_at_most(from + done, left - done), float_tag{}, to + done);
    }

    NNET_ALWAYS_INLINE void copy_line(std::size_t line, std::size_t x, std::size_t taps,
                                      float* to) const {
        const std::size_t channels = source_.columns();
        const std::size_t size = walk_.across.source_size;
        if (walk_.across.tap_step == 1 && channels == source_.stride() && x < size &&
            x + taps <= size)
            return copy(&source_(line + x, 0), to, taps * channels);
        for (std::size_t tap = 0; tap < taps; ++tap, x += walk_.across.tap_step, to += channels) {
            if (x < size)
                copy(&source_(line + x, 0), to, channels);
            else
                clear(to, channels);
        }
    }

    image_walk walk_;
    matrix_view<const float> source_;
    std::size_t first_tap_;
    std::size_t end_tap_;
    const float* end_;
};

class patch_convolution {
public:
    static std::size_t own_room(const convolution_shape& all) {
        if (all.pass == convolution_pass::filters)
            return summed_pixels *
                   (patch_gatherer::stride_for(taps_at_once(all) * all.sources()) + panel_width);
        return block_pixels *
               (patch_gatherer::stride_for(all.taps() * all.sources()) + panel_width);
    }

    static void run(const cpu_kernels& kernels, const convolution_job& job,
                    const strip_epilogue& epilogue) {
        const filter_layout layout = filter_layout::of(job);
        for_each_walk(job, [&](const image_walk& walk) {
            const std::size_t pixels = job.images * walk.pixels();
            const std::size_t down = divide_up(pixels, block_pixels);
            const block_grid grid{{pixels, layout.targets},
                                  down,
                                  down * layout.groups < 2 * kernels.threads() ? kernels.threads()
                                                                               : 1,
                                  strip_height};
            kernels.share(layout.groups * grid.size(), [&](std::size_t task, std::size_t worker) {
                multiply(job, walk, task / grid.size(), grid[task % grid.size()],
                         job.own_room(worker), epilogue);
            });
        });
    }

    static gradient_layout gradient(const convolution_shape& all, std::size_t images) {
        return gradient_layout::of(all, divide_up(images * all.pixels(), summed_pixels));
    }

    static void sum_gradient(const cpu_kernels& kernels, const convolution_job& job) {
        const gradient_layout layout = gradient(job, job.images);
        const std::size_t runs = divide_up(job.taps(), taps_at_once(job));
        for_each_walk(job, [&](const image_walk& walk) {
            kernels.share(
                layout.shards * layout.groups * runs, [&](std::size_t task, std::size_t worker) {
                    sum_taps(job, walk, task / runs / layout.groups, task / runs % layout.groups,
                             task % runs * taps_at_once(job), job.own_room(worker));
                });
        });
    }

private:
    static constexpr std::size_t block_pixels = 4 * strip_height;
    static constexpr std::size_t summed_pixels = 128;

    static std::size_t taps_at_once(const convolution_shape& all) {
        return std::clamp<std::size_t>(block_depth / all.sources(), 1, all.taps());
    }

    static void multiply(const convolution_job& job, const image_walk& walk, std::size_t group,
                         const block& part, float* room, const strip_epilogue& epilogue) {
        const filter_layout layout = filter_layout::of(job);
        const patch_gatherer patches{
            walk, job.first.slice_columns(group * layout.sources, layout.sources), 0, walk.taps()};
        float* const left = room + block_pixels * panel_width;
        patches.gather(part.row, part.rows, left);
        const std::size_t depth = patches.depth();
        const std::size_t step =
            divide_up(depth, std::max<std::size_t>(divide_up(depth, block_depth), 1));
        const float* const end = job.packed + layout.size();
        prefetch_list prefetches; // NOLINT(*-member-init)
        for (std::size_t column = part.column; column < part.column + part.columns;
             column += panel_width) {
            const std::size_t columns = layout.columns(column / panel_width);
            strip_product strip{.a_row_step = patch_gatherer::stride_for(depth),
                                .a_depth_step = 1,
                                .b = job.packed + layout.offset(group, walk.taps_before,
                                                                walk.taps(), column / panel_width),
                                .b_stride = round_up(columns, lane_count),
                                .sums = room,
                                .rows = part.rows,
                                .prefetches = &prefetches};
            std::size_t k = 0;
            do {
                strip.a = left + k;
                strip.depth = std::min(step, depth - k);
                strip.resume = k > 0;
                const float* const next = strip.b + strip.depth * strip.b_stride;
                prefetches.clear();
                prefetches.add(
                    {next, 1,
                     std::min(step * strip.b_stride, static_cast<std::size_t>(end - next))});
                strip_kernel<fp32_terms>(columns)(strip);
                strip.b = next;
                k += step;
            } while (k < depth);
            walk.deliver(epilogue, room,
                         {part.row, part.rows, group * layout.targets + column, columns});
        }
    }

    static void sum_taps(const convolution_job& job, const image_walk& walk, std::size_t shard,
                         std::size_t group, std::size_t first_tap, float* room) {
        const gradient_layout layout = gradient(job, job.images);
        const patch_gatherer patches{
            walk, job.first.slice_columns(group * layout.sources, layout.sources), first_tap,
            std::min(first_tap + taps_at_once(job), job.taps())};
        float* const left = room + summed_pixels * panel_width;
        const std::size_t pixels = job.second.rows();
        const std::size_t blocks = divide_up(pixels, summed_pixels);
        const std::size_t begin = layout.first_of(shard, blocks) * summed_pixels;
        const std::size_t end =
            std::min(layout.first_of(shard + 1, blocks) * summed_pixels, pixels);
        prefetch_list prefetches; // NOLINT(*-member-init)
        for (std::size_t first = begin; first < end; first += summed_pixels) {
            const std::size_t count = std::min(summed_pixels, end - first);
            patches.gather(first, count, left);
            for (std::size_t panel = 0; panel < layout.panels(); ++panel) {
                const auto slopes = job.second.slice_rows(first, count)
                                        .slice_columns(group * layout.targets + panel * panel_width,
                                                       layout.columns(panel));
                const std::size_t stride = round_up(slopes.columns(), lane_count);
                const bool is_packed = slopes.stride() == stride && slopes.columns() == stride;
                if (!is_packed) pack_across<fp32_terms>(slopes, room, stride);
                strip_kernel<fp32_terms>(slopes.columns())(
                    {.a = left,
                     .a_row_step = 1,
                     .a_depth_step = patch_gatherer::stride_for(patches.depth()),
                     .b = is_packed ? slopes.data() : room,
                     .b_stride = stride,
                     .sums = job.sums + layout.offset(shard, group, panel) +
                             first_tap * layout.sources * panel_width,
                     .rows = patches.depth(),
                     .depth = count,
                     .resume = first > begin,
                     .prefetches = &prefetches});
            }
        }
    }
};

} // namespace nnet::detail::inline NNET_ISA
