// Finds learnt, sinusoidal and rotary positions in constants that differ from frame to frame.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "nnet/io/onnx/import/pointwise.hpp"
#include "nnet/io/onnx/import/rules/linear_forms.hpp"

namespace nnet::detail::importing {

/// The angles p base^(-pair / pairs), for the frame p.
struct wave_angles {
    std::size_t base = 10000;
    double pairs = 1;

    /// From the sine of the last pair at frame 1, to four digits.
    static wave_angles with(double sine, std::size_t last_pair, double pairs) {
        const double base =
            last_pair == 0 ? 0 : std::pow(std::asin(sine), -pairs / static_cast<double>(last_pair));
        if (!is_finite(base) || base < 2 || base > 1e12) return {.pairs = pairs};
        const double unit = std::pow(10, std::max(std::floor(std::log10(base)) - 3, 0.0));
        return {static_cast<std::size_t>(std::round(base / unit) * unit), pairs};
    }

    /// Within what an angle loses as a float.
    [[nodiscard]] bool gives(double found, bool is_cosine, std::size_t frame,
                             std::size_t pair) const {
        const double angle =
            static_cast<double>(frame) *
            std::pow(static_cast<double>(base), -static_cast<double>(pair) / pairs);
        return is_near(found, is_cosine ? std::cos(angle) : std::sin(angle), 1e-6 + 2e-6 * angle);
    }
};

/// A sum with a constant that has a row for each pixel.
inline bool find_positions(layer_graph& g, std::size_t id) {
    const auto sides = operands_of(g, id, "sum", {"constant"});
    if (!sides) return false;
    const tensor table = g[sides->first].tensors.at("value");
    const std::size_t frames = table.shape[0];
    const std::size_t width = table.shape[1];
    if (frames == 1 || g[sides->second].pixels() != frames || !is_all_finite(table)) return false;
    const std::size_t last = (width - 1) / 2;
    const auto angles =
        wave_angles::with(table[width + 2 * last], last, static_cast<double>(width) / 2);
    std::size_t same = 0;
    while (same < table.size() &&
           angles.gives(table[same], same % width % 2 == 1, same / width, same % width / 2))
        ++same;
    if (same == table.size())
        g.replace(id, {"sinusoidal_positions", {sides->second}, {}, {angles.base}});
    else
        g.replace(id, {"learnt_positions", {sides->second}, {}, {frames}, {}, {{"weight", table}}});
    return true;
}

/// Queries or keys from before they were turned.
struct unturned {
    std::vector<terms> columns; ///< With the pairs half a head apart, as nnet has them.
    std::size_t base = 0;       ///< 0 if they were not turned.
    bool interleaved = false;

    /// The first frame is not turned, so a column's factor there tells its own term from its
    /// partner's.
    static std::optional<unturned> of(const std::vector<terms>& turned, std::size_t head_width) {
        const auto varies = [](const terms& all) {
            return std::ranges::any_of(all, [](const term& one) { return one.factors.size() > 1; });
        };
        if (std::ranges::none_of(turned, varies)) return unturned{turned};
        if (head_width % 2 != 0 ||
            std::ranges::any_of(turned, [](const terms& all) { return all.size() != 2; }))
            return std::nullopt;
        const auto in_halves = in_pairs(turned, head_width / 2, false);
        return in_halves ? in_halves : in_pairs(turned, head_width / 2, true);
    }

private:
    static const term& own(const terms& both) { return both[both[0].at(0) == 0 ? 1 : 0]; }
    static const term& partner(const terms& both) { return both[both[0].at(0) == 0 ? 0 : 1]; }

    static std::optional<unturned> in_pairs(const std::vector<terms>& turned, std::size_t half,
                                            bool interleaved) {
        const auto column_of = [&](std::size_t place) {
            const std::size_t within = place % (2 * half);
            return turned[interleaved ? place - within + within % half * 2 + within / half : place];
        };
        const terms last = column_of(2 * half - 1);
        const auto angles = wave_angles::with(partner(last).at(1) / own(column_of(half - 1)).at(0),
                                              half - 1, static_cast<double>(half));
        unturned made{{}, angles.base, interleaved};
        for (std::size_t place = 0; place < turned.size(); ++place) {
            const bool is_second = place / half % 2 == 1;
            const terms both = column_of(place);
            const term other = own(column_of(is_second ? place - half : place + half));
            if (partner(both).value != other.value || partner(both).column != other.column)
                return std::nullopt;
            const std::size_t frames = std::max(both[0].factors.size(), both[1].factors.size());
            work_limit::spend(frames);
            for (std::size_t frame = 0; frame < std::max<std::size_t>(frames, 2); ++frame)
                if (!angles.gives(own(both).at(frame) / own(both).at(0), true, frame,
                                  place % half) ||
                    !angles.gives(partner(both).at(frame) /
                                      (is_second ? other.at(0) : -other.at(0)),
                                  false, frame, place % half))
                    return std::nullopt;
            made.columns.push_back({{own(both).value, own(both).column, {own(both).at(0)}}});
        }
        return made;
    }
};

} // namespace nnet::detail::importing
