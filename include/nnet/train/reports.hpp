// What a trainer tells its callbacks.
#pragma once

#include <cstddef>
#include <ostream>
#include <span>
#include <utility>
#include <vector>

#include "nnet/loss/statistics.hpp"

namespace nnet {

struct progress {
    std::size_t epoch = 0; ///< Counted from 1.
    std::size_t steps = 0; ///< Of all epochs.
    std::size_t rows_done = 0;
    std::size_t rows = 0;  ///< Of the whole epoch, or 0 while that is unknown.
    bool finished = false; ///< The epoch has ended, or has been stopped.
    double seconds = 0;    ///< Since this call of `epoch` began.
    double rows_per_second = 0;
    double learn_rate = 0;    ///< Of the last step, with its schedule.
    double gradient_norm = 0; ///< Of the last step, before clipping. It is 0 without `clip_norm`.
    /// Of this epoch so far, for each head. They lie in the trainer.
    std::span<const loss_statistics> statistics = {};
};

/// It prints as one line.
struct epoch_report {
    std::size_t epoch = 0; ///< Counted from 1.
    std::size_t steps = 0;
    double seconds = 0;
    double learn_rate = 0;
    std::vector<loss_statistics> training = {};   ///< For each head.
    std::vector<loss_statistics> validation = {}; ///< Empty without validation data.
    bool accepted = true;                         ///< False if newbob has undone the epoch.

    friend std::ostream& operator<<(std::ostream& out, const epoch_report& report) {
        out << "epoch " << report.epoch << ": rate " << report.learn_rate << ", loss";
        const auto print = [&out](const std::vector<loss_statistics>& heads) {
            for (const loss_statistics& head : heads)
                out << ' ' << head.name() << (head.name().empty() ? "" : " ")
                    << head.average_loss();
        };
        print(report.training);
        if (!report.validation.empty()) out << ", validation loss";
        print(report.validation);
        return out << (report.accepted ? "" : ", rejected");
    }
};

namespace detail {

/// A callback, for one of three kinds of event.
class observer {
public:
    std::size_t every = 0; ///< Above 0, it wants progress after each multiple of so many steps.
    bool by_clock = false; ///< It wants progress several times a second.

    observer() = default;
    observer(const observer&) = delete;
    observer& operator=(const observer&) = delete;
    virtual ~observer() = default;

    virtual void tell(const progress& /*now*/) {}
    virtual void tell(const epoch_report& /*report*/) {}
};

template <class Event, class Callback>
class observer_of final : public observer {
public:
    explicit observer_of(Callback callback) : callback_{std::move(callback)} {}

    using observer::tell;
    void tell(const Event& event) override { callback_(event); }

private:
    Callback callback_;
};

} // namespace detail
} // namespace nnet
