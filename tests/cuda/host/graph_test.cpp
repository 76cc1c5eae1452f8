// Tests stream capture, what it forbids, and the replay and update of graphs.
#include "test_support.hpp"

#include <array>
#include <functional>

using namespace cuda_host;
using namespace cuda_host::test;

namespace {

struct capturing : fresh_machine {
    stream origin{cudaStreamDefault};
    buffer value{floats{0}};
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;

    ~capturing() {
        if (graph != nullptr) cudaGraphDestroy(graph);
        if (executable != nullptr) cudaGraphExecDestroy(executable);
    }

    void begin() const { ok(cudaStreamBeginCapture(origin, cudaStreamCaptureModeThreadLocal)); }

    cudaError_t end() {
        if (graph != nullptr) ok(cudaGraphDestroy(graph));
        return cudaStreamEndCapture(origin, &graph);
    }

    void instantiate() {
        ok(end());
        ok(cudaGraphInstantiate(&executable, graph));
    }
};

} // namespace

TEST_CASE_FIXTURE(capturing, "a node's new arguments reach later launches only") {
    begin();
    append(value, 1, origin);
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* last = nullptr;
    std::size_t nodes = 0;
    ok(cudaStreamGetCaptureInfo(origin, &status, nullptr, nullptr, &last, nullptr, &nodes));
    REQUIRE(nodes == 1);
    auto* const node = *last;
    append(value, 2, origin);
    instantiate();
    CHECK(value.read() == floats{0});

    ok(cudaGraphLaunch(executable, origin));
    float digit = 3;
    std::array<void*, 2> arguments{static_cast<void*>(&value.data), &digit};
    const cudaKernelNodeParams parameters{
        reinterpret_cast<void*>(&append_digit<float>), 1, 1, 0, arguments.data(), nullptr};
    ok(cudaGraphExecKernelNodeSetParams(executable, node, &parameters));
    ++digit;
    ok(cudaGraphLaunch(executable, origin));
    CHECK(value.read() == floats{1232});
    CHECK(count().graph_launches == 2);
    CHECK(count().kernel_launches == 2);

    ok(cudaGraphDestroy(std::exchange(graph, nullptr)));
    CHECK(cudaGraphExecKernelNodeSetParams(executable, node, &parameters) == cudaErrorInvalidValue);
}

TEST_CASE_FIXTURE(capturing, "an update takes a graph of the same shape only") {
    begin();
    append(value, 1, origin);
    instantiate();
    cudaGraphExecUpdateResultInfo info{};
    begin();
    append(value, 2, origin);
    ok(end());
    ok(cudaGraphExecUpdate(executable, graph, &info));
    begin();
    ok(cudaMemsetAsync(value.data, 0, 4, origin));
    ok(end());
    CHECK(cudaGraphExecUpdate(executable, graph, &info) == cudaErrorGraphExecUpdateFailure);
    CHECK(info.result == cudaGraphExecUpdateErrorNodeTypeChanged);
    ok(cudaGraphLaunch(executable, origin));
    CHECK(value.read() == floats{2});
}

TEST_CASE_FIXTURE(capturing, "a forbidden call fails and spoils the capture") {
    const event before;
    const event inside;
    ok(cudaEventRecord(before, origin));
    void* memory = nullptr;
    float pageable = 0;
    const std::pair<std::function<cudaError_t()>, cudaError_t> calls[] = {
        {[&] { return cudaMalloc(&memory, 4); }, cudaErrorStreamCaptureUnsupported},
        {[&] { return cudaFree(value.data); }, cudaErrorStreamCaptureUnsupported},
        {[&] { return cudaStreamSynchronize(origin); }, cudaErrorStreamCaptureUnsupported},
        {[&] { return cudaDeviceSynchronize(); }, cudaErrorStreamCaptureUnsupported},
        {[&] { return cudaMemcpyAsync(value.data, &pageable, 4, cudaMemcpyDefault, origin); },
         cudaErrorStreamCaptureUnsupported},
        {[&] { return cudaMemsetAsync(value.data, 0, 4); }, cudaErrorStreamCaptureImplicit},
        {[&] { return cudaStreamWaitEvent(origin, before); }, cudaErrorStreamCaptureIsolation},
        {[&] { return cudaEventQuery(inside); }, cudaErrorCapturedEvent}};
    for (const auto& [call, error] : calls) {
        begin();
        ok(cudaEventRecord(inside, origin));
        CHECK(call() == error);
        cudaStreamCaptureStatus status{};
        ok(cudaStreamIsCapturing(origin, &status));
        CHECK(status == cudaStreamCaptureStatusInvalidated);
        CHECK(end() == cudaErrorStreamCaptureInvalidated);
        CHECK(graph == nullptr);
    }
    CHECK(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal) ==
          cudaErrorStreamCaptureUnsupported);
}

TEST_CASE_FIXTURE(capturing, "a stream forked in a capture must be joined") {
    const stream side;
    const event mark;
    const auto branch = [&] {
        begin();
        append(value, 1, origin);
        ok(cudaEventRecord(mark, origin));
        ok(cudaStreamWaitEvent(side, mark));
        append(value, 2, side);
    };
    branch();
    CHECK(end() == cudaErrorStreamCaptureUnjoined);
    branch();
    ok(cudaEventRecord(mark, side));
    ok(cudaStreamWaitEvent(origin, mark));
    append(value, 3, origin);
    instantiate();
    ok(cudaGraphLaunch(executable, origin));
    CHECK(value.read() == floats{123});
}

TEST_CASE_FIXTURE(capturing, "nodes that do not wait for each other run in the unexpected order") {
    const auto last_node = [&] {
        cudaStreamCaptureStatus status{};
        const cudaGraphNode_t* last = nullptr;
        ok(cudaStreamGetCaptureInfo(origin, &status, nullptr, nullptr, &last));
        return *last;
    };
    std::array<cudaGraphNode_t, 2> nodes{};
    const auto continue_after = [&](std::size_t count) {
        return cudaStreamUpdateCaptureDependencies(origin, nodes.data(), nullptr, count,
                                                   cudaStreamSetCaptureDependencies);
    };
    CHECK(continue_after(0) == cudaErrorIllegalState);
    begin();
    append(value, 1, origin);
    nodes[0] = last_node();
    ok(continue_after(0));
    append(value, 2, origin);
    nodes[1] = last_node();
    ok(continue_after(2));
    instantiate();
    ok(cudaGraphLaunch(executable, origin));
    CHECK(value.read() == floats{21});
}
