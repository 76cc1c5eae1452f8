// The network of page.html: it learns the colours of points in a square, and paints the square.
//
// JavaScript calls the functions at the end of this file.
#include <emscripten/emscripten.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <nnet/nnet.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr std::size_t colours = 3;
constexpr std::size_t side = 112; // of the picture, in pixels
constexpr std::size_t batch = 128;

// clang-format off
using network = nnet::sequential<
    nnet::input<2>,
    nnet::repeat<3, nnet::affine<32>, nnet::tanh>,
    nnet::affine<colours>, nnet::softmax>;
// clang-format on

/// The coordinate of a pixel's centre. The square goes from -1 to 1.
float centre_of(std::size_t pixel) { return (2 * static_cast<float>(pixel) + 1) / side - 1; }

class painter {
public:
    explicit painter(std::uint32_t seed) : model_{nnet::seed{seed}} {}

    void add(float x, float y, int colour) {
        points_.insert(points_.end(), {x, y});
        labels_.push_back(colour);
    }

    /// One pass over the points. Returns its mean loss.
    double train() {
        const nnet::matrix_view<const float> points{points_.data(), labels_.size(), 2};
        trainer_.reset_statistics();
        return trainer_.epoch(nnet::dataset{points, labels_}).average_loss();
    }

    /// For each pixel, row by row, the probability of each colour.
    const float* paint() {
        for (std::size_t row = 0; row < side; ++row) {
            for (std::size_t column = 0; column < side; ++column) {
                line_(column, 0) = centre_of(column);
                line_(column, 1) = centre_of(row);
            }
            const auto beliefs = model_.forward(line_, work_);
            for (std::size_t value = 0; value < side * colours; ++value)
                picture_[row * side * colours + value] = beliefs(value / colours, value % colours);
        }
        return picture_.data();
    }

private:
    using model = nnet::model<network>;

    model model_;
    nnet::trainer<model, nnet::cross_entropy<>, nnet::adam> trainer_{
        model_, {}, {.learn_rate = 0.004F}, {.batch = batch}};
    nnet::workspace<model> work_{model_, nnet::max_rows{side}};
    std::vector<float> points_;
    std::vector<int> labels_;
    nnet::matrix<float> line_{side, 2};
    std::array<float, side * side * colours> picture_{};
};

std::optional<painter> current;

painter& started() {
    if (!current) throw std::logic_error{"call start first"};
    return *current;
}

} // namespace

// An exception that leaves one of these reaches JavaScript.
extern "C" {
EMSCRIPTEN_KEEPALIVE void start(std::uint32_t seed) { current.emplace(seed); }
EMSCRIPTEN_KEEPALIVE void add(float x, float y, int colour) { started().add(x, y, colour); }
EMSCRIPTEN_KEEPALIVE double train() { return started().train(); }
EMSCRIPTEN_KEEPALIVE const float* paint() { return started().paint(); }
EMSCRIPTEN_KEEPALIVE std::size_t picture_side() { return side; }
EMSCRIPTEN_KEEPALIVE const char* instruction_set() {
    static const std::string name{nnet::cpu::instruction_set()};
    return name.c_str();
}
}
