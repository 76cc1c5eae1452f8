// The primitives of the CUDA backend.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cuda/blas.hpp"
#include "nnet/backend/cuda/column_kernel.hpp"
#include "nnet/backend/cuda/device.hpp"
#include "nnet/backend/cuda/gather.hpp"
#include "nnet/backend/cuda/head_totals.hpp"
#include "nnet/backend/cuda/id_check.hpp"
#include "nnet/backend/cuda/inbox.hpp"
#include "nnet/backend/cuda/link.hpp"
#include "nnet/backend/cuda/map_batch.hpp"
#include "nnet/backend/cuda/map_kernels.hpp"
#include "nnet/backend/cuda/memory.hpp"
#include "nnet/backend/cuda/queue.hpp"
#include "nnet/backend/cuda/rounded_copies.hpp"
#include "nnet/backend/cuda/row_kernel.hpp"
#include "nnet/backend/cuda/scatter.hpp"
#include "nnet/backend/cuda/totals.hpp"
#include "nnet/core/buffer.hpp"

namespace nnet::detail::gpu {

/// `host_memory` says what each member is for.
class cuda_kernels {
public:
    using scalar = float;
    using buffer = device_buffer<float>;
    using totals = device_totals;
    using gatherer = row_gatherer;
    static constexpr bool is_device = true;

    explicit cuda_kernels(const cuda_options& where) : where_{where}, limits_{examine(where)} {}

    // A copy makes its own handles, graphs and scratch memory when it first needs them.
    cuda_kernels(const cuda_kernels& other) : where_{other.where_}, limits_{other.limits_} {}
    cuda_kernels(cuda_kernels&&) noexcept = default;
    cuda_kernels& operator=(const cuda_kernels& other) { return *this = cuda_kernels{other}; }
    cuda_kernels& operator=(cuda_kernels&&) noexcept = default;
    ~cuda_kernels() = default;

    [[nodiscard]] const cuda_options& where() const { return where_; }
    [[nodiscard]] nnet::precision precision() const { return where_.precision; }
    [[nodiscard]] const device_limits& limits() const { return limits_; }
    [[nodiscard]] queue& stream() { return own().stream; }

    template <class Arguments>
    void launch(void (*kernel)(Arguments), launch_shape shape, const Arguments& arguments) {
        stream().launch(kernel, shape, arguments);
    }

    // Memory.

    [[nodiscard]] buffer allocate(std::size_t count) const { return {where_, count}; }
    void upload(matrix_view<float> to, matrix_view<const float> from) const {
        copy(where_, to, from);
    }
    void download(matrix_view<float> to, matrix_view<const float> from) const {
        copy(where_, to, from);
    }
    template <std::integral Id>
    void download(matrix_view<Id> to, matrix_view<const Id> from) const {
        copy(where_, to, from);
    }
    static void reserve(product_size /*size*/) {}
    static void reserve_ids(std::size_t /*count*/) {}

    [[nodiscard]] bool in_device_memory(const void* pointer) const {
        return kind_of(pointer, where_.device) != memory_kind::host;
    }

    /// For memory that this backend's kernels are about to use.
    [[nodiscard]] bool in_device_memory(const void* pointer) {
        const memory_kind kind = kind_of(pointer, where_.device);
        if (kind == memory_kind::managed) stream().make_synchronous();
        return kind != memory_kind::host;
    }

    template <class Id>
    [[nodiscard]] auto find_bad_row(matrix_view<const Id> ids, std::size_t limit) const {
        return gpu::find_bad_row(where_, ids, limit);
    }

    [[nodiscard]] device_scope enter() {
        if (own().batches) own().batches->next_batch();
        return device_scope{where_.device};
    }

    template <class T>
    matrix_view<const T> receive(matrix_view<const T> rows) {
        if (rows.size() == 0 || in_device_memory(rows.data())) return rows;
        return made(own().batches, where_).receive(rows);
    }

    matrix_view<const float> deliver(matrix_view<const float> result, std::size_t box) {
        if (result.size() == 0) return result;
        if (own().outboxes.size() <= box) own().outboxes.resize(box + 1);
        aligned_buffer<float>& memory = own().outboxes[box];
        if (memory.size() < result.size()) memory.resize(result.size());
        const matrix_view on_host{memory.data(), result.rows(), result.columns()};
        download(on_host, result);
        return on_host;
    }

    matrix_view<float> stand_in(matrix_view<float> view) {
        if (view.size() == 0 || in_device_memory(view.data())) return view;
        return scratch_for(view.shape());
    }

    /// To memory of another backend's device and stream. Not within `replay`.
    void send(matrix_view<const float> from, matrix_view<float> to, cuda_kernels& receiver) {
        peers().send(from, to, receiver.peers());
        stream().wait_if_synchronous();
    }

    /// Has later work on this backend's stream wait for the work so far on another's.
    void follow(cuda_kernels& other) {
        if (this != &other) peers().follow(other.peers());
    }

    // Kernels.

    template <class Program>
    void map(shape size, const Program& program) {
        if (size.rows == 0 || (size.columns == 0 && !needs_whole_rows<Program>)) return;
        if constexpr (needs_whole_rows<Program>)
            launch_rows(stream(), own().halt, size, program, {});
        else
            launch_map(stream(), own().halt, size, program);
        if (rounds_factors()) own().copies.offer(stream().recorded(), program);
    }

    void stencil(shape size, std::size_t /*reads*/, const auto& program) { map(size, program); }

    void map_each(const auto& programs) {
        resources& mine = own();
        mine.batch.clear();
        programs([&mine](shape size, const auto& program) {
            if (size.size() > 0) mine.batch.add(mine.stream, mine.halt, size, program);
        });
        mine.batch.flush(mine.stream);
    }

    template <class Program>
    void reduce_rows(shape size, const Program& program, totals& sums) {
        if (size.rows == 0) return;
        resources& mine = own();
        launch_rows(mine.stream, {}, size, program, sums.target());
        if (rounds_factors()) mine.copies.offer(mine.stream.recorded(), program);
    }

    /// What cuBLAS cannot do in its own epilogue becomes one kernel over the raw product.
    template <class Epilogue>
    void multiply(factor<float> a, factor<float> b, const Epilogue& epilogue) {
        const shape size{a.rows(), b.columns()};
        if (size.size() == 0 || multiply_in_blas(a, b, blas_epilogue::of(epilogue))) return;
        map(size, expr::program(assign(expr::result, raw_product(a, b)), epilogue));
    }

    /// `out (+)= a b`, for sides that no other product reads. So they get no copies in bf16.
    void multiply_once(factor<float> a, factor<float> b, matrix_view<float> out, bool adds) {
        const device_scope scope{where_.device};
        made(own().products, stream()).multiply(stream(), a, b, {.out = out, .adds = adds});
    }

    static factor<float> prepack(factor<float> side, float* /*room*/) { return side; }

    template <class Value, class Epilogue>
    void sum_columns(shape size, const Value& value, const Epilogue& epilogue) {
        if (size.columns > 0)
            launch_column_sums(stream(), own().band_sums, size, value,
                               guarded<Epilogue>{make_pack(own().halt, epilogue)});
    }

    template <class Term, class Epilogue>
    void scatter(matrix_view<const float> ids, shape table, const Term& term,
                 const Epilogue& epilogue) {
        const place_keys keys = sort_places(stream(), own().keys, ids, table.rows);
        map({keys.count, table.columns},
            finish_rows<Term, Epilogue>{make_pack(keys, term, epilogue)});
    }

    // Steps.

    [[nodiscard]] totals make_totals() const { return totals{where_}; }
    totals& spare_totals() { return made(own().spare, where_); }
    static loss_sums take(totals& sums) { return sums.take(); }
    static step_fault take_fault(totals& sums) { return sums.take_fault(); }

    [[nodiscard]] pinned<std::uint32_t> make_word() const {
        auto word = make_pinned<std::uint32_t>(where_.device, 1);
        *word = 0;
        return word;
    }

    void replay(const auto& work) {
        own().copies.clear();
        own().judge.reset();
        try {
            stream().replay(work);
        } catch (...) {
            own().halt = {};
            throw;
        }
        own().halt = {};
    }

    /// Says that the arguments of the last launch start with an empty `verdict_task`, which it runs
    /// at its end. If `accept` comes next, it then needs no kernel of its own.
    void offer_verdict() {
        if (stream().recording()) own().judge = stream().recorded().commands.size() - 1;
    }

    /// The verdict stays on the device, where it stops the rest of this replay's updates.
    bool accept(totals& step, totals& running) {
        const verdict_task task{step.record(), running.record(), running.fault()};
        command_list& list = stream().recorded();
        const auto judge = std::exchange(own().judge, std::nullopt);
        const bool joins = judge && *judge + 1 == list.commands.size() && list.amend(*judge, task);
        if (!joins) launch(verdict_kernel<verdict_task>, {}, task);
        own().halt = running.halt();
        return true;
    }

    /// The first head's record holds the verdict for all.
    bool accept(std::span<totals> steps, std::span<totals> running) {
        const auto for_the_others = [&](const auto& statement_for) {
            for (std::size_t head = 1; head < steps.size(); ++head)
                own().batch.add(stream(), {}, {1, 1}, statement_for(head));
            own().batch.flush(stream());
        };
        own().batch.clear();
        for_the_others(
            [&](std::size_t head) { return veto{steps[head].record(), steps[0].record()}; });
        accept(steps[0], running[0]);
        for_the_others([&](std::size_t head) {
            return follow_verdict{steps[head].record(), running[head].record(),
                                  running[0].record()};
        });
        return true;
    }

    /// For ids on the device, within a step: makes `accept` refuse one that is out of range.
    template <class Id>
    void watch_ids(matrix_view<const Id> ids, std::size_t limit, totals& step) {
        map(ids.shape(), id_check<Id>{ids, limit, step.record()});
    }

private:
    struct resources {
        queue stream;
        scratch_buffer scratch = {};
        scratch_buffer keys = {};
        scratch_buffer band_sums = {};
        std::unique_ptr<blas> products = nullptr;
        std::unique_ptr<inbox> batches = nullptr;
        std::unique_ptr<totals> spare = nullptr;
        std::unique_ptr<link> peers = nullptr;
        std::vector<aligned_buffer<float>> outboxes = {};
        rounded_copies copies = {};
        map_batch batch = {};
        step_guard halt = {};
        std::optional<std::size_t> judge = {};
    };

    resources& own() {
        if (!own_) own_ = std::make_unique<resources>(resources{{where_, limits_}});
        return *own_;
    }

    template <class T>
    static T& made(std::unique_ptr<T>& part, const auto& argument) {
        if (!part) part = std::make_unique<T>(argument);
        return *part;
    }

    link& peers() { return made(own().peers, where_); }

    /// Rows start on 16 bytes, which cuBLAS's fastest kernels need.
    matrix_view<float> scratch_for(shape size) {
        const std::size_t stride = round_up(size.columns, 4);
        return {own().scratch.get<float>(where_, size.rows * stride), size.rows, size.columns,
                stride};
    }

    /// Outside a step no copy would be used twice, so cuBLAS gets floats, which it may round.
    bool rounds_factors() { return precision() == precision::bf16 && stream().recording(); }

    factor<__nv_bfloat16> rounded(factor<float> side) {
        return {own().copies.of(stream(), side.view), side.transposed};
    }

    bool multiply_in_blas(factor<float> a, factor<float> b, const blas_epilogue& form) {
        if (!form.fits || a.columns() == 0) return false;
        const device_scope scope{where_.device};
        blas& library = made(own().products, stream());
        if (!rounds_factors()) return library.multiply(stream(), a, b, form);
        const auto left = rounded(a);
        return library.multiply(stream(), left, rounded(b), form);
    }

    matrix_view<const float> raw_product(factor<float> a, factor<float> b) {
        const auto out = scratch_for({a.rows(), b.columns()});
        if (a.columns() == 0)
            map(out.shape(), assign(out, expr::zero));
        else
            multiply_in_blas(a, b, {.out = out}); // only a bias can be turned down
        return out;
    }

    cuda_options where_;
    device_limits limits_;
    std::unique_ptr<resources> own_;
};

} // namespace nnet::detail::gpu
