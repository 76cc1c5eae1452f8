// The leaves of expression trees: numbers, variables, views, targets and noise.
//
// A leaf that reads memory says through `fits` which shapes it can be evaluated over.
#pragma once

#include <cstddef>

#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/tree.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

struct constant : expr::operand<constant> {
    static constexpr unsigned features = feature::none;
    double value = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& /*here*/) const {
        return Lanes::broadcast(value);
    }
};

/// A constant that the type knows, so that derivatives can drop it.
template <int Value>
struct literal : expr::operand<literal<Value>> {
    static constexpr unsigned features = feature::none;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& /*here*/) const {
        return Lanes::broadcast(Value);
    }
};

template <std::size_t Index>
struct variable : expr::operand<variable<Index>> {
    static_assert(Index < variable_count, "nnet: variables are numbered from 0 to 3");
    static constexpr unsigned features = feature::by_column | feature::variable;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.variables[Index];
    }
};

template <std::size_t Index>
struct row_variable : expr::operand<row_variable<Index>> {
    static_assert(Index < row_variable_count, "nnet: row variables are numbered from 0 to 7");
    static constexpr unsigned features = feature::none;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return Lanes::broadcast(here.row_variables[Index]);
    }
};

struct column_index : expr::operand<column_index> {
    static constexpr unsigned features = feature::by_column;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.indices();
    }
};

template <class T>
struct elements : expr::operand<elements<T>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> view;

    [[nodiscard]] bool fits(shape whole) const { return view.shape() == whole; }

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.load(&view(here.row, 0));
    }
};

/// One row that stands for every row.
template <class T>
struct column_values : expr::operand<column_values<T>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> view;

    [[nodiscard]] bool fits(shape whole) const { return view.shape() == shape{1, whole.columns}; }

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return here.lanes.load(view.data());
    }
};

/// A term that may be absent: a matrix, or with a `row_step` of 0, one row that stands for every
/// row. So one kernel serves with a bias and without, and both to assign and to add.
template <class T>
struct addend : expr::operand<addend<T>> {
    static constexpr unsigned features = feature::by_column;
    matrix_view<const T> view;
    std::size_t row_step = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        if (view.data() == nullptr) return Lanes::broadcast(-0.0); // which changes no number
        return here.lanes.load(view.data() + here.row * row_step);
    }
};

template <class T>
addend<T> row_addend(matrix_view<const T> row) {
    return {{}, row};
}

/// What a matrix holds, if a term is to be added to it, and else nothing.
template <class T>
addend<T> sum_so_far(matrix_view<T> sum, bool adds) {
    return {{}, adds ? sum : matrix_view<T>{}, sum.stride()};
}

/// One column that stands for every column. With a mutable `T` it can be assigned to.
template <class T>
struct row_values : expr::operand<row_values<T>> {
    static constexpr unsigned features = feature::none;
    matrix_view<T> view;

    [[nodiscard]] bool fits(shape whole) const { return view.shape() == shape{whole.rows, 1}; }

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return Lanes::broadcast(view(here.row, 0));
    }
};

/// Row weights that may be absent, and are then 1.
template <class T>
struct row_weights : expr::operand<row_weights<T>> {
    static constexpr unsigned features = feature::none;
    const T* data = nullptr;
    std::size_t step = 1; ///< 0 gives every row the first.

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return Lanes::broadcast(data == nullptr ? T{1} : data[here.row * step]);
    }
};

/// `value` in column `id`, and 0 in the others. Ids are compared as floats, hence `max_classes`.
template <class Lanes, class Id, class Value>
NNET_KERNEL_INLINE auto spike(const Lanes& lanes, Id id, Value value) {
    return Lanes::apply(op::where{},
                        Lanes::apply(op::equal{}, lanes.indices(), Lanes::broadcast(id)),
                        Lanes::broadcast(value), Lanes::broadcast(0));
}

inline constexpr std::size_t max_classes = std::size_t{1} << 24U;

template <class Label>
struct one_hot : expr::operand<one_hot<Label>> {
    static constexpr unsigned features = feature::by_column;
    row_values<const Label> labels;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        return spike(here.lanes, labels.view(here.row, 0), 1);
    }
};

template <class T>
struct sparse_elements : expr::operand<sparse_elements<T>> {
    static constexpr unsigned features = feature::by_column;
    const std::size_t* offsets = nullptr;
    const sparse_entry<T>* entries = nullptr;
    std::size_t first_entry = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        auto sum = Lanes::broadcast(0);
        for (std::size_t i = offsets[here.row] - first_entry;
             i < offsets[here.row + 1] - first_entry; ++i)
            sum = Lanes::apply(op::add{}, sum, spike(here.lanes, entries[i].id, entries[i].value));
        return sum;
    }
};

/// A tree that knows its columns by number, seen from its column `first` on.
template <class Tree>
struct shifted : expr::operand<shifted<Tree>> {
    static constexpr unsigned features = feature::by_column;

    pack<Tree, std::size_t> parts; ///< The tree, and `first`.

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        cursor<Lanes> there{here.lanes, here.row};
        there.lanes.column += at<1>(parts);
        return at<0>(parts)(there);
    }
};

/// Uniform in [0, 1), and the same whenever it is evaluated at the same place, so backward needs
/// no stored mask. `first_row` places a tile of rows in its batch.
struct noise : expr::operand<noise> {
    static constexpr unsigned features = feature::by_column;
    random_key key;
    std::size_t first_row = 0;
    const void* given = nullptr; ///< If not null, the values instead, in the backend's scalars.
    std::size_t given_stride = 0;

    template <class Lanes>
    NNET_KERNEL_INLINE auto operator()(const cursor<Lanes>& here) const {
        if (given != nullptr)
            return here.lanes.load(static_cast<const typename Lanes::scalar*>(given) +
                                   here.row * given_stride);
        return Lanes::apply(op::multiply{}, here.lanes.random_bits(key[first_row + here.row]),
                            Lanes::broadcast(0x1p-24));
    }
};

} // namespace nnet::detail
NNET_END_SHARED_CODE
