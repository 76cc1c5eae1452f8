// Implements events, which order streams against each other and fork and join captures.
#include "stream.hpp"

#include <algorithm>

using namespace cuda_host;
using namespace cuda_host::detail;

struct CUevent_st : position {
    int device = 0;
};

namespace {

auto& events() { return the<handles<CUevent_st>>(); }

void create(cudaEvent_t* event, unsigned flags) {
    require(flags <= (cudaEventBlockingSync | cudaEventDisableTiming), cudaErrorInvalidValue,
            "unknown flags");
    *event = events().add(std::make_shared<CUevent_st>());
    (*event)->device = current_device();
}

operation_ptr awaited(cudaEvent_t handle) {
    const auto& event = events().at(handle);
    if (event.recording)
        event.recording->require(false, cudaErrorCapturedEvent,
                                 "the event was last recorded in a capture");
    forbid_during_capture();
    return event.last;
}

void join_capture(CUstream_st& stream, const CUevent_st& event) {
    capture& open = *event.recording;
    require(!open.ended, cudaErrorCapturedEvent, "the event's capture has ended");
    open.require_valid();
    open.require(!stream.legacy, cudaErrorStreamCaptureImplicit,
                 "the legacy stream cannot join a capture");
    open.require(!stream.recording || stream.recording == event.recording,
                 cudaErrorStreamCaptureMerge, "the stream is in another capture");
    stream.recording = event.recording;
    for (auto* node : event.frontier)
        if (std::ranges::count(stream.frontier, node) == 0) stream.frontier.push_back(node);
}

} // namespace

cudaError_t cudaEventCreate(cudaEvent_t* event) {
    return runtime_call(__func__, [&] { create(event, cudaEventDefault); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    return runtime_call(__func__, [&] { create(event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return runtime_call(__func__, [&] { events().remove(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return runtime_call(__func__, [&] {
        auto& source = resolve(stream);
        require(events().at(event).device == source.device, cudaErrorInvalidResourceHandle,
                "the event and the stream belong to different devices");
        if (source.recording)
            source.recording->require_valid();
        else
            enqueue(source, {});
        static_cast<position&>(*event) = static_cast<const position&>(source);
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return runtime_call(__func__, [&] {
        require(flags == 0, cudaErrorInvalidValue, "external waits are not modelled");
        auto& waiter = resolve(stream);
        if (events().at(event).recording)
            join_capture(waiter, *event);
        else if (waiter.recording)
            waiter.recording->require(false, cudaErrorStreamCaptureIsolation,
                                      "the event was not recorded in the stream's capture");
        else
            enqueue(waiter, {}, event->last);
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return runtime_call(__func__, [&] { poll(awaited(event)); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return runtime_call(__func__, [&] {
        synchronise(awaited(event));
        ++the<counters>().event_synchronisations;
    });
}
