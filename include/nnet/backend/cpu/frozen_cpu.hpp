// The backend of a frozen model. Its products find their weights packed, and it can record a pass.
//
// For a single row of a small network, working out views and building programs costs more than the
// arithmetic. A replay does none of that.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cpu/cpu.hpp"
#include "nnet/backend/cpu/one_row.hpp"
#include "nnet/backend/cpu/packed_weights.hpp"
#include "nnet/backend/cpu/recording.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"

namespace nnet::detail::inline NNET_ISA {

class frozen_kernels : public cpu_kernels {
public:
    const packed_weights* weights = nullptr;
    /// While it is set, it gets every call, and this object must not move.
    recording* recorder = nullptr;

    frozen_kernels() = default;
    frozen_kernels(const cpu_kernels& plain, const product_kernels& products) : cpu_kernels{plain} {
        set_products(products);
    }

    void reserve(product_size size) {
        cpu_kernels::reserve(size);
        row_.resize(
            std::max(row_.size(), 2 * round_up(std::max(size.columns, size.depth), lane_count)));
    }

    [[nodiscard]] factor<float> prepack(factor<float> side, float* /*room*/) const {
        return packed(side);
    }

    template <class Program>
    void map(shape size, const Program& program) const {
        if (recorder == nullptr) return cpu_kernels::map(size, program);
        recorder->add([size, kept = program]() mutable {
            for (std::size_t row = 0; row < size.rows; ++row)
                row_runner<vector_team>{{0, size.columns}, row}.run(kept);
        });
    }

    void map_each(const auto& programs) const {
        programs([this](shape size, const auto& program) { this->map(size, program); });
    }

    // Inference has no use for these, so they are not recorded.
    void reduce_rows() = delete;
    void scatter() = delete;

    template <class Epilogue>
    void multiply(factor<float> a, factor<float> b, const Epilogue& epilogue) {
        b = packed(b);
        if (recorder == nullptr || a.rows() != 1 || a.transposed || b.prepacked == nullptr)
            return call([=, this] { cpu_kernels::multiply(a, b, epilogue); });
        const auto kernel = products().rounds ? multiply_row<bf16_terms> : multiply_row<fp32_terms>;
        recorder->add([kernel, epilogue, x = a.view.row(0), prepacked = b.prepacked,
                       panel_size = products().words(b.rows()) * panel_width, columns = b.columns(),
                       sums = row_.data(), room = row_.data() + row_.size() / 2] {
            kernel(x, prepacked, panel_size, columns, sums, room);
            vector_team{0, columns}.sweep([&](auto lanes) NNET_ALWAYS_INLINE {
                cursor<decltype(lanes)> here{lanes, 0};
                here.variables[0] = hn::Load(float_tag{}, sums + lanes.column);
                epilogue(here);
            });
        });
    }

    template <class Value, class Epilogue>
    void sum_columns(shape size, const Value& value, const Epilogue& epilogue) const {
        call([=, this] { cpu_kernels::sum_columns(size, value, epilogue); });
    }

    /// Whether a table has no values but its packed ones.
    [[nodiscard]] bool is_quantised(matrix_view<const float> table) const {
        return products().quantised != nullptr && weights->find({table, true}) != nullptr;
    }

    /// For such a table: the row of each id, side by side.
    void look_up(matrix_view<const float> table, matrix_view<const float> ids,
                 matrix_view<float> to) const {
        const float* const rows = weights->find({table, true});
        for (std::size_t row = 0; row < ids.rows(); ++row) {
            for (std::size_t position = 0; position < ids.columns(); ++position) {
                float* const own = &to(row, position * table.columns());
                if (const std::uint64_t id = row_of(ids(row, position), table.rows()); id != no_row)
                    products().quantised->read_row(rows, table.shape(),
                                                   static_cast<std::size_t>(id), own);
                else
                    std::fill_n(own, table.columns(), 0.0F);
            }
        }
    }

    void upload(matrix_view<float> to, matrix_view<const float> from) const {
        call([=] { cpu_kernels::upload(to, from); });
    }

private:
    [[nodiscard]] factor<float> packed(factor<float> side) const {
        if (weights != nullptr && side.prepacked == nullptr) side.prepacked = weights->find(side);
        return side;
    }

    void call(const auto& work) const {
        if (recorder == nullptr) return work();
        recorder->add(work);
    }

    aligned_buffer<float> row_; ///< One row's sums, and its rounded terms.
};

struct frozen_cpu {
    using scalar = float;
    using state_backend = cpu; ///< Its users hold an ordinary `stream_state`.

    frozen_kernels kernels_; // NOLINT(readability-identifier-naming): where `kernels_of` looks

    operator cpu() const { return {}; }
};

} // namespace nnet::detail::inline NNET_ISA
