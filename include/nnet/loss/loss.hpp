// What a loss is, and how one becomes a kernel that gives statistics and a gradient.
//
// An element-wise loss is a functor: `loss(y, t)` is the tree for one output and its target. It may
// also have `slope(y, t)`, a better form of the derivative, and `entropy(t)` and `correct(y, t)`.
//
// A loss over whole rows has `program(y, t, gradient)` instead. The program assigns to the row
// variables in `nnet::score`, and includes the statement `gradient(tree)`. It declares
// `classifies = true` if it sets `score::correct`.
//
// An entropy of NaN says that a target is outside the loss's domain, and a `correct` of NaN that an
// output is.
//
// Either kind may have a member `reduction`, `settings()` as for a layer, and these, which take a
// network's last layer:
//   absorbing(layer)   the loss that gives the same result from that layer's input, so that the
//                      two become one kernel;
//   following(layer)   the loss to apply to that layer's output;
//   suits<Layer>       a constant: false refuses a `runtime` network that ends in such a layer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "nnet/backend/backend.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/expr/derivative.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/loss/statistics.hpp"

namespace nnet {

/// What the gradient is the gradient of. Row weights never change the divisor.
enum class reduction : std::uint8_t {
    mean, ///< Divides by the rows, and for an element-wise loss by the columns too, like PyTorch.
    sum,  ///< Divides by nothing, like Kaldi.
};

/// What a classifier's outputs are.
enum class scores : std::uint8_t { probabilities, log_probabilities, logits };

/// What a loss over whole rows reports for a row, before the row's weight is applied.
namespace score {
inline constexpr auto weight = expr::row_variable<0>; ///< Starts at 1.
inline constexpr auto loss = expr::row_variable<1>;
inline constexpr auto entropy = expr::row_variable<2>;
inline constexpr auto correct = expr::row_variable<3>;
} // namespace score

/// A loss that counts `factor` times in the gradient: the weight of one head among several. Its
/// statistics are those of the loss itself.
template <class Loss>
struct scaled {
    float factor = 1;
    Loss loss = {};
};

template <class Factor, class Loss>
scaled(Factor, Loss) -> scaled<Loss>;

namespace detail {

/// The absolute value of a row's weight: the last of a loss's sums.
inline constexpr auto weight_magnitude = expr::row_variable<4>;

/// Probabilities are raised to this before a logarithm or a division, as in Kaldi.
inline constexpr double least_probability = 1e-20;

/// factor * value, but 0 where the factor is 0, even if the value is not finite.
constexpr auto weighted(const auto& factor, const auto& value) {
    return where(equal(factor, expr::zero), expr::zero, factor * value);
}

template <class Loss>
concept elementwise_loss = requires(const Loss loss) { loss(variable<0>{}, variable<1>{}); };

template <class Loss>
concept classifying_loss = requires { requires Loss::classifies; } || requires(const Loss loss) {
    loss.correct(variable<0>{}, variable<1>{});
};

template <class Loss>
bool averages([[maybe_unused]] const Loss& loss) {
    if constexpr (requires { loss.reduction; })
        return loss.reduction == reduction::mean;
    else
        return true;
}

template <class Loss, class Layer>
auto loss_following(const Loss& loss, [[maybe_unused]] const Layer& last) {
    if constexpr (requires { loss.following(last); })
        return loss.following(last);
    else
        return loss;
}

template <class Loss>
const Loss& unscaled(const Loss& loss) {
    return loss; // NOLINT(bugprone-return-const-ref-from-parameter)
}

template <class Loss>
const Loss& unscaled(const scaled<Loss>& given) {
    return given.loss;
}

template <class Loss>
using unscaled_loss = std::remove_cvref_t<decltype(unscaled(std::declval<const Loss&>()))>;

double factor_of(const auto& /*loss*/) { return 1; }

template <class Loss>
double factor_of(const scaled<Loss>& given) {
    check_not_negative("scaled", "factor", given.factor);
    return given.factor;
}

/// The sum of a loss over the blocks of a row.
template <class Loss>
struct blockwise {
    Loss each;
};

template <class Loss>
inline constexpr bool is_blockwise = false;
template <class Loss>
inline constexpr bool is_blockwise<blockwise<Loss>> = true;

template <class Loss>
Loss within_block(const Loss& loss) {
    return loss;
}

template <class Loss>
Loss within_block(const blockwise<Loss>& loss) {
    return loss.each;
}

/// The gradient is `factor` times that of a batch of so many rows, of which a kernel may see only
/// some.
struct gradient_scale {
    std::size_t batch_rows = 0;
    double factor = 1;
};

/// Makes a loss over whole rows from an element-wise one.
template <class Loss>
struct row_loss {
    const Loss& loss; // NOLINT(*-ref-data-members)
    double columns;

    [[nodiscard]] auto program(const auto& y, const auto& t, const auto& gradient) const {
        return expr::program(
            assign(score::loss, row_sum(loss(y, t)) * share()), assign(score::entropy, entropy(t)),
            assign(score::correct, correct(y, t)), gradient(slope(y, t) * share()));
    }

private:
    [[nodiscard]] double share() const { return averages(loss) ? 1 / columns : 1; }

    [[nodiscard]] auto slope(const auto& y, const auto& t) const {
        if constexpr (requires { loss.slope(y, t); })
            return loss.slope(y, t);
        else
            return expr::derivative([&](const auto& marked) { return loss(marked, t); }, y);
    }

    [[nodiscard]] auto entropy([[maybe_unused]] const auto& t) const {
        if constexpr (requires { loss.entropy(t); })
            return row_sum(loss.entropy(t)) * share();
        else
            return expr::zero;
    }

    [[nodiscard]] auto correct([[maybe_unused]] const auto& y,
                               [[maybe_unused]] const auto& t) const {
        if constexpr (classifying_loss<Loss>)
            return row_sum(loss.correct(y, t)) / columns;
        else
            return expr::zero;
    }
};

/// The whole of a loss's work on each row of `y`. The gradient goes to `destination`.
template <class Loss>
auto loss_program(const Loss& loss, const auto& y, const auto& t, const auto& row_weight,
                  const auto& destination, std::size_t columns, gradient_scale scale) {
    check_settings(loss);
    const double per_row =
        scale.factor /
        (averages(loss) && scale.batch_rows > 0 ? static_cast<double>(scale.batch_rows) : 1);
    const auto gradient = [&](const auto& slope) {
        return expr::assign(destination, weighted(row_weight * per_row, slope));
    };
    const auto body = [&] {
        if constexpr (elementwise_loss<Loss>)
            return row_loss<Loss>{loss, static_cast<double>(columns)}.program(y, t, gradient);
        else
            return loss.program(y, t, gradient);
    }();
    const auto weigh = [&](auto... sum) {
        return expr::program(assign(sum, weighted(row_weight, sum))...);
    };
    return expr::program(assign(score::weight, expr::one), body,
                         weigh(score::weight, score::loss, score::entropy),
                         assign(score::correct, weighted(abs(row_weight), score::correct)),
                         assign(weight_magnitude, abs(score::weight)));
}

inline loss_statistics statistics_from(const loss_sums& sums, bool classifies,
                                       std::string_view name = {}) {
    return {{sums[0], sums[1], sums[2], sums[3], sums[4]}, classifies, name};
}

} // namespace detail
} // namespace nnet
