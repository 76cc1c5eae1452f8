// The kernels of the inlined form, but for those of sequence layers.
//
// A kernel's type holds its sizes, and not its place in the network, so repeated layers share their
// code. `run<Rows>(frames)` takes a multiple of `Rows` frames.
#pragma once

#include <cstddef>
#include <utility>

#include "nnet/backend/cpu/few_outputs.hpp"
#include "nnet/backend/cpu/fixed_product.hpp"
#include "nnet/backend/cpu/fixed_rows.hpp"
#include "nnet/backend/cpu/vector_lanes.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/expr/tree.hpp"
#include "nnet/layer/traits.hpp"

namespace nnet::detail::inline NNET_ISA {

/// A tensor of a frozen model. A weight may lack either form.
struct frozen_tensor {
    const float* plain = nullptr;
    const float* packed = nullptr;

    template <std::size_t Depth, std::size_t Columns>
    [[nodiscard]] NNET_ALWAYS_INLINE fixed_weights<Depth, Columns> right_side() const {
        return {packed};
    }
};

/// Starts each sum of a product from its bias, or from zero if that is null.
struct from_bias {
    const float* bias = nullptr;

    NNET_ALWAYS_INLINE float_vector operator()(std::size_t /*row*/, std::size_t vector) const {
        return bias == nullptr ? hn::Zero(float_tag{})
                               : hn::LoadU(float_tag{}, bias + vector * lane_count);
    }
};

/// A kernel as a function of its own.
template <std::size_t Rows, class Kernel>
[[NNET_NOINLINE, NNET_FLATTEN]] void run_apart(const Kernel& given, std::size_t frames) {
    const Kernel kernel = given; // a copy that no store can alias
    kernel.template run<Rows>(Rows == 1 ? 1 : frames);
}

/// y = x W' + b. A `Tensor` is like `frozen_tensor`, but need not have a packed form.
template <class Left, std::size_t Width, class Tensor>
struct product_kernel {
    Left x;
    fixed_rows<Width> y;
    Tensor weights;
    from_bias start;

    template <std::size_t Rows>
    NNET_ALWAYS_INLINE void run(std::size_t frames) const {
        if constexpr (requires {
                          x.load(0, 0);
                          weights.packed;
                      } && suits_dots({Width, Left::width})) {
            for (std::size_t frame = 0; frame < frames; ++frame)
                y.store(frame, 0,
                        ieee::add(dots_fixed<Width>(x, frame, weights.plain), start(0, 0)));
        } else {
            for (std::size_t frame = 0; frame < frames; frame += Rows)
                multiply_fixed<Rows, Left, Width>(
                    x, frame, weights.template right_side<Left::taps * Left::width, Width>(), start,
                    [&](std::size_t row, std::size_t vector, float_vector sum)
                        NNET_ALWAYS_INLINE { y.store(frame + row, vector, sum); });
        }
    }
};

/// y = a tree of x, which it finds in `expr::result`.
template <class Tree, std::size_t Width>
struct activation_kernel {
    Tree formula;
    fixed_rows<Width> x;
    fixed_rows<Width> y;

    template <std::size_t Rows>
    NNET_ALWAYS_INLINE void run(std::size_t frames) const {
        for (std::size_t frame = 0; frame < frames; ++frame)
            for_each_vector<fixed_rows<Width>::stride>(
                [&](std::size_t vector, auto /*count*/) NNET_ALWAYS_INLINE {
                    cursor<vector_team::lanes> here{{{}, vector * lane_count}};
                    here.variables[0] = x.load(frame, vector);
                    y.store(frame, vector, formula(here));
                });
    }
};

template <std::size_t From, std::size_t First, std::size_t Width>
struct slice_kernel {
    fixed_rows<From> x;
    fixed_rows<Width> y;

    template <std::size_t Rows>
    NNET_ALWAYS_INLINE void run(std::size_t frames) const {
        for (std::size_t frame = 0; frame < frames; ++frame)
            for_each_vector<Width>([&](std::size_t vector, auto count) NNET_ALWAYS_INLINE {
                y.store(frame, vector,
                        vector_at<First, count()>([&](std::size_t index) NNET_ALWAYS_INLINE {
                            return x.load(frame, vector + index);
                        }));
            });
    }
};

/// The `Parts` are `fixed_rows`, or read like them.
template <join_kind Join, std::size_t Width, class... Parts>
struct join_kernel {
    pack<Parts...> parts;
    fixed_rows<Width> y;

    template <std::size_t Rows>
    NNET_ALWAYS_INLINE void run(std::size_t frames) const {
        for (std::size_t frame = 0; frame < frames; ++frame) {
            if constexpr (Join == join_kind::concat) {
                float* to = y.row(frame);
                unroll<sizeof...(Parts)>([&](auto index) NNET_ALWAYS_INLINE {
                    at<index()>(parts).write(frame, to);
                    to += at<index()>(parts).width;
                });
            } else {
                for_each_vector<fixed_rows<Width>::stride>(
                    [&](std::size_t vector, auto /*count*/)
                        NNET_ALWAYS_INLINE { y.store(frame, vector, joined(frame, vector)); });
            }
        }
    }

private:
    [[nodiscard]] NNET_ALWAYS_INLINE float_vector joined(std::size_t frame,
                                                         std::size_t vector) const {
        const auto term = [&](const auto& part) NNET_ALWAYS_INLINE {
            const float_vector value = part.load(frame, vector);
            if constexpr (Join == join_kind::mean)
                return ieee::multiply(value, hn::Set(float_tag{}, 1.0F / sizeof...(Parts)));
            else
                return value;
        };
        float_vector all = term(at<0>(parts));
        unroll<sizeof...(Parts) - 1>([&](auto index) NNET_ALWAYS_INLINE {
            const float_vector next = term(at<index() + 1>(parts));
            all = Join == join_kind::product ? ieee::multiply(all, next) : ieee::add(all, next);
        });
        return all;
    }
};

} // namespace nnet::detail::inline NNET_ISA
