// Reading rows of a table by id, and the parts of the primitive that writes them back.
//
// `scatter(ids, table, term, epilogue)` is the reverse of a lookup. For each distinct id among
// `ids` it adds up `term(lanes, row, position)` over the places that hold the id, in their order,
// and hands the sum to `epilogue` as `expr::result`, in the table's row of that id. Other rows are
// not visited, so its cost does not depend on the table's size.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

inline constexpr std::uint64_t no_row = ~std::uint64_t{0};

/// Any id outside the table stands for no row, so that not even a refused step reads out of bounds.
template <class Id>
NNET_KERNEL_INLINE std::uint64_t row_of(Id id, std::size_t rows) {
    const auto row = static_cast<std::uint64_t>(static_cast<std::int64_t>(id));
    return row < rows ? row : no_row;
}

/// In each row, the table's row of that row's id, or zeros.
template <class T, class Id = T>
struct table_rows : expr::operand<table_rows<T, Id>> {
    static constexpr unsigned features = feature::by_column;

    matrix_view<const T> table;
    matrix_view<const Id> ids;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        const std::uint64_t row = row_of(ids(here.row, 0), table.rows());
        return row == no_row ? Lanes::broadcast(0)
                             : here.lanes.load(&table(static_cast<std::size_t>(row), 0));
    }
};

/// A term of `scatter`: each position of a row has its own block of `width` columns.
template <class T>
struct position_blocks {
    matrix_view<const T> blocks;
    std::size_t width = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const Lanes& lanes, std::size_t row,
                                       std::size_t position) const {
        return lanes.load(&blocks(row, position * width));
    }
};

/// A term of `scatter`: the positions of a row share one vector, and each has a factor for it.
template <class T>
struct position_multiples {
    matrix_view<const T> vectors;
    matrix_view<const T> factors;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const Lanes& lanes, std::size_t row,
                                       std::size_t position) const {
        return Lanes::apply(op::multiply{}, lanes.load(&vectors(row, 0)),
                            Lanes::broadcast(factors(row, position)));
    }
};

/// The places of a matrix of ids as keys, which sort by id and then by place.
struct place_keys {
    const std::uint64_t* sorted = nullptr;
    std::size_t count = 0;
    std::size_t position_bits = 0; ///< A place is a row and a position, parted without a division.

    static constexpr unsigned place_bits = 39;

    static place_keys for_ids(shape ids) {
        return {.position_bits = static_cast<std::size_t>(std::bit_width(ids.columns - 1))};
    }

    /// Places with no row of the table come last.
    [[nodiscard]] NNET_KERNEL_INLINE std::uint64_t key(std::uint64_t table_row, std::size_t row,
                                                       std::size_t position) const {
        return table_row << place_bits | row << position_bits | position;
    }

    NNET_KERNEL_INLINE static bool has_row(std::uint64_t key) {
        return key >> place_bits != no_row >> place_bits;
    }

    [[nodiscard]] NNET_KERNEL_INLINE std::size_t row(std::size_t index) const {
        return static_cast<std::size_t>(sorted[index] >> place_bits);
    }

    [[nodiscard]] NNET_KERNEL_INLINE bool starts_row(std::size_t index) const {
        return has_row(sorted[index]) && (index == 0 || row(index - 1) != row(index));
    }

    /// Adds up the terms of the row that starts at `first`, and runs the epilogue.
    template <class Lanes, class Term, class Epilogue>
    NNET_KERNEL_INLINE void finish_row(std::size_t first, const Lanes& lanes, const Term& term,
                                       const Epilogue& epilogue) const {
        cursor<Lanes> here{lanes, row(first)};
        auto sum = Lanes::broadcast(0);
        for (std::size_t index = first; index < count && row(index) == here.row; ++index) {
            const auto place = static_cast<std::size_t>(low(sorted[index], place_bits));
            sum = Lanes::apply(op::add{}, sum,
                               term(lanes, place >> position_bits,
                                    static_cast<std::size_t>(low(place, position_bits))));
        }
        here.variables[0] = sum;
        epilogue(here);
    }

private:
    NNET_KERNEL_INLINE static std::uint64_t low(std::uint64_t value, std::size_t bits) {
        return value & ((std::uint64_t{1} << bits) - 1);
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
