// A trained model, prepared for inference on the CPU.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "nnet/backend/cpu/cpu.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/error.hpp"
#include "nnet/model/frozen_runner.hpp"
#include "nnet/model/model.hpp"
#include "nnet/model/workspace.hpp"

namespace nnet {
inline namespace NNET_ISA {

/// The type of `int8`, which is in int8.hpp.
struct quantisation {
    const detail::product_kernels* products;

    constexpr explicit quantisation(const detail::product_kernels* kernels) : products{kernels} {}
};

/// A copy of a model that cannot change, and so is faster: its weights are packed once, layers that
/// only scale or shift are folded into products, and a small network becomes code of its own. Its
/// copies share its weights. Any number of threads may use it, each with a workspace.
template <class Network, fusion Fusion = fusion{}>
class frozen_model {
    using model_type = model<Network, detail::frozen_cpu, Fusion>;

public:
    using network_type = Network;
    using frozen_type = frozen_model;
    using backend_type = cpu;
    using scalar = float;

    /// With a backend of `precision::bf16`, the packed weights are half the size.
    template <nnet::backend Backend>
    explicit frozen_model(const model<Network, Backend, Fusion>& trained, const cpu& backend = {})
        : inside_{std::make_shared<const detail::frozen_parts<model_type>>(
              trained, backend, detail::kernels_of(backend).products())} {}

    /// The backend gives only the threads.
    template <nnet::backend Backend>
    frozen_model(const model<Network, Backend, Fusion>& trained, quantisation format,
                 const cpu& backend = {})
        : inside_{std::make_shared<const detail::frozen_parts<model_type>>(trained, backend,
                                                                           *format.products)} {
        if (backend.precision() != precision::fp32)
            detail::fail("frozen_model: the weights cannot be both int8 and bf16");
    }

    // Moving copies, so that no frozen model is ever empty.
    frozen_model(const frozen_model&) = default;
    frozen_model& operator=(const frozen_model&) = default;
    ~frozen_model() = default;

    /// As `model::forward`.
    NNET_ALWAYS_INLINE auto forward(const inputs<float>& input, workspace<frozen_model>& work,
                                    const row_info<float>& info = {}) const {
        return runner_in(work).forward(input, info);
    }

    matrix_view<const float> forward(const inputs<float>& input, workspace<frozen_model>& work,
                                     head alone, const row_info<float>& info = {}) const {
        return runner_in(work).forward_anew(input, alone, info);
    }

    [[nodiscard]] std::size_t input_width() const { return inside_->model.input_width(); }
    [[nodiscard]] std::size_t token_count() const { return inside_->model.token_count(); }
    [[nodiscard]] std::size_t output_width() const { return inside_->model.output_width(); }
    [[nodiscard]] std::span<const head_info> heads() const { return inside_->model.heads(); }
    [[nodiscard]] const cpu& backend() const { return inside_->backend; }

    /// Whether a layer has been taken out.
    [[nodiscard]] bool is_folded(std::size_t layer) const {
        const detail::graph& network = detail::graph_of(inside_->model);
        network.check_index(layer);
        return network.wired[layer].folded;
    }

private:
    friend detail::access;

    [[noreturn, NNET_NOINLINE]] static void refuse(bool moved_from) {
        detail::fail("the workspace was ",
                     moved_from ? "moved from" : "made for another frozen model");
    }

    NNET_ALWAYS_INLINE detail::frozen_runner<model_type>&
    runner_in(workspace<frozen_model>& work) const {
        const auto& runner = detail::inside(work);
        if (!runner || runner->parts != inside_) refuse(!runner);
        detail::kernels_of(inside_->backend).products().check_instruction_set();
        return *runner;
    }

    std::shared_ptr<const detail::frozen_parts<model_type>> inside_;
};

} // namespace NNET_ISA

/// It serves the frozen model that it was made for, and any copy of that.
template <class Network, fusion Fusion>
class workspace<frozen_model<Network, Fusion>> {
    using runner = detail::frozen_runner<model<Network, detail::frozen_cpu, Fusion>>;

public:
    workspace(const frozen_model<Network, Fusion>& model, max_rows rows)
        : inside_{std::make_unique<runner>(detail::inside(model), rows.value)} {}

    workspace(const workspace& other)
        : inside_{other.inside_
                      ? std::make_unique<runner>(other.inside_->parts, other.inside_->rows)
                      : nullptr} {}
    workspace(workspace&&) noexcept = default;
    workspace& operator=(workspace other) noexcept {
        inside_.swap(other.inside_);
        return *this;
    }
    ~workspace() = default;

private:
    friend detail::access;
    std::unique_ptr<runner> inside_;
};

} // namespace nnet
