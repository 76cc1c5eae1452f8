// A batch of examples: the input, and the targets of each head.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "nnet/core/pack.hpp"
#include "nnet/exec/loss_binding.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/inputs.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/loss/per_head.hpp"
#include "nnet/loss/target_checks.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet::detail {

/// `Heads` is a pack of `head_rows`.
template <class T, class Heads>
struct batch {
    inputs<T> input;
    Heads heads;
    std::array<bool, Heads::count> on{}; ///< The arrays of a head that is off are never looked at.
    row_info<T> streams = {};            ///< How the rows form streams. The weights are the heads'.
    const batch* more = nullptr; ///< The next batch of sequences that the same step accumulates.

    [[nodiscard]] std::size_t rows() const { return input.rows(); }

    [[nodiscard]] std::size_t rows_of(const head_info& head) const {
        return head.per_sequence && rows() > 0 ? streams.streams : rows();
    }

    /// The same batch, with `change(array, site)` for each of its arrays, in a fixed order.
    [[nodiscard]] auto changed(const graph& network, const auto& change) const {
        return changed(network, change, std::make_index_sequence<Heads::count>{});
    }

    /// At most `count` rows, from `first` on.
    [[nodiscard]] batch slice(const graph& network, std::size_t first, std::size_t count) const {
        if (first == 0 && count >= rows()) return *this;
        count = std::min(count, rows() - first);
        return changed(network, [=](auto array, std::size_t /*site*/) {
            return array.slice_rows(first, count);
        });
    }

    void check_sizes(const graph& network) const {
        check_input(network, input);
        for_each_index<Heads::count>([&](auto head) {
            if (!on[head]) return;
            check_in_head(head, Heads::count,
                          [&] { detail::check_sizes(at<head>(heads), form_of(network, head)); });
        });
    }

    /// Calls `visit(ids, site)` for all tokens and labels.
    void for_each_ids(const graph& network, const auto& visit) const {
        detail::for_each_ids(network, input, [&](const auto& ids) { visit(ids, std::size_t{0}); });
        for_each_index<Heads::count>([&](auto head) {
            if (!on[head]) return;
            check_in_head(head, Heads::count, [&] {
                detail::for_each_ids(
                    at<head>(heads).targets, form_of(network, head),
                    [&](const auto& ids) { visit(ids, network.site_of_head(head)); });
            });
        });
    }

private:
    [[nodiscard]] output_form form_of(const graph& network, std::size_t head) const {
        return form_of_head(network, head, rows_of(network.heads[head]));
    }

    template <std::size_t... Head>
    [[nodiscard]] auto changed(const graph& network, const auto& change,
                               std::index_sequence<Head...> /*all*/) const {
        const auto at_site = [&change](std::size_t site) {
            return [&change, site](auto array) { return change(array, site); };
        };
        const auto change_head = [&](std::size_t head, const auto& rows) {
            using changed_rows = decltype(with_arrays(rows, at_site(0)));
            return on[head] ? with_arrays(rows, at_site(network.site_of_head(head)))
                            : changed_rows{};
        };
        using changed_heads = pack<decltype(change_head(Head, at<Head>(heads)))...>;
        return batch<T, changed_heads>{
            with_arrays(input, at_site(0)), {{change_head(Head, at<Head>(heads))}...}, on, streams};
    }
};

/// For a network with sequence layers, `info` has been checked and gives the number of streams.
template <class Loss, class T>
auto make_batch(const graph& network, const flags& heads_on, const inputs<T>& input,
                const auto& targets, const row_info<T>& info) {
    const auto heads =
        rows_of_heads<Loss>(targets, network.over_time ? row_info<T>{info.weights} : info);
    batch<T, std::remove_const_t<decltype(heads)>> rows{input, heads, {}, info};
    for (std::size_t head = 0; head < rows.on.size(); ++head) rows.on[head] = heads_on[head] != 0;
    for_each_index<head_losses<Loss>::count>([&](auto head) {
        const head_info& own = network.heads[head];
        stand_upright(at<head>(rows.heads), {rows.rows_of(own), own.width});
    });
    rows.check_sizes(network);
    return rows;
}

} // namespace nnet::detail
