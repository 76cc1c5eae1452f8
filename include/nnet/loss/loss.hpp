// What a loss is, and how one becomes a kernel that gives statistics and a gradient.
//
// An element-wise loss is a functor: `loss(y, t)` is the tree for one output and its target. It may
// also have `slope(y, t)`, a better form of the derivative, and `entropy(t)` and `correct(y, t)`.
//
// A loss over whole rows has `program(y, t, gradient)` instead. The program assigns to the row
// variables in `nnet::score`, and includes the statement `gradient(tree)`. It declares
// `classifies = true` if it sets `score::correct`.
//
// Either kind may have a member `reduction`, and these, which take a network's last layer:
//   absorbing(layer)   the loss that gives the same result from that layer's input, so that the
//                      two become one kernel;
//   following(layer)   the loss to apply to that layer's output.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/derivative.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/traits.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/loss/targets.hpp"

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

namespace detail {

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

/// The whole of a loss's work on each row of `y`. The gradient goes to `destination`, and is that
/// of a batch of `batch.rows` rows, of which these may be only some.
template <class Loss>
auto loss_program(const Loss& loss, const auto& y, const auto& t, const auto& row_weight,
                  const auto& destination, shape batch) {
    check_settings(loss);
    const double per_row =
        averages(loss) && batch.rows > 0 ? 1 / static_cast<double>(batch.rows) : 1;
    const auto gradient = [&](const auto& slope) {
        return expr::assign(destination, weighted(row_weight * per_row, slope));
    };
    const auto body = [&] {
        if constexpr (elementwise_loss<Loss>)
            return row_loss<Loss>{loss, static_cast<double>(batch.columns)}.program(y, t, gradient);
        else
            return loss.program(y, t, gradient);
    }();
    const auto weigh = [&](auto... sum) {
        return expr::program(assign(sum, weighted(row_weight, sum))...);
    };
    return expr::program(assign(score::weight, expr::one), body,
                         weigh(score::weight, score::loss, score::entropy, score::correct));
}

template <class Loss>
loss_statistics statistics_from(const tally_values& sums) {
    return {{sums[0], sums[1], sums[2], sums[3]}, classifying_loss<Loss>};
}

} // namespace detail

/// Scores any output matrix, with no model or trainer. Unless `gradient` is empty, it receives the
/// derivative by the output, which is what `model::backward` takes. It must not overlap the output.
template <backend Backend, class Loss, class Targets>
loss_statistics
compute_loss(Backend& backend, const Loss& loss, matrix_view<const typename Backend::scalar> output,
             const Targets& targets, matrix_view<typename Backend::scalar> gradient = {},
             const row_info<typename Backend::scalar>& info = {}) {
    using scalar = typename Backend::scalar;
    const auto rows = detail::as_targets<scalar>(targets);
    auto& kernels = detail::kernels_of(backend);
    detail::check_sizes(rows, info, output.shape());
    detail::check_ids(kernels, rows, output.columns());
    if (gradient.shape() != shape{} && gradient.shape() != output.shape())
        detail::fail("gradient: expected ", output.shape(), ", as in the output, found ",
                     gradient.shape());

    [[maybe_unused]] const auto call = kernels.enter();
    const auto y = detail::as_tree(kernels.receive(output));
    const auto t = detail::target_tree(detail::receive(kernels, rows));
    const auto weights = detail::weight_tree(detail::receive(kernels, info));
    const auto written = kernels.stand_in(gradient);
    auto&& totals = kernels.spare_totals();
    kernels.tally(output.shape(),
                  detail::loss_program(loss, y, t, weights, written, output.shape()), totals);
    if (written.data() != gradient.data()) kernels.download(gradient, written);
    return detail::statistics_from<Loss>(kernels.take(totals));
}

} // namespace nnet
