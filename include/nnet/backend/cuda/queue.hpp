// Sends commands to a stream: one by one, or gathered into a graph.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "nnet/backend/cuda/command.hpp"
#include "nnet/backend/cuda/device.hpp"
#include "nnet/backend/cuda/footprint.hpp"
#include "nnet/backend/cuda/graph.hpp"
#include "nnet/backend/cuda/status.hpp"

namespace nnet::detail::gpu {

class queue {
public:
    queue(const cuda_options& where, const device_limits& limits)
        : where_{where}, limits_{limits} {}

    [[nodiscard]] const cuda_options& where() const { return where_; }
    [[nodiscard]] const device_limits& limits() const { return limits_; }
    [[nodiscard]] bool recording() const { return recording_; }

    /// While it is recording: the commands so far, none of which has run.
    [[nodiscard]] command_list& recorded() { return list_; }

    template <class Arguments>
    void launch(void (*kernel)(Arguments), launch_shape shape, const Arguments& arguments) {
        launch_written(kernel, shape, [&](std::byte* to, footprint memory) {
            copy_leaves(arguments, to);
            memory.add(arguments);
        });
    }

    /// `write(bytes, footprint)` fills in the kernel's arguments, which start as zeros, and notes
    /// the memory that it uses.
    template <class Arguments>
    void launch_written(void (*kernel)(Arguments), launch_shape shape, const auto& write) {
        static_assert(sizeof(Arguments) <= max_argument_bytes,
                      "nnet: this expression is too large for one CUDA kernel");
        if (shape.shared_bytes > default_shared_bytes) allow_more_shared_memory(kernel);
        submit(kernel_command(kernel, shape), write);
    }

    void submit(const command& next, const auto& write) {
        if (!recording_) list_.clear();
        const footprint memory{list_.accesses, list_.commands.size()};
        write(list_.add(next), memory);
        if (recording_) return;
        const device_scope scope{where_.device};
        list_.issue(0, where_.stream);
    }

    /// Runs all that `work` submits as one graph. If `work` throws, nothing runs.
    void replay(const auto& work) {
        list_.clear();
        recording_ = true;
        try {
            work();
        } catch (...) {
            recording_ = false;
            throw;
        }
        recording_ = false;
        const device_scope scope{where_.device};
        graphs_.run(list_, where_.stream);
    }

    static constexpr std::size_t max_argument_bytes = 32764;

private:
    static constexpr std::size_t default_shared_bytes = std::size_t{48} * 1024;

    /// Asks for the device's most, so that two users of one kernel cannot lower it for each other.
    template <class Arguments>
    void allow_more_shared_memory(void (*kernel)(Arguments)) {
        void* const address = reinterpret_cast<void*>(kernel);
        if (std::ranges::find(roomy_kernels_, address) != roomy_kernels_.end()) return;
        const device_scope scope{where_.device};
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(limits_.shared_bytes)),
              "cudaFuncSetAttribute");
        roomy_kernels_.push_back(address);
    }

    cuda_options where_;
    device_limits limits_;
    command_list list_;
    graph_cache graphs_;
    std::vector<void*> roomy_kernels_;
    bool recording_ = false;
};

} // namespace nnet::detail::gpu
