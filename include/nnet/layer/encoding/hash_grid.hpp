// The multi-resolution hash grid (Müller, Evans, Schied and Keller, 2022).
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/expr/leaves.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet {

struct grid_options {
    std::size_t levels = 16;
    std::size_t features = 2;                    ///< Of each entry.
    std::size_t entries = std::size_t{1} << 15U; ///< The most of one level: a power of 2.
    std::size_t cells = 16;                      ///< Along each side of the coarsest level.
    double growth = 1.26;                        ///< From one level to the next.
    /// Interpolates by smoothstep, so that the gradient by the input is continuous.
    bool smooth = false;
};

namespace detail {

/// A grid's sizes are its dimensions and then its options, with the growth in millionths and the
/// interpolation as its degree.
inline constexpr std::size_t grid_size_count = 7;
inline constexpr double growth_unit = 1e6;

constexpr std::array<std::size_t, grid_size_count> grid_sizes(std::size_t dimensions,
                                                              const grid_options& given) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is positive, and lround is not constexpr
    const auto growth = static_cast<std::size_t>(given.growth * growth_unit + 0.5);
    return {dimensions,  given.levels, given.features,        given.entries,
            given.cells, growth,       given.smooth ? 3U : 1U};
}

constexpr grid_options grid_options_in(layer_sizes sizes) {
    return {sizes[1],     sizes[2], sizes[3], sizes[4], static_cast<double>(sizes[5]) / growth_unit,
            sizes[6] == 3};
}

/// All of a grid but its kernels.
struct grid_layer {
    static constexpr std::string_view name = "hash_grid";
    static constexpr std::size_t most_levels = 32;
    static constexpr std::size_t most_features = 8;
    static constexpr double most_cells = 1U << 20U;

    static constexpr std::size_t input_width(layer_sizes given) { return given[0]; }

    static constexpr std::size_t output_width(std::size_t /*input*/, layer_sizes given) {
        return given.size() == grid_size_count ? given[1] * given[2] : 1;
    }

    static std::array<parameter, 1> parameters(layer_widths /*widths*/, layer_sizes given) {
        const matrix<float> levels = constants(given);
        const auto last = levels.row(levels.rows() - 1);
        const auto rows = static_cast<std::size_t>(last[1]) + static_cast<std::size_t>(last[2]);
        // Kernels over rows as short as an entry would waste their vectors, so it is one long row.
        return {{{"weight",
                  parameter_role::table,
                  {1, rows * given[2]},
                  {.spread = 1e-4F},
                  dimensions{rows, given[2]}}}};
    }

    /// For each level: its cells, its first row in the table, its rows, and whether it is hashed.
    static matrix<float> constants(layer_sizes given) {
        const grid_options options = checked(given);
        matrix<float> levels(options.levels, 4);
        double first = 0;
        for (std::size_t level = 0; level < options.levels; ++level) {
            // The margin keeps a whole number from being rounded down.
            const double cells =
                std::floor(static_cast<double>(options.cells) *
                               std::pow(options.growth, static_cast<double>(level)) +
                           1e-6);
            if (cells > most_cells)
                fail("expected at most ", static_cast<std::size_t>(most_cells),
                     " cells along a side, but level ", level, " has ", cells);
            double corners = 1;
            for (std::size_t axis = 0; axis < given[0]; ++axis) corners *= cells + 1;
            const double entries = std::min(corners, static_cast<double>(options.entries));
            for (std::size_t k = 0;
                 const double value : {cells, first, entries, corners > entries ? 1.0 : 0.0})
                levels(level, k++) = static_cast<float>(value);
            first += entries;
        }
        if (first > max_classes)
            fail("expected at most ", max_classes, " entries on all the levels, found ",
                 static_cast<std::size_t>(first));
        return levels;
    }

private:
    static grid_options checked(layer_sizes given) {
        if (given.size() != grid_size_count)
            fail("expected ", grid_size_count, " sizes, found ", given.size());
        const grid_options options = grid_options_in(given);
        const auto check = [](const char* what, std::size_t count, std::size_t most) {
            if (count == 0 || count > most)
                fail("expected 1 to ", most, ' ', what, ", found ", count);
        };
        check("dimensions", given[0], 4);
        check("levels", options.levels, most_levels);
        check("features", options.features, most_features);
        check("cells", options.cells, static_cast<std::size_t>(most_cells));
        if (!std::has_single_bit(options.entries))
            fail("expected entries that are a power of 2, found ", options.entries);
        if (given[6] != 1 && !options.smooth) fail("expected a degree of 1 or 3, found ", given[6]);
        if (options.growth < 1) fail("expected a growth of at least 1, found ", options.growth);
        return options;
    }
};

/// A grid of a file, which can be described but not run.
struct any_hash_grid : grid_layer {
    static constexpr std::array sizes{dynamic};

    static void emit(auto& ops) { add_grid<1, 1, false>(ops); }
};

} // namespace detail

/// Gives a point of the unit cube `features` learnt numbers from each of `levels` grids, side by
/// side. Each is interpolated between the corners of the point's cell. A level with more corners
/// than `entries` shares them by a hash. The table starts uniform in +-0.0001.
template <std::size_t Dimensions, grid_options Options = grid_options{}>
struct hash_grid : detail::grid_layer {
    static_assert(Dimensions >= 1 && Dimensions <= 4, "nnet: a hash grid has 1 to 4 dimensions");
    static_assert(Options.features >= 1 && Options.features <= most_features,
                  "nnet: a hash grid has 1 to 8 features");
    static_assert(Options.growth >= 1 && Options.growth <= 1000,
                  "nnet: a hash grid's growth is from 1 to 1000");

    static constexpr std::array sizes = detail::grid_sizes(Dimensions, Options);

    static void emit(auto& ops) { add_grid<Dimensions, Options.features, Options.smooth>(ops); }
};

} // namespace nnet
