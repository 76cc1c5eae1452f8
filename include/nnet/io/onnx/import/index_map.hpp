// A list of indices, which says where each element of a tensor lies. Reshapes, transposes and
// slices only compose such lists, so those that undo each other leave nothing behind.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/limits.hpp"

namespace nnet::detail::importing {

/// One of the nested loops that count through a list.
struct loop {
    std::size_t extent = 1;
    std::size_t stride = 0;

    friend bool operator==(loop, loop) = default;
};

/// The outermost first.
using loops = std::vector<loop>;
using indices = std::vector<std::uint32_t>;

/// It is held as the fewest loops that give it, and as a table only if none do. So equal lists
/// have equal members, and most work on them takes no time.
class index_map {
public:
    index_map() = default;

    explicit index_map(const loops& all, std::size_t offset = 0) : offset_{offset} {
        for (const loop next : all) {
            if (next.extent == 0) {
                offset_ = 0;
                loops_ = {{0, 0}};
                return;
            }
            if (next.extent == 1) continue;
            if (!loops_.empty() && loops_.back().stride == next.extent * next.stride)
                loops_.back() = {loops_.back().extent * next.extent, next.stride};
            else
                loops_.push_back(next);
        }
    }

    static index_map counting(std::size_t count, std::size_t first = 0, std::size_t step = 1) {
        return index_map{loops{{count, step}}, first};
    }

    static index_map listed(indices table) {
        if (table.empty()) return counting(0);
        if (const auto found = loops_in(table)) return index_map{*found, table[0]};
        index_map made;
        made.table_ = std::make_shared<const indices>(std::move(table));
        return made;
    }

    /// The list of `entry(0)` to `entry(count - 1)`.
    static index_map tabulated(std::size_t count, const auto& entry) {
        work_limit::spend(count);
        indices table(count);
        for (std::size_t i = 0; i < count; ++i) table[i] = static_cast<std::uint32_t>(entry(i));
        return listed(std::move(table));
    }

    [[nodiscard]] bool is_table() const { return table_ != nullptr; }
    [[nodiscard]] const loops& nest() const { return loops_; }

    [[nodiscard]] std::size_t size() const {
        std::size_t count = table_ ? table_->size() : 1;
        for (const loop one : loops_) count *= one.extent;
        return count;
    }

    [[nodiscard]] std::size_t operator[](std::size_t place) const {
        if (table_) return (*table_)[place];
        std::size_t index = offset_;
        for (std::size_t k = loops_.size(); k-- > 0; place /= loops_[k].extent)
            index += place % loops_[k].extent * loops_[k].stride;
        return index;
    }

    void for_each(auto&& visit) const { // NOLINT(*-missing-std-forward)
        if (table_) {
            for (const std::size_t index : *table_) visit(index);
            return;
        }
        const loop inner = loops_.empty() ? loop{} : loops_.back();
        for (std::size_t place = 0, end = size(); place < end; place += inner.extent)
            for (std::size_t k = 0, first = (*this)[place]; k < inner.extent; ++k)
                visit(first + k * inner.stride);
    }

    /// The least and the greatest entry.
    [[nodiscard]] std::pair<std::size_t, std::size_t> bounds() const {
        if (!table_) return {offset_, (*this)[size() - 1]};
        const auto [least, greatest] = std::ranges::minmax(*table_);
        return {least, greatest};
    }

    /// The entries at these places.
    [[nodiscard]] index_map at(const index_map& places) const {
        if (places.size() == 0) return places;
        if (places == counting(size())) return *this;
        if (!table_ && !places.table_)
            if (auto made = at_loops(places)) return std::move(*made);
        return tabulated(places.size(), [&](std::size_t i) { return (*this)[places[i]]; });
    }

    [[nodiscard]] index_map first(std::size_t count) const { return at(counting(count)); }

    [[nodiscard]] index_map less(std::size_t amount) const {
        if (!table_) return index_map{loops_, offset_ - amount};
        return tabulated(size(), [&](std::size_t i) { return (*this)[i] - amount; });
    }

    /// For each entry e, the entries of `inner` plus e `scale`.
    [[nodiscard]] index_map around(const index_map& inner, std::size_t scale = 1) const {
        if (const std::size_t count = inner.size(); table_ || inner.table_)
            return tabulated(size() * count, [&](std::size_t i) {
                return (*this)[i / count] * scale + inner[i % count];
            });
        loops all = loops_;
        for (loop& one : all) one.stride *= scale;
        all.insert(all.end(), inner.loops_.begin(), inner.loops_.end());
        return index_map{all, offset_ * scale + inner.offset_};
    }

    /// From the numbers of rows of this width, those of their elements.
    [[nodiscard]] index_map rows_of(std::size_t width) const {
        return around(counting(width), width);
    }

    /// Whether each block of `count` entries is the one before it plus `step`.
    [[nodiscard]] bool repeats(std::size_t count, std::size_t step) const {
        return size() % count == 0 &&
               *this == counting(size() / count, 0, step).around(first(count));
    }

    /// The places in the order of their entries. Of a permutation, that is its inverse.
    [[nodiscard]] index_map order() const {
        if (table_) {
            work_limit::spend(4 * size());
            indices places(size());
            std::iota(places.begin(), places.end(), 0U);
            std::ranges::sort(places, {},
                              [&](std::size_t i) { return std::pair{(*table_)[i], i}; });
            return listed(std::move(places));
        }
        std::vector<std::pair<std::size_t, loop>> by_stride;
        for (std::size_t span = size(); const loop one : loops_) {
            span /= std::max<std::size_t>(one.extent, 1);
            by_stride.push_back({one.stride, {one.extent, span}});
        }
        std::ranges::sort(by_stride, std::greater{},
                          [](const auto& one) { return std::pair{one.first, one.second.stride}; });
        loops all;
        for (const auto& [stride, one] : by_stride) all.push_back(one);
        return index_map{all};
    }

    friend bool operator==(const index_map& a, const index_map& b) {
        if (a.table_ && b.table_) return a.table_ == b.table_ || *a.table_ == *b.table_;
        return a.table_ == b.table_ && a.offset_ == b.offset_ && a.loops_ == b.loops_;
    }

private:
    static std::optional<loops> loops_in(const indices& table) {
        loops found;
        for (std::size_t span = 1; span < table.size(); span *= found.front().extent) {
            if (table[span] < table[0]) return std::nullopt;
            const std::size_t count = table.size() / span;
            loop next{1, table[span] - table[0]};
            while (next.extent < count &&
                   table[next.extent * span] == table[0] + next.extent * next.stride)
                ++next.extent;
            if (count % next.extent != 0) return std::nullopt;
            for (std::size_t i = 1; i < count; ++i)
                if (i % next.extent != 0 && table[i * span] != table[(i - 1) * span] + next.stride)
                    return std::nullopt;
            found.insert(found.begin(), next);
        }
        return found;
    }

    /// A place is a number with a digit for each loop. Nothing if counting through `places` would
    /// carry from one digit to the next other than in whole loops.
    [[nodiscard]] std::optional<index_map> at_loops(const index_map& places) const {
        std::vector<std::size_t> highest(loops_.size());
        for (std::size_t k = loops_.size(), rest = places.offset_; k-- > 0;
             rest /= loops_[k].extent)
            highest[k] = rest % loops_[k].extent;
        loops made;
        for (std::size_t n = places.loops_.size(); n-- > 0;) {
            auto [extent, step] = places.loops_[n];
            if (step == 0) made.push_back({std::exchange(extent, 1), 0});
            for (std::size_t k = loops_.size(); extent > 1 && k-- > 0;) {
                const loop digit = loops_[k];
                if (step % digit.extent == 0) {
                    step /= digit.extent;
                    continue;
                }
                const bool ends_here = (extent - 1) * step < digit.extent;
                if (!ends_here && digit.extent % step != 0) return std::nullopt;
                const std::size_t count = ends_here ? extent : digit.extent / step;
                highest[k] += (count - 1) * step;
                if (extent % count != 0 || highest[k] >= digit.extent) return std::nullopt;
                made.push_back({count, step * digit.stride});
                extent /= count;
                step = 1;
            }
        }
        std::ranges::reverse(made);
        return index_map{made, (*this)[places.offset_]};
    }

    std::size_t offset_ = 0;
    loops loops_;
    std::shared_ptr<const indices> table_;
};

} // namespace nnet::detail::importing
