// One head of one stream, cut into blocks of queries and blocks of keys.
//
// Scores are held transposed: a row for each key, and a lane for each query. So a softmax needs no
// sum across lanes, and scores are the right side of the next product just as they lie.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "nnet/backend/attention/task.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/packing.hpp"
#include "nnet/backend/cpu/tile.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail::inline NNET_ISA {

/// The queries, from `first` to `end` of their block, that lie in one panel.
struct query_run {
    std::size_t first = 0; ///< A multiple of the vector's width.
    std::size_t end = 0;

    [[nodiscard]] std::size_t count() const { return end - first; }
    /// Its place in a matrix of so many rows that is stored panel by panel.
    [[nodiscard]] std::size_t offset(std::size_t rows) const {
        return first / panel_width * panel_width * rows + first % panel_width;
    }
};

class head_blocks {
public:
    static constexpr std::size_t query_block = 64;
    static constexpr std::size_t key_block = 2 * strip_height;

    /// For the matrices that either pass takes.
    static std::size_t room(std::size_t head_width) {
        return (5 * query_block + 4 * key_block) * round_up(head_width, query_block) +
               2 * key_block * query_block;
    }

protected:
    using lanes = vector_lanes<fill::whole>;
    using view = matrix_view<float>;
    using query_values = std::array<float, query_block>;

    const attention_task<float>* task;
    std::size_t stream;
    std::size_t head;
    std::size_t width = task->head_width;
    std::size_t stride = round_up(width, element_alignment);
    std::size_t length = static_cast<std::size_t>(task->keys.positions.length(stream));
    int before = task->keys.positions.before(stream);

    // The present block of queries, and that of keys.
    std::size_t first_frame = 0;
    std::size_t frames = 0;
    std::size_t key_count = 0;
    std::array<int, key_block> positions{};
    std::array<const float*, key_block> sources{};

    head_blocks(const attention_task<float>& all, std::size_t stream_index, std::size_t head_index,
                float* room)
        : task{&all}, stream{stream_index}, head{head_index}, room_{room} {}

    float* take(std::size_t size) { return std::exchange(room_, room_ + round_up(size, 16)); }

    /// The head's part of a matrix like the queries, for so many frames from the block's first.
    template <class T>
    [[nodiscard]] matrix_view<T> own_rows(matrix_view<T> all, std::size_t count) const {
        return {&all(row_of(0), task->query_column(head)), count, width,
                all.stride() * task->keys.positions.frame_step};
    }

    [[nodiscard]] std::size_t row_of(std::size_t query) const {
        return task->keys.positions.row_of(static_cast<int>(first_frame + query), stream);
    }

    /// Sets the block's frames, and returns those of them that are padding.
    view begin_block(std::size_t first, view all) {
        const std::size_t count = std::min(
            query_block, static_cast<std::size_t>(task->keys.positions.grid.frames) - first);
        first_frame = first;
        frames = std::min(count, std::max(length, first) - first);
        return frames == count ? view{} : own_rows(all, count).slice_rows(frames, count - frames);
    }

    /// Calls `visit()` for each block of the keys that some of these queries see.
    void for_each_key_block(std::size_t first_query, std::size_t last_query, const auto& visit) {
        const int end = task->keys.seen_from(place_of(first_frame + last_query)).end;
        for (int next = task->keys.seen_from(place_of(first_frame + first_query)).first;
             next < end;) {
            for (key_count = 0; key_count < key_block && next < end; ++next) {
                positions[key_count] = next;
                sources[key_count] = task->keys.at(stream, before, next);
                if (sources[key_count] != nullptr) ++key_count;
            }
            if (key_count > 0) visit();
        }
    }

    /// Frames lie so far apart that they would crowd into a few sets of the cache.
    void gather(std::size_t column, float* to) const {
        const std::size_t count = key_count;
        const std::size_t step = stride;
        vector_team{0, width}.sweep([&](auto part) NNET_ALWAYS_INLINE {
            for (std::size_t key = 0; key < count; ++key)
                hn::Store(part.load(sources[key] + column), float_tag{},
                          to + key * step + part.column);
        });
    }

    /// Calls `visit(run)` for the queries that see some of the block's keys.
    void for_each_run(const auto& visit) const {
        const std::size_t end = seeing(key_count - 1).second;
        for (std::size_t first = seeing(0).first / lane_count * lane_count; first < end;) {
            const query_run run{first, std::min(end, round_up(first + 1, panel_width))};
            visit(run);
            first = run.end;
        }
    }

    /// The scaled scores of one key for a vector of queries, some of which may not see it.
    class score_reader {
    public:
        score_reader(const head_blocks& blocks, std::size_t query)
            : positions_{blocks.positions.data()}, scale_{lanes::broadcast(blocks.task->scale)},
              own_{blocks.before + static_cast<int>(blocks.first_frame + query)},
              hides_{blocks.seeing(blocks.key_count - 1).first > query ||
                     blocks.seeing(0).second < std::min(query + lane_count, blocks.frames)} {
            const key_store<float>& keys = blocks.task->keys;
            const int reach = keys.window > 0 ? keys.window : static_cast<int>(max_frames);
            oldest_ = lanes::broadcast(reach);
            newest_ = lanes::broadcast(keys.causal != 0 ? -1 : -reach);
        }

        NNET_ALWAYS_INLINE float_vector operator()(const float* scores, std::size_t key) const {
            const float_vector score = hn::Mul(hn::Load(float_tag{}, scores), scale_);
            if (!hides_) return score;
            const float_vector age =
                hn::Add(lanes{}.indices(), lanes::broadcast(own_ - positions_[key]));
            return hn::IfThenElse(hn::And(hn::Lt(newest_, age), hn::Lt(age, oldest_)), score,
                                  lanes::broadcast(hidden_score));
        }

    private:
        const int* positions_;
        float_vector scale_;
        float_vector oldest_ = {};
        float_vector newest_ = {};
        int own_;
        bool hides_;
    };

    template <class Lanes = lanes>
    [[nodiscard]] NNET_ALWAYS_INLINE float_vector dropout_factor(std::size_t query,
                                                                 std::size_t key) const {
        return task->dropout.factor(Lanes{{}, first_frame + query}, stream, head, positions[key]);
    }

    /// to[column][query] = from[query][column], panel by panel.
    void turn_in(matrix_view<const float> from, float* to) const {
        for (std::size_t first = 0; first < frames; first += panel_width)
            pack_transposing<fp32_terms>(
                from.slice_rows(first, std::min(panel_width, frames - first)), to + first * width,
                panel_width);
    }

    /// The reverse, with each query's row times its factor. `spare` has room for those rows.
    void turn_out(const float* from, const query_values& factors, float* spare, view to) const {
        for (std::size_t first = 0; first < frames; first += panel_width)
            pack_transposing<fp32_terms>(
                {from + first * width, width, std::min(panel_width, frames - first), panel_width},
                spare + first * stride, stride);
        for (std::size_t query = 0; query < frames; ++query)
            vector_team{0, width}.sweep([&](auto part) NNET_ALWAYS_INLINE {
                part.store(&to(query, 0), hn::Mul(part.load(spare + query * stride),
                                                  lanes::broadcast(factors[query])));
            });
    }

    /// scores[key][query] = keys[key] . turned[][query].
    void score(const float* keys, const float* turned, query_run run, float* scores) {
        multiply({.a = keys,
                  .a_row_step = stride,
                  .a_depth_step = 1,
                  .b = turned + run.offset(width),
                  .b_stride = panel_width,
                  .sums = scores,
                  .rows = key_count,
                  .depth = width},
                 run.count());
    }

    /// turned[column][query] += the sum of keys[key][column] weights[key][query].
    void mix(const float* keys, const float* weights, query_run run, float* turned) {
        multiply({.a = keys,
                  .a_row_step = 1,
                  .a_depth_step = stride,
                  .b = weights,
                  .b_stride = panel_width,
                  .sums = turned + run.offset(width),
                  .rows = width,
                  .depth = key_count,
                  .resume = true},
                 run.count());
    }

    void multiply(strip_product strip, std::size_t columns) {
        strip.prefetches = &nothing_;
        strip_kernel<fp32_terms>(columns)(strip);
    }

    static void clear(view rows) {
        for (std::size_t row = 0; row < rows.rows(); ++row) std::ranges::fill(rows.row(row), 0.0F);
    }

private:
    [[nodiscard]] frame_place place_of(std::size_t frame) const {
        return {static_cast<int>(frame), static_cast<int>(length), stream};
    }

    /// The first and the end of the block's queries that see a key.
    [[nodiscard]] std::pair<std::size_t, std::size_t> seeing(std::size_t key) const {
        const key_store<float>& keys = task->keys;
        const int level = positions[key] - before - static_cast<int>(first_frame);
        const auto within = [this](int query) {
            return static_cast<std::size_t>(std::clamp(query, 0, static_cast<int>(frames)));
        };
        if (keys.window == 0) return {keys.causal != 0 ? within(level) : 0, frames};
        return {within(keys.causal != 0 ? level : level - keys.window + 1),
                within(level + keys.window)};
    }

    float* room_;
    prefetch_list nothing_;
};

} // namespace nnet::detail::inline NNET_ISA
