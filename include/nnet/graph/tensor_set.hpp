// One flat buffer with a named tensor for each parameter of a model. The parameters themselves,
// their gradients and an optimiser's state are each one of these.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/digest.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/matrix_view.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/graph/version.hpp"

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

template <class Model>
const graph& graph_of(const Model& model) {
    return *inside(model.parameters()).graph;
}

template <class T>
matrix<std::remove_const_t<T>> downloaded(auto& kernels, matrix_view<T> source) {
    matrix<std::remove_const_t<T>> copy(source.rows(), source.columns());
    kernels.download(copy, source);
    return copy;
}

/// Calls `visit(first, count)` for the elements of each band of a tensor's rows, so that no large
/// tensor is ever copied whole. One whose rows are not its first dimension is a single band.
inline void for_each_band(const parameter& declared,
                          function_ref<void(std::size_t first, std::size_t count)> visit) {
    const shape size = declared.shape;
    const bool by_rows = !declared.dimensions || (!declared.dimensions->extents().empty() &&
                                                  declared.dimensions->extents()[0] == size.rows);
    const std::size_t step =
        by_rows && size.columns > 0 ? round_up(std::size_t{1} << 16U, size.columns) : size.size();
    for (std::size_t first = 0; first < size.size(); first += step)
        visit(first, std::min(step, size.size() - first));
}

/// Site 0 is the model's own backend. A head that was placed elsewhere has its tensors there.
template <class Backend>
struct tensor_storage {
    using scalar = typename Backend::scalar;
    using buffer_type = typename kernels_type<Backend>::buffer;

    struct further_site {
        mutable Backend backend;
        buffer_type buffer;
    };

    shared_graph graph;
    mutable Backend backend; ///< For copies to and from the host, which use no scratch memory.
    buffer_type buffer;
    std::vector<further_site> further;
    parameter_version version;

    tensor_storage(shared_graph shared, const Backend& owner,
                   [[maybe_unused]] const Backend* others = nullptr)
        : graph{std::move(shared)}, backend{owner},
          buffer{kernels_of(backend).allocate(graph->buffer_sizes[0])} {
        if constexpr (kernels_type<Backend>::is_device)
            for (std::size_t site = 1; site < graph->site_count(); ++site)
                further.push_back(
                    {others[site - 1],
                     kernels_of(others[site - 1]).allocate(graph->buffer_sizes[site])});
    }

    [[nodiscard]] tensor_storage zeros() const {
        if constexpr (kernels_type<Backend>::is_device)
            return {graph, backend, further_backends().data()};
        else
            return {graph, backend};
    }

    /// Zeros, with one head moved. Heads on one device and stream share a site, and so their input.
    [[nodiscard]] tensor_storage with_head_on(std::size_t head, const Backend& where) const {
        std::vector<Backend> sites{backend};
        const head_info& moved = graph->heads[head];
        const shared_graph placed = with_sites(*graph, [&](std::size_t layer) {
            const Backend& wanted = layer >= moved.first_layer && layer < moved.end_layer
                                        ? where
                                        : backend_at(graph->nodes[layer].site);
            for (std::size_t site = 0; site < sites.size(); ++site)
                if (sites[site].options() == wanted.options()) return site;
            sites.push_back(wanted);
            return sites.size() - 1;
        });
        return {placed, backend, sites.data() + 1};
    }

    [[nodiscard]] Backend& backend_at(std::size_t site) const {
        return site == 0 ? backend : further[site - 1].backend;
    }

    [[nodiscard]] matrix_view<scalar> view(const tensor_slot& slot) { return view_in(*this, slot); }
    [[nodiscard]] matrix_view<const scalar> view(const tensor_slot& slot) const {
        return view_in(*this, slot);
    }

    void set_elements(const tensor_slot& slot, std::size_t first, std::span<const scalar> values) {
        kernels_of(backend_at(slot.site))
            .upload(matrix_view{view(slot).data() + first, 1, values.size()},
                    matrix_view{values.data(), 1, values.size()});
    }

    [[nodiscard]] tensor_views<scalar> of_layer(std::size_t layer) {
        const auto slots = graph->slots_of(layer);
        return {slots.empty() ? nullptr : view(slots[0]).data(), slots};
    }

    [[nodiscard]] tensor_views<const scalar> of_layer(std::size_t layer) const {
        const auto slots = graph->slots_of(layer);
        return {slots.empty() ? nullptr : view(slots[0]).data(), slots};
    }

    /// Throws unless a tape, a gradient or a trainer was made for a model like this one. On a
    /// device, its work must also be in order with this model's, on the same stream.
    void check_part(const shared_graph& its_layout, const Backend& its_backend,
                    std::string_view what, std::size_t site = 0) const {
        check_reader(its_layout, its_backend, what, site);
        if constexpr (kernels_type<Backend>::is_device)
            if (its_backend.options().stream != backend_at(site).options().stream)
                fail("the ", what, " was made for a model on another stream");
    }

    void check_part(const tensor_storage& part, std::string_view what) const {
        for (std::size_t site = 0; site <= part.further.size(); ++site)
            check_part(part.graph, part.backend_at(site), what, site);
    }

    /// The same for a workspace, which only reads the model, and so may have a stream of its own.
    void check_reader(const shared_graph& its_layout, [[maybe_unused]] const auto& its_backend,
                      std::string_view what, [[maybe_unused]] std::size_t site) const {
        check_same_graph(graph, its_layout, what);
        if constexpr (kernels_type<Backend>::is_device)
            if (its_backend.options().device != backend_at(site).options().device)
                fail("the ", what, " is on device ", its_backend.options().device,
                     ", but the model is on device ", backend_at(site).options().device);
    }

    /// A site's whole buffer as one row. Its padding is zero, and stays so under sums and products.
    [[nodiscard]] matrix_view<scalar> whole(std::size_t site = 0) {
        return {(site == 0 ? buffer : further[site - 1].buffer).data(), 1,
                graph->buffer_sizes[site]};
    }

    [[nodiscard]] matrix_view<const scalar> whole(std::size_t site = 0) const {
        return {(site == 0 ? buffer : further[site - 1].buffer).data(), 1,
                graph->buffer_sizes[site]};
    }

    void clear() {
        for (std::size_t site = 0; site < graph->site_count(); ++site)
            evaluate(backend_at(site), whole(site), expr::zero);
    }

    /// Two calls give the same only if the values are the same.
    [[nodiscard]] std::uint64_t fingerprint() const {
        return version.fingerprint([this](std::size_t slot) { return digest_of_slot(slot); });
    }

    /// A view through which its holder may change the tensor at any time.
    [[nodiscard]] matrix_view<scalar> lend(const tensor_slot& slot) {
        const auto index = static_cast<std::size_t>(&slot - graph->slots.data());
        version.lend(index, [this](std::size_t lent) { return digest_of_slot(lent); });
        return view(slot);
    }

private:
    [[nodiscard]] std::uint64_t digest_of_slot(std::size_t index) const {
        const tensor_slot& slot = graph->slots[index];
        return digest_of(kernels_of(backend_at(slot.site)), view(slot));
    }

    static auto view_in(auto& self, const tensor_slot& slot) {
        auto& values = slot.site == 0 ? self.buffer : self.further[slot.site - 1].buffer;
        return matrix_view{values.data() + slot.offset, slot.declared.shape.rows,
                           slot.declared.shape.columns};
    }

    [[nodiscard]] std::vector<Backend> further_backends() const {
        std::vector<Backend> all;
        all.reserve(further.size());
        for (const further_site& site : further) all.push_back(site.backend);
        return all;
    }
};

/// Calls `visit(kernels, tensor, part)` with each tensor and its part of all the values in a row.
template <class Storage, class T>
void for_each_part(Storage& tensors, T* flat, const auto& visit) {
    for (const tensor_slot& slot : tensors.graph->slots) {
        const shape size = slot.declared.shape;
        visit(kernels_of(tensors.backend_at(slot.site)), tensors.view(slot),
              matrix_view<T>{flat, size.rows, size.columns});
        flat += size.size();
    }
}

template <class Backend>
auto flat_values(const tensor_storage<Backend>& tensors) {
    std::vector<typename Backend::scalar> values(tensors.graph->parameter_count);
    for_each_part(tensors, values.data(),
                  [](auto& kernels, auto tensor, auto part) { kernels.download(part, tensor); });
    return values;
}

template <class Backend>
void set_flat_values(tensor_storage<Backend>& tensors,
                     std::span<const typename Backend::scalar> values) {
    for_each_part(tensors, values.data(),
                  [](auto& kernels, auto tensor, auto part) { kernels.upload(tensor, part); });
}

/// Between the tensors of one network, on any two backends.
template <class To, class From>
void copy_tensors(tensor_storage<To>& to, const tensor_storage<From>& from) {
    for (std::size_t index = 0; const tensor_slot& slot : from.graph->slots) {
        for_each_band(slot.declared, [&](std::size_t first, std::size_t count) {
            const auto band = downloaded(kernels_of(from.backend_at(slot.site)),
                                         matrix_view{from.view(slot).data() + first, 1, count});
            to.set_elements(
                to.graph->slots[index], first,
                std::vector<typename To::scalar>(band.flat().begin(), band.flat().end()));
        });
        ++index;
    }
    to.version.renew();
}

/// Describes the first tensor that holds an infinity or a NaN. It is empty if none does.
template <class Backend>
std::string first_non_finite(const tensor_storage<Backend>& tensors) {
    const auto values = flat_values(tensors);
    for (std::size_t next = 0; const tensor_slot& slot : tensors.graph->slots) {
        std::size_t found = 0;
        for (const std::size_t end = next + slot.declared.shape.size(); next < end; ++next)
            if (!is_finite(values[next])) ++found;
        if (found > 0)
            return text(tensors.graph->title(slot.layer), ": ", found, " of the ",
                        slot.declared.shape.size(), " values of ", slot.declared.name,
                        " are not finite");
    }
    return {};
}

} // namespace detail

/// Tensors are found by layer and name. A weight matrix has a row for each output.
template <backend Backend>
class tensor_set {
public:
    using scalar = typename Backend::scalar;

    /// Zeros, in the shapes of a model's parameters: ready to take its gradient.
    template <class Model>
        requires requires(const Model& model) { model.parameters(); }
    explicit tensor_set(const Model& model) : inside_{detail::inside(model.parameters()).zeros()} {}

    explicit tensor_set(detail::tensor_storage<Backend> storage) : inside_{std::move(storage)} {}

    /// The number of values in all the tensors.
    [[nodiscard]] std::size_t size() const { return inside_.graph->parameter_count; }

    /// The tensor where it lies, in the backend's memory.
    [[nodiscard]] matrix_view<scalar> view(std::size_t layer, std::string_view name) {
        return inside_.lend(inside_.graph->find(layer, name));
    }
    [[nodiscard]] matrix_view<const scalar> view(std::size_t layer, std::string_view name) const {
        return inside_.view(inside_.graph->find(layer, name));
    }

    /// A copy on the host.
    [[nodiscard]] matrix<scalar> get(std::size_t layer, std::string_view name) const {
        const detail::tensor_slot& slot = inside_.graph->find(layer, name);
        return detail::downloaded(kernels(slot), inside_.view(slot));
    }

    void set(std::size_t layer, std::string_view name, matrix_view<const scalar> values) {
        const detail::tensor_slot& slot = inside_.graph->find(layer, name);
        const auto target = inside_.view(slot);
        if (values.shape() != target.shape())
            detail::fail(inside_.graph->title(layer), ": expected ", target.shape(), " values for ",
                         name, ", found ", values.shape());
        kernels(slot).upload(target, values);
        inside_.version.renew();
    }

    /// All the values: layer after layer, tensor after tensor and row after row, with no padding.
    /// Shared ones come once.
    [[nodiscard]] std::vector<scalar> flat() const { return detail::flat_values(inside_); }

    void set_flat(std::span<const scalar> values) {
        if (values.size() != size())
            detail::fail("set_flat: expected ", size(), " values, found ", values.size());
        detail::set_flat_values(inside_, values);
        inside_.version.renew();
    }

    /// Sets every value to zero.
    void clear() {
        inside_.clear();
        inside_.version.renew();
    }

private:
    friend detail::access;

    [[nodiscard]] auto& kernels(const detail::tensor_slot& slot) const {
        return detail::kernels_of(inside_.backend_at(slot.site));
    }

    detail::tensor_storage<Backend> inside_;
};

template <class Model>
    requires requires { typename Model::backend_type; }
tensor_set(const Model&) -> tensor_set<typename Model::backend_type>;

} // namespace nnet
