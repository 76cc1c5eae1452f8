// Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019), as PyTorch computes them.
// Unlike PyTorch's, their penalties spare biases and gains.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>

#include "nnet/core/option_checks.hpp"
#include "nnet/expr/functions.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/optim/optimiser.hpp"

namespace nnet {
namespace detail {

template <class T>
auto adam_program(const auto& options, const tensor_update<T>& tensor, double l2, double decay) {
    using expr::assign;
    constexpr auto g = expr::result;
    constexpr auto m = expr::variable<1>;
    constexpr auto v = expr::variable<2>;
    const auto w = tensor.value;
    const double penalised = tensor.role == parameter_role::weight ? 1 : 0;
    const double rate = options.learn_rate * tensor.rate_factor;
    const double beta1 = options.beta1;
    const double beta2 = options.beta2;
    const auto step = static_cast<double>(tensor.step);
    const double m_scale = rate / (1 - std::pow(beta1, step));
    const double v_scale = 1 / (1 - std::pow(beta2, step));
    return expr::program(assign(g, g + penalised * l2 * tensor.summed_rows * w),
                         assign(m, beta1 * tensor.state[0] + (1 - beta1) * g),
                         assign(v, beta2 * tensor.state[1] + (1 - beta2) * g * g),
                         assign(tensor.state[0], m), assign(tensor.state[1], v),
                         assign(w, w - penalised * decay * rate * w -
                                       m_scale * m / (sqrt(v_scale * v) + options.epsilon)));
}

void check_adam(std::string_view name, const auto& options) {
    check_not_negative(name, "learn_rate", options.learn_rate);
    check_fraction(name, "beta1", options.beta1);
    check_fraction(name, "beta2", options.beta2);
    check_positive(name, "epsilon", options.epsilon);
}

} // namespace detail

struct adam {
    float learn_rate = 1e-3F;
    float beta1 = 0.9F;
    float beta2 = 0.999F;
    float epsilon = 1e-8F;
    float l2 = 0; ///< Times the weight, this is added to the gradient of each example.

    static constexpr std::size_t state_count() { return 2; }

    void update(const auto& tensor, const auto& run) const {
        run(detail::adam_program(*this, tensor, l2, 0));
    }

    static constexpr auto settings() {
        return std::array{setting{"learn_rate", &adam::learn_rate}, setting{"beta1", &adam::beta1},
                          setting{"beta2", &adam::beta2}, setting{"epsilon", &adam::epsilon},
                          setting{"l2", &adam::l2}};
    }

    void check() const {
        detail::check_adam("adam", *this);
        detail::check_not_negative("adam", "l2", l2);
    }
};

struct adamw {
    float learn_rate = 1e-3F;
    float beta1 = 0.9F;
    float beta2 = 0.999F;
    float epsilon = 1e-8F;
    float weight_decay = 0.01F; ///< Each step takes rate x this of a weight off it.

    static constexpr std::size_t state_count() { return 2; }

    void update(const auto& tensor, const auto& run) const {
        run(detail::adam_program(*this, tensor, 0, weight_decay));
    }

    static constexpr auto settings() {
        return std::array{setting{"learn_rate", &adamw::learn_rate},
                          setting{"beta1", &adamw::beta1}, setting{"beta2", &adamw::beta2},
                          setting{"epsilon", &adamw::epsilon},
                          setting{"weight_decay", &adamw::weight_decay}};
    }

    void check() const {
        detail::check_adam("adamw", *this);
        detail::check_not_negative("adamw", "weight_decay", weight_decay);
    }
};

} // namespace nnet
