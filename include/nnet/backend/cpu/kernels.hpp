// The primitives of the CPU backend, and how each is shared among threads.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/denormals.hpp"
#include "nnet/backend/cpu/epilogue.hpp"
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/product.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/backend/host_memory.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/core/thread_pool.hpp"
#include "nnet/expr/run_row.hpp"

namespace nnet::detail::inline NNET_ISA {

/// Cuts a matrix into blocks of nearly equal size, on the edges of panels.
class block_grid {
public:
    /// At least so many blocks `down` and `across`, if there is room for them.
    block_grid(shape whole, std::size_t down, std::size_t across, std::size_t row_multiple = 1)
        : whole_{whole}, height_{round_up(divide_up(whole.rows, down), row_multiple)},
          width_{round_up(divide_up(std::max<std::size_t>(whole.columns, 1), across), panel_width)},
          across_{divide_up(std::max<std::size_t>(whole.columns, 1), width_)} {}

    [[nodiscard]] std::size_t size() const {
        return whole_.rows == 0 ? 0 : divide_up(whole_.rows, height_) * across_;
    }

    block operator[](std::size_t index) const {
        const std::size_t row = index / across_ * height_;
        const std::size_t column = index % across_ * width_;
        return {row, std::min(height_, whole_.rows - row), column,
                std::min(width_, whole_.columns - column)};
    }

private:
    shape whole_;
    std::size_t height_;
    std::size_t width_;
    std::size_t across_;
};

class cpu_kernels : public host_memory<float> {
public:
    using any_epilogue = strip_epilogue;

    cpu_kernels() = default;
    explicit cpu_kernels(const product_kernels& products) : products_{&products} {}

    [[nodiscard]] const product_kernels& products() const { return *products_; }

    void set_products(const product_kernels& products) { products_ = &products; }

    /// Moves the work to another pool, or with none, to the calling thread.
    void work_on(thread_pool* pool) { pool_ = pool; }

    [[nodiscard]] std::size_t threads() const { return pool_ == nullptr ? 1 : pool_->size(); }

    /// Saves the kernels of one call from each switching the floating-point mode.
    [[nodiscard]] static flush_denormals enter() { return {}; }

    void reserve(product_size size) {
        scratch_.resize(threads());
        for (auto& scratch : scratch_) scratch.reserve(size);
    }

    /// Calls `task(index, worker)` for each index below `count`, on the pool if there is one.
    template <class Task>
    void share(std::size_t count, const Task& task) const {
        share_erased(count, &task, [](const void* erased, std::size_t index, std::size_t worker) {
            (*static_cast<const Task*>(erased))(index, worker);
        });
    }

    template <class Program>
    void map(shape size, const Program& program) const {
        map_blocks(size, needs_whole_rows<Program>,
                   [&program](block part) { run_rows(program, part); });
    }

    /// An epilogue on a stored matrix runs the very code that it runs after a product.
    template <class Epilogue>
        requires(!needs_whole_rows<Epilogue>)
    void map(shape size,
             const sequence<assignment<variable<0>, elements<float>>, Epilogue>& program) const {
        map_epilogue(size, at<1>(at<0>(program.parts).parts).view, &at<1>(program.parts),
                     &strip_epilogue::run<Epilogue>);
    }

    template <class Program>
    void stencil(shape size, std::size_t reads, const Program& program) const {
        map_blocks(size, false, [&program](block part) { run_rows(program, part); }, reads);
    }

    /// The same for a tree, whose values go to an epilogue a strip at a time.
    template <class Value>
    void stencil(shape size, std::size_t reads, const Value& value,
                 const strip_epilogue& epilogue) const {
        map_blocks(size, false, [&](block part) { run_strips(value, part, epilogue); }, reads);
    }

    void map_each(const auto& programs) const {
        programs([this](shape size, const auto& program) { this->map(size, program); });
    }

    /// The rows are added up in groups that depend on the shape alone.
    template <class Program>
    void reduce_rows(shape size, const Program& program, totals& sums) const {
        constexpr std::size_t max_groups = 64;
        const std::size_t groups =
            std::clamp<std::size_t>(size.size() / elements_per_task, 1, max_groups);
        const block_grid grid{size, groups, 1};
        std::array<totals, max_groups> parts; // NOLINT(*-member-init): each task sets its own
        share(grid.size(), [&](std::size_t index, std::size_t /*worker*/) {
            parts[index] = run_rows(program, grid[index]);
        });
        for (std::size_t index = 0; index < grid.size(); ++index) add(sums, parts[index].data());
    }

    template <class Epilogue>
    void multiply(factor<float> a, factor<float> b, const Epilogue& epilogue) {
        multiply(product{a, b, strip_epilogue{&epilogue}});
    }

    /// Packs all the panels now. It is a template so that only its users compile it.
    template <std::same_as<float> T>
    factor<T> prepack(factor<T> side, T* room) const {
        const block_grid grid{
            {1, side.columns()}, 1, tasks_for(side.view.size() / elements_per_task)};
        share(grid.size(), [&](std::size_t index, std::size_t /*worker*/) {
            const block part = grid[index];
            for (std::size_t c = part.column; c < part.column + part.columns; c += panel_width)
                products_->prepack(side, c, room);
        });
        side.prepacked = room;
        return side;
    }

    template <class Value, class Epilogue>
    void sum_columns(shape size, const Value& value, const Epilogue& epilogue) const {
        const block_grid grid{{1, size.columns}, 1, tasks_for(size.size() / elements_per_task)};
        share(grid.size(), [&](std::size_t index, std::size_t /*worker*/) {
            sum_down(value, size.rows, grid[index], strip_epilogue{&epilogue});
        });
    }

    template <class Term, class Epilogue>
    void scatter(matrix_view<const float> ids, shape table, const Term& term,
                 const Epilogue& epilogue) {
        const place_keys keys = sort_places(ids, table.rows);
        const block_grid grid{
            {keys.count, 1}, tasks_for(keys.count * table.columns / elements_per_task), 1};
        share(grid.size(), [&](std::size_t task, std::size_t /*worker*/) {
            const block part = grid[task];
            for (std::size_t index = part.row; index < part.row + part.rows; ++index)
                if (keys.starts_row(index))
                    vector_team{0, table.columns}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
                        keys.finish_row(index, lanes, term, epilogue);
                    });
        });
    }

private:
    // Below these sizes, handing a task to another thread costs more than doing it.
    static constexpr std::size_t elements_per_task = std::size_t{1} << 14U;
    static constexpr std::size_t terms_per_task = std::size_t{1} << 18U;

    [[nodiscard]] std::size_t tasks_for(std::size_t worthwhile) const {
        return std::clamp<std::size_t>(worthwhile, 1, threads());
    }

    [[NNET_NOINLINE]] void map_blocks(shape size, bool whole_rows, function_ref<void(block)> run,
                                      std::size_t reads = 1) const {
        const std::size_t tasks = tasks_for(size.size() * reads / elements_per_task);
        const std::size_t across = whole_rows || size.rows >= tasks ? 1 : tasks;
        const block_grid grid{size, tasks / across, across};
        share(grid.size(), [&](std::size_t index, std::size_t /*worker*/) { run(grid[index]); });
    }

    [[NNET_NOINLINE]] void
    map_epilogue(shape size, matrix_view<const float> results, const void* program,
                 void (*run)(const void*, const strip_epilogue::results&, const block&)) const {
        map_blocks(size, false, [&](block part) {
            if (part.columns > 0)
                run(program, {&results(part.row, part.column), results.stride(), false}, part);
        });
    }

    [[NNET_NOINLINE]] void share_erased(std::size_t count, const void* task,
                                        void (*call)(const void*, std::size_t, std::size_t)) const {
        const auto flushed = [task, call](std::size_t index, std::size_t worker) {
            const flush_denormals mode;
            call(task, index, worker);
        };
        if (pool_ != nullptr) return pool_->run(count, flushed);
        for (std::size_t index = 0; index < count; ++index) flushed(index, 0);
    }

    /// Threads divide a layer's outputs, so that each updates the weights that it packs. Those are
    /// the rows of a weight gradient, whose left side is transposed, and else the columns.
    [[NNET_NOINLINE]] void multiply(const product& job) {
        const product_size size{job.a.rows(), job.b.columns(), job.a.columns()};
        if (size.rows == 0 || size.columns == 0) return;
        products_->check_instruction_set();
        reserve(size);
        const std::size_t tasks = tasks_for(size.rows * size.columns * size.depth / terms_per_task);
        if (tasks == 1 && size.rows <= block_rows && size.columns <= block_columns) {
            const flush_denormals mode;
            return products_->compute(job, {0, size.rows, 0, size.columns}, scratch_[0]);
        }
        std::size_t down = divide_up(size.rows, block_rows);
        std::size_t across = divide_up(size.columns, block_columns);
        if (down * across % tasks != 0) {
            const bool by_rows = size.columns < 2 * tasks * panel_width
                                     ? size.rows > strip_height
                                     : job.a.transposed && size.rows >= 2 * tasks * strip_height;
            std::size_t& cuts = by_rows ? down : across;
            cuts = round_up(cuts, tasks);
        }
        const block_grid grid{{size.rows, size.columns}, down, across, tallest_tile};
        share(grid.size(), [&](std::size_t index, std::size_t worker) {
            products_->compute(job, grid[index], scratch_[worker]);
        });
    }

    /// Takes the program by value: see `row_runner::run`.
    template <class Program>
    NNET_ALWAYS_INLINE static totals run_rows(Program program, block part) {
        totals sums{};
        for (std::size_t row = part.row; row < part.row + part.rows; ++row) {
            row_runner<vector_team> runner{{part.column, part.column + part.columns}, row};
            runner.run(program);
            add(sums, runner.variables);
        }
        return sums;
    }

    template <class Value>
    static void run_strips(Value value, block part, const strip_epilogue& epilogue) {
        alignas(cache_line) std::array<float, strip_height * panel_width> own; // NOLINT(*-init)
        const std::size_t end = part.column + part.columns;
        for (std::size_t first = part.row; first < part.row + part.rows; first += strip_height) {
            const std::size_t rows = std::min(strip_height, part.row + part.rows - first);
            for (std::size_t column = part.column; column < end; column += panel_width) {
                const vector_team team{column, std::min(column + panel_width, end)};
                for (std::size_t row = 0; row < rows; ++row)
                    team.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
                        hn::Store(value(cursor<decltype(lanes)>{lanes, first + row}), float_tag{},
                                  &own[row * panel_width + lanes.column - column]);
                    });
                epilogue(own.data(), {first, rows, column, team.end - column});
            }
        }
    }

    /// Rows are taken in bands, which are few enough streams for the processor to prefetch.
    template <class Value>
    static void sum_down(const Value value, std::size_t rows, block part, strip_epilogue epilogue) {
        constexpr std::size_t width = 32 * lane_count;
        const std::size_t band = part.columns > 8 * lane_count ? 16 : rows;
        const std::size_t end = part.column + part.columns;
        // NOLINTNEXTLINE(*-member-init,*-const-correctness): the first band sets them
        std::array<four_folds, width / lane_count> sums;
        for (std::size_t column = part.column; column < end; column += width) {
            const vector_team team{column, std::min(column + width, end)};
            std::size_t first = 0;
            do {
                const std::size_t stop = std::min(first + band, rows);
                team.sweep([&](auto lanes) {
                    four_folds& kept = sums[(lanes.column - column) / lane_count];
                    four_folds now = first == 0 ? four_folds::from(hn::Zero(float_tag{})) : kept;
                    for (std::size_t row = first; row < stop; ++row)
                        now.take(op::add{}, value(cursor<decltype(lanes)>{lanes, row}));
                    kept = now;
                    if (stop < rows) return;
                    alignas(cache_line) std::array<float, lane_count> total{};
                    hn::Store(now.joined(op::add{}), float_tag{}, total.data());
                    epilogue(total.data(), {0, 1, lanes.column, lanes.count});
                });
                first = stop;
            } while (first < rows);
        }
    }

    thread_pool* pool_ = nullptr;
    const product_kernels* products_ = &products_of<fp32_terms>;
    lean_vector<product_scratch> scratch_;
};

} // namespace nnet::detail::inline NNET_ISA
