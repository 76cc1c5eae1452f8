// Losses and targets for several heads: a `std::tuple` or a `std::array` with one for each.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/loss/target_checks.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet::detail {

/// A network's losses. One that is not a tuple is that of the only head.
template <class Loss>
struct head_losses {
    static constexpr bool several = false;
    static constexpr std::size_t count = 1;
    static constexpr std::array classifies{classifying_loss<unscaled_loss<Loss>>};

    /// Of a loss or of targets, that of one head.
    template <std::size_t Head>
    static const auto& of(const auto& only) {
        return only;
    }
};

template <class Loss>
    requires requires { typename std::tuple_size<Loss>::type; }
struct head_losses<Loss> {
    static constexpr bool several = true;
    static constexpr std::size_t count = std::tuple_size_v<Loss>;
    static constexpr auto classifies = []<std::size_t... Head>(std::index_sequence<Head...>) {
        return std::array{classifying_loss<unscaled_loss<std::tuple_element_t<Head, Loss>>>...};
    }(std::make_index_sequence<count>{});

    template <std::size_t Head, class List>
    static const auto& of(const List& list) {
        static_assert(
            requires {
                requires std::tuple_size<List> {}
                () == count;
            }, "nnet: pass the targets of each head in one tuple: std::tie(a, b)");
        return std::get<Head>(list);
    }
};

/// What has statistics of its own: each head, or else each term of a loss formula.
template <class Loss>
struct reported_losses : head_losses<Loss> {};

template <class Loss, std::size_t Head>
using head_loss = unscaled_loss<std::remove_cvref_t<decltype(head_losses<Loss>::template of<Head>(
    std::declval<const Loss&>()))>>;

/// The `head_rows` of each head.
template <class Loss, class T>
auto rows_of_heads(const auto& targets, const row_info<T>& info) {
    return [&]<std::size_t... Head>(std::index_sequence<Head...>) {
        return make_pack(as_head_rows(head_losses<Loss>::template of<Head>(targets), info)...);
    }(std::make_index_sequence<head_losses<Loss>::count>{});
}

/// Runs a check, and names the head in its complaint if there are several.
void check_in_head(std::size_t head, std::size_t head_count, const auto& check) {
    try {
        check();
    } catch (const argument_error& fault) {
        if (head_count == 1) throw;
        fail("head ", head, ": ", fault.what());
    }
}

} // namespace nnet::detail
