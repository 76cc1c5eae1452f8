// A frozen model's convolution in int8: blocks of patches are the inputs of its products.
#pragma once

#include <algorithm>
#include <cstddef>

#include "nnet/backend/cpu/convolution/patches.hpp"
#include "nnet/backend/cpu/convolution/plan.hpp"
#include "nnet/backend/cpu/convolution/walk.hpp"
#include "nnet/backend/cpu/kernels.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/matrix.hpp"

namespace nnet::detail::inline NNET_ISA {

/// Its packed filters are the weights of products: phase after phase, and group after group.
class quantised_convolution {
public:
    /// Depthwise filters are few, and stay floats.
    static bool serves(const cpu_kernels& kernels, const convolution_shape& all) {
        return kernels.products().quantised != nullptr && !all.is_depthwise();
    }

    static std::size_t own_room(const convolution_shape& all) {
        return 2 * block_pixels * patch_gatherer::stride_for(all.taps() * all.sources());
    }

    static aligned_buffer<float> packed(const cpu_kernels& kernels, const convolution_shape& all,
                                        matrix_view<const float> filters) {
        std::size_t size = 0;
        for_each_walk(
            all, [&](const image_walk& walk) { size += all.groups * size_of(kernels, all, walk); });
        aligned_buffer<float> made(size);
        float* to = made.data();
        for_each_walk(all, [&](const image_walk& walk) {
            for (std::size_t group = 0; group < all.groups; ++group) {
                const matrix<float> weights = weights_of(all, walk, filters, group);
                for (std::size_t column = 0; column < weights.rows(); column += panel_width)
                    kernels.products().prepack({weights, true}, column, to);
                to += size_of(kernels, all, walk);
            }
        });
        return made;
    }

    static void run(const cpu_kernels& kernels, const convolution_job& job,
                    const strip_epilogue& epilogue) {
        const float* weights = job.packed;
        for_each_walk(job, [&](const image_walk& walk) {
            const std::size_t pixels = job.images * walk.pixels();
            const std::size_t down = divide_up(pixels, block_pixels);
            const block_grid grid{
                {pixels, job.targets()}, down, down < kernels.threads() ? kernels.threads() : 1};
            const std::size_t size = size_of(kernels, job, walk);
            kernels.share(job.groups * grid.size(), [&](std::size_t task, std::size_t worker) {
                const std::size_t group = task / grid.size();
                const block part = grid[task % grid.size()];
                const patch_gatherer patches{
                    walk, job.first.slice_columns(group * job.sources(), job.sources()), 0,
                    walk.taps()};
                float* const room = job.own_room(worker);
                const std::size_t half = own_room(job) / 2;
                patches.gather(part.row, part.rows, room);
                kernels.products().quantised->multiply(
                    {{room, part.rows, patches.depth(),
                      patch_gatherer::stride_for(patches.depth())},
                     weights + group * size,
                     job.targets(),
                     part,
                     {room + half, half}},
                    [&](const float* sums, block place) {
                        place.column += group * job.targets();
                        walk.deliver(epilogue, sums, place);
                    });
            });
            weights += job.groups * size;
        });
    }

private:
    static constexpr std::size_t block_pixels = 2 * strip_height;

    static std::size_t size_of(const cpu_kernels& kernels, const convolution_shape& all,
                               const image_walk& walk) {
        return kernels.products().words(walk.taps() * all.sources()) *
               round_up(all.targets(), lane_count);
    }

    /// A row for each target, in the order of the walk's patches.
    static matrix<float> weights_of(const convolution_shape& all, const image_walk& walk,
                                    matrix_view<const float> filters, std::size_t group) {
        if (!all.is_transposed())
            return matrix<float>{filters.slice_rows(group * all.targets(), all.targets())};
        matrix<float> weights(all.targets(), walk.taps() * all.sources());
        for (std::size_t target = 0; target < weights.rows(); ++target)
            for (std::size_t term = 0; term < weights.columns(); ++term)
                weights(target, term) =
                    filters(group * all.sources() + term % all.sources(),
                            walk.kernel_tap(term / all.sources()) * all.targets() + target);
        return weights;
    }
};

} // namespace nnet::detail::inline NNET_ISA
