// The workloads of neural fields: a hash grid, and a network that solves Poisson's equation.
#pragma once

#include <cstddef>
#include <nnet/encodings.hpp>
#include <nnet/losses.hpp>
#include <string_view>

#include "workloads.hpp"

namespace bench {

template <std::size_t Dimensions, nnet::grid_options Grid, std::size_t Hidden>
using field = nnet::sequential<nnet::input<Dimensions>, nnet::hash_grid<Dimensions, Grid>,
                               nnet::repeat<2, nnet::affine<Hidden>, nnet::relu>, nnet::affine<3>>;

using plain_field = field<2, nnet::grid_options{}, 64>;
using awkward_field =
    field<3,
          nnet::grid_options{
              .levels = 11, .features = 3, .entries = 1U << 14U, .cells = 13, .growth = 1.4},
          61>;

template <std::size_t Dimensions, std::size_t Hidden>
using poisson =
    nnet::sequential<nnet::input<Dimensions>, nnet::repeat<4, nnet::affine<Hidden>, nnet::tanh>,
                     nnet::affine<1>>;

template <std::size_t Dimensions, nnet::grid_options Grid, std::size_t Hidden>
inline constexpr float least_input<field<Dimensions, Grid, Hidden>> = 0;

/// The targets are the equation's right side.
struct poisson_residual {
    auto operator()(const auto& pass) const {
        return square(laplacian(pass.output, pass.input) - pass.target());
    }
};

/// As `with_workload`, for these too.
auto with_field_or_workload(std::string_view name, const auto& visit) {
    const nnet::squared_error squares;
    const poisson_residual residual;
    if (name == "field") return visit.template operator()<plain_field>(squares, 4096);
    if (name == "field-awkward") return visit.template operator()<awkward_field>(squares, 3000);
    if (name == "poisson") return visit.template operator()<poisson<2, 64>>(residual, 1024);
    if (name == "poisson-awkward") return visit.template operator()<poisson<3, 61>>(residual, 1000);
    return with_workload(name, visit);
}

inline auto random_targets(poisson_residual /*loss*/, std::size_t rows, std::size_t width) {
    return random_rows(rows, width, 2);
}

} // namespace bench
