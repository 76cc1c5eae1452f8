// The buffers that gather a batch from shuffled rows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/core/random.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/exec/pass_memory.hpp"

namespace nnet::detail {

/// The order of an epoch's rows.
class row_order {
public:
    std::size_t rows;
    random_key key;

    row_order(std::size_t count, random_key drawn) : rows{count}, key{drawn} {}

    /// The first call works it out, and must not overlap another.
    std::span<const std::size_t> on_host() {
        if (order_.size() != rows) order_ = random_order(rows, key);
        return order_;
    }

private:
    std::vector<std::size_t> order_;
};

/// Gathers each array where it lies, on the host or on a device. It keeps its memory from one
/// batch to the next, and what it returns is valid until the next call.
template <class Backend, class T = typename Backend::scalar>
class batch_gatherer {
public:
    template <class Batch>
    Batch operator()(pass_memory<Backend>& memory, const Batch& all, row_order& order,
                     std::size_t first, std::size_t count) {
        if constexpr (kernels::is_device) devices_.resize(memory.sites.size());
        std::size_t number = 0;
        return all.changed(*memory.graph, [&](auto array, std::size_t site) {
            return gather(array, request{&memory.sites[site].kernels(), site, number++, &order,
                                         first, count});
        });
    }

private:
    using kernels = kernels_type<Backend>;

    static constexpr std::size_t elements_per_task = 2048;

    struct request {
        kernels* owner;
        std::size_t site;
        std::size_t array; ///< Its number within a batch.
        row_order* order;
        std::size_t first;
        std::size_t count;
    };

    struct on_device {
        typename kernels::gatherer rows;
        std::pair<std::size_t, std::uint64_t> order; ///< The rows and the key that it has sorted.
    };

    static std::span<const std::size_t> host_order(const request& wanted) {
        return wanted.order->on_host().subspan(wanted.first, wanted.count);
    }

    template <class Element>
    Element* room(std::size_t array, std::size_t count) {
        if (dense_.size() <= array) dense_.resize(array + 1);
        if (dense_[array].size() < count * sizeof(Element))
            dense_[array] = aligned_buffer<std::byte>(count * sizeof(Element));
        return reinterpret_cast<Element*>(dense_[array].data());
    }

    template <class Element>
    matrix_view<const Element> gather(matrix_view<const Element> from, const request& wanted) {
        if constexpr (kernels::is_device) {
            if (wanted.owner->in_device_memory(from.data())) {
                on_device& site = devices_[wanted.site];
                const std::pair order{wanted.order->rows, wanted.order->key.bits};
                if (site.order != order)
                    site.rows.shuffle(wanted.owner->where(), wanted.order->rows, wanted.order->key);
                site.order = order;
                return site.rows.template gather<Element>(wanted.owner->stream(), from,
                                                          wanted.first, wanted.count, wanted.array);
            }
        }
        const matrix_view rows{room<Element>(wanted.array, wanted.count * from.columns()),
                               wanted.count, from.columns()};
        const auto order = host_order(wanted);
        if constexpr (kernels::is_device) {
            copy_rows(rows, from, order);
        } else {
            const std::size_t tasks = std::clamp<std::size_t>(rows.size() / elements_per_task, 1,
                                                              wanted.owner->threads());
            wanted.owner->share(tasks, [&](std::size_t task, std::size_t /*worker*/) {
                const std::size_t first = order.size() * task / tasks;
                const std::size_t count = order.size() * (task + 1) / tasks - first;
                copy_rows(rows.slice_rows(first, count), from, order.subspan(first, count));
            });
        }
        return rows;
    }

    /// The rows lie anywhere, so each is asked for some rows before it is copied.
    template <class Element>
    static void copy_rows(matrix_view<Element> to, matrix_view<const Element> from,
                          std::span<const std::size_t> order) {
        constexpr std::size_t ahead = 8;
        const std::size_t bytes = from.columns() * sizeof(Element);
        for (std::size_t i = 0; i < order.size(); ++i) {
            for (std::size_t byte = 0;
                 i + ahead < order.size() && byte < std::min(bytes, 4 * cache_line);
                 byte += cache_line)
                NNET_PREFETCH(&from(order[i + ahead], byte / sizeof(Element)), 3);
            std::memcpy(&to(i, 0), &from(order[i], 0), bytes);
        }
    }

    sparse_view<T> gather(sparse_view<T> from, const request& wanted) {
        if (sparse_.size() <= wanted.array) sparse_.resize(wanted.array + 1);
        sparse_matrix<T>& rows = sparse_[wanted.array];
        rows.clear();
        for (const std::size_t row : host_order(wanted)) rows.add_row(from.row(row));
        return rows.view();
    }

    lean_vector<aligned_buffer<std::byte>> dense_;
    std::vector<sparse_matrix<T>> sparse_;
    lean_vector<on_device> devices_;
};

} // namespace nnet::detail
