// Puts sequences side by side as the streams of padded batches, whole or a chunk at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/extent.hpp"
#include "nnet/core/random.hpp"
#include "nnet/data/reading_pass.hpp"
#include "nnet/data/row_store.hpp"
#include "nnet/data/sequence_example.hpp"
#include "nnet/data/source.hpp"

namespace nnet::detail {

struct batching_plan {
    std::size_t streams = 0; ///< Of one batch. A step has the request's `batch`.
    std::size_t chunk = 0;
    std::size_t buffer = 0;
    std::size_t part = 0; ///< It takes the examples whose numbers leave this over `parts`.
    std::size_t parts = 1;
    std::vector<any_stream_state*> states = {}; ///< With chunks, one for each batch of a step.
};

/// The arranger of a `reading_pass`. It orders a buffer of sequences at a time, and hands that out
/// while it reads the next. Each lane of a step takes the next sequence when its own has ended.
template <class Loss, class T, class Element>
class sequence_batcher {
public:
    static constexpr std::string_view name = "sequences";

    using batch_type =
        decltype(with_sequence<Loss>(std::declval<const graph&>(), {}, std::declval<Element>(),
                                     std::declval<std::vector<T>&>(), copy_of{}));

    struct padded_batch {
        row_store<T> rows{std::numeric_limits<std::size_t>::max()};
        row_store<T> pooled{std::numeric_limits<std::size_t>::max()};
        std::vector<std::size_t> lengths = {};
        std::vector<std::uint8_t> resets = {};
        batch_type batch = {};
    };

    using tray = std::vector<padded_batch>;

    sequence_batcher(batching_plan plan, pass_request request, const graph& network)
        : plan_{std::move(plan)}, request_{std::move(request)}, network_{&network},
          capacity_{round_up(plan_.buffer, request_.batch)} {}

    [[nodiscard]] tray make_tray() const { return {}; }

    /// A range with random access is shuffled as a whole.
    template <class Range>
    void read(Range& examples, const auto& take) const {
        if constexpr (std::ranges::random_access_range<Range> && std::ranges::sized_range<Range>) {
            const auto size = static_cast<std::size_t>(std::ranges::size(examples));
            const std::size_t count = (size + plan_.parts - 1 - plan_.part) / plan_.parts;
            const auto order = request_.shuffle ? random_order(count, request_.key[0])
                                                : std::vector<std::size_t>{};
            for (std::size_t index = 0; index < count; ++index) {
                const std::size_t number =
                    (order.empty() ? index : order[index]) * plan_.parts + plan_.part;
                const auto place = static_cast<std::ranges::range_difference_t<Range>>(number);
                if (!take(number, std::ranges::begin(examples)[place])) return;
            }
        } else {
            read_in_order(examples, [&](std::size_t number, const auto& example) {
                return number % plan_.parts != plan_.part || take(number, example);
            });
        }
    }

    void with_rows(const auto& example, const auto& use) {
        with_sequence<Loss>(*network_, request_.heads_on, example, weights_, use);
    }

    void add(const batch_type& rows, auto& out) {
        sequence& added = incoming_.emplace_back(sequence{row_store<T>{rows.rows()}, rows.rows()});
        const batch_type frames = only(rows, false);
        // The last frame comes first, so that the store grows once.
        for (std::size_t frame = rows.rows(); frame-- > 0;)
            added.rows.put(frame, *network_, frames, frame);
        added.pooled.put(0, *network_, only(rows, true), 0);
        if (incoming_.size() == capacity_) order_incoming();
        while (out.tray() && ready_.size() + incoming_.size() > capacity_ &&
               ready_.size() >= idle_lanes())
            emit(out);
    }

    void finish(auto& out) {
        order_incoming();
        lanes_.resize(std::min(request_.batch, std::max(lanes_.size(), ready_.size())));
        while (out.tray() && (!ready_.empty() || idle_lanes() < lanes_.size())) emit(out);
    }

private:
    /// How far a length may be overstated in grouping, so that each epoch has other groups.
    static constexpr double length_noise = 0.1;

    struct sequence {
        row_store<T> rows{0};
        std::size_t frames = 0;
        std::size_t done = 0;
        row_store<T> pooled{1};
    };

    /// The arrays that have a row for each sequence, or all the others.
    [[nodiscard]] batch_type only(batch_type rows, bool pooled) const {
        if (pooled) rows.input = {};
        for (std::size_t head = 0; head < rows.on.size(); ++head)
            rows.on[head] = rows.on[head] && network_->heads[head].per_sequence == pooled;
        return rows;
    }

    [[nodiscard]] std::size_t idle_lanes() const {
        if (lanes_.empty()) return request_.batch;
        return static_cast<std::size_t>(std::ranges::count_if(
            lanes_, [](const sequence& lane) { return lane.done == lane.frames; }));
    }

    /// Training without shuffling keeps the order, and chunks need no groups.
    void order_incoming() {
        const random_key key = request_.key[++buffers_];
        const bool groups = plan_.chunk == 0 && (request_.shuffle || !request_.trains);
        std::vector<std::pair<double, std::size_t>> order;
        for (std::size_t index = 0; index < incoming_.size(); ++index) {
            const double noise = request_.shuffle ? key[0][index].uniform() : 0;
            const auto length = static_cast<double>(incoming_[index].frames);
            order.emplace_back(groups ? length * (1 + length_noise * noise) : noise, index);
        }
        std::ranges::sort(order);
        const std::vector<std::size_t> steps = random_order(order.size() / request_.batch, key[1]);
        for (std::size_t place = 0; place < order.size(); ++place) {
            const std::size_t step = place / request_.batch;
            const std::size_t from = request_.shuffle && step < steps.size() ? steps[step] : step;
            ready_.push_back(
                std::move(incoming_[order[from * request_.batch + place % request_.batch].second]));
        }
        incoming_.clear();
    }

    [[nodiscard]] std::size_t next_frames(const sequence& lane) const {
        const std::size_t left = lane.frames - lane.done;
        return plan_.chunk > 0 ? std::min(left, plan_.chunk) : left;
    }

    void emit(auto& out) {
        if (lanes_.empty()) lanes_.resize(request_.batch);
        if (plan_.chunk == 0) lanes_.resize(std::min(lanes_.size(), ready_.size()));
        for (sequence& lane : lanes_) {
            if (lane.done < lane.frames || ready_.empty()) continue;
            lane = std::move(ready_.front());
            ready_.pop_front();
        }
        out.hand_over(
            [this](tray& batches, const batch_type& form) { return fill(batches, form); });
        for (sequence& lane : lanes_) lane.done += next_frames(lane);
    }

    /// Returns the first of the step's batches, which leads to the others.
    batch_type fill(tray& batches, const batch_type& form) const {
        batches.resize(divide_up(lanes_.size(), plan_.streams));
        const batch_type* next = nullptr;
        for (std::size_t index = batches.size(); index-- > 0;) {
            const auto rest = std::span{lanes_}.subspan(index * plan_.streams);
            padded_batch& one = batches[index];
            if (!pad(one, rest.first(std::min(rest.size(), plan_.streams)), form)) continue;
            if (plan_.chunk > 0) {
                one.batch.streams.resets = one.resets;
                one.batch.streams.state = plan_.states[index];
            }
            one.batch.more = std::exchange(next, &one.batch);
        }
        return *next;
    }

    /// Returns false if no lane has a frame.
    bool pad(padded_batch& to, std::span<const sequence> lanes, const batch_type& form) const {
        to.lengths.clear();
        to.resets.clear();
        for (const sequence& lane : lanes) {
            to.lengths.push_back(next_frames(lane));
            to.resets.push_back(lane.done == 0 ? 1 : 0);
        }
        const auto longest = std::ranges::max_element(to.lengths);
        const std::size_t rows = *longest * lanes.size();
        if (rows == 0) return false;
        if (rows > max_frames)
            fail("a batch of ", lanes.size(), " x ", *longest, " frames is over the limit of ",
                 max_frames, "; use chunks or a smaller batch");
        const row_store<T>& like =
            lanes[static_cast<std::size_t>(longest - to.lengths.begin())].rows;
        for (std::size_t row = 0; row < rows; ++row) {
            const std::size_t frame = row / lanes.size();
            const std::size_t stream = row % lanes.size();
            if (frame < to.lengths[stream])
                to.rows.copy(row, lanes[stream].rows, lanes[stream].done + frame);
            else
                to.rows.clear(row, like);
        }
        for (std::size_t stream = 0; stream < lanes.size(); ++stream)
            to.pooled.copy(stream, lanes[stream].pooled, 0);
        const batch_type pooled = to.pooled.read(*network_, only(form, true), lanes.size());
        to.batch = to.rows.read(*network_, only(form, false), rows);
        for_each_index<head_losses<Loss>::count>([&](auto head) {
            if (pooled.on[head]) at<head>(to.batch.heads) = at<head>(pooled.heads);
        });
        to.batch.on = form.on;
        to.batch.streams = row_info<T>{.streams = lanes.size(), .lengths = to.lengths};
        return true;
    }

    batching_plan plan_;
    pass_request request_;
    const graph* network_;
    std::size_t capacity_; ///< Of the buffer: a whole number of steps.
    std::size_t buffers_ = 0;
    std::vector<T> weights_;
    std::vector<sequence> incoming_;
    std::deque<sequence> ready_;
    std::vector<sequence> lanes_;
};

} // namespace nnet::detail
