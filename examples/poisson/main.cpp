// A physics-informed network solves Poisson's equation, -laplacian(u) = f, on the square from -1 to
// 1, with u = 0 on its edge. It never sees the solution: its loss is the equation itself.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <exception>
#include <iostream>
#include <nnet/losses.hpp>
#include <numbers>
#include <random>

#include "../image/picture.hpp"

namespace {

using solver =
    nnet::model<nnet::sequential<nnet::input<2>, nnet::repeat<3, nnet::affine<32>, nnet::tanh>,
                                 nnet::affine<1>>>;

constexpr float pi = std::numbers::pi_v<float>;

float exact(float x, float y) { return std::sin(pi * x) * std::sin(2 * pi * y); }
float source(float x, float y) { return 5 * pi * pi * exact(x, y); }

// The network is multiplied by this, so the edge needs no term of its own.
auto zero_on_edge(auto x, auto y) { return (1 - x * x) * (1 - y * y); }

void solve(solver& model) {
    const auto residual = [](auto& pass) {
        const auto u = zero_on_edge(pass.input.column(0), pass.input.column(1)) * pass.output;
        return square(laplacian(u, pass.input) + pass.data("source"));
    };
    constexpr std::size_t batch = 256;
    constexpr std::size_t steps = 4000;
    nnet::trainer trainer{model, residual, nnet::adam{.learn_rate = 0.01F}, {.batch = batch}};
    trainer.set_schedule(nnet::cosine_decay{.length = steps});

    nnet::matrix<float> points(batch, 2);
    nnet::matrix<float> sources(batch, 1);
    std::mt19937 random{1};
    while (trainer.steps() < steps) {
        for (float& value : points.flat())
            value = std::uniform_real_distribution{-1.F, 1.F}(random);
        for (std::size_t row = 0; row < batch; ++row)
            sources(row, 0) = source(points(row, 0), points(row, 1));
        trainer.step(points, nnet::named_columns{{"source", sources}});

        if (trainer.steps() % 1000 != 0) continue;
        std::cout << "step " << trainer.steps() << ": " << trainer.statistics() << '\n';
        trainer.reset_statistics();
    }
}

// Red is above 0, and blue below.
image::picture draw(const solver& model, std::size_t side) {
    image::picture canvas{side, side};
    nnet::workspace work{model, nnet::max_rows{1}};
    const auto place = [side](std::size_t i) {
        return 2 * static_cast<float>(i) / static_cast<float>(side - 1) - 1;
    };
    float worst = 0;
    for (std::size_t pixel = 0; pixel < canvas.pixels(); ++pixel) {
        const float x = place(pixel % side);
        const float y = -place(pixel / side);
        const float u = zero_on_edge(x, y) * model.forward(std::array{x, y}, work)(0, 0);
        worst = std::max(worst, std::abs(u - exact(x, y)));
        for (const float colour : {1 + u, 1 - std::abs(u), 1 - u})
            canvas.colours.push_back(std::clamp(colour, 0.F, 1.F));
    }
    std::cout << "largest error: " << 100 * worst << " % of the solution's peak\n";
    return canvas;
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 2 || argv[1][0] == '-') {
        std::cerr << "Usage: poisson PPM_TO_WRITE\n";
        return 2;
    }
    solver model{nnet::seed{1}};
    solve(model);
    image::write_ppm(draw(model, 201), argv[1]);
} catch (const std::exception& error) {
    std::cerr << "poisson: " << error.what() << '\n';
    return 1;
}
