// The inlined form of a recurrent layer: its sums and gates stay in registers, or, for the least
// code and stack, go through memory that it is lent.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "nnet/backend/cpu/fixed_product.hpp"
#include "nnet/backend/cpu/fixed_rows.hpp"
#include "nnet/backend/cpu/gate_lanes.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/exec/inlined/kernels.hpp"
#include "nnet/expr/cell_values.hpp"
#include "nnet/layer/recurrence.hpp"

namespace nnet::detail::inline NNET_ISA {

/// The floats that a cell's `run_in` needs.
constexpr std::size_t cell_room(cell_form form) {
    return (form.sums_apart ? 2 : 1) * round_up(form.gates * form.cells, lane_count) +
           (form.projects ? round_up(form.cells, lane_count) : 0);
}

template <class Program, cell_form Form, std::size_t Inputs, std::size_t Width, class Tensor>
struct cell_kernel {
    Program program;
    fixed_rows<Inputs> x;
    fixed_rows<Width> y;
    const Tensor* tensors;
    float* state;

    /// The input's sums are made for `Rows` frames at once.
    template <std::size_t Rows>
    NNET_ALWAYS_INLINE void run(std::size_t frames) const {
        float* const kept = state + (Form.has_memory ? Width : 0);
        vector_row<cells> memory; // NOLINT(*-member-init): set below
        unroll<vectors_for(cells)>([&](auto index) NNET_ALWAYS_INLINE {
            memory[index] = load_lanes<cells - index() * lane_count>(kept + index * lane_count);
        });
        const float* h = state;
        for (std::size_t frame = 0; frame < frames; frame += Rows) {
            std::array<vector_row<sums>, Rows> from_input; // NOLINT(*-member-init): set below
            sum_input<Rows>(frame, [&](std::size_t row, std::size_t vector, float_vector sum)
                                       NNET_ALWAYS_INLINE { from_input[row][vector] = sum; });
            NNET_UNROLL(1)
            for (std::size_t row = 0; row < Rows; ++row) {
                step(from_input[row], h, memory, frame + row);
                h = y.row(frame + row);
            }
        }
        y.write(frames - 1, state);
        if constexpr (Form.has_memory)
            unroll<vectors_for(cells)>([&](auto index) NNET_ALWAYS_INLINE {
                store_lanes<cells - index() * lane_count>(kept + index * lane_count, memory[index]);
            });
    }

    /// One frame, with the gates in a loop. `room` is aligned, and has `cell_room(Form)` floats.
    // NOLINTNEXTLINE(readability-non-const-parameter): the kernels write there
    NNET_ALWAYS_INLINE void run_in(float* room, std::size_t frame) const {
        const fixed_rows<sums> own{room};
        const fixed_rows<sums> past{own.row(Form.sums_apart ? 1 : 0)};
        float* const result = Form.projects ? past.row(1) : y.row(frame);
        float* const kept = state + (Form.has_memory ? Width : 0);
        sum_input<1>(frame, [&](std::size_t /*row*/, std::size_t vector, float_vector sum)
                                NNET_ALWAYS_INLINE { own.store(0, vector, sum); });
        sum_past(
            state, [&](std::size_t vector) NNET_ALWAYS_INLINE { return own.load(0, vector); },
            [&](std::size_t /*row*/, std::size_t vector, float_vector sum)
                NNET_ALWAYS_INLINE { past.store(0, vector, sum); });
        vector_team{0, cells}.sweep([&](auto place) NNET_ALWAYS_INLINE {
            cursor<gate_lanes<float_tag>> here{{place.column, {}}};
            unroll<Form.gates>([&](auto gate) NNET_ALWAYS_INLINE {
                here.lanes.held[gate] = {{place.load(own.first + gate * cells)}};
                here.lanes.held[cell_value::most_gates + gate] = {
                    {place.load(past.first + gate * cells)}};
            });
            here.lanes.held.back() = {{place.load(kept)}};
            program(here);
            place.store(kept, at<0>(cell_value::next_memory(here)));
            place.store(result, at<0>(expr::result(here)));
        });
        project(result, frame);
        y.write(frame, state);
    }

private:
    static constexpr std::size_t cells = Form.cells;
    static constexpr std::size_t sums = Form.gates * cells;
    static constexpr std::size_t most_together = 5; ///< See `gate_lanes`.

    template <std::size_t Rows>
    NNET_ALWAYS_INLINE void sum_input(std::size_t frame, const auto& finish) const {
        multiply_fixed<Rows, fixed_rows<Inputs>, sums>(
            x, frame, tensors[0].template right_side<Inputs, sums>(), from_bias{tensors[2].plain},
            finish);
    }

    /// `from_input(vector)` gives the input's sums.
    NNET_ALWAYS_INLINE void sum_past(const float* h, [[maybe_unused]] const auto& from_input,
                                     const auto& finish) const {
        multiply_fixed<1, lone_row<Width>, sums>(
            {h}, 0, tensors[1].template right_side<Width, sums>(),
            [&](std::size_t /*row*/, std::size_t vector) NNET_ALWAYS_INLINE {
                if constexpr (Form.sums_apart)
                    return hn::LoadU(float_tag{}, tensors[3].plain + vector * lane_count);
                else
                    return from_input(vector);
            },
            finish);
    }

    NNET_ALWAYS_INLINE void project([[maybe_unused]] const float* result,
                                    [[maybe_unused]] std::size_t frame) const {
        if constexpr (Form.projects)
            product_kernel<lone_row<cells>, Width, Tensor>{{result}, {y.row(frame)}, tensors[3], {}}
                .template run<1>(1);
    }

    NNET_ALWAYS_INLINE void step(const vector_row<sums>& from_input, const float* h,
                                 vector_row<cells>& memory, std::size_t frame) const {
        vector_row<sums> with_past; // NOLINT(*-member-init): set below
        sum_past(
            h, [&](std::size_t vector) NNET_ALWAYS_INLINE { return from_input[vector]; },
            [&](std::size_t /*row*/, std::size_t vector, float_vector sum)
                NNET_ALWAYS_INLINE { with_past[vector] = sum; });
        // NOLINTNEXTLINE(*-member-init): set below
        alignas(sizeof(float_vector)) std::array<float, fixed_rows<cells>::stride>
            before_projection;
        const fixed_rows<cells> result{Form.projects ? before_projection.data() : y.row(frame)};
        constexpr std::size_t groups = divide_up(vectors_for(cells), most_together);
        unroll<groups>([&](auto group) NNET_ALWAYS_INLINE {
            constexpr std::size_t first = group() * vectors_for(cells) / groups;
            constexpr std::size_t end = (group() + 1) * vectors_for(cells) / groups;
            gates<first>(std::make_index_sequence<end - first>{},
                         Form.sums_apart ? from_input : with_past, with_past, memory, result);
        });
        project(result.first, frame);
    }

    /// Half of a 512-bit vector is quicker than the whole.
    template <std::size_t Vector>
    using tag_of =
        std::conditional_t<lane_count == 16 && cells - Vector * lane_count <= 8 && (Form.gates > 1),
                           hn::CappedTag<float, 8>, float_tag>;

    /// The cells of some vectors, from vector `First` on.
    template <std::size_t First, std::size_t... Next>
    NNET_ALWAYS_INLINE void gates(std::index_sequence<Next...> /*vectors*/,
                                  const vector_row<sums>& own, const vector_row<sums>& past,
                                  vector_row<cells>& memory, fixed_rows<cells> result) const {
        using lanes = gate_lanes<tag_of<First + Next>...>;
        cursor<lanes> here{{First * lane_count, {}}};
        unroll<Form.gates>([&](auto gate) NNET_ALWAYS_INLINE {
            here.lanes.held[gate] = {{block_at<gate(), First + Next>(own)}...};
            here.lanes.held[cell_value::most_gates + gate] = {
                {block_at<gate(), First + Next>(past)}...};
        });
        here.lanes.held.back() = {{block_at<0, First + Next>(memory)}...};
        program(here);
        ((memory[First + Next] = widened(at<Next>(cell_value::next_memory(here)))), ...);
        (result.store(0, First + Next, widened(at<Next>(expr::result(here)))), ...);
    }

    /// One vector of a block of a row that has a column for each cell.
    template <std::size_t Block, std::size_t Vector>
    NNET_ALWAYS_INLINE static hn::Vec<tag_of<Vector>> block_at(const auto& row) {
        constexpr std::size_t first = Vector * lane_count;
        const float_vector whole =
            vector_at<Block * cells + first, std::min(cells - first, lane_count)>(
                [&](std::size_t index) NNET_ALWAYS_INLINE { return row[index]; });
        if constexpr (hn::MaxLanes(tag_of<Vector>{}) < lane_count)
            return LowerHalf(tag_of<Vector>{}, whole);
        else
            return whole;
    }

    template <class Vector>
    NNET_ALWAYS_INLINE static float_vector widened(Vector value) {
        if constexpr (sizeof(Vector) < sizeof(float_vector))
            return ZeroExtendVector(float_tag{}, value);
        else
            return value;
    }
};

} // namespace nnet::detail::inline NNET_ISA
