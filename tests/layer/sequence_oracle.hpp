// The formulas of the sequence layers in plain loops, over one stream with a row for each frame.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <string_view>
#include <vector>

#include "support/values.hpp"

namespace test::oracle {

using tensors = std::map<std::string_view, table>;

inline double logistic(double x) { return 1 / (1 + std::exp(-x)); }
inline double clip(double x, double limit) { return limit > 0 ? std::clamp(x, -limit, limit) : x; }
inline table frame(const table& all, std::size_t t) { return table{all.slice_rows(t, 1)}; }
inline table times(const table& x, const table& weight) { return product(x, transpose(weight)); }

inline void put(table& all, std::size_t t, const table& row) {
    std::ranges::copy(row.flat(), all.row(t).begin());
}

inline table backwards(const table& x) {
    return tabulate(x.shape(), [&](auto t, auto c) { return x(x.rows() - 1 - t, c); });
}

inline table beside(const table& a, const table& b) {
    return tabulate({a.rows(), a.columns() + b.columns()}, [&](auto t, auto c) {
        return c < a.columns() ? a(t, c) : b(t, c - a.columns());
    });
}

struct lstm {
    tensors w;
    double cell_clip = 0;
    double derivative_clip = 0;
    double cell_derivative_clip = 0;

    struct unit {
        double i, f, g, o, past, c;
    };
    std::vector<std::vector<unit>> units = {};

    [[nodiscard]] std::size_t cells() const { return w.at("bias").size() / 4; }
    [[nodiscard]] double peep(std::string_view name, std::size_t k) const {
        return w.contains(name) ? w.at(name)(0, k) : 0;
    }

    table forward(const table& x) {
        const std::size_t n = cells();
        table y(x.rows(), w.at("weight_hh").columns());
        table h(1, y.columns());
        units.assign(x.rows(), std::vector<unit>(n));
        for (std::size_t t = 0; t < x.rows(); ++t) {
            const table a = affine_of(h, w.at("weight_hh"),
                                      affine_of(frame(x, t), w.at("weight_ih"), w.at("bias")));
            table m(1, n);
            for (std::size_t k = 0; k < n; ++k) {
                unit& u = units[t][k];
                u.past = t == 0 ? 0 : units[t - 1][k].c;
                u.i = logistic(a(0, k) + peep("peephole_i", k) * u.past);
                u.f = logistic(a(0, n + k) + peep("peephole_f", k) * u.past);
                u.g = std::tanh(a(0, 2 * n + k));
                u.c = clip(u.i * u.g + u.f * u.past, cell_clip);
                u.o = logistic(a(0, 3 * n + k) + peep("peephole_o", k) * u.c);
                m(0, k) = u.o * std::tanh(u.c);
            }
            h = w.contains("weight_hr") ? times(m, w.at("weight_hr")) : m;
            put(y, t, h);
        }
        return y;
    }

    /// The input gradient, with Kaldi's clips, of a layer that projects.
    [[nodiscard]] table backward(const table& dy) const {
        const std::size_t n = cells();
        table dx(dy.rows(), w.at("weight_ih").columns());
        table da(1, 4 * n);
        std::vector<double> dc(n);
        for (std::size_t t = dy.rows(); t-- > 0;) {
            const table dm = product(affine_of(da, transpose(w.at("weight_hh")), frame(dy, t)),
                                     w.at("weight_hr"));
            for (std::size_t k = 0; k < n; ++k) {
                const unit& u = units[t][k];
                const double h = std::tanh(u.c);
                const double d_o = dm(0, k) * h * u.o * (1 - u.o);
                const double later = t + 1 < dy.rows() ? dc[k] * units[t + 1][k].f : 0;
                dc[k] =
                    clip(dm(0, k) * u.o * (1 - h * h) + later + da(0, k) * peep("peephole_i", k) +
                             da(0, n + k) * peep("peephole_f", k) + d_o * peep("peephole_o", k),
                         cell_derivative_clip);
                da(0, k) = clip(dc[k] * u.g * u.i * (1 - u.i), derivative_clip);
                da(0, n + k) = clip(dc[k] * u.past * u.f * (1 - u.f), derivative_clip);
                da(0, 2 * n + k) = clip(dc[k] * u.i * (1 - u.g * u.g), derivative_clip);
                da(0, 3 * n + k) = clip(d_o, derivative_clip);
            }
            put(dx, t, product(da, w.at("weight_ih")));
        }
        return dx;
    }
};

inline table gru(const tensors& w, const table& x) {
    const std::size_t n = w.at("weight_hh").columns();
    table y(x.rows(), n);
    table h(1, n);
    for (std::size_t t = 0; t < x.rows(); ++t) {
        const table a = affine_of(frame(x, t), w.at("weight_ih"), w.at("bias_ih"));
        const table b = affine_of(h, w.at("weight_hh"), w.at("bias_hh"));
        for (std::size_t k = 0; k < n; ++k) {
            const double r = logistic(a(0, k) + b(0, k));
            const double z = logistic(a(0, n + k) + b(0, n + k));
            h(0, k) = (1 - z) * std::tanh(a(0, 2 * n + k) + r * b(0, 2 * n + k)) + z * h(0, k);
        }
        put(y, t, h);
    }
    return y;
}

inline table rnn(const tensors& w, const table& x) {
    table y(x.rows(), w.at("bias").size());
    table h(1, y.columns());
    for (std::size_t t = 0; t < x.rows(); ++t) {
        h = mapped(affine_of(h, w.at("weight_hh"),
                             affine_of(frame(x, t), w.at("weight_ih"), w.at("bias"))),
                   [](double sum) { return std::tanh(sum); });
        put(y, t, h);
    }
    return y;
}

/// The input gradient, with Kaldi's clip.
inline table rnn_backward(const tensors& w, const table& y, const table& dy, double limit) {
    table dx(y.rows(), w.at("weight_ih").columns());
    table da(1, y.columns());
    for (std::size_t t = y.rows(); t-- > 0;) {
        const table e = affine_of(da, transpose(w.at("weight_hh")), frame(dy, t));
        for (std::size_t k = 0; k < y.columns(); ++k)
            da(0, k) = clip(e(0, k), t + 1 == y.rows() ? 0 : limit) * (1 - y(t, k) * y(t, k));
        put(dx, t, product(da, w.at("weight_ih")));
    }
    return dx;
}

inline table splice(const table& x, const std::vector<int>& offsets, bool repeats_ends) {
    return tabulate({x.rows(), x.columns() * offsets.size()}, [&](auto t, auto c) {
        const int wanted = static_cast<int>(t) + offsets[c / x.columns()];
        const int found = std::clamp(wanted, 0, static_cast<int>(x.rows()) - 1);
        return repeats_ends || found == wanted ? x(static_cast<std::size_t>(found), c % x.columns())
                                               : 0;
    });
}

} // namespace test::oracle
