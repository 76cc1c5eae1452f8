// Finds an entry of a fixed table by one of its fields.
#pragma once

namespace nnet::detail {

/// The first entry whose `field` equals `key`, or null.
template <class Table, class Field, class Key>
constexpr const typename Table::value_type* entry_with(const Table& table, Field field,
                                                       const Key& key) {
    for (const auto& entry : table)
        if (entry.*field == key) return &entry;
    return nullptr;
}

} // namespace nnet::detail
