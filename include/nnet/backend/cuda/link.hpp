// Copies between two streams, which may be on different devices.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "nnet/backend/cuda/device.hpp"
#include "nnet/backend/cuda/status.hpp"
#include "nnet/core/matrix_view.hpp"

namespace nnet::detail::gpu {

/// One stream's end of such copies.
class link {
public:
    explicit link(const cuda_options& where) : where_{where} {}

    /// In the order of both streams, and the host waits for neither. The views have one stride, so
    /// the gaps between their rows go too.
    void send(matrix_view<const float> from, matrix_view<float> to, link& receiver) {
        follow(receiver); // which may still be reading the last copy
        const device_scope scope{where_.device};
        const std::size_t count = (from.rows() - 1) * from.stride() + from.columns();
        check(cudaMemcpyAsync(to.data(), from.data(), count * sizeof(float), cudaMemcpyDefault,
                              where_.stream),
              "cudaMemcpyAsync");
        receiver.follow(*this);
    }

    /// Has later work on this stream wait for the work so far on the other.
    void follow(link& other) const {
        other.record();
        const device_scope scope{where_.device};
        check(cudaStreamWaitEvent(where_.stream, other.reached_.get(), 0), "cudaStreamWaitEvent");
    }

private:
    void record() {
        const device_scope scope{where_.device};
        check(cudaEventRecord(reached_.get(), where_.stream), "cudaEventRecord");
    }

    cuda_options where_;
    owned_event reached_ = make_event();
};

} // namespace nnet::detail::gpu
