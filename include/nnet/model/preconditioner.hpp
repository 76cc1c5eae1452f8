// Replaces the two sides of each product's gradient with preconditioned ones, by a rule for each
// layer. It needs Eigen.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "nnet/core/floats.hpp"
#include "nnet/exec/update.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/layer/layer.hpp"
#include "nnet/optim/preconditioning/minibatch.hpp"
#include "nnet/optim/preconditioning/online.hpp"
#include "nnet/optim/preconditioning/rows.hpp"

namespace nnet::detail {

enum class preconditioning : std::uint8_t { none, by_batch, online };

struct product_rule {
    preconditioning method = preconditioning::none;
    std::size_t rank_in = 0;
    std::size_t rank_out = 0;
    online_options options = {}; ///< Its `unit` is for the derivatives.
    double rate = 0;
    double max_change = 0;
    double max_change_per_row = 0;
};

/// The estimates of all the products of a model: for each, that of the inputs, and then that of
/// the derivatives.
template <class Backend>
class product_estimates final : public further_state<typename Backend::scalar> {
    using scalar = typename Backend::scalar;

public:
    product_estimates(const tensor_storage<Backend>& model, std::span<const product_rule> rules) {
        const graph& network = *model.graph;
        for (std::size_t layer = 0; const graph_node& node : network.nodes) {
            const product_rule& rule = rules[layer];
            const layer_info& info = network.layers[layer++];
            firsts_.push_back(all_.size());
            for (std::size_t k = 0; rule.method == preconditioning::online && k < node.products;
                 ++k) {
                const std::size_t ones = info.parameters.size() - 1;
                const Backend& home = model.backend_at(node.site);
                all_.emplace_back(home, info.widths.input / node.products + ones, rule.rank_in);
                all_.emplace_back(home, info.widths.output / node.products, rule.rank_out);
            }
        }
        fresh_ = values();
    }

    /// Side 0 is the input.
    online_estimate<Backend>& of(std::size_t layer, std::size_t product, std::size_t side) {
        return all_[firsts_[layer] + 2 * product + side];
    }

    [[nodiscard]] std::vector<scalar> values() const override {
        std::vector<scalar> flat;
        for (const auto& estimate : all_) {
            flat.resize(flat.size() + estimate.size());
            estimate.save(std::span{flat}.last(estimate.size()));
        }
        return flat;
    }

    [[nodiscard]] std::size_t size() const override { return fresh_.size(); }

    void set_values(std::span<const scalar> flat) override {
        if (flat.size() != size()) flat = fresh_;
        for (auto& estimate : all_) {
            estimate.restore(flat);
            flat = flat.subspan(estimate.size());
        }
    }

private:
    std::deque<online_estimate<Backend>> all_;
    std::vector<std::size_t> firsts_;
    std::vector<scalar> fresh_;
};

/// It serves one thread. With A = [X 1] and G the derivatives, it preconditions each, scales each
/// back to its norm, and shortens the step to the rule's limit on rate * the sum of |a| |g|.
template <class Backend>
class preconditioner : public product_filter<Backend> {
    using scalar = typename Backend::scalar;
    using rows = matrix_view<const scalar>;

public:
    const graph* network = nullptr;
    product_estimates<Backend>* estimates = nullptr;
    std::vector<product_rule> rules; ///< For each layer.
    /// Set once rows were not finite, so that no estimate learns from the rest of a step that will
    /// be refused. Each step clears it.
    bool spoilt = false;

    product_terms<scalar> terms(Backend& backend, std::size_t layer, std::size_t product, rows dy,
                                rows x) final {
        const product_rule& rule = rules[layer];
        if (rule.method == preconditioning::none || x.rows() == 0) return {dy, x, dy};
        sites_.resize(network->site_count());
        scratch& room = sites_[network->nodes[layer].site];
        dy = without_padding(backend, room.live_dy, layer, dy);
        x = without_padding(backend, room.live_x, layer, x);
        const bool has_bias = network->layers[layer].parameters.size() > 1;
        const rows inputs = has_bias ? with_ones(backend, room.joined, x) : x;
        const double in_squares = total(row_products(backend, room.in.factors, inputs, inputs));
        const double out_squares = total(row_products(backend, room.out.factors, dy, dy));
        spoilt = spoilt || !is_finite(in_squares + out_squares);
        if (spoilt) return {dy, x, dy};
        const side a = transform(backend, room.in, {layer, product, 0}, inputs, in_squares);
        const side g = transform(backend, room.out, {layer, product, 1}, dy, out_squares);

        double scale = a.scale * g.scale;
        double change = 0;
        for (std::size_t n = 0; n < x.rows(); ++n)
            change += rule.rate * scale * std::sqrt(a.squares(n, 0) * g.squares(n, 0));
        const double limit =
            rule.max_change + rule.max_change_per_row * static_cast<double>(x.rows());
        if (limit > 0 && change > limit) scale *= limit / change;
        evaluate(backend, a.values, a.values * scale);
        if (!has_bias) return {g.values, a.values, {}};
        const auto bias = room.out.factors.shaped(backend, {1, dy.columns()});
        sum_columns(backend, dy.shape(), g.values * column_of(rows{a.values}, x.columns()),
                    assign(bias, expr::result));
        return {g.values, a.values.slice_columns(0, x.columns()), bias};
    }

private:
    struct scratch {
        scratch_matrix<Backend> joined;
        scratch_matrix<Backend> live_dy;
        scratch_matrix<Backend> live_x;
        side_scratch<Backend> in;
        side_scratch<Backend> out;
    };

    struct place {
        std::size_t layer, product, side;
    };

    struct side {
        matrix_view<scalar> values;
        matrix<double> squares; ///< Of each row.
        double scale;           ///< Brings the values to the norm of their original.
    };

    /// Padding would count in the estimates and the limits, although its derivatives are zeros.
    rows without_padding(Backend& backend, scratch_matrix<Backend>& room, std::size_t layer,
                         rows all) const {
        const std::span<const std::size_t> lengths = this->lengths;
        const std::size_t frames = network->nodes[layer].after_pooling ? 1 : this->frames;
        if (lengths.empty() || std::ranges::min(lengths) >= frames ||
            std::ranges::max(lengths) == 0)
            return all;
        const std::size_t places = frames * lengths.size();
        const std::size_t each = all.rows() / places;
        const auto live = room.shaped(backend, all.shape());
        std::size_t filled = 0;
        for (std::size_t first = 0, end = 0; first < places; first = ++end) {
            while (end < places && end / lengths.size() < lengths[end % lengths.size()]) ++end;
            const std::size_t count = (end - first) * each;
            if (count > 0)
                evaluate(backend, live.slice_rows(filled, count),
                         all.slice_rows(first * each, count));
            filled += count;
        }
        return live.slice_rows(0, filled);
    }

    static rows with_ones(Backend& backend, scratch_matrix<Backend>& room, rows x) {
        const auto joined = room.shaped(backend, {x.rows(), x.columns() + 1});
        evaluate(backend, joined.slice_columns(0, x.columns()), x);
        evaluate(backend, joined.slice_columns(x.columns(), 1), expr::one);
        return joined;
    }

    /// `before` is the sum of X's squares.
    side transform(Backend& backend, side_scratch<Backend>& room, place at, rows x,
                   double before) const {
        online_options options = rules[at.layer].options;
        if (at.side == 0) options.unit = 1;
        const auto values = rules[at.layer].method == preconditioning::online
                                ? estimates->of(at.layer, at.product, at.side)
                                      .precondition(backend, room, x, before, options)
                                : precondition_by_batch(backend, room, x, before, options.alpha);
        matrix<double> squares = row_products(backend, room.factors, values, values);
        const double after = total(squares);
        return {values, std::move(squares), after > 0 ? std::sqrt(before / after) : 1};
    }

    std::vector<scratch> sites_;
};

} // namespace nnet::detail
