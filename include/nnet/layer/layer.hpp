// What a layer declares, and what it is handed when it runs.
//
// A layer is a small value that owns no tensors. An element-wise one derives from `activation`. One
// that is a formula of products and expressions has `build(layer, x)`: see build.hpp. Layers that
// only move values about, such as joins, have `emit(ops)`: see network/layer_emitter.hpp.
// Any other has `forward(pass)` and `backward(pass)`, and may declare:
//
//   name                  its name in messages and files; by default that of its type
//   input_width           a constant, if it takes only that width
//   output_width          a constant, `dynamic`, or a function of the input width; by default equal
//   parameters(widths)    an array of `parameter`; it then has `parameter_gradients(pass)` too
//   saved_width(widths)   how many values of each row forward leaves in `pass.saved` for backward
//   backward_needs        which of its input and output backward reads; by default both
//   row_wise              true if each row of output depends on that row of input alone
//   settings()            an array of `setting`, which are saved with the model
//   check()               throws if its settings make no sense
//   sizes                 an array of further sizes, each a constant or `dynamic`; a lone `dynamic`
//                         stands for a list. They are in `pass.sizes`, and are a last argument of
//                         `output_width`, `parameters` and `saved_width`. `input_width(sizes)` may
//                         be a function of them
//   constants(sizes)      a matrix, which the passes find in the backend's memory. It may take the
//                         widths first
//   scale_parameter, shift_parameter   if all that it does is x scale + shift, the index of each of
//                         those rows that it has. A `frozen_model` then folds it into a product
//   products(sizes)       how many equal products, side by side, its weight stands for. Their
//                         gradients come from `pass.terms`, so that they can be preconditioned
//   over_time(widths, sizes)  makes it a sequence layer, whose passes timeline.hpp describes
//
// In an image, each row of a pass is a pixel. A layer that looks at other pixels declares
// `over_image(input, widths, sizes)`, which gives an `image_output`, and may declare
// `constants(input, output, sizes)`, of the two images.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/leaves.hpp"

namespace nnet {

struct layer_widths {
    std::size_t input = 0;
    std::size_t output = 0;

    friend bool operator==(layer_widths, layer_widths) = default;
};

/// A layer's `sizes`, with the `dynamic` ones filled in.
using layer_sizes = std::span<const std::size_t>;

/// Penalties and max-norm act on weights alone. Biases have a rate factor of their own. A table is
/// a matrix of which a step uses only some rows. A statistic is saved, but no optimiser trains it.
enum class parameter_role : std::uint8_t { weight, bias, gain, table, statistic };

/// Values drawn uniformly from `centre - spread` to `centre + spread`.
struct initial_values {
    float centre = 0;
    float spread = 0;

    friend bool operator==(initial_values, initial_values) = default;
};

/// The extents that a tensor has in files.
class dimensions {
public:
    static constexpr std::size_t max_rank = 8;

    /// In memory the second extent comes last, as the channels of a convolution's filters do.
    bool channels_last = false;

    constexpr dimensions() = default;
    constexpr dimensions(std::initializer_list<std::size_t> all)
        : dimensions{std::span{all.begin(), all.size()}} {}
    constexpr explicit dimensions(std::span<const std::size_t> all) {
        if (all.size() > max_rank)
            detail::fail("a tensor has at most ", max_rank, " dimensions, found ", all.size());
        for (const std::size_t extent : all) extents_[rank_++] = extent;
    }

    [[nodiscard]] constexpr std::span<const std::size_t> extents() const {
        return std::span{extents_}.first(rank_);
    }

    friend bool operator==(const dimensions&, const dimensions&) = default;

private:
    std::array<std::size_t, max_rank> extents_{};
    std::size_t rank_ = 0;
};

/// One tensor of a layer. A weight has a row for each output; a bias or a gain is a single row.
struct parameter {
    std::string_view name = "weight";
    parameter_role role = parameter_role::weight;
    nnet::shape shape = {};
    initial_values initial = {};
    /// For a tensor of another rank. Kernels still see the matrix of `shape`.
    std::optional<nnet::dimensions> dimensions = std::nullopt;

    friend bool operator==(const parameter&, const parameter&) = default;
};

enum class needs : std::uint8_t { nothing, input, output, input_and_output };

/// What a sequence layer needs besides its parameters.
struct sequence_needs {
    std::size_t state_width = 0;     ///< The values that each stream carries to its next chunk.
    std::size_t inference_width = 0; ///< The columns of `pass.saved` in a workspace,
    std::size_t training_width = 0;  ///< and on a tape or in a trainer.
    std::size_t spare = 0;           ///< The values at `time.spare`.
    std::size_t widest = 0;   ///< The longest side of its products, if not one of its widths.
    bool looks_ahead = false; ///< An output depends on later frames.
    bool settable = false;    ///< Any values make a state, so a user may set it.
    bool pools = false;       ///< Only the first frame of its output and of that gradient counts.
    /// Above 0, the most frames that a stream may have. The last value of the state counts them.
    std::size_t positions = 0;
    /// The values that the state holds for each earlier frame, before those of `state_width`,
    std::size_t cached_width = 0;
    std::size_t window = 0;     ///< and above 0, how many frames it needs of those.
    bool recalls_state = false; ///< Backward finds a copy of the state that forward started from.
};

/// A number that belongs to a layer but is not trained.
template <class Layer>
struct setting {
    using member = float Layer::*;

    std::string_view name;
    member value;
};

template <class Layer>
setting(const char*, float Layer::*) -> setting<Layer>;

namespace detail {

/// What a layer makes of an image, or why it cannot.
struct image_output {
    enum class fault : std::uint8_t {
        none,
        no_image,
        kernel, ///< The padded image, `made.image`, is smaller than the `kernel`.
        groups, ///< `made.width` channels do not divide into so many `groups`.
        sizes,  ///< One of the layer's own sizes is out of range.
    };

    value_shape made = {};
    fault what = fault::none;
    image_size kernel = {};
    std::size_t groups = 0;
};

/// What attention asks of its input. Without heads, its sizes make no sense.
struct attention_demands {
    std::size_t heads = 0;
    std::size_t key_value_heads = 0;
    bool divides_width = false; ///< Among the heads.
    bool has_memory = false;
    bool has_mask = false;
};

/// A parameter's place in the flat buffer of its model.
struct tensor_slot {
    parameter declared;
    std::size_t layer = 0; ///< The first of those that use it.
    std::size_t offset = 0;
    std::size_t site = 0; ///< Which of the model's devices holds it.
    std::size_t users = 1;
    bool looked_up = false; ///< Whether its users are all embeddings.

    friend bool operator==(const tensor_slot&, const tensor_slot&) = default;
};

/// One layer's tensors, in the order of their declaration. `first` points to the first of them.
template <class T>
struct tensor_views {
    T* first = nullptr;
    std::span<const tensor_slot> slots = {};

    matrix_view<T> operator[](std::size_t index) const {
        if (index >= slots.size())
            fail("a layer asked for tensor ", index, ", but it has ", slots.size(), " here");
        const shape size = slots[index].declared.shape;
        return {first + (slots[index].offset - slots[0].offset), size.rows, size.columns};
    }

    /// All of them as one row, with the padding between them.
    [[nodiscard]] matrix_view<T> whole() const {
        if (slots.empty()) return {};
        return {first, 1,
                slots.back().offset + slots.back().declared.shape.size() - slots[0].offset};
    }
};

constexpr std::size_t sum_of(layer_sizes sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
}

/// One of the runs of columns that a row is cut into. Called with a view, it gives that part.
struct column_block {
    std::size_t index = 0;
    std::size_t first = 0;
    std::size_t count = 0;

    template <class T>
    matrix_view<T> operator()(matrix_view<T> whole) const {
        return whole.shape() == shape{} ? whole : whole.slice_columns(first, count);
    }
};

/// Behind a `window`, a value has a row for each of these times, example after example. Elsewhere
/// they are empty.
struct frame_times {
    std::span<const int> input;
    std::span<const int> output;
};

/// Every example's row for `times[index]`.
template <class T>
matrix_view<T> one_frame(matrix_view<T> all, std::span<const int> times, std::size_t index) {
    if (all.rows() == 0) return all;
    return {&all(index, 0), all.rows() / times.size(), all.columns(), all.stride() * times.size()};
}

/// The gradient of a product's weight is dy' x, and that of its bias the column sums of `bias`.
template <class T>
struct product_terms {
    matrix_view<const T> dy;
    matrix_view<const T> x;
    matrix_view<const T> bias;
};

/// Gives other terms than the true ones. They last until its next call.
template <class Backend, class T = typename Backend::scalar>
class product_filter {
public:
    /// Of the batch's streams, if it is padded, and the frames that it holds of each.
    std::span<const std::size_t> lengths;
    std::size_t frames = 0;

    product_filter() = default;
    product_filter(const product_filter&) = delete;
    product_filter& operator=(const product_filter&) = delete;
    virtual ~product_filter() = default;

    virtual product_terms<T> terms(Backend& backend, std::size_t layer, std::size_t product,
                                   matrix_view<const T> dy, matrix_view<const T> x) = 0;
};

void for_each_block(layer_sizes sizes, const auto& visit) {
    for (std::size_t index = 0, first = 0; index < sizes.size(); first += sizes[index++])
        visit(column_block{index, first, sizes[index]});
}

} // namespace detail

/// The views are in the backend's memory: use them in expressions, and do not index them.
template <class Backend, class T = typename Backend::scalar>
struct forward_pass {
    Backend& backend; // NOLINT(*-ref-data-members)
    matrix_view<const T> input;
    matrix_view<T> output;
    matrix_view<T> saved;
    detail::tensor_views<const T> parameters;
    detail::noise noise; ///< An expression, uniform in [0, 1), that backward sees again.
    bool training;
    layer_sizes sizes;
    matrix_view<const T> constants;
    detail::frame_times times = {};
};

/// `backward` sets `input_gradient`; `parameter_gradients` adds to `gradients`. Either is called
/// only if its result is wanted, and both see the parameters as forward saw them.
template <class Backend, class T = typename Backend::scalar>
struct backward_pass {
    Backend& backend; // NOLINT(*-ref-data-members)
    matrix_view<const T> input;
    matrix_view<const T> output;
    matrix_view<T> saved; ///< What forward left there must stay.
    detail::tensor_views<const T> parameters;
    detail::noise noise;
    matrix_view<const T> output_gradient;
    matrix_view<T> input_gradient;
    detail::tensor_views<T> gradients;
    layer_sizes sizes;
    matrix_view<const T> constants;
    detail::frame_times times = {};
    detail::product_filter<Backend>* filter = nullptr;
    std::size_t layer = 0;

    /// For a layer that declares `products`.
    [[nodiscard]] detail::product_terms<T> terms(std::size_t product, matrix_view<const T> dy,
                                                 matrix_view<const T> x) const {
        if (filter == nullptr) return {dy, x, dy};
        return filter->terms(backend, layer, product, dy, x);
    }
};

/// The base of an element-wise layer, which joins the product before it. `Derived` has
///
///   formula(x)                   a tree for the output, whose derivative is worked out
///   slope(x), or                 optionally, a better form of that derivative,
///   slope_from_output(y)         in terms of the input or of the output
///   training_formula(x, noise)   optionally, what replaces `formula` in training
template <class Derived>
struct activation { // NOLINT(bugprone-crtp-constructor-accessibility): layers are aggregates
    // Under `using namespace nnet`, a formula would otherwise find the layers of these names.
    static constexpr auto tanh(const auto& x) {
        if constexpr (expression<std::remove_cvref_t<decltype(x)>>)
            return expr::tanh(x);
        else
            return std::tanh(x);
    }
    static constexpr auto sigmoid(const expression auto& x) { return expr::sigmoid(x); }
};

} // namespace nnet
