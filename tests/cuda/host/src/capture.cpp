// Begins, inspects and ends stream captures.
#include "stream.hpp"

#include <algorithm>

using namespace cuda_host;
using namespace cuda_host::detail;

namespace {

unsigned long long last_graph_id = 0;

cudaStreamCaptureStatus status_of(const CUstream_st& stream) {
    if (stream.legacy) {
        for (const auto& [handle, other] : the<handles<CUstream_st>>().live)
            require(!other->recording || !other->blocking || other->device != stream.device,
                    cudaErrorStreamCaptureImplicit, "a blocking stream is capturing");
    }
    if (!stream.recording) return cudaStreamCaptureStatusNone;
    return stream.recording->invalidated ? cudaStreamCaptureStatusInvalidated
                                         : cudaStreamCaptureStatusActive;
}

/// Whether every node leads to the frontier: one that nothing depends on must be in it.
bool joined(const CUgraph_st& graph, const std::vector<cudaGraphNode_t>& frontier) {
    std::vector<bool> followed(graph.nodes.size());
    for (const auto* node : frontier) followed[node->index] = true;
    for (const auto& node : graph.nodes)
        for (const std::size_t earlier : node->after) followed[earlier] = true;
    return std::ranges::all_of(followed, std::identity{});
}

template <class T>
void set_if_asked(T* output, std::type_identity_t<T> value) {
    if (output != nullptr) *output = value;
}

} // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return runtime_call(__func__, [&] {
        auto& origin = resolve(stream);
        require(!origin.legacy, cudaErrorStreamCaptureUnsupported,
                "the legacy stream cannot capture");
        require(!origin.recording, cudaErrorIllegalState, "the stream is already capturing");
        origin.recording = std::make_shared<capture>(
            capture{std::make_shared<CUgraph_st>(), stream, mode, std::this_thread::get_id()});
        origin.recording->graph->id = ++last_graph_id;
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    *graph = nullptr;
    const std::string_view function = __func__;
    return guarded(function, [&] {
        const auto open = resolve(stream).recording;
        require(open != nullptr, cudaErrorIllegalState, "the stream is not capturing");
        open->require(open->origin == stream, cudaErrorStreamCaptureUnmatched,
                      "the capture began on another stream");
        open->require(open->mode == cudaStreamCaptureModeRelaxed ||
                          open->thread == std::this_thread::get_id(),
                      cudaErrorStreamCaptureWrongThread, "the capture began on another thread");
        const bool complete = joined(*open->graph, stream->frontier);
        for (const auto& [handle, member] : the<handles<CUstream_st>>().live) {
            if (member->recording != open) continue;
            member->recording = nullptr;
            member->frontier.clear();
        }
        open->ended = true;
        const auto recorded = std::move(open->graph);
        admit(function); // only now, so that an injected failure still closes the capture
        open->require_valid();
        require(complete, cudaErrorStreamCaptureUnjoined, "a forked stream was not joined back");
        *graph = the<handles<CUgraph_st>>().add(recorded);
        ++the<counters>().graph_captures;
    });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    return runtime_call(__func__, [&] { *status = status_of(resolve(stream)); });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges,
                                     std::size_t* dependency_count) {
    return runtime_call(__func__, [&] {
        require(edges == nullptr || dependencies != nullptr, cudaErrorInvalidValue,
                "edge data comes only with the dependencies");
        const auto& source = resolve(stream);
        *status = status_of(source);
        if (*status != cudaStreamCaptureStatusActive) return;
        set_if_asked(id, source.recording->graph->id);
        set_if_asked(graph, source.recording->graph.get());
        set_if_asked(dependencies, source.frontier.data());
        set_if_asked(edges, nullptr);
        set_if_asked(dependency_count, source.frontier.size());
    });
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* dependencies,
                                                const cudaGraphEdgeData* edges, std::size_t count,
                                                unsigned flags) {
    return runtime_call(__func__, [&] {
        auto& source = resolve(stream);
        require(source.recording != nullptr, cudaErrorIllegalState, "the stream is not capturing");
        source.recording->require_valid();
        require(edges == nullptr && flags == cudaStreamSetCaptureDependencies,
                cudaErrorInvalidValue, "only setting plain dependencies is modelled");
        const std::vector nodes(dependencies, dependencies + count);
        for (auto* const node : nodes)
            require(std::ranges::count(source.recording->graph->nodes, node,
                                       &std::unique_ptr<CUgraphNode_st>::get) == 1 &&
                        std::ranges::count(nodes, node) == 1,
                    cudaErrorInvalidValue, "a dependency is repeated, or not of this capture");
        source.frontier = nodes;
    });
}
