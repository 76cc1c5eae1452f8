// nnet's side of the checks of loss formulas and encodings. For the case that it is named, it reads
// parameters and data as JSON, prints the loss and its gradient, and saves the model.
#include <cstddef>
#include <exception>
#include <iostream>
#include <nnet/encodings.hpp>
#include <nnet/io/safetensors.hpp>
#include <nnet/losses.hpp>
#include <string>
#include <vector>

namespace {

using nnet::affine, nnet::input, nnet::sequential;
using json = nlohmann::json;

nnet::matrix<float> rows_in(const json& rows) {
    nnet::matrix<float> all(rows.size(), rows.at(0).size());
    for (std::size_t index = 0; float& value : all.flat()) {
        value = rows.at(index / all.columns()).at(index % all.columns());
        ++index;
    }
    return all;
}

template <class Network>
void differentiate(const json& job, const auto& loss) {
    nnet::model<Network> model{nnet::seed{1}};
    model.parameters().set_flat(job.at("parameters").get<std::vector<float>>());
    const auto x = rows_in(job.at("x"));
    const auto a = rows_in(job.at("a"));
    const auto b = rows_in(job.at("b"));
    const nnet::named_columns columns{{"a", a}, {"b", b}};
    nnet::tensor_set slopes{model};
    const auto sums = nnet::compute_gradient(model, loss, nnet::dataset{x, columns}, slopes);
    std::cout << json{{"loss", sums.totals().loss}, {"gradient", slopes.flat()}};
    nnet::save(model, "model.safetensors");
}

// "a" is the action. "b" has the old log density, the advantage and the return.
const auto ppo = [](const auto& pass) {
    const auto b = pass.data("b", 3);
    const auto z = (pass.data("a", 2) - pass.head(0)) * exp(-pass.head(1));
    const auto ratio = exp(row_sum(-0.5 * square(z) - pass.head(1)) - b.column(0));
    return -min(ratio * b.column(1), clamp(ratio, 0.8, 1.2) * b.column(1)) +
           0.5 * square(pass.head(2) - b.column(2)) - 0.01 * row_sum(pass.head(1));
};

const auto eikonal = [](const auto& pass) {
    return square(pass.output - pass.data("b")) +
           0.1 * square(row_norm(gradient(pass.output, pass.input)) - 1);
};

const auto poisson = [](const auto& pass) {
    return square(laplacian(pass.output, pass.input) - pass.data("b"));
};

const auto transport = [](const auto& pass) {
    return square(jvp(pass.output, pass.input, pass.data("a", 4)) - pass.data("b"));
};

constexpr nnet::grid_options linear_grid{.levels = 3, .entries = 128, .cells = 2, .growth = 1.7};
constexpr nnet::grid_options smooth_grid{2, 3, 32, 1, 2.5, true};

} // namespace

int main() try {
    const json job = json::parse(std::cin);
    const std::string name = job.at("case");
    using hidden = sequential<affine<16>, nnet::tanh>;
    if (name == "ppo")
        differentiate<sequential<input<3>, hidden,
                                 nnet::split<affine<2>, nnet::free_parameter<2>, affine<1>>>>(job,
                                                                                              ppo);
    if (name == "eikonal")
        differentiate<sequential<input<3>, nnet::hash_grid<3, linear_grid>, affine<16>, nnet::silu,
                                 affine<1>>>(job, eikonal);
    if (name == "poisson")
        differentiate<sequential<input<3>, nnet::frequency_encoding<2>, hidden, nnet::rms_norm,
                                 affine<16>, nnet::sine<2>, affine<1>>>(job, poisson);
    if (name == "transport")
        differentiate<sequential<input<4>, nnet::hash_grid<4, smooth_grid>, affine<2>>>(job,
                                                                                        transport);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
