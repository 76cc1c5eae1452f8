// Models streams: work is queued as a graph of operations, or recorded as nodes during a capture.
#pragma once

#include "memory.hpp"

#include <functional>
#include <thread>
#include <vector>

namespace cuda_host::detail {

enum class work_kind { kernel, matmul, copy, fill };

struct work {
    work_kind kind = work_kind::kernel;
    device_set devices = no_devices; ///< whose memory it may touch
    std::function<void()> run;       ///< empty for a mere point of order
    int direction = 0;               ///< of a copy: a graph update may not change it
};

struct operation;
using operation_ptr = std::shared_ptr<operation>;

struct operation {
    work job;
    std::vector<operation_ptr> after; ///< oldest first
    std::size_t sequence = 0;
    bool polled = false;
    bool done = false;
};

/// Null and finished operations in `after` are ignored.
operation_ptr make_operation(work job, std::vector<operation_ptr> after);

/// Runs `target` and what it depends on, and nothing else. Where the order is free the newest
/// operation goes first, which is the order that a missing dependency least expects.
void finish(const operation_ptr& target);
void finish_devices(device_set devices);

/// The two ways in which the host waits; both report a kernel's fault.
void synchronise(const operation_ptr& target);
void poll(const operation_ptr& target);

struct capture {
    std::shared_ptr<CUgraph_st> graph;
    cudaStream_t origin = nullptr;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    std::thread::id thread;
    bool invalidated = false;
    bool ended = false;

    /// A broken rule also spoils the capture.
    void require(bool holds, cudaError_t status, std::string_view reason) {
        invalidated = invalidated || !holds;
        detail::require(holds, status, reason);
    }

    void require_valid() {
        require(!invalidated, cudaErrorStreamCaptureInvalidated, "an earlier call broke a rule");
    }
};

/// The end of what a stream has been given, which is also what an event remembers.
struct position {
    operation_ptr last;
    std::shared_ptr<capture> recording;    ///< set while it is inside a capture
    std::vector<cudaGraphNode_t> frontier; ///< what the next captured node depends on
};

} // namespace cuda_host::detail

struct CUstream_st : cuda_host::detail::position {
    int device = 0;
    bool blocking = true; ///< ordered against its device's legacy stream
    bool legacy = false;
};

struct CUgraphNode_st {
    cuda_host::detail::work job;
    std::size_t index = 0;
    std::vector<std::size_t> after;
};

struct CUgraph_st {
    unsigned long long id = 0;
    std::vector<std::unique_ptr<CUgraphNode_st>> nodes; ///< in the order of capture
};

namespace cuda_host::detail {

/// Null and cudaStreamLegacy mean the current device's legacy stream.
CUstream_st& resolve(cudaStream_t handle);

/// Queues work behind the stream's own and behind `also_after`. The stream is not capturing.
operation_ptr enqueue(CUstream_st& stream, work job, operation_ptr also_after = nullptr);

/// Queues the work, or records it if the stream is capturing.
void submit(CUstream_st& stream, work job);

/// Fails, and spoils the capture, if one is open whose mode bars this thread from calls that a
/// graph would not replay: allocating, freeing, waiting and polling.
void forbid_during_capture();

} // namespace cuda_host::detail
