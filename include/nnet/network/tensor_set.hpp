// One flat buffer with a named tensor for each parameter of a model. The parameters themselves,
// their gradients and an optimiser's state are each one of these.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/network/layout.hpp"

namespace nnet {
namespace detail {

/// Opens the private members of models, tensor sets and workspaces to the rest of the library.
struct access {
    template <class T>
    static auto& inside(T& object) {
        return object.inside_;
    }
};

template <class T>
auto& inside(T& object) {
    return access::inside(object);
}

template <class Backend>
struct tensor_storage {
    using scalar = typename Backend::scalar;

    shared_layout layout;
    mutable Backend backend; ///< For copies to and from the host, which use no scratch memory.
    typename kernels_type<Backend>::buffer buffer;

    tensor_storage(shared_layout shared, const Backend& owner)
        : layout{std::move(shared)}, backend{owner},
          buffer{kernels_of(backend).allocate(layout->buffer_size)} {}

    [[nodiscard]] matrix_view<scalar> view(const tensor_slot& slot) {
        return {buffer.data() + slot.offset, slot.declared.shape.rows, slot.declared.shape.columns};
    }
    [[nodiscard]] matrix_view<const scalar> view(const tensor_slot& slot) const {
        return {buffer.data() + slot.offset, slot.declared.shape.rows, slot.declared.shape.columns};
    }

    [[nodiscard]] tensor_views<scalar> of_layer(std::size_t layer) {
        const auto slots = layout->slots_of(layer);
        return {slots.empty() ? nullptr : view(slots[0]).data(), slots};
    }
    [[nodiscard]] tensor_views<const scalar> of_layer(std::size_t layer) const {
        const auto slots = layout->slots_of(layer);
        return {slots.empty() ? nullptr : view(slots[0]).data(), slots};
    }

    /// Throws unless a tape, a gradient or a trainer was made for a model like this one. On a
    /// device, its work must also be in order with this model's, on the same stream.
    void check_part(const shared_layout& its_layout, [[maybe_unused]] const Backend& its_backend,
                    std::string_view what) const {
        check_reader(its_layout, its_backend, what);
        if constexpr (kernels_type<Backend>::is_device)
            if (its_backend.options().stream != backend.options().stream)
                fail("the ", what, " was made for a model on another stream");
    }

    /// The same for a workspace, which only reads the model, and so may have a stream of its own.
    void check_reader(const shared_layout& its_layout, [[maybe_unused]] const Backend& its_backend,
                      std::string_view what) const {
        check_same_layout(layout, its_layout, what);
        if constexpr (kernels_type<Backend>::is_device)
            if (its_backend.options().device != backend.options().device)
                fail("the ", what, " is on device ", its_backend.options().device,
                     ", but the model is on device ", backend.options().device);
    }

    /// The whole buffer as one row. Its padding is zero, and stays so under sums and products.
    [[nodiscard]] matrix_view<scalar> whole() { return {buffer.data(), 1, layout->buffer_size}; }
};

} // namespace detail

/// Tensors are found by layer and name. A weight matrix has a row for each output.
template <backend Backend>
class tensor_set {
public:
    using scalar = typename Backend::scalar;

    /// Zeros, in the shapes of a model's parameters: ready to take its gradient.
    template <class Model>
        requires requires(const Model& model) { model.parameters(); }
    explicit tensor_set(const Model& model)
        : inside_{detail::inside(model.parameters()).layout, model.backend()} {}

    explicit tensor_set(detail::tensor_storage<Backend> storage) : inside_{std::move(storage)} {}

    /// The number of values in all the tensors.
    [[nodiscard]] std::size_t size() const { return inside_.layout->parameter_count; }

    /// The tensor where it lies, in the backend's memory.
    [[nodiscard]] matrix_view<scalar> view(std::size_t layer, std::string_view name) {
        return inside_.view(inside_.layout->find(layer, name));
    }
    [[nodiscard]] matrix_view<const scalar> view(std::size_t layer, std::string_view name) const {
        return inside_.view(inside_.layout->find(layer, name));
    }

    /// A copy on the host.
    [[nodiscard]] matrix<scalar> get(std::size_t layer, std::string_view name) const {
        const auto source = inside_.view(inside_.layout->find(layer, name));
        matrix<scalar> copy(source.rows(), source.columns());
        kernels().download(copy, source);
        return copy;
    }

    void set(std::size_t layer, std::string_view name, matrix_view<const scalar> values) {
        const auto target = inside_.view(inside_.layout->find(layer, name));
        if (values.shape() != target.shape())
            detail::fail(inside_.layout->title(layer), ": expected ", target.shape(),
                         " values for ", name, ", found ", values.shape());
        kernels().upload(target, values);
    }

    /// All the values: layer after layer, tensor after tensor and row after row, with no padding.
    [[nodiscard]] std::vector<scalar> flat() const {
        std::vector<scalar> values(size());
        for_each_part(values.data(), [this](const auto& slot, matrix_view<scalar> part) {
            kernels().download(part, inside_.view(slot));
        });
        return values;
    }

    void set_flat(std::span<const scalar> values) {
        if (values.size() != size())
            detail::fail("set_flat: expected ", size(), " values, found ", values.size());
        for_each_part(values.data(), [this](const auto& slot, matrix_view<const scalar> part) {
            kernels().upload(inside_.view(slot), part);
        });
    }

    /// Sets every value to zero.
    void clear() { evaluate(inside_.backend, inside_.whole(), expr::zero); }

private:
    friend detail::access;

    [[nodiscard]] auto& kernels() const { return detail::kernels_of(inside_.backend); }

    template <class T>
    void for_each_part(T* flat, const auto& visit) const {
        for (const detail::tensor_slot& slot : inside_.layout->slots) {
            const shape size = slot.declared.shape;
            visit(slot, matrix_view<T>{flat, size.rows, size.columns});
            flat += size.size();
        }
    }

    detail::tensor_storage<Backend> inside_;
};

template <class Model>
    requires requires { typename Model::backend_type; }
tensor_set(const Model&) -> tensor_set<typename Model::backend_type>;

} // namespace nnet
