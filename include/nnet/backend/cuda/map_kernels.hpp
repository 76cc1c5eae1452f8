// The kernels for element-wise programs: over one matrix, or over many tensors at once.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "nnet/backend/cuda/command.hpp"
#include "nnet/backend/cuda/queue.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/expr/scalar_lanes.hpp"
#include "nnet/expr/tree.hpp"

namespace nnet::detail::gpu {

inline constexpr unsigned block_threads = 256;

/// A kernel's one parameter. None of its parts has padding: see `copy_leaves`.
template <class... Parts>
struct arguments {
    pack<Parts...> parts;
};

/// Points to a word on the device, or to none. While the word is not zero, kernels do nothing.
struct brake {
    const std::uint64_t* word = nullptr;

    [[nodiscard]] __device__ __forceinline__ bool on() const {
        return word != nullptr && *word != 0;
    }
};

/// A statement that does nothing while the brake is on, for a kernel that has no brake of its own.
template <class Statement>
struct braked {
    pack<brake, Statement> parts;

    template <class Lanes>
    __device__ __forceinline__ void operator()(cursor<Lanes>& here) const {
        if (!at<0>(parts).on()) at<1>(parts)(here);
    }
};

/// Lays blocks over a matrix. A block is 2^`width_bits` threads wide, so that a warp reads
/// neighbouring elements of a wide matrix, and several rows of a narrow one.
struct element_grid {
    shape size;
    unsigned width_bits = 0;
    unsigned across = 0; ///< Blocks side by side, each going on to the right in steps of them all.
    unsigned down = 0;
    unsigned first_block = 0;

    static element_grid over(shape size, const device_limits& limits) {
        const std::size_t width = std::bit_ceil(std::min<std::size_t>(size.columns, block_threads));
        const std::size_t enough = std::size_t{32} * limits.multiprocessors;
        const std::size_t across = std::min(divide_up(size.columns, width), enough);
        const std::size_t down =
            std::min(divide_up(size.rows, block_threads / width), enough / across);
        return {size, static_cast<unsigned>(std::countr_zero(width)), static_cast<unsigned>(across),
                static_cast<unsigned>(down)};
    }

    [[nodiscard]] unsigned end_block() const { return first_block + across * down; }

    template <class Program>
    __device__ __forceinline__ void run(const Program& program) const {
        const unsigned block = blockIdx.x - first_block;
        const unsigned height = block_threads >> width_bits;
        const unsigned first_column =
            ((block % across) << width_bits) + (threadIdx.x & ((1U << width_bits) - 1));
        const unsigned row_step = down * height;
        const unsigned column_step = across << width_bits;
        for (std::size_t row = block / across * height + (threadIdx.x >> width_bits);
             row < size.rows; row += row_step) {
            for (std::size_t column = first_column; column < size.columns; column += column_step) {
                // NOLINTNEXTLINE(misc-const-correctness): most programs assign to its variables
                cursor<scalar_lanes<float>> here{{column}, row};
                program(here);
            }
        }
    }
};

template <class Program>
using map_task = arguments<element_grid, Program>;

template <class Program>
__global__ void __launch_bounds__(block_threads)
    map_kernel(const __grid_constant__ arguments<brake, map_task<Program>> given) {
    if (at<0>(given.parts).on()) return;
    const auto& task = at<1>(given.parts).parts;
    at<0>(task).run(at<1>(task));
}

template <class Program>
void launch_map(queue& stream, brake halt, shape size, const Program& program) {
    const element_grid grid = element_grid::over(size, stream.limits());
    stream.launch(map_kernel<Program>, {grid.end_block(), block_threads},
                  {make_pack(halt, map_task<Program>{make_pack(grid, program)})});
}

struct table_header {
    brake halt;
    std::size_t count = 0;
};

template <class Program, std::size_t Capacity>
struct map_table {
    table_header header;
    map_task<Program> tasks[Capacity]; // NOLINT(*-avoid-c-arrays): read in device code
};

/// Each task has its own run of blocks.
template <class Program, std::size_t Capacity>
__global__ void __launch_bounds__(block_threads)
    map_table_kernel(const __grid_constant__ map_table<Program, Capacity> table) {
    if (table.header.halt.on()) return;
    std::size_t index = table.header.count - 1;
    while (at<0>(table.tasks[index].parts).first_block > blockIdx.x) --index;
    const auto& task = table.tasks[index].parts;
    at<0>(task).run(at<1>(task));
}

/// Gathers independent programs of one type into one launch: an optimiser's step over all tensors.
/// The table travels as the kernel's parameter, so that editing the graph's node is all it takes to
/// change the rate.
class map_batch {
public:
    template <class Program>
    void add(queue& stream, brake halt, shape size, const Program& program) {
        if (launch_ != &launch<Program> || header_.count == most<Program>) flush(stream);
        element_grid grid = element_grid::over(size, stream.limits());
        grid.first_block = blocks_;
        blocks_ = grid.end_block();
        header_ = {halt, header_.count + 1};
        launch_ = &launch<Program>;
        tasks_.resize(header_.count * sizeof(map_task<Program>));
        copy_leaves(map_task<Program>{make_pack(grid, program)},
                    &tasks_[tasks_.size() - sizeof(map_task<Program>)]);
    }

    void flush(queue& stream) {
        if (header_.count > 0) launch_(*this, stream);
        clear();
    }

    void clear() {
        header_ = {};
        blocks_ = 0;
        tasks_.clear();
    }

private:
    template <class Program>
    static constexpr std::size_t most =
        (queue::max_argument_bytes - sizeof(table_header)) / sizeof(map_task<Program>);

    /// A launch copies all of its parameter, so the usual case has a short table.
    template <class Program>
    static void launch(const map_batch& batch, queue& stream) {
        constexpr std::size_t few = std::min<std::size_t>(16, most<Program>);
        const auto write = [&batch](std::byte* to) {
            std::memcpy(to, &batch.header_, sizeof(table_header));
            std::memcpy(to + sizeof(table_header), batch.tasks_.data(), batch.tasks_.size());
        };
        static_assert(alignof(map_task<Program>) <= alignof(table_header));
        const launch_shape shape{batch.blocks_, block_threads};
        if (batch.header_.count <= few)
            stream.launch_written(map_table_kernel<Program, few>, shape, write);
        else
            stream.launch_written(map_table_kernel<Program, most<Program>>, shape, write);
    }

    void (*launch_)(const map_batch&, queue&) = nullptr;
    table_header header_;
    unsigned blocks_ = 0;
    std::vector<std::byte> tasks_;
};

} // namespace nnet::detail::gpu
