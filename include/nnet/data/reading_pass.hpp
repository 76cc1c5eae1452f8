// A pass whose own thread reads a range of examples, checks them, and keeps batches ready.
//
// An arranger turns the examples into batches, on that thread. It has
//   name                      of its source, for messages;
//   tray                      the memory of one step's batch, which `make_tray()` gives;
//   read(examples, take)      calls `take(number, example)` until that returns false;
//   with_rows(example, use)   calls `use(batch)` with the example's rows;
//   add(batch, out), finish(out)   fill `out.tray()`, and call `out.hand_over(make_batch)`.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "nnet/backend/host_memory.hpp"
#include "nnet/core/error.hpp"
#include "nnet/data/data_digest.hpp"
#include "nnet/data/read_ahead.hpp"
#include "nnet/data/source.hpp"
#include "nnet/data/text_range.hpp"
#include "nnet/data/value_checks.hpp"

namespace nnet::detail {

struct copy_of {
    auto operator()(const auto& rows) const { return rows; }
};

/// Calls `take(number, example)` in the range's own order, until that returns false.
void read_in_order(auto& examples, const auto& take) {
    text_checker source_text{stream_behind(examples)};
    std::size_t number = 0;
    for (auto&& example : examples) {
        if (!take(number++, example)) return;
        source_text.before_next_example();
    }
    source_text.check_end(number);
}

/// `Open` gives the range, and is called on the reading thread.
template <class Loss, class T, class Open, class Arranger>
class reading_pass {
    using batch_type = typename Arranger::batch_type;

public:
    /// The options give the `buffer`, the `read_ahead` and the `rows` to expect.
    reading_pass(Open open, Arranger arranger, const auto& options, const pass_request& request,
                 const graph& network)
        : open_{std::move(open)}, arranger_{std::move(arranger)}, request_{request},
          network_{&network}, rows_{options.rows}, buffer_{options.buffer},
          trays_(options.read_ahead + request.hands, {arranger_.make_tray()}), held_(request.hands),
          latest_(request.hands),
          reader_{trays_.size(), [this](read_ahead& users) { read(users); }} {}

    [[nodiscard]] std::optional<std::size_t> rows() const {
        return rows_ > 0 ? std::optional{rows_} : std::nullopt;
    }

    [[nodiscard]] std::size_t buffer() const { return buffer_; }

    batch_type next(auto& /*runner*/, std::size_t hand) {
        const auto tray = has_first_.exchange(false)
                              ? first_
                              : reader_.swap_used(std::exchange(held_[hand], std::nullopt));
        held_[hand] = tray;
        if (!tray) return {};
        latest_[hand] = trays_[*tray].read;
        return trays_[*tray].batch;
    }

    /// Of the examples that were read to make those batches. Before the first call of `next`, it
    /// waits for the reader to pass the batches that it skips.
    data_digest digest(auto& /*runner*/) {
        const progress furthest = std::ranges::max(latest_, {}, &progress::batches);
        if (furthest.batches > 0 || request_.skip == 0) return furthest.digest;
        if (!std::exchange(waited_, true)) {
            first_ = reader_.swap_used(std::nullopt);
            has_first_ = true;
        }
        return skipped_;
    }

    // The rest runs on the reading thread.

    /// The one being filled. It is null once nobody wants more.
    typename Arranger::tray* tray() { return tray_ ? &trays_[*tray_].memory : nullptr; }

    /// Ends a batch. Unless it is skipped, `make_batch(tray, form)` gives it, where `form` has the
    /// columns of every example.
    void hand_over(const auto& make_batch) {
        if (++batches_ <= request_.skip) skipped_ = digest_;
        if (batches_ <= request_.skip || !tray_) return;
        ready_batch& full = trays_[*tray_];
        full.read = {batches_, digest_};
        full.batch = make_batch(full.memory, form_);
        tray_ = users_->swap_full(tray_);
    }

private:
    struct progress {
        std::size_t batches = 0;
        data_digest digest = {};
    };

    struct ready_batch {
        typename Arranger::tray memory;
        batch_type batch = {};
        progress read = {};
    };

    /// For the checks of examples, which all lie in host memory.
    struct on_host {
        const detail::graph* network;
        host_memory<T> memory = {};

        [[nodiscard]] const detail::graph& graph() const { return *network; }
        host_memory<T>& kernels(std::size_t /*site*/) { return memory; }
    };

    void read(read_ahead& users) {
        users_ = &users;
        tray_ = users.swap_full(std::nullopt);
        const auto wanted = [&] { return tray_ && !users.abandoned(); };
        auto&& examples = open_();
        arranger_.read(examples, [&](std::size_t number, const auto& example) {
            take(number, example);
            return wanted();
        });
        if (!wanted()) return;
        arranger_.finish(*this);
        if (request_.alone && batches_ < request_.skip)
            fail(Arranger::name, ": the unfinished epoch has taken ", request_.skip,
                 " batches, but the stream now has only ", batches_);
    }

    void take(std::size_t number, const auto& example) {
        try {
            arranger_.with_rows(example, [this](const batch_type& rows) {
                if (rows.rows() == 0) return;
                check(rows);
                arranger_.add(rows, *this);
            });
        } catch (const argument_error& fault) {
            fail(Arranger::name, ": example ", number, ": ", fault.what());
        } catch (const non_finite_error& fault) {
            fail<non_finite_error>(Arranger::name, ": example ", number, ": ", fault.what());
        }
    }

    void check(const batch_type& rows) {
        rows.for_each_ids(*network_, [](const auto& ids, std::size_t /*site*/) {
            check_ids(host_memory<T>{}, ids);
        });
        on_host host{network_};
        if (request_.trains) check_reals(host.memory, rows.input.reals, 0);
        check_targets<Loss>(host, rows, 0);
        digest_.add(*network_, rows, [&](std::size_t site) -> auto& { return host.kernels(site); });
        widths_.clear();
        static_cast<void>(rows.changed(*network_, [this](auto values, std::size_t /*site*/) {
            widths_.push_back(width_of(values));
            return values;
        }));
        if (first_widths_.empty()) {
            first_widths_ = widths_;
            form_ = rows;
        }
        bool alike = widths_ == first_widths_; // NOLINT(misc-const-correctness): for columns
        if constexpr (requires { at<0>(rows.heads).targets.all(); })
            alike = alike && at<0>(rows.heads).targets.is_like(at<0>(form_.heads).targets);
        if (!alike)
            fail("its targets or weights have other columns than those of the first example");
    }

    template <class Element>
    static std::size_t width_of(matrix_view<Element> values) {
        return values.columns();
    }
    static std::size_t width_of(sparse_view<T> /*values*/) { return 0; }

    Open open_;
    Arranger arranger_;
    pass_request request_;
    const graph* network_;
    std::size_t rows_;
    std::size_t buffer_;

    batch_type form_{}; ///< The first example. Only its widths are still valid.
    std::vector<std::size_t> first_widths_;
    std::vector<std::size_t> widths_;

    std::vector<ready_batch> trays_;
    std::optional<std::size_t> tray_;
    std::size_t batches_ = 0;
    data_digest digest_;
    data_digest skipped_;
    read_ahead* users_ = nullptr;

    std::vector<std::optional<std::size_t>> held_;
    std::vector<progress> latest_;     ///< Of each hand's last batch.
    std::optional<std::size_t> first_; ///< The tray that `digest` waited for.
    std::atomic<bool> has_first_ = false;
    bool waited_ = false;
    read_ahead reader_; ///< Last, so that its thread starts after and ends before all else.
};

} // namespace nnet::detail
