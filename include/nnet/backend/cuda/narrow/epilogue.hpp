// Runs an element-wise program on a patch while it is in registers.
//
// Each statement is evaluated for all eight elements before the next, so that a statement which
// names a `tile_matrix` moves the whole patch at once.
#pragma once

#include <cstddef>
#include <utility>

#include "nnet/backend/cuda/narrow/description.hpp"
#include "nnet/backend/cuda/narrow/square.hpp"
#include "nnet/expr/leaves.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/expr/scalar_lanes.hpp"
#include "nnet/expr/tree.hpp"

// NOLINTBEGIN(*-avoid-c-arrays): device code cannot call std::array
namespace nnet::detail::gpu::narrow {

/// A value or a gradient of the current tile, in shared memory. A program may copy a variable to
/// it, or it to a variable. One that is `absent` takes nothing.
struct tile_matrix : expr::operand<tile_matrix> {
    static constexpr unsigned features = feature::by_column;
    unsigned offset = absent;
};

/// The rows of the batch that a block is working on.
struct tile_span {
    std::size_t first = 0;
    unsigned filled = 0;
};

template <class Format>
class patch_runner {
public:
    /// For the square at `row` and `column` of matrices that are `width` elements wide.
    __device__ __forceinline__ patch_runner(tile_span rows, unsigned width, unsigned row,
                                            unsigned column)
        : square_{shared_memory() +
                  std::size_t{(row * squares_for(width) + column) * square_bytes<Format>}},
          first_row_{rows.first}, filled_{rows.filled}, width_{width},
          row_{row * side + patch_row()}, column_{column * side + patch_column()},
          has_padding_{(row + 1) * side > rows.filled || (column + 1) * side > width} {}

    /// `values` is `expr::result`, before and after.
    template <class Program>
    __device__ __forceinline__ void run(const Program& program, patch& values) {
#pragma unroll
        for (unsigned i = 0; i < 8; ++i)
            here_[i] = {
                {column_ + i % 4}, first_row_ + row_ + i / 4, nullptr, {values.at[i / 4][i % 4]}};
        step(program);
        values = patch_of<0>();
    }

    __device__ __forceinline__ patch load(tile_matrix from) const {
        return load_patch<Format>(square_ + from.offset);
    }

private:
    template <class... Statements>
    __device__ __forceinline__ void step(const sequence<Statements...>& list) {
        step_each(list.parts);
    }

    template <std::size_t... Index, class... Statements>
    __device__ __forceinline__ void step_each(
        [[maybe_unused]] const indexed_pack<std::index_sequence<Index...>, Statements...>& list) {
        (step(at<Index>(list)), ...);
    }

    template <std::size_t Index, class Value>
    __device__ __forceinline__ void step(const assignment<variable<Index>, Value>& statement) {
#pragma unroll
        for (auto& element : here_) statement(element);
    }

    template <std::size_t Index>
    __device__ __forceinline__ void
    step(const assignment<variable<Index>, tile_matrix>& statement) {
        const patch values = load(at<1>(statement.parts));
#pragma unroll
        for (unsigned i = 0; i < 8; ++i) here_[i].variables[Index] = values.at[i / 4][i % 4];
    }

    /// Padding is stored as zeros, whatever a formula made of it, so products need no bounds.
    template <std::size_t Index>
    __device__ __forceinline__ void
    step(const assignment<tile_matrix, variable<Index>>& statement) {
        const unsigned offset = at<0>(statement.parts).offset;
        if (offset == absent) return;
        if (has_padding_) {
#pragma unroll
            for (unsigned i = 0; i < 8; ++i)
                if (row_ + i / 4 >= filled_ || column_ + i % 4 >= width_)
                    here_[i].variables[Index] = 0;
        }
        store_patch<Format>(square_ + offset, patch_of<Index>());
    }

    template <std::size_t Index>
    __device__ __forceinline__ patch patch_of() const {
        patch values;
#pragma unroll
        for (unsigned i = 0; i < 8; ++i) values.at[i / 4][i % 4] = here_[i].variables[Index];
        return values;
    }

    std::byte* square_;
    std::size_t first_row_;
    unsigned filled_;
    unsigned width_;
    unsigned row_;
    unsigned column_;
    bool has_padding_;
    cursor<scalar_lanes<float>> here_[8];
};

} // namespace nnet::detail::gpu::narrow
// NOLINTEND(*-avoid-c-arrays)
