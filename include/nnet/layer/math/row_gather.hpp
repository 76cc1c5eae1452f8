// The base of the layers whose every output is one of the same row's inputs.
#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/divisor.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/expr/gathered_blocks.hpp"
#include "nnet/layer/layer.hpp"

namespace nnet::detail {

struct gather_extents {
    std::size_t outputs = 1;
    std::size_t reach = 1; ///< One more than the last column that is read.
    std::size_t block = 1; ///< Columns move in blocks of this size, which start at its multiples.
};

/// `Rule::extents(sizes)` gives the `gather_extents`, or throws, and `Rule::source(column, sizes)`
/// the input that an output is.
template <class Rule>
struct row_gather {
    static constexpr auto name = Rule::name;
    static constexpr needs backward_needs = needs::nothing;
    static constexpr bool row_wise = true;

    static constexpr std::size_t output_width(std::size_t input, layer_sizes given) {
        const auto [outputs, reach, block] = Rule::extents(given);
        if (reach > input) fail(name, ": expected columns below ", input, ", found ", reach - 1);
        if (const std::size_t most = (outputs > reach ? outputs : reach) / block;
            most > max_classes)
            fail(name, ": expected at most ", max_classes, " blocks of columns, found ", most);
        return outputs;
    }

    /// It leaves the pixels as they are. Only a layer that declares this may have a size of 0.
    static constexpr image_output over_image(image_size input, layer_widths widths,
                                             layer_sizes /*given*/) {
        return {{widths.output, input}};
    }

    /// One row: each output block's source; the output blocks in the order of their sources; and
    /// where each input block's readers start among those, and then their end.
    static matrix<float> constants(image_size /*input*/, image_size /*output*/, layer_sizes given) {
        const auto [outputs, reach, block] = Rule::extents(given);
        const std::size_t count = outputs / block;
        std::vector<std::size_t> next(reach / block + 1);
        matrix<float> table(1, 2 * count + next.size());
        for (std::size_t output = 0; output < count; ++output) {
            const std::size_t source = Rule::source(output * block, given) / block;
            table(0, output) = static_cast<float>(source);
            ++next[source + 1];
        }
        std::partial_sum(next.begin(), next.end(), next.begin());
        for (std::size_t input = 0; input < next.size(); ++input)
            table(0, 2 * count + input) = static_cast<float>(next[input]);
        for (std::size_t output = 0; output < count; ++output)
            table(0, count + next[static_cast<std::size_t>(table(0, output))]++) =
                static_cast<float>(output);
        return table;
    }

    template <class Backend, class T>
    static void forward(const forward_pass<Backend, T>& pass) {
        const divisor block{Rule::extents(pass.sizes).block};
        evaluate(pass.backend, pass.output,
                 gathered_blocks<T, false>{{}, pass.input, block, pass.constants.data()});
    }

    template <class Backend, class T>
    static void backward(const backward_pass<Backend, T>& pass) {
        const auto [outputs, reach, block] = Rule::extents(pass.sizes);
        const T* const readers = pass.constants.data() + outputs / block;
        evaluate(pass.backend, pass.input_gradient,
                 gathered_blocks<T, true>{{},
                                          pass.output_gradient,
                                          divisor{block},
                                          readers,
                                          readers + outputs / block,
                                          reach / block});
    }
};

} // namespace nnet::detail
