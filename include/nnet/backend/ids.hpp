// Checks that labels and tokens are in range, wherever they lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/leaves.hpp"

NNET_BEGIN_SHARED_CODE
namespace nnet::detail {

/// From 0 up to `limit`, or -1, which stands for no label and for the null token.
template <class Id>
NNET_KERNEL_INLINE bool in_range(Id id, std::size_t limit) {
    if constexpr (std::is_signed_v<Id>)
        if (id < 0) return id == -1;
    return static_cast<std::uint64_t>(id) < limit && static_cast<std::uint64_t>(id) < max_classes;
}

enum class id_use : std::uint8_t { label, token, sparse_id };

/// Columns of ids with one limit. They start at the column `first` of what the user gave.
template <class Id>
struct id_columns {
    matrix_view<const Id> ids;
    std::size_t limit = 0;
    id_use use = id_use::label;
    std::size_t first = 0;
};

template <class Id>
[[noreturn]] void refuse_id(id_use use, Id id, shape place, std::size_t limit) {
    if (use == id_use::token)
        fail("input: row ", place.rows, " has the token ", +id, " in column ", place.columns,
             ", but the table has ", limit, " rows, so expected 0 to ", limit - 1,
             ", or -1 for none");
    const std::string found = text("targets: row ", place.rows, " has the ",
                                   use == id_use::label ? "label " : "id ", +id);
    if (std::cmp_greater_equal(+id, 0) && std::cmp_less(+id, limit))
        fail(found, ", but the limit is ", max_classes - 1);
    fail(found,
         place.columns > 0 ? text(" in column ", place.columns, ", but its block has ")
                           : ", but the output has ",
         limit, " columns, so expected 0 to ", limit - 1,
         use == id_use::label ? ", or -1 for none" : "");
}

/// For ids on a device, it waits.
template <class Kernels, class Id>
void check_ids([[maybe_unused]] const Kernels& kernels, const id_columns<Id>& given) {
    const auto check_row = [&](std::size_t row, std::span<const Id> ids) {
        for (std::size_t column = 0; column < ids.size(); ++column)
            if (!in_range(ids[column], given.limit))
                refuse_id(given.use, ids[column], {row, given.first + column}, given.limit);
    };
    if constexpr (Kernels::is_device) {
        if (kernels.in_device_memory(given.ids.data())) {
            if (const auto bad = kernels.find_bad_row(given.ids, given.limit))
                check_row(bad->first, bad->second);
            return;
        }
    }
    for (std::size_t row = 0; row < given.ids.rows(); ++row)
        check_row(row, {&given.ids(row, 0), given.ids.columns()});
}

} // namespace nnet::detail
NNET_END_SHARED_CODE
