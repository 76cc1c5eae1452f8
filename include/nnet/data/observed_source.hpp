// A source that shows the model's outputs for each of its batches.
#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "nnet/data/source.hpp"
#include "nnet/loss/per_head.hpp"
#include "nnet/model/workspace.hpp"

namespace nnet::detail {

/// Fused kernels never store the outputs, so this runs the model forward once more.
template <class Source, class Model, class Reader>
struct observed_source {
    const Source* source;
    const Model* model;
    const Reader* read;

    template <class Loss, class Runner>
    class pass {
    public:
        pass(const observed_source& given, const pass_request& request, Runner& runner)
            : given_{given}, inner_{given.source->template open<Loss>(request, runner)},
              work_{*given.model, max_rows{request.batch}} {}

        [[nodiscard]] std::optional<std::size_t> rows() const { return inner_.rows(); }

        [[nodiscard]] std::size_t buffer() const { return inner_.buffer(); }

        auto digest(Runner& runner) { return inner_.digest(runner); }

        auto next(Runner& runner, std::size_t hand) {
            const auto batch = inner_.next(runner, hand);
            const std::scoped_lock lock{mutex_};
            if (batch.rows() > 0)
                (*given_.read)(batch.input, targets_of(batch.heads),
                               given_.model->forward(batch.input, work_));
            return batch;
        }

    private:
        static auto targets_of(const auto& heads) {
            if constexpr (head_losses<Loss>::several)
                return heads.apply([](const auto&... each) { return std::tuple{each.targets...}; });
            else
                return at<0>(heads).targets;
        }

        observed_source given_;
        decltype(std::declval<const Source&>().template open<Loss>({},
                                                                   std::declval<Runner&>())) inner_;
        static_assert(!cuts_sequences<decltype(inner_)>,
                      "nnet: backprop takes no reader for sequences");
        workspace<Model> work_;
        std::mutex mutex_;
    };

    template <class Loss, class Runner>
    auto open(const pass_request& request, Runner& runner) const {
        return pass<Loss, Runner>{*this, request, runner};
    }
};

} // namespace nnet::detail
