// The memory for the values and gradients between layers, laid out as a plan asks.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/network/layout.hpp"
#include "nnet/network/plan.hpp"

namespace nnet::detail {

struct activation_needs {
    std::size_t rows = 0;
    bool backward = false;
    bool input = false;      ///< A copy of the input, and its gradient.
    bool everything = false; ///< Even what fusion leaves in registers.
};

/// Where each matrix lies in one block of memory. One that is never stored has no columns.
class activation_map {
public:
    struct place {
        std::size_t offset = 0;
        std::size_t columns = 0;
        std::size_t stride = 0;
    };

    std::vector<place> values;
    std::vector<place> gradients;
    std::vector<place> saved;
    std::size_t size = 0;
    std::size_t shared_size = 0; ///< Of the first of the two buffers that take turns.

    activation_map(const layout& network, plan_view plan, activation_needs wanted)
        : values(plan.values.size()), gradients(plan.values.size()), saved(plan.values.size() - 1),
          rows_{wanted.rows} {
        const std::size_t last = plan.values.size() - 1;
        const auto shaped = [&](std::size_t value) {
            const std::size_t width = network.width(value);
            return place{0, width, value == 0 || value == last ? width : stride_for(width)};
        };
        // An output can come back as an input only if it is as wide: see `activations::clear_of`.
        if (wanted.input)
            own(values[0] = shaped(0));
        else if (!wanted.backward && network.width(0) <= network.width(last))
            share(values[0] = shaped(0));
        for (std::size_t v = 1; v <= last; ++v) {
            if (wanted.everything || (wanted.backward && plan.values[v].kept_for_backward))
                own(values[v] = shaped(v));
            else if (plan.values[v].passes)
                share(values[v] = shaped(v));
            const std::size_t saved_width = network.saved_widths[v - 1];
            own(saved[v - 1] = {0, saved_width, saved_width});
        }
        for (std::size_t v = wanted.input ? 0 : 1; wanted.backward && v <= last; ++v) {
            if (wanted.everything)
                own(gradients[v] = shaped(v));
            else if (plan.values[v].gradient_passes)
                share(gradients[v] = shaped(v));
        }
        place_shared();
    }

private:
    /// Rows start on a cache line, and are not a multiple of 1 KiB apart, which would put a
    /// column's elements into few cache sets.
    static std::size_t stride_for(std::size_t width) {
        const std::size_t stride = round_up(width, element_alignment);
        return stride % 256 == 0 ? stride + element_alignment : stride;
    }

    [[nodiscard]] std::size_t size_of(const place& matrix) const {
        return round_up(checked_size({rows_, matrix.stride}), element_alignment);
    }

    void own(place& matrix) { matrix.offset = std::exchange(size, size + size_of(matrix)); }
    void share(place& matrix) { sharing_.push_back(&matrix); }

    /// Neighbours take turns in two buffers.
    void place_shared() {
        std::array<std::size_t, 2> sizes{};
        for (std::size_t i = 0; i < sharing_.size(); ++i)
            sizes[i % 2] = std::max(sizes[i % 2], size_of(*sharing_[i]));
        for (std::size_t i = 0; i < sharing_.size(); ++i)
            sharing_[i]->offset = size + (i % 2 == 0 ? 0 : sizes[0]);
        shared_size = sizes[0];
        size += sizes[0] + sizes[1];
        sharing_ = {};
    }

    std::size_t rows_;
    std::vector<place*> sharing_;
};

/// All that one thread needs to run a network: that memory, and a backend with scratch of its own.
template <class Backend>
class activations {
public:
    using scalar = typename Backend::scalar;

    shared_layout layout;
    Backend backend;
    activation_needs wanted;

    activations(shared_layout network, const Backend& owner, plan_view plan, activation_needs needs)
        : layout{std::move(network)}, backend{owner}, wanted{needs}, map_{*layout, plan, needs},
          memory_{kernels_of(backend).allocate(map_.size)} {
        const std::size_t widest = layout->widest();
        const std::size_t most = needs.backward ? std::max(needs.rows, widest) : 0;
        kernels_of(backend).reserve({std::max(needs.rows, most), widest, std::max(widest, most)});
    }

    /// An input that the first kernel will not overwrite: a copy, if it is an earlier result.
    matrix_view<const scalar> clear_of(matrix_view<const scalar> input) {
        const auto among = [&](const scalar* first, std::size_t count) {
            return !std::less{}(input.data(), first) && std::less{}(input.data(), first + count);
        };
        const auto spare = value(0, input.rows());
        if (spare.size() == 0 || !among(memory_.data(), map_.size) ||
            among(spare.data(), map_.shared_size))
            return input;
        kernels_of(backend).upload(spare, input);
        return spare;
    }

    // Each is empty if the plan does not store it.
    // clang-format off
    matrix_view<scalar> value(std::size_t index, std::size_t rows)    { return view(map_.values[index], rows); }
    matrix_view<scalar> gradient(std::size_t index, std::size_t rows) { return view(map_.gradients[index], rows); }
    matrix_view<scalar> saved(std::size_t layer, std::size_t rows)    { return view(map_.saved[layer], rows); }
    // clang-format on

private:
    matrix_view<scalar> view(const activation_map::place& place, std::size_t rows) {
        if (place.columns == 0) return {};
        return {memory_.data() + place.offset, rows, place.columns, place.stride};
    }

    activation_map map_;
    typename kernels_type<Backend>::buffer memory_;
};

} // namespace nnet::detail
