// Passes over a table of examples: to score a network, to train it, or to train several together.
#pragma once

#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "nnet/core/floats.hpp"
#include "nnet/core/thread_pool.hpp"
#include "nnet/io/kaldi/nnet2/checks.hpp"
#include "nnet/recipe/nnet2/engine.hpp"
#include "nnet/recipe/nnet2/minibatches.hpp"
#include "nnet/system/process.hpp"
#include "nnet/train/parallel/hogwild.hpp"

namespace nnet::kaldi::nnet2 {

struct pass_options {
    std::size_t minibatch = 500;
    /// Above 1, each trains on minibatches of its own with no lock: Hogwild.
    std::size_t threads = 1;
    /// Hears of each minibatch, scored before its update. Threads take turns to call it.
    std::function<void(const scores&)> on_minibatch = {};
    kaldi::allow allow = {};
};

struct pass_result {
    nnet2::scores scores;
    std::size_t unreadable = 0; ///< What the option `p` has hidden.
};

} // namespace nnet::kaldi::nnet2

namespace nnet::detail::net2 {

/// Each thread calls `make_step()`, and then its result on minibatches, which gives their scores.
/// Meanwhile its next minibatch is read.
kaldi::nnet2::pass_result run_pass(const description& model, std::string_view examples,
                                   const kaldi::nnet2::pass_options& options,
                                   const auto& make_step) {
    if (options.threads == 0) fail("expected at least 1 thread, found 0");
    minibatch_reader reader{examples, model, options.minibatch, options.allow};
    kaldi::nnet2::scores sums;
    std::mutex reading;
    std::mutex reporting;
    const auto next = [&](minibatch& rows) {
        const std::scoped_lock lock{reading};
        return reader.read(rows);
    };
    struct hand_state {
        decltype(make_step()) step;
        minibatch rows = {};
        minibatch ahead = {};
    };
    std::vector<std::optional<hand_state>> hands(options.threads);
    thread_pool pool{options.threads};
    const auto share = [&pool](std::size_t count, const auto& task) { pool.run(count, task); };
    run_hogwild(share, hands.size(), [&](std::size_t index) {
        std::optional<hand_state>& hand = hands[index];
        if (!hand && !next(hand.emplace(hand_state{make_step()}).rows)) return false;
        std::future<bool> coming = std::async(
            has_threads ? std::launch::async : std::launch::deferred, next, std::ref(hand->ahead));
        const kaldi::nnet2::scores own = hand->step(hand->rows);
        const bool more = coming.get();
        std::swap(hand->rows, hand->ahead);
        const std::scoped_lock lock{reporting};
        sums += own;
        if (options.on_minibatch) options.on_minibatch(own);
        return more;
    });
    return {sums, reader.unreadable()};
}

inline kaldi::nnet2::pass_result run_alone(kaldi::nnet2::engine& network, std::string_view examples,
                                           const kaldi::nnet2::pass_options& options, bool trains) {
    return run_pass(network.original(), examples, options, [&] {
        return [hand = network.make_worker(), trains](const minibatch& rows) {
            const kaldi::nnet2::scores sums = score(hand->forward(rows.windows()), rows.labels);
            if (trains) hand->update(rows.labels, {});
            return sums;
        };
    });
}

/// One step of an ensemble. Its scores are the sums over the networks, apart from `frames`.
class ensemble_step {
public:
    ensemble_step(std::span<kaldi::nnet2::engine* const> networks, double beta)
        : share_{static_cast<float>(beta / static_cast<double>(networks.size()))},
          outputs_{networks[0]->original().outputs()} {
        for (kaldi::nnet2::engine* network : networks) hands_.push_back(network->make_worker());
    }

    kaldi::nnet2::scores operator()(const minibatch& rows) const {
        kaldi::nnet2::scores sums;
        matrix<> shared(rows.labels.rows(), outputs_);
        for (const auto& hand : hands_) {
            const matrix_view<const float> y = hand->forward(rows.windows());
            sums += score(y, rows.labels);
            for (std::size_t row = 0; row < y.rows(); ++row)
                for (std::size_t j = 0; j < outputs_; ++j) shared(row, j) += share_ * y(row, j);
        }
        for (const auto& hand : hands_) hand->update(rows.labels, shared);
        sums.frames = rows.labels.rows();
        return sums;
    }

private:
    std::vector<std::unique_ptr<kaldi::nnet2::worker>> hands_;
    float share_;
    std::size_t outputs_;
};

} // namespace nnet::detail::net2

namespace nnet::kaldi::nnet2 {

/// The work of `nnet-compute-prob`. All three throw `file_error` for an example that does not suit
/// the network, and `non_finite_error` for such an output.
inline pass_result evaluate(engine& network, std::string_view examples,
                            const pass_options& options = {}) {
    return detail::net2::run_alone(network, examples, options, false);
}

/// An update for each minibatch, in the table's order. The last may be short.
inline pass_result train(engine& network, std::string_view examples,
                         const pass_options& options = {}) {
    return detail::net2::run_alone(network, examples, options, true);
}

/// Each network's targets are the labels plus `beta` times the mean of all their outputs. The
/// scores are sums over the networks, apart from `frames`.
inline pass_result train_ensemble(std::span<engine* const> networks, std::string_view examples,
                                  double beta, const pass_options& options = {}) {
    namespace net2 = detail::net2;
    if (networks.size() < 2) detail::fail("expected at least 2 networks, found ", networks.size());
    if (!detail::is_finite(beta) || beta < 0)
        detail::fail("expected a finite beta of 0 or more, found ", beta);
    const description& first = networks[0]->original();
    for (std::size_t k = 1; k < networks.size(); ++k) {
        const description& other = networks[k]->original();
        net2::within(detail::text("model ", k + 1), [&] {
            net2::check_gives_probabilities(other);
            net2::check_equal(first.inputs(), other.inputs(), "inputs, as in the first");
            net2::check_equal(first.outputs(), other.outputs(), "outputs, as in the first");
            net2::check_equal(first.context().left, other.context().left,
                              "frames on the left, as in the first");
            net2::check_equal(first.context().right, other.context().right,
                              "frames on the right, as in the first");
        });
    }
    return net2::run_pass(first, examples, options,
                          [&] { return net2::ensemble_step{networks, beta}; });
}

} // namespace nnet::kaldi::nnet2
