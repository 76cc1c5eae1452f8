// A running estimate of the second moment of rows, which any number of threads share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "nnet/optim/preconditioning/low_rank.hpp"
#include "nnet/optim/preconditioning/rows.hpp"

namespace nnet::detail {

/// Threads read the latest V, while one at a time writes the next beside it. A thread that finds
/// another doing so leaves the estimate as it is.
template <class Backend>
class online_estimate {
    using scalar = typename Backend::scalar;
    using moment = low_rank_moment<Backend>;

public:
    online_estimate(const Backend& backend, std::size_t columns, std::size_t rank)
        : backend_{backend}, shape_{std::min(rank, columns - 1), columns},
          d_(shape_.rows, moment::least), latest_{&unused_version()} {}

    /// X times the inverse of the estimate, up to a factor. Then the estimate learns from X.
    matrix_view<scalar> precondition(Backend& backend, side_scratch<Backend>& room,
                                     matrix_view<const scalar> x, double squares,
                                     const online_options& options) {
        if (shape_.rows == 0) return room.result.copy_of(backend, x);
        turn mine{this};
        std::unique_lock lock{mutex_};
        if (refreshes_ == 0 && !refreshing_) {
            version& first = unused_version();
            moment guess{&backend, &room, first.v, std::vector(shape_.rows, moment::least)};
            guess.start(x, squares, options);
            publish(guess, first);
        }
        mine.read = latest_;
        ++latest_->users;
        if (!refreshing_ && (refreshes_ < 10 || skipped_ + 1 >= options.period)) {
            mine.written = &unused_version();
            refreshing_ = true;
        }
        skipped_ = mine.written == nullptr ? skipped_ + 1 : 0;
        moment own{&backend, &room, latest_->v, d_, rho_};
        lock.unlock();

        const auto h = own.project(x);
        const auto result = own.divide(x, h, options.alpha);
        if (mine.written != nullptr && own.refresh(x, h, squares, options, mine.written->v)) {
            lock.lock();
            publish(own, *mine.written);
            ++refreshes_;
        }
        return result;
    }

    /// Two counters, rho, d and V.
    [[nodiscard]] std::size_t size() const { return 3 + d_.size() + shape_.size(); }

    void save(std::span<scalar> to) const {
        to[0] = static_cast<scalar>(std::min<std::size_t>(refreshes_, 10));
        to[1] = static_cast<scalar>(skipped_);
        to[2] = static_cast<scalar>(rho_);
        if (d_.empty()) return;
        std::ranges::transform(d_, &to[3], [](double value) { return static_cast<scalar>(value); });
        kernels_of(backend_).download({&to[3 + d_.size()], shape_.rows, shape_.columns},
                                      latest_->v);
    }

    void restore(std::span<const scalar> from) {
        const auto count = [](scalar stored, scalar most) {
            return stored > 0 ? static_cast<std::size_t>(std::min(stored, most)) : 0; // NaN too
        };
        refreshes_ = count(from[0], 10);
        skipped_ = count(from[1], 1 << 24);
        rho_ = from[2];
        if (d_.empty()) return;
        std::copy_n(&from[3], d_.size(), d_.begin());
        kernels_of(backend_).upload(latest_->v,
                                    {&from[3 + d_.size()], shape_.rows, shape_.columns});
    }

private:
    struct version {
        scratch_matrix<Backend> storage;
        matrix_view<scalar> v;
        std::size_t users = 0;
    };

    /// Gives back what one call has taken.
    struct turn {
        online_estimate* estimate;
        version* read = nullptr;
        version* written = nullptr;

        explicit turn(online_estimate* owner) : estimate{owner} {}
        turn(const turn&) = delete;
        turn& operator=(const turn&) = delete;
        ~turn() {
            const std::scoped_lock lock{estimate->mutex_};
            if (read != nullptr) --read->users;
            if (written != nullptr) estimate->refreshing_ = false;
        }
    };

    version& unused_version() {
        for (version& one : versions_)
            if (one.users == 0 && &one != latest_) return one;
        version& added = versions_.emplace_back();
        added.v = added.storage.shaped(backend_, shape_);
        return added;
    }

    /// Rounds as a checkpoint does, so that a run goes on from one with the same bits.
    void publish(const moment& learnt, version& its) {
        std::ranges::transform(learnt.d, d_.begin(),
                               [](double value) { return static_cast<scalar>(value); });
        rho_ = static_cast<scalar>(learnt.rho);
        latest_ = &its;
    }

    mutable Backend backend_; ///< For memory, and for copies to and from the host.
    shape shape_;
    std::vector<double> d_;
    double rho_ = moment::least;
    std::deque<version> versions_;
    version* latest_;
    std::size_t refreshes_ = 0;
    std::size_t skipped_ = 0;
    bool refreshing_ = false;
    std::mutex mutex_;
};

} // namespace nnet::detail
