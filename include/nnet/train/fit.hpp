// Many epochs, steered by validation: newbob, early stopping and a dropout schedule.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/train/epoch.hpp"
#include "nnet/train/newbob.hpp"
#include "nnet/train/reports.hpp"
#include "nnet/train/snapshot.hpp"
#include "nnet/train/source.hpp"

namespace nnet {

struct fit_options {
    /// Training ends when the trainer has done so many, those before this call included.
    std::size_t epochs = 20;
    std::optional<nnet::newbob> newbob = std::nullopt;
    /// Above 0, training ends after so many epochs without a new best validation loss, and the
    /// model goes back to the best.
    std::size_t patience = 0;
    /// The rate of every dropout layer, for each epoch. The last holds from then on.
    std::vector<float> dropout = {};
};

namespace detail {

struct no_validation {};

/// Sets a flag for as long as it lives.
class scoped_value {
public:
    scoped_value(bool& flag, bool value) : flag_{&flag}, before_{std::exchange(flag, value)} {}
    scoped_value(const scoped_value&) = delete;
    scoped_value& operator=(const scoped_value&) = delete;
    ~scoped_value() { *flag_ = before_; }

private:
    bool* flag_;
    bool before_;
};

/// The heads' average losses, each times its factor.
template <class Loss, std::size_t Heads>
double joint_loss(const Loss& loss, const head_statistics<Heads>& each) {
    double sum = 0;
    double weight = 0;
    for_each_index<Heads>([&](auto head) {
        sum += factor_of(head_losses<Loss>::template of<head>(loss)) * each[head].average_loss();
        weight += std::abs(each[head].weight());
    });
    if (weight == 0) fail("fit: the validation data has no rows with a target and a weight");
    return sum;
}

/// The model as it is sets the loss to beat. Newbob goes on from where an earlier `fit` left it.
void begin_review(auto& state, const auto& validation) {
    review& so_far = state.course.review;
    if (so_far.begun && !so_far.paused) return;
    const double loss = joint_loss(state.loss, state.surveyor().objective(validation));
    if (!std::isfinite(loss))
        fail<non_finite_error>("fit: the first validation loss is not finite");
    state.best = capture(state);
    so_far = {true, loss, state.course.epochs, so_far.rate_factor, so_far.halving};
}

/// For an epoch, counted from 1.
void set_dropout(auto& state, const fit_options& options, std::size_t epoch) {
    if (!options.dropout.empty())
        state.model->set_dropout_rate(
            options.dropout[std::clamp<std::size_t>(epoch, 1, options.dropout.size()) - 1]);
}

/// After the last epoch, and before its checkpoint.
void end_review(auto& state, const fit_options& options) {
    review& so_far = state.course.review;
    put_back(state, state.best);
    set_dropout(state, options, so_far.best_epoch);
    so_far.paused = true;
    if (!so_far.finished) return;
    state.course.settled_fits = state.fits + 1;
    so_far = {};
}

/// Returns false if it has undone the epoch.
bool review_epoch(auto& state, const fit_options& options, double loss) {
    review& so_far = state.course.review;
    const std::size_t epoch = state.course.epochs + 1;
    bool accepted = true;
    if (options.newbob) {
        accepted = judge(*options.newbob, so_far, epoch, loss);
    } else if (loss < so_far.best_loss) {
        so_far.best_loss = loss;
        so_far.best_epoch = epoch;
    }
    if (so_far.best_epoch == epoch) state.best = capture(state);
    if (!accepted) put_back(state, state.best);
    if (options.patience > 0 && epoch - so_far.best_epoch >= options.patience)
        so_far.finished = true;
    if (so_far.finished || epoch >= options.epochs) end_review(state, options);
    return accepted;
}

template <class Validation>
std::vector<epoch_report> run_fit(auto& state, const auto& training,
                                  [[maybe_unused]] const Validation& validation,
                                  const fit_options& options) {
    constexpr bool validates = !std::is_same_v<Validation, no_validation>;
    const bool reviews = options.newbob || options.patience > 0;
    if (reviews && !validates) fail("fit: newbob and patience need validation data");
    if (options.newbob) options.newbob->check();
    for (const float rate : options.dropout) check_fraction("fit", "dropout rate", rate);
    if (!options.dropout.empty() && state.model->dropout_rates().empty())
        fail("fit: found a dropout schedule, but the network has no dropout layer");

    // A program that resumes from a checkpoint comes again to calls that have ended before.
    const auto is_over = [&] {
        return state.course.epochs >= options.epochs || state.course.settled_fits > state.fits;
    };
    const scoped_value reviewing{state.reviewing, reviews};
    std::vector<epoch_report> history;
    for (state.stopped = false; !is_over();) {
        if (state.stopped) return history;
        set_dropout(state, options, state.course.epochs + 1);
        if constexpr (validates)
            if (reviews) begin_review(state, validation);
        epoch_report report;
        if (!run_epoch(state, training, report)) return history;
        if (state.course.position.rows == 0) fail("fit: the training data has no rows");
        if constexpr (validates) {
            const auto each = state.surveyor().objective(validation);
            report.validation.assign(each.begin(), each.end());
            if (reviews)
                report.accepted = review_epoch(state, options, joint_loss(state.loss, each));
        }
        end_epoch(state, report);
        history.push_back(report);
    }
    ++state.fits;
    return history;
}

} // namespace detail
} // namespace nnet
