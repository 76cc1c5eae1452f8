// Instantiates, updates and launches captured graphs.
#include "launch.hpp"

#include <algorithm>

using namespace cuda_host;
using namespace cuda_host::detail;

struct CUgraphExec_st {
    unsigned long long source_id = 0; ///< of the graph whose node handles name these nodes
    std::vector<CUgraphNode_st> nodes;
    operation_ptr last_launch;
};

namespace {

auto& graphs() { return the<handles<CUgraph_st>>(); }
auto& executables() { return the<handles<CUgraphExec_st>>(); }

std::vector<CUgraphNode_st> copy_nodes(const CUgraph_st& graph) {
    std::vector<CUgraphNode_st> nodes;
    nodes.reserve(graph.nodes.size());
    for (const auto& node : graph.nodes) nodes.push_back(*node);
    return nodes;
}

cudaGraphExecUpdateResultInfo compare(const CUgraphExec_st& executable, const CUgraph_st& graph) {
    if (executable.nodes.size() != graph.nodes.size())
        return {cudaGraphExecUpdateErrorTopologyChanged, nullptr, nullptr};
    for (const auto& node : graph.nodes) {
        const auto& old = executable.nodes[node->index];
        if (old.after != node->after)
            return {cudaGraphExecUpdateErrorTopologyChanged, node.get(), nullptr};
        if (old.job.kind != node->job.kind)
            return {cudaGraphExecUpdateErrorNodeTypeChanged, node.get(), nullptr};
        if (old.job.devices != node->job.devices || old.job.direction != node->job.direction)
            return {cudaGraphExecUpdateErrorParametersChanged, node.get(), nullptr};
    }
    return {cudaGraphExecUpdateSuccess, nullptr, nullptr};
}

bool is_source_node(const CUgraphExec_st& executable, cudaGraphNode_t node) {
    return std::ranges::any_of(graphs().live, [&](const auto& entry) {
        return entry.second->id == executable.source_id &&
               std::ranges::any_of(entry.second->nodes,
                                   [&](const auto& own) { return own.get() == node; });
    });
}

} // namespace

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return runtime_call(__func__, [&] { graphs().remove(graph); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
    return runtime_call(__func__, [&] {
        require(flags == 0, cudaErrorInvalidValue, "flags are not modelled");
        const auto& source = graphs().at(graph);
        *executable = executables().add(std::make_shared<CUgraphExec_st>(
            CUgraphExec_st{source.id, copy_nodes(source), nullptr}));
        ++the<counters>().graph_instantiations;
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return runtime_call(__func__, [&] {
        auto& graph = executables().at(executable);
        auto& queue = resolve(stream);
        if (queue.recording)
            queue.recording->require(false, cudaErrorStreamCaptureUnsupported,
                                     "a graph cannot be launched into a capture");
        // Each launch takes its own copy of the work, so later updates leave it alone.
        const operation_ptr start = enqueue(queue, {}, graph.last_launch);
        std::vector<operation_ptr> launched;
        for (const auto& node : graph.nodes) {
            std::vector<operation_ptr> after{start};
            for (const std::size_t earlier : node.after) after.push_back(launched[earlier]);
            launched.push_back(make_operation(node.job, std::move(after)));
        }
        graph.last_launch = enqueue(queue, {}, make_operation({}, std::move(launched)));
        ++the<counters>().graph_launches;
    });
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
    *info = {cudaGraphExecUpdateError, nullptr, nullptr};
    return runtime_call(__func__, [&] {
        *info = compare(executables().at(executable), graphs().at(graph));
        require(info->result == cudaGraphExecUpdateSuccess, cudaErrorGraphExecUpdateFailure,
                "the graphs differ in their edges, kinds of node or devices");
        executable->nodes = copy_nodes(*graph);
        ++the<counters>().graph_updates;
    });
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
    return runtime_call(__func__, [&] {
        require(is_source_node(executables().at(executable), node), cudaErrorInvalidValue,
                "the node must be in the graph that was instantiated, and that graph must live");
        work& job = executable->nodes[node->index].job;
        require(job.kind == work_kind::kernel, cudaErrorInvalidValue,
                "the node is not a kernel of the caller's");
        require(job.devices == only(current_device()), cudaErrorInvalidValue,
                "the node belongs to another device");
        require(parameters->extra == nullptr, cudaErrorInvalidValue, "`extra` is not modelled");
        job = kernel_work(parameters->func,
                          {parameters->gridDim, parameters->blockDim, parameters->sharedMemBytes},
                          parameters->kernelParams);
        ++the<counters>().node_updates;
    });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return runtime_call(__func__, [&] { executables().remove(executable); });
}
