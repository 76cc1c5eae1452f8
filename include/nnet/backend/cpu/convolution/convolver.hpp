// Convolution on the CPU: lays out a task's memory, and hands it to the method for its shape.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>

#include "nnet/backend/convolution/task.hpp"
#include "nnet/backend/cpu/cpu.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"

NNET_BEGIN_UNROLLED_CODE
#include "nnet/backend/cpu/convolution/depthwise.hpp"
#include "nnet/backend/cpu/convolution/few_channels.hpp"
#include "nnet/backend/cpu/convolution/filters.hpp"
#include "nnet/backend/cpu/convolution/patches.hpp"
#include "nnet/backend/cpu/convolution/plan.hpp"
#include "nnet/backend/cpu/convolution/quantised.hpp"
#include "nnet/backend/cpu/convolution/winograd.hpp"
NNET_END_UNROLLED_CODE

namespace nnet::detail {

/// It is a template, so that only programs with images compile the kernels.
template <class Kernels>
    requires std::derived_from<Kernels, cpu_kernels>
struct convolver<Kernels> {
    static std::size_t room(const convolution_shape& all, std::size_t images, std::size_t threads) {
        return shared_room(all, images) + threads * own_room(all);
    }

    static void run(Kernels& kernels, const convolution_task<float>& task,
                    const strip_epilogue& epilogue) {
        convolution_job job{task, task.room, task.room, task.room + shared_room(task, task.images),
                            own_room(task)};
        if constexpr (is_frozen) {
            job.packed = kernels.weights->filters_of(task.layer);
            if (quantised_convolution::serves(kernels, task))
                return quantised_convolution::run(kernels, job, epilogue);
        } else if (task.pass == convolution_pass::filters) {
            return with_method(task, [&]<class Method>(Method /*method*/) {
                if constexpr (requires { &Method::sum_gradient; }) {
                    Method::sum_gradient(kernels, job);
                    deliver_gradient(kernels, Method::gradient(task, task.images), job.sums,
                                     epilogue);
                }
            });
        } else {
            pack(kernels, job, task.room);
        }
        with_method(task,
                    [&]<class Method>(Method /*method*/) { Method::run(kernels, job, epilogue); });
    }

    /// For a frozen model.
    static aligned_buffer<float> packed(const Kernels& kernels, const convolution_shape& all,
                                        matrix_view<const float> filters) {
        if (quantised_convolution::serves(kernels, all))
            return quantised_convolution::packed(kernels, all, filters);
        aligned_buffer<float> rooms(kernels.threads() * own_room(all));
        aligned_buffer<float> made(filter_layout::of(all).size());
        pack(kernels, {{all, 0, {}, filters}, nullptr, nullptr, rooms.data(), own_room(all)},
             made.data());
        return made;
    }

private:
    static constexpr bool is_frozen = !std::same_as<Kernels, cpu_kernels>;

    static void with_method(const convolution_shape& all, const auto& use) {
        switch (method_for(all)) {
        case convolution_method::patches: return use(patch_convolution{});
        case convolution_method::few_channels: return use(few_channel_convolution{});
        case convolution_method::depthwise: return use(depthwise_convolution{});
        case convolution_method::winograd_2: return use(winograd_convolution<2>{});
        case convolution_method::winograd_4: return use(winograd_convolution<4>{});
        }
    }

    static void pack(const cpu_kernels& kernels, const convolution_job& job, float* to) {
        with_method(job, [&]<class Method>(Method /*method*/) {
            if constexpr (requires { &Method::pack; })
                Method::pack(kernels, job, to);
            else
                pack_plain_filters(kernels, job, job.second, to);
        });
    }

    /// For the packed filters, or for their gradient.
    static std::size_t shared_room(const convolution_shape& all, std::size_t images) {
        std::size_t size = is_frozen ? 0 : filter_layout::of(all).size();
        with_method(all, [&]<class Method>(Method /*method*/) {
            if constexpr (requires { &Method::gradient; })
                if (all.pass == convolution_pass::filters)
                    size = Method::gradient(all, images).size();
        });
        return round_up(size, element_alignment);
    }

    static std::size_t own_room(const convolution_shape& all) {
        std::size_t size = 0;
        with_method(all, [&]<class Method>(Method /*method*/) {
            if constexpr (requires { &Method::own_room; }) size = Method::own_room(all);
        });
        if (is_frozen && !all.is_depthwise())
            size = std::max(size, quantised_convolution::own_room(all));
        return round_up(size, element_alignment);
    }
};

} // namespace nnet::detail
