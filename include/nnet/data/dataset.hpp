// Examples that lie in arrays, on the host or on a device.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/temporaries.hpp"
#include "nnet/data/batch.hpp"
#include "nnet/data/batch_gatherer.hpp"
#include "nnet/data/data_digest.hpp"
#include "nnet/data/source.hpp"
#include "nnet/data/value_checks.hpp"
#include "nnet/graph/inputs.hpp"

namespace nnet {
namespace detail {

template <class Batch>
class array_pass {
public:
    array_pass(const Batch& all, const pass_request& request)
        : all_{all}, batch_{request.batch}, shuffle_{request.shuffle},
          order_{all.rows(), request.key}, next_{request.skip} {
        if (shuffle_ && request.hands > 1) order_.on_host();
    }

    [[nodiscard]] std::optional<std::size_t> rows() const { return all_.rows(); }

    static std::size_t buffer() { return 0; }

    Batch next(auto& runner, std::size_t /*hand*/) {
        const std::size_t first = std::min(next_++ * batch_, all_.rows());
        const std::size_t count = std::min(batch_, all_.rows() - first);
        if (shuffle_ && count > 0)
            return runner.gatherer(runner.memory, all_, order_, first, count);
        return all_.slice(runner.graph(), first, count);
    }

    /// Of all the rows. It reads them once, and only if it is asked.
    data_digest digest(auto& runner) {
        if (digest_.inputs == 0)
            digest_.add(runner.graph(), all_,
                        [&](std::size_t site) -> auto& { return runner.kernels(site); });
        return digest_;
    }

private:
    data_digest digest_;
    Batch all_;
    std::size_t batch_;
    bool shuffle_;
    row_order order_;
    std::atomic<std::size_t> next_;
};

struct no_weights {};
struct for_one_call {};

} // namespace detail

/// Inputs, targets and optional row weights, in the forms that `trainer::step` takes. It refers to
/// named arrays, which must outlive it, and takes temporary ones over.
template <class Input, class Targets, class Weights = detail::no_weights>
class dataset {
public:
    static constexpr bool is_data_source = true;

    // NOLINTNEXTLINE(*-rvalue-reference-param-not-moved): each is a reference or a value
    dataset(Input&& input, Targets&& targets, Weights&& weights = {})
        : dataset{detail::for_one_call{}, std::forward<Input>(input),
                  std::forward<Targets>(targets), std::forward<Weights>(weights)} {
        if (detail::shows_temporary(input_) || detail::shows_temporary(targets_))
            detail::fail(
                "dataset: inputs, with_weights or in_blocks was given a temporary array, which "
                "ends with its statement; give that array a name");
    }

    // NOLINTNEXTLINE(*-rvalue-reference-param-not-moved): likewise
    dataset(detail::for_one_call /*tag*/, Input&& input, Targets&& targets, Weights&& weights)
        : input_(std::forward<Input>(input)), targets_(std::forward<Targets>(targets)),
          weights_(std::forward<Weights>(weights)) {}

    /// One of `count` runs of rows, whose lengths differ by at most 1. It refers to this dataset's
    /// arrays.
    [[nodiscard]] auto part(std::size_t index, std::size_t count) const& {
        if (index >= count) detail::fail("dataset: asked for part ", index, " of ", count);
        dataset<const Input&, const Targets&, const Weights&> one{input_, targets_, weights_};
        one.part_ = part_ * count + index;
        one.parts_ = parts_ * count;
        return one;
    }

    [[nodiscard]] dataset part(std::size_t index, std::size_t count) && {
        const auto one = part(index, count);
        part_ = one.part_;
        parts_ = one.parts_;
        return std::move(*this);
    }

    template <class Loss, class Runner>
    auto open(const detail::pass_request& request, Runner& runner) const {
        using scalar = typename Runner::backend_type::scalar;
        runner.check_rows_are_examples();
        const auto info = [&]() -> row_info<scalar> {
            if constexpr (std::is_same_v<std::remove_cvref_t<Weights>, detail::no_weights>)
                return {};
            else if constexpr (std::convertible_to<const Weights&, std::span<const scalar>>)
                return {.weights = weights_};
            else
                static_assert(sizeof(scalar) == 0, "nnet: weights are a contiguous range of the "
                                                   "backend's scalar type (float on cpu and cuda)");
        }();
        const auto all = detail::make_batch<Loss>(runner.graph(), request.heads_on,
                                                  inputs<scalar>(input_), targets_, info);
        runner.check_ids(all);
        const std::size_t first = all.rows() * part_ / parts_;
        const std::size_t end = all.rows() * (part_ + 1) / parts_;
        const auto own = all.slice(runner.graph(), first, end - first);
        if (request.trains) detail::check_reals(runner.kernels(), own.input.reals, first);
        detail::check_targets<Loss>(runner, own, first);
        return detail::array_pass{own, request};
    }

private:
    template <class, class, class>
    friend class dataset;

    // NOLINTBEGIN(*-ref-data-members)
    Input input_;
    Targets targets_;
    Weights weights_;
    // NOLINTEND(*-ref-data-members)
    std::size_t part_ = 0;
    std::size_t parts_ = 1;
};

template <class Input, class Targets>
dataset(Input&&, Targets&&) -> dataset<Input, Targets>;

template <class Input, class Targets, class Weights>
dataset(Input&&, Targets&&, Weights&&) -> dataset<Input, Targets, Weights>;

namespace detail {

/// The arguments of a call, for as long as that call lasts.
template <class... Arrays>
dataset<const Arrays&...> borrowed(const Arrays&... arrays) {
    return {for_one_call{}, arrays...};
}

} // namespace detail

} // namespace nnet
