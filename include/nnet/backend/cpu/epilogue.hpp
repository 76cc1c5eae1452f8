// Runs an element-wise program on a strip of finished sums, while they are still in L1.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <span>

#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/prefetch.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/expr/tree.hpp"

namespace nnet::detail::inline NNET_ISA {

/// A rectangle of a matrix.
struct block {
    std::size_t row = 0;
    std::size_t rows = 0;
    std::size_t column = 0;
    std::size_t columns = 0;
};

/// The matrices that an epilogue reads and writes.
class touched_views {
public:
    [[NNET_NOINLINE]] void note(matrix_view<const float> view) {
        for (const matrix_view<const float>& known : std::span{views_}.first(count_))
            if (known.data() == view.data()) return;
        if (view.data() != nullptr && count_ < views_.size()) views_[count_++] = view;
    }

    void prefetch(const block& place, prefetch_list& list) const {
        for (const matrix_view<const float>& view : std::span{views_}.first(count_))
            list.add({&view(place.row, place.column), place.rows, place.columns, view.stride()});
    }

private:
    std::array<matrix_view<const float>, prefetch_list::capacity - 2> views_;
    std::size_t count_ = 0;
};

/// Hides the program's type, so that the product's loops and tile kernels are compiled once, and
/// only the short loop below is compiled for each epilogue.
class strip_epilogue {
public:
    template <class Program>
    explicit strip_epilogue(const Program* program)
        : program_{program}, run_{&run<Program>}, list_views_{&list_views<Program>} {}

    /// The rows of `sums` are `panel_width` apart.
    void operator()(const float* sums, const block& place, bool crowded = false) const {
        run_(program_, {sums, panel_width, true, crowded}, place);
    }

    /// The values that a program finds in `expr::result`, from the first of its block on.
    struct results {
        const float* first;
        std::size_t stride;
        bool padded; ///< Whole vectors may be read at the end of a row.
        /// The rows of a column of the whole result would crowd into a few sets of the cache.
        bool crowded = false;
    };

    template <class Program>
    static void run(const void* erased, const results& given, const block& where) {
        // Copies that no store can alias, so that their fields stay in registers.
        // NOLINTBEGIN(misc-const-correctness): GCC leaves a constant in memory
        Program program = *static_cast<const Program*>(erased);
        results from = given;
        block place = where;
        // NOLINTEND(misc-const-correctness)
        const std::size_t first = place.column;
        const std::size_t end = place.row + place.rows;
        const auto run_at = [&](auto lanes, std::size_t row) NNET_ALWAYS_INLINE {
            cursor<decltype(lanes)> here{lanes, row};
            const float* const at =
                from.first + (row - place.row) * from.stride + (lanes.column - first);
            here.variables[0] = lanes.count == lane_count || from.padded
                                    ? hn::LoadU(float_tag{}, at)
                                    : load_first(at, lanes.count);
            program(here);
        };
        // A loop across each short row would cost as much as the program. So a strip is taken down
        // its rows, a cache line wide.
        constexpr std::size_t band = std::min(cache_line / sizeof(float), 2 * lane_count);
        if (from.padded && !from.crowded && place.columns % band == 0) {
            for (std::size_t column = first; column < first + place.columns; column += band) {
                for (std::size_t row = place.row; row < end; ++row) {
                    run_at(vector_team::lanes{{}, column}, row);
                    if constexpr (band > lane_count)
                        run_at(vector_team::lanes{{}, column + lane_count}, row);
                }
            }
            return;
        }
        const vector_team team{first, first + place.columns};
        for (std::size_t row = place.row; row < end; ++row)
            team.sweep([&](auto lanes) NNET_ALWAYS_INLINE { run_at(lanes, row); });
    }

    /// Only a large product asks, so a small one does not pay for the list.
    [[nodiscard]] touched_views views() const {
        touched_views all;
        list_views_(program_, all);
        return all;
    }

private:
    template <class Program>
    static void list_views(const void* erased, touched_views& all) {
        for_each_leaf(*static_cast<const Program*>(erased),
                      [&all]<class Leaf>([[maybe_unused]] const Leaf& leaf) {
                          if constexpr (std::same_as<Leaf, elements<float>> ||
                                        std::same_as<Leaf, destination<float>>)
                              all.note(leaf.view);
                      });
    }

    const void* program_;
    void (*run_)(const void* program, const results& given, const block& place);
    void (*list_views_)(const void* program, touched_views& all);
};

} // namespace nnet::detail::inline NNET_ISA
