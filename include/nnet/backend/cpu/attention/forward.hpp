// Attention's forward pass for a block of queries. Each query keeps its largest score so far and
// the sum of its weights, and rescales them as the blocks of keys come (Dao and others, 2022).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

#include "nnet/backend/cpu/attention/blocks.hpp"

namespace nnet::detail::inline NNET_ISA {

/// It is a template, so that only programs that attend on the CPU compile it.
template <class Kernels>
class attention_forward : head_blocks {
public:
    attention_forward(const attention_task<float>& all, std::size_t stream_index,
                      std::size_t head_index, float* room)
        : head_blocks{all, stream_index, head_index, room} {}

    /// A query's level is the logarithm of the sum of e^score.
    void run(std::size_t first, const attention_results<float>& results) {
        const view padding = begin_block(first, results.mixed);
        clear(padding);
        tops_.fill(static_cast<float>(least_score));
        totals_.fill(0);
        const view out = own_rows(results.mixed, frames);
        if (4 * frames <= lane_count && task->dropout.rate == 0)
            for (std::size_t query = 0; query < frames; ++query) run_alone(query, &out(query, 0));
        else if (frames > 0)
            run_together(out);
        for (std::size_t query = 0; results.levels.size() > 0 && query < frames + padding.rows();
             ++query)
            results.levels(row_of(query), head) = query >= frames || sees_nothing(query)
                                                      ? static_cast<float>(hidden_score)
                                                      : tops_[query] + std::log(totals_[query]);
    }

private:
    static float_vector exp_of(float_vector x) { return lanes::apply(op::exp{}, x); }

    [[nodiscard]] bool sees_nothing(std::size_t query) const {
        return op::equal::of(totals_[query], 0.0F);
    }

    [[nodiscard]] float share_of(std::size_t query) const {
        return sees_nothing(query) ? 0 : 1 / totals_[query];
    }

    void run_together(view out) {
        turn_in(own_rows(task->queries, frames), queries_);
        std::fill_n(mixed_, round_up(frames, panel_width) * width, 0.0F);
        for_each_key_block(0, frames - 1, [&] {
            gather(task->key_column(head), keys_);
            gather(task->value_column(head), values_);
            for_each_run([&](query_run run) {
                score(keys_, queries_, run, scores_);
                for (std::size_t done = 0; done < run.count(); done += lane_count)
                    weigh(run.first + done, scores_ + done, mixed_ + run.offset(width) + done);
                mix(values_, scores_, run, mixed_);
            });
        });
        query_values shares{};
        for (std::size_t query = 0; query < frames; ++query) shares[query] = share_of(query);
        turn_out(mixed_, shares, spare_, out);
    }

    /// Turns the scores of a vector of queries into weights, and rescales what those have so far.
    void weigh(std::size_t query, float* scores, float* mixed) {
        constexpr float_tag tag;
        const std::size_t count = key_count;
        const score_reader read{*this, query};
        const float_vector old_top = hn::LoadU(tag, &tops_[query]);
        four_folds tops = four_folds::from(old_top);
        for (std::size_t key = 0; key < count; ++key) {
            const float_vector score = read(scores + key * panel_width, key);
            hn::Store(score, tag, scores + key * panel_width);
            tops.take(op::max{}, score);
        }
        const float_vector top = tops.joined(op::max{});
        const float_vector decay = exp_of(ieee::subtract(old_top, top));
        float_vector total = hn::Zero(tag);
        for (std::size_t key = 0; key < count; ++key) {
            float* const place = scores + key * panel_width;
            const float_vector weight =
                lanes::apply(op::exp{}, ieee::subtract(hn::Load(tag, place), top));
            total = hn::Add(total, weight);
            hn::Store(weight, tag, place);
        }
        for (std::size_t key = 0; task->dropout.rate > 0 && key < count; ++key) {
            float* const place = scores + key * panel_width;
            hn::Store(hn::Mul(hn::Load(tag, place), dropout_factor(query, key)), tag, place);
        }
        hn::StoreU(top, tag, &tops_[query]);
        hn::StoreU(ieee::multiply_add(hn::LoadU(tag, &totals_[query]), decay, total), tag,
                   &totals_[query]);
        for (float* const end = mixed + width * panel_width; mixed < end; mixed += panel_width)
            hn::Store(hn::Mul(hn::Load(tag, mixed), decay), tag, mixed);
    }

    /// With so few queries that most lanes would idle, each reads the keys where they lie.
    void run_alone(std::size_t query, float* out) {
        const float* const own = &task->queries(row_of(query), task->query_column(head));
        const std::size_t key_column = task->key_column(head);
        const std::size_t value_column = task->value_column(head);
        const vector_team columns{0, width};
        std::fill_n(out, width, 0.0F);
        for_each_key_block(query, query, [&] {
            float top = tops_[query];
            for (std::size_t key = 0; key < key_count; ++key) {
                scores_[key] =
                    static_cast<float>(task->scale) *
                    columns.reduce(op::add{}, [&](auto part) NNET_ALWAYS_INLINE {
                        return hn::Mul(part.load(own), part.load(sources[key] + key_column));
                    });
                top = op::max::of(top, scores_[key]);
            }
            const float_vector decay = exp_of(lanes::broadcast(tops_[query] - top));
            const float total = vector_team{0, key_count}.reduce(op::add{}, [&](auto part) {
                const float_vector weights =
                    exp_of(ieee::subtract(part.load(scores_), lanes::broadcast(top)));
                part.store(scores_, weights);
                return weights;
            });
            tops_[query] = top;
            totals_[query] = totals_[query] * lanes::first(decay) + total;
            columns.sweep([&](auto part) NNET_ALWAYS_INLINE {
                four_folds sums = four_folds::from(hn::Zero(float_tag{}));
                for (std::size_t key = 0; key < key_count; ++key)
                    sums.take(op::add{}, hn::Mul(lanes::broadcast(scores_[key]),
                                                 part.load(sources[key] + value_column)));
                part.store(out, ieee::multiply_add(part.load(out), decay, sums.joined(op::add{})));
            });
        });
        const float_vector share = lanes::broadcast(share_of(query));
        columns.sweep([&](auto part) { part.store(out, hn::Mul(part.load(out), share)); });
    }

    float* queries_ = take(width * query_block); ///< These two are transposed.
    float* mixed_ = take(width * query_block);
    float* spare_ = take(query_block * stride);
    float* keys_ = take(key_block * stride);
    float* values_ = take(key_block * stride);
    float* scores_ = take(key_block * panel_width);
    query_values tops_{};
    query_values totals_{};
};

} // namespace nnet::detail::inline NNET_ISA
