// 3 x 3 convolution and its gradients by Winograd's method. A block of tiles is transformed, each
// place of a tile is a product of its own, and the sums are transformed back.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "nnet/backend/cpu/convolution/filters.hpp"
#include "nnet/backend/cpu/convolution/plan.hpp"
#include "nnet/backend/cpu/convolution/walk.hpp"
#include "nnet/backend/cpu/convolution/winograd_transforms.hpp"
#include "nnet/backend/cpu/kernels.hpp"
#include "nnet/core/attributes.hpp"

namespace nnet::detail::inline NNET_ISA {

/// A tile has `Side` x `Side` outputs.
template <std::size_t Side>
class winograd_convolution {
public:
    static std::size_t own_room(const convolution_shape& all) {
        if (all.pass == convolution_pass::filters)
            return chunk + 2 * places * place_size(summed_tiles, chunk) + places * chunk * chunk;
        const std::size_t channels = round_up(all.sources(), element_alignment);
        return std::max(channels + places * (place_size(block_tiles(all), channels) +
                                             place_size(block_tiles(all), panel_width)),
                        all.taps() * all.sources() * panel_width);
    }

    static void pack(const cpu_kernels& kernels, const convolution_job& job, float* to) {
        const filter_layout layout = filter_layout::of(job);
        const image_walk walk = walk_of(job);
        kernels.share(layout.panels(), [&](std::size_t panel, std::size_t worker) {
            float* const plain = job.own_room(worker);
            pack_filter_panel(job, job.second, walk, 0, panel, plain);
            const std::size_t size = layout.sources * round_up(layout.columns(panel), lane_count);
            float* const own = to + layout.offset(0, 0, places, panel);
            for (std::size_t i = 0; i < size; i += lane_count)
                transform_filter<false>(plain + i, size, own + i, size);
        });
    }

    static void run(const cpu_kernels& kernels, const convolution_job& job,
                    const strip_epilogue& epilogue) {
        const image_walk walk = walk_of(job);
        const std::size_t tiles = job.images * tiling(walk).pixels();
        const std::size_t down = divide_up(tiles, block_tiles(job));
        const block_grid grid{
            {tiles, job.targets()}, down, down < 2 * kernels.threads() ? kernels.threads() : 1, 6};
        kernels.share(grid.size(), [&](std::size_t task, std::size_t worker) {
            convolve(job, walk, grid[task], job.own_room(worker), epilogue);
        });
    }

    static gradient_layout gradient(const convolution_shape& all, std::size_t images) {
        return gradient_layout::of(all,
                                   divide_up(images * tiling(walk_of(all)).pixels(), summed_tiles));
    }

    static void sum_gradient(const cpu_kernels& kernels, const convolution_job& job) {
        const gradient_layout layout = gradient(job, job.images);
        const std::size_t across = divide_up(job.outputs, chunk);
        const std::size_t chunks = divide_up(job.inputs, chunk) * across;
        kernels.share(layout.shards * chunks, [&](std::size_t task, std::size_t worker) {
            const std::size_t input = task % chunks / across * chunk;
            const std::size_t output = task % across * chunk;
            sum_chunk(job, task / chunks,
                      {input, std::min(chunk, job.inputs - input), output,
                       std::min(chunk, job.outputs - output)},
                      job.own_room(worker));
        });
    }

private:
    using axis = winograd_axis<Side>;

    static constexpr std::size_t span = Side + 2;
    static constexpr std::size_t places = span * span;
    /// A task of the filters' gradient takes so many input channels, and as many output channels.
    static constexpr std::size_t chunk = 64;
    static constexpr std::size_t summed_tiles = 32;

    /// Filters that outgrow the cache serve more tiles each time that they are fetched.
    static std::size_t block_tiles(const convolution_shape& all) {
        return places * all.inputs * all.outputs > std::size_t{1} << 18U ? 54 : 24;
    }

    /// The places lie an odd number of cache lines apart, so that a tile spreads over the sets.
    static std::size_t place_size(std::size_t tiles, std::size_t stride) {
        return product_scratch::left_stride(tiles * stride);
    }

    static image_walk walk_of(const convolution_shape& all) {
        image_walk only;
        for_each_walk(all, [&only](const image_walk& walk) { only = walk; });
        return only;
    }

    /// The walk whose pixels are the tiles.
    static image_walk tiling(image_walk walk) {
        for (axis_walk* const each : {&walk.down, &walk.across}) {
            each->count = divide_up(each->count, Side);
            each->source_step = Side;
        }
        return walk;
    }

    template <bool Back>
    static void transform_filter(const float* from, std::size_t from_step, float* to,
                                 std::size_t to_step) {
        constexpr std::size_t made = Back ? 3 : span;
        transform_square<(Back ? span : 3), made>(
            [&](std::size_t i)
                NNET_ALWAYS_INLINE { return hn::Load(float_tag{}, from + i * from_step); },
            [](const auto& line) NNET_ALWAYS_INLINE { return winograd_filter<Side, Back>(line); },
            [&](std::size_t y, std::size_t x, float_vector value) NNET_ALWAYS_INLINE {
                hn::Store(value, float_tag{}, to + (y * made + x) * to_step);
            });
    }

    /// to[place][tile][channel].
    struct transformed {
        float* first;
        std::size_t place_step;
        std::size_t stride;
    };

    /// Transforms squares of `From` pixels: inputs, or the gradients of outputs.
    template <std::size_t From>
    static void transform_tiles(const image_walk& tiles, matrix_view<const float> source,
                                std::size_t first, std::size_t count, const float* zeros,
                                transformed to) {
        const auto along = [](const vectors<From>& line) NNET_ALWAYS_INLINE {
            if constexpr (From == span)
                return axis::inputs(line);
            else
                return axis::slopes(line);
        };
        walk_place place = tiles.place_of(first);
        for (std::size_t tile = 0; tile < count;
             ++tile, tiles.advance(place), to.first += to.stride) {
            const auto pixels = pixels_of<From>(tiles, source, place, zeros);
            vector_team{0, source.columns()}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
                float* next = to.first + lanes.column;
                transform_square<From, span>(
                    [&](std::size_t i) NNET_ALWAYS_INLINE { return lanes.load(pixels[i]); }, along,
                    [&](std::size_t /*y*/, std::size_t /*x*/, float_vector value)
                        NNET_ALWAYS_INLINE {
                            hn::Store(value, float_tag{}, next);
                            next += to.place_step;
                        });
            });
        }
    }

    template <std::size_t From>
    NNET_ALWAYS_INLINE static auto pixels_of(const image_walk& tiles,
                                             matrix_view<const float> source,
                                             const walk_place& place, const float* zeros) {
        std::array<const float*, From * From> pixels; // NOLINT(*-member-init): set below
        const std::size_t left = tiles.across.source(place.x);
        for (std::size_t line = 0; line < From; ++line) {
            const std::size_t y = tiles.down.source(place.y, line);
            const std::size_t width = y < tiles.down.source_size ? tiles.across.source_size : 0;
            const std::size_t row = tiles.source_line(place.image, y) + left;
            NNET_UNROLL(6)
            for (std::size_t x = 0; x < From; ++x)
                pixels[line * From + x] = left + x < width ? &source(row + x, 0) : zeros;
        }
        return pixels;
    }

    /// The pixels that so many tiles read, from one on, as runs for a `prefetch_list`.
    static matrix_view<const float> lines_under(const image_walk& tiles,
                                                matrix_view<const float> source, std::size_t first,
                                                std::size_t count) {
        const auto line_of = [&](std::size_t tile) {
            const walk_place place = tiles.place_of(tile);
            return tiles.source_line(place.image, std::min(place.y * Side, tiles.down.source_size));
        };
        const std::size_t begin = line_of(first);
        const std::size_t end =
            std::min(line_of(first + count) + span * tiles.across.source_size, source.rows());
        if (begin >= end || source.columns() != source.stride()) return {};
        return {&source(begin, 0), (end - begin) * source.columns() / prefetch_run::piece,
                prefetch_run::piece};
    }

    static void convolve(const convolution_job& job, const image_walk& walk, const block& part,
                         float* room, const strip_epilogue& epilogue) {
        const filter_layout layout = filter_layout::of(job);
        const std::size_t stride = round_up(layout.sources, element_alignment);
        const transformed inputs{room + stride, place_size(part.rows, stride), stride};
        const transformed sums{inputs.first + places * inputs.place_step,
                               place_size(part.rows, panel_width), panel_width};
        std::fill_n(room, stride, 0.0F);
        transform_tiles<span>(tiling(walk), job.first, part.row, part.rows, room, inputs);
        const float* const end = job.packed + layout.size();
        const auto later = lines_under(tiling(walk), job.first, part.row + part.rows, part.rows);
        prefetch_list prefetches; // NOLINT(*-member-init)
        for (std::size_t column = part.column; column < part.column + part.columns;
             column += panel_width) {
            const std::size_t columns = layout.columns(column / panel_width);
            const auto kernel = strip_kernel<fp32_terms>(columns);
            strip_product strip{.a_row_step = stride,
                                .a_depth_step = 1,
                                .b = job.packed + layout.offset(0, 0, places, column / panel_width),
                                .b_stride = round_up(columns, lane_count),
                                .rows = part.rows,
                                .depth = layout.sources,
                                .prefetches = &prefetches};
            const std::size_t size = strip.depth * strip.b_stride;
            for (std::size_t place = 0; place < places; ++place, strip.b += size) {
                strip.a = inputs.first + place * inputs.place_step;
                strip.sums = sums.first + place * sums.place_step;
                const float* const next = strip.b + size;
                prefetches.clear();
                prefetches.add({next, 1, std::min(size, static_cast<std::size_t>(end - next))});
                if (column + panel_width >= part.column + part.columns)
                    prefetches.add(later, place, places);
                kernel(strip);
            }
            deliver(walk, sums, {part.row, part.rows, column, columns}, epilogue);
        }
    }

    /// Transforms a few tiles of one line at a time, and hands on their lines of pixels.
    static void deliver(const image_walk& walk, transformed sums, const block& part,
                        const strip_epilogue& epilogue) {
        constexpr std::size_t line_size = strip_height * panel_width;
        alignas(cache_line) std::array<float, Side * line_size> lines; // NOLINT(*-member-init)
        const image_walk tiles = tiling(walk);
        walk_place place = tiles.place_of(part.row);
        for (std::size_t tile = 0; tile < part.rows;) {
            const walk_place first{place.image, place.y * Side, place.x * Side};
            const std::size_t count =
                std::min({strip_height / Side, part.rows - tile, tiles.across.count - place.x});
            for (std::size_t done = 0; done < count; ++done, ++tile, tiles.advance(place))
                for (std::size_t column = 0; column < part.columns; column += lane_count)
                    transform_sums(sums.first + tile * panel_width + column, sums.place_step,
                                   &lines[done * Side * panel_width + column]);
            for (std::size_t y = first.y; y < std::min(first.y + Side, walk.down.count); ++y)
                epilogue(&lines[(y - first.y) * line_size],
                         {(first.image * walk.down.count + y) * walk.across.count + first.x,
                          std::min(count * Side, walk.across.count - first.x), part.column,
                          part.columns});
        }
    }

    NNET_ALWAYS_INLINE static void transform_sums(const float* from, std::size_t step, float* to) {
        transform_square<span, Side>(
            [&](std::size_t i)
                NNET_ALWAYS_INLINE { return hn::Load(float_tag{}, from + i * step); },
            [](const vectors<span>& line) NNET_ALWAYS_INLINE { return axis::outputs(line); },
            [&](std::size_t y, std::size_t x, float_vector value) NNET_ALWAYS_INLINE {
                hn::Store(value, float_tag{}, to + (y * strip_height + x) * panel_width);
            });
    }

    /// The rows of `channels` are inputs, and its columns outputs.
    static void sum_chunk(const convolution_job& job, std::size_t shard, const block& channels,
                          float* room) {
        const gradient_layout layout = gradient(job, job.images);
        const image_walk tiles = tiling(walk_of(job));
        image_walk outputs = tiles;
        for (axis_walk* const each : {&outputs.down, &outputs.across}) {
            each->source_first = 0;
            each->source_size = each->size;
        }
        const std::size_t input_stride = round_up(channels.rows, element_alignment);
        const std::size_t slope_stride = round_up(channels.columns, element_alignment);
        const transformed inputs{room + chunk, place_size(summed_tiles, input_stride),
                                 input_stride};
        const transformed slopes{inputs.first + places * inputs.place_step,
                                 place_size(summed_tiles, slope_stride), slope_stride};
        float* const sums = slopes.first + places * slopes.place_step;
        const std::size_t sums_step = channels.rows * panel_width;
        std::fill_n(room, chunk, 0.0F);

        const auto x = job.first.slice_columns(channels.row, channels.rows);
        const auto dy = job.second.slice_columns(channels.column, channels.columns);
        const std::size_t all = job.images * tiles.pixels();
        const std::size_t blocks = divide_up(all, summed_tiles);
        const std::size_t begin = layout.first_of(shard, blocks) * summed_tiles;
        const std::size_t end = std::min(layout.first_of(shard + 1, blocks) * summed_tiles, all);
        prefetch_list prefetches; // NOLINT(*-member-init)
        for (std::size_t first = begin; first < end; first += summed_tiles) {
            const std::size_t count = std::min(summed_tiles, end - first);
            transform_tiles<span>(tiles, x, first, count, room, inputs);
            transform_tiles<Side>(outputs, dy, first, count, room, slopes);
            const std::array later{lines_under(tiles, x, first + count, count),
                                   lines_under(outputs, dy, first + count, count)};
            for (std::size_t place = 0; place < places; ++place) {
                prefetches.clear();
                for (const auto lines : later) prefetches.add(lines, place, places);
                for (std::size_t column = 0; column < channels.columns; column += panel_width)
                    strip_kernel<fp32_terms>(std::min(panel_width, channels.columns - column))(
                        {.a = inputs.first + place * inputs.place_step,
                         .a_row_step = 1,
                         .a_depth_step = inputs.stride,
                         .b = slopes.first + place * slopes.place_step + column,
                         .b_stride = slopes.stride,
                         .sums = sums + (column / panel_width * places + place) * sums_step,
                         .rows = channels.rows,
                         .depth = count,
                         .resume = first > begin,
                         .prefetches = &prefetches});
            }
        }

        for (std::size_t column = 0; column < channels.columns; column += lane_count) {
            const float* const from =
                sums + column / panel_width * places * sums_step + column % panel_width;
            float* const to = job.sums +
                              layout.offset(shard, 0, (channels.column + column) / panel_width) +
                              channels.row * panel_width + column % panel_width;
            for (std::size_t row = 0; row < channels.rows; ++row)
                transform_filter<true>(from + row * panel_width, sums_step, to + row * panel_width,
                                       job.inputs * panel_width);
        }
    }
};

} // namespace nnet::detail::inline NNET_ISA
