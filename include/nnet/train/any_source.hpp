// A source of examples and a pass over it, for code that does not know their types.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/function_ref.hpp"
#include "nnet/data/data_digest.hpp"
#include "nnet/data/source.hpp"
#include "nnet/train/step/propagator.hpp"
#include "nnet/train/step/typed_batch.hpp"

namespace nnet::detail {

/// data/source.hpp says what the members do.
template <class Backend>
class any_pass {
public:
    using scalar = typename Backend::scalar;

    any_pass() = default;
    any_pass(const any_pass&) = delete;
    any_pass& operator=(const any_pass&) = delete;
    virtual ~any_pass() = default;

    [[nodiscard]] virtual std::optional<std::size_t> rows() const = 0;
    [[nodiscard]] virtual std::size_t buffer() const = 0;
    virtual data_digest digest(propagator<Backend>& runner) = 0;
    virtual void with_next(propagator<Backend>& runner, std::size_t hand,
                           function_ref<void(const any_batch<Backend>&)> use) = 0;

    // Only of sequences that are cut.
    [[nodiscard]] virtual std::size_t chunk() const { return 0; }
    virtual std::vector<scalar> carried(propagator<Backend>& /*runner*/) { return {}; }
    virtual void carry(propagator<Backend>& /*runner*/, std::span<const scalar> /*states*/) {}
};

/// A pass over a caller's own batch.
template <class Backend>
class single_batch final : public any_pass<Backend> {
public:
    explicit single_batch(const any_batch<Backend>& only) : next_{&only} {}

    [[nodiscard]] std::optional<std::size_t> rows() const override { return std::nullopt; }
    [[nodiscard]] std::size_t buffer() const override { return 0; }
    data_digest digest(propagator<Backend>& /*runner*/) override { return {}; }

    void with_next(propagator<Backend>& /*runner*/, std::size_t /*hand*/,
                   function_ref<void(const any_batch<Backend>&)> use) override {
        use(*std::exchange(next_, &none_));
    }

private:
    any_batch<Backend> none_;
    const any_batch<Backend>* next_;
};

/// It opens a pass, and hands that to the last argument.
template <class Backend>
using any_source = function_ref<void(const pass_request&, propagator<Backend>&,
                                     function_ref<void(any_pass<Backend>&)>)>;

template <class Backend, class Loss, class Source>
class typed_source {
    using pass_type = decltype(std::declval<const Source&>().template open<Loss>(
        {}, std::declval<propagator<Backend>&>()));

public:
    using batch_type =
        decltype(std::declval<pass_type&>().next(std::declval<propagator<Backend>&>(), 0));

    const Source* source;
    batch_scorer<Backend, batch_type> scorer;

    void operator()(const pass_request& request, propagator<Backend>& runner,
                    function_ref<void(any_pass<Backend>&)> use) const {
        pass opened{*this, request, runner};
        use(opened);
    }

private:
    using scalar = typename Backend::scalar;

    static constexpr bool has_chunks = cuts_sequences<pass_type>;

    class pass final : public any_pass<Backend> {
    public:
        pass(const typed_source& from, const pass_request& request, propagator<Backend>& runner)
            : inner_{from.source->template open<Loss>(request, runner)}, scorer_{from.scorer} {}

        [[nodiscard]] std::optional<std::size_t> rows() const override { return inner_.rows(); }
        [[nodiscard]] std::size_t buffer() const override { return inner_.buffer(); }
        data_digest digest(propagator<Backend>& runner) override { return inner_.digest(runner); }

        void with_next(propagator<Backend>& runner, std::size_t hand,
                       function_ref<void(const any_batch<Backend>&)> use) override {
            use(typed_batch<Backend, batch_type>{inner_.next(runner, hand), scorer_});
        }

        [[nodiscard]] std::size_t chunk() const override {
            if constexpr (has_chunks) return inner_.chunk();
            return 0;
        }

        std::vector<scalar> carried([[maybe_unused]] propagator<Backend>& runner) override {
            if constexpr (has_chunks) return inner_.carried(runner);
            return {};
        }

        void carry([[maybe_unused]] propagator<Backend>& runner,
                   [[maybe_unused]] std::span<const scalar> states) override {
            if constexpr (has_chunks) inner_.carry(runner, states);
        }

    private:
        pass_type inner_;
        batch_scorer<Backend, batch_type> scorer_;
    };
};

/// It converts to an `any_source`, and refers to both arguments.
template <class Loss, class Model, class Source>
auto source_for(const Model& model, const Source& source) {
    using typed = typed_source<typename Model::backend_type, Loss, Source>;
    return typed{&source,
                 model_with_loss<Model, Loss>::template scorer<typename typed::batch_type>(model)};
}

} // namespace nnet::detail
