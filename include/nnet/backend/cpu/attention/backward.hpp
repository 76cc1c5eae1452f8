// Attention's backward pass for a block of queries. It works the weights out again from the levels.
#pragma once

#include <algorithm>
#include <cstddef>

#include "nnet/backend/cpu/attention/blocks.hpp"

namespace nnet::detail::inline NNET_ISA {

/// It is a template, so that only programs that attend on the CPU compile it.
template <class Kernels>
class attention_backward : head_blocks {
public:
    attention_backward(const attention_task<float>& all, std::size_t stream_index,
                       std::size_t head_index, float* room)
        : head_blocks{all, stream_index, head_index, room} {}

    void run(std::size_t first, const attention_results<const float>& results,
             const attention_gradients<float>& gradients) {
        clear(begin_block(first, gradients.queries));
        if (frames == 0) return;
        take_queries(results, own_rows(gradients.mixed, frames));
        for_each_key_block(0, frames - 1, [&] {
            gather(task->key_column(head), keys_);
            gather(task->value_column(head), values_);
            bool begun = false;
            for_each_run([&](query_run run) {
                score(keys_, turned_queries_, run, weights_);
                score(values_, turned_dy_, run, slopes_);
                for (std::size_t done = 0; done < run.count(); done += lane_count)
                    differentiate(run.first + done, weights_ + done, slopes_ + done);
                mix(keys_, slopes_, run, turned_gradient_);
                unmix(slopes_, queries_, run, key_gradient_, begun);
                unmix(weights_, dy_, run, value_gradient_, std::exchange(begun, true));
            });
            add_to_frames(key_gradient_, gradients.keys, task->key_column(head));
            add_to_frames(value_gradient_, gradients.keys, task->value_column(head));
        });
        query_values ones{};
        ones.fill(1);
        turn_out(turned_gradient_, ones, queries_, own_rows(gradients.queries, frames));
    }

private:
    void take_queries(const attention_results<const float>& results, matrix_view<const float> dy) {
        pack_across<fp32_terms>(own_rows(task->queries, frames), queries_, stride);
        pack_across<fp32_terms>(dy, dy_, stride);
        turn_in({queries_, frames, width, stride}, turned_queries_);
        turn_in({dy_, frames, width, stride}, turned_dy_);
        std::fill_n(turned_gradient_, round_up(frames, panel_width) * width, 0.0F);
        const auto mixed = own_rows(results.mixed, frames);
        for (std::size_t query = 0; query < frames; ++query) {
            levels_[query] =
                op::max::of(results.levels(row_of(query), head), static_cast<float>(least_score));
            means_[query] = vector_team{0, width}.reduce(op::add{}, [&](auto part) {
                return hn::Mul(part.load(&mixed(query, 0)), part.load(dy_ + query * stride));
            });
        }
    }

    /// From scores and the derivatives by the weights, to weights and the derivatives by the
    /// scores.
    void differentiate(std::size_t query, float* weights, float* slopes) const {
        constexpr float_tag tag;
        const std::size_t count = key_count;
        const bool drops = task->dropout.rate > 0;
        const score_reader read{*this, query};
        const float_vector level = hn::LoadU(tag, &levels_[query]);
        const float_vector mean = hn::LoadU(tag, &means_[query]);
        const float_vector scale = lanes::broadcast(task->scale);
        for (std::size_t key = 0; key < count;
             ++key, weights += panel_width, slopes += panel_width) {
            const float_vector weight =
                lanes::apply(op::exp{}, ieee::subtract(read(weights, key), level));
            const float_vector kept = drops ? dropout_factor(query, key) : lanes::broadcast(1);
            hn::Store(hn::Mul(weight, kept), tag, weights);
            hn::Store(hn::Mul(hn::Mul(weight, scale),
                              ieee::subtract(hn::Mul(hn::Load(tag, slopes), kept), mean)),
                      tag, slopes);
        }
    }

    /// sums[key] (+)= the sum of factors[key][query] rows[query], panel by panel.
    void unmix(const float* factors, const float* rows, query_run run, float* sums, bool adds) {
        for (std::size_t column = 0; column < width; column += panel_width) {
            float* const panel = sums + column * key_block;
            multiply({.a = factors,
                      .a_row_step = panel_width,
                      .a_depth_step = 1,
                      .b = rows + run.first * stride + column,
                      .b_stride = stride,
                      .sums = panel,
                      .rows = key_count,
                      .depth = run.count(),
                      .resume = adds},
                     std::min(panel_width, width - column));
        }
    }

    /// The frames of earlier chunks take no gradient.
    void add_to_frames(const float* sums, view all, std::size_t column) const {
        for (std::size_t key = 0; key < key_count; ++key) {
            if (positions[key] < before) continue;
            float* const to =
                &all(task->keys.positions.row_of(positions[key] - before, stream), column);
            vector_team{0, width}.sweep([&](auto part) NNET_ALWAYS_INLINE {
                const float* const from =
                    sums + query_run{part.column}.offset(key_block) + key * panel_width;
                part.store(to, hn::Add(part.load(to), hn::Load(float_tag{}, from)));
            });
        }
    }

    float* queries_ = take(query_block * stride);
    float* dy_ = take(query_block * stride);
    float* turned_queries_ = take(width * query_block);
    float* turned_dy_ = take(width * query_block);
    float* turned_gradient_ = take(width * query_block);
    float* keys_ = take(key_block * stride);
    float* values_ = take(key_block * stride);
    float* key_gradient_ = take(key_block * round_up(width, panel_width));
    float* value_gradient_ = take(key_block * round_up(width, panel_width));
    float* weights_ = take(key_block * panel_width);
    float* slopes_ = take(key_block * panel_width);
    query_values levels_{};
    query_values means_{}; ///< Of the derivatives by a query's weights, under those weights.
};

} // namespace nnet::detail::inline NNET_ISA
