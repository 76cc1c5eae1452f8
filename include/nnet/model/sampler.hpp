// Draws the next token from a language model's outputs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <ranges>
#include <span>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/core/random.hpp"

namespace nnet {

/// They apply in this order.
struct sampling_options {
    double temperature = 1; ///< It divides the logits. At 0, the first likeliest token is taken.
    std::size_t top_k = 0;  ///< Above 0, only so many of the likeliest tokens stay.
    double top_p = 1;       ///< Only the fewest likeliest tokens that have this probability stay.
};

inline constexpr sampling_options greedy{.temperature = 0};

/// A value: a copy draws what its original would. It allocates only for a longer row than any
/// before.
class sampler {
public:
    explicit sampler(seed origin, const sampling_options& options = {})
        : key_{detail::key_for(origin, detail::random_use::samples)}, options_{options} {
        detail::check_not_negative("sampler", "temperature", options.temperature);
        if (detail::is_nan(options.top_p) || options.top_p <= 0 || options.top_p > 1)
            detail::refuse_option("sampler", "a ", "top_p", " above 0 and at most 1",
                                  options.top_p);
    }

    /// From one row on the host, of logits or of log-probabilities. -infinity rules a token out.
    std::int32_t from_logits(const std::ranges::contiguous_range auto& row) {
        return draw(
            std::span{row},
            [](std::size_t token, double logit) {
                if (detail::is_finite(logit)) return true;
                if (detail::is_nan(logit) || !std::signbit(logit)) refuse_value(token, logit);
                return false;
            },
            [](double logit) { return logit; });
    }

    /// From one row of a softmax. It need not sum to 1.
    std::int32_t from_probabilities(const std::ranges::contiguous_range auto& row) {
        return draw(
            std::span{row},
            [](std::size_t token, double share) {
                if (!detail::is_finite(share)) refuse_value(token, share);
                if (share < 0)
                    detail::fail("sampler: token ", token, " has the probability ", share,
                                 "; for logits, call from_logits");
                return share > 0;
            },
            [](double share) { return std::log(share); });
    }

private:
    struct candidate {
        double weight; ///< At first, its logit.
        std::int32_t token;

        /// The likelier comes first.
        friend bool operator<(const candidate& a, const candidate& b) {
            return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
        }
    };

    [[noreturn]] static void refuse_value(std::size_t token, double value) {
        detail::fail<non_finite_error>("sampler: the output for token ", token, " is ",
                                       detail::non_finite_name(value));
    }

    template <class Row>
    std::int32_t draw(Row row, const auto& is_possible, const auto& logit_of) {
        candidates_.clear();
        candidates_.reserve(row.size());
        for (std::size_t token = 0; token < row.size(); ++token)
            if (const auto value = static_cast<double>(row[token]); is_possible(token, value))
                candidates_.push_back({logit_of(value), static_cast<std::int32_t>(token)});
        if (candidates_.empty())
            detail::fail("sampler: none of the ", row.size(), " tokens is possible");
        return choose();
    }

    std::int32_t choose() {
        const candidate best = std::ranges::min(candidates_, std::less{});
        if (options_.temperature == 0) return best.token;
        std::span kept{candidates_};
        if (options_.top_k > 0 && options_.top_k < kept.size())
            kept = sort_first(kept, options_.top_k);
        double total = 0;
        for (candidate& each : kept)
            total += each.weight = std::exp((each.weight - best.weight) / options_.temperature);
        if (options_.top_p < 1) kept = nucleus(kept, total);
        double left = total * static_cast<double>(key_[draws_++].bits >> 11U) * 0x1p-53;
        for (const candidate& each : kept) {
            left -= each.weight;
            if (left < 0) return each.token;
        }
        return best.token; // what rounding has left over
    }

    static std::span<candidate> sort_first(std::span<candidate> all, std::size_t count) {
        const std::span first = all.first(std::min(count, all.size()));
        std::partial_sort(all.begin(), all.begin() + std::ssize(first), all.end());
        return first;
    }

    /// Sets `total` to that of the tokens that stay. Mostly those are few, so it sorts no more than
    /// it has to.
    [[nodiscard]] std::span<candidate> nucleus(std::span<candidate> all, double& total) const {
        const double wanted = options_.top_p * total;
        std::size_t count = 0;
        total = 0;
        for (std::size_t sorted = 0; count < all.size() && total < wanted; ++count) {
            if (count == sorted) sorted += sort_first(all.subspan(sorted), 64 + 8 * sorted).size();
            total += all[count].weight;
        }
        return all.first(count);
    }

    detail::random_key key_;
    sampling_options options_;
    std::uint64_t draws_ = 0;
    std::vector<candidate> candidates_;
};

} // namespace nnet
