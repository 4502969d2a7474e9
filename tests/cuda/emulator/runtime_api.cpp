// The functions of the CUDA runtime that Tenon calls. Each GPU has one queue, which is its stream.

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "emulated_device.h"
#include "emulator.h"

// NOLINTBEGIN(readability-identifier-naming): the runtime's header has named these types
struct CUgraph_st {
  cudaStream_t stream = nullptr;
  std::vector<std::function<void()>> nodes = {};
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;  // a launch keeps it until it has run
};

struct CUstream_st {
  tenon::cuda::emulator::Arena arena;
  std::deque<std::function<void()>> work;
  uint64_t queued = 0;
  std::unique_ptr<CUgraph_st> capture;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  bool capture_invalidated = false;
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  uint64_t after = 0;
  bool captured = false;
};
// NOLINTEND(readability-identifier-naming)

namespace tenon::cuda::emulator {
namespace {

struct Machine {
  std::array<CUstream_st, 2> gpus;
  int current = 0;
  cudaError_t last_error = cudaSuccess;
  std::string last_text = "no error";
  std::vector<std::vector<char>> pinned;
  std::deque<CUevent_st> events;
};

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

CUstream_st& current_gpu() { return machine().gpus[machine().current]; }

cudaError_t fail(cudaError_t status, const std::string& text) {
  machine().last_text = text;
  return machine().last_error = status;
}

// A call that a capture forbids fails, and spoils the capture.
cudaError_t invalidate(CUstream_st& gpu, cudaError_t status = cudaErrorStreamCaptureUnsupported) {
  gpu.capture_invalidated = true;
  return fail(status, "operation not permitted when stream is capturing");
}

cudaError_t fail_as_invalidated() {
  return fail(cudaErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture");
}

// What CUDA's manual calls potentially unsafe is allowed only in the relaxed mode.
cudaError_t check_unsafe_call() {
  for (CUstream_st& gpu : machine().gpus) {
    if (gpu.capture && gpu.capture_mode != cudaStreamCaptureModeRelaxed) return invalidate(gpu);
  }
  return cudaSuccess;
}

// Runs the work that was queued before the count reached `until`. Unlike a GPU, it survives a fault.
cudaError_t run(CUstream_st& gpu, uint64_t until = UINT64_MAX) {
  if (gpu.work.empty()) return cudaSuccess;
  cudaError_t status = cudaSuccess;
  gpu.arena.open();
  for (; !gpu.work.empty() && gpu.queued - gpu.work.size() < until; gpu.work.pop_front()) {
    try {
      gpu.work.front()();
    } catch (const KernelFault& fault) {
      status = fail(cudaErrorLaunchFailure, fault.what());
    }
  }
  gpu.arena.close();
  return status;
}

bool is_pinned(const void* pointer) {
  const char* byte = static_cast<const char*>(pointer);
  return std::ranges::any_of(machine().pinned, [&](const auto& block) {
    return byte >= block.data() && byte < block.data() + block.size();
  });
}

}  // namespace

bool is_current(cudaStream_t stream) { return stream == &current_gpu(); }
bool is_device_memory(const void* first, size_t size_bytes) {
  return current_gpu().arena.holds(first, size_bytes);
}

void queue(cudaStream_t stream, std::function<void()> work) {
  if (stream->capture) return stream->capture->nodes.push_back(std::move(work));
  stream->work.push_back(std::move(work));
  ++stream->queued;
}

void queue_kernel(dim3 blocks, int threads, cudaStream_t stream, std::initializer_list<const void*> pointers,
                  std::function<void()> thread) {
  const auto is_foreign = [](const void* pointer) {
    return pointer && !is_device_memory(pointer, 1) && !is_pinned(pointer);
  };
  if (blocks.x < 1 || blocks.y < 1 || blocks.y > 65535 || threads < 1 || threads > 1024) {
    fail(cudaErrorInvalidConfiguration, "invalid configuration argument");
  } else if (installed.architectures[machine().current] < installed.built_for) {
    fail(cudaErrorNoKernelImageForDevice, "no kernel image is available for execution on the device");
  } else if (!is_current(stream)) {
    fail(cudaErrorInvalidResourceHandle, "the stream is another GPU's");
  } else if (stream->capture_invalidated) {
    fail_as_invalidated();
  } else if (std::ranges::any_of(pointers, is_foreign)) {
    fail(cudaErrorInvalidDevicePointer, "an argument points outside this GPU's memory");
  } else {
    queue(stream, [=, thread = std::move(thread)] { run_grid(blocks, threads, thread); });
  }
}

}  // namespace tenon::cuda::emulator

using namespace tenon::cuda::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header's names are not in this style
cudaError_t cudaGetLastError() { return std::exchange(machine().last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t /*status*/) { return machine().last_text.c_str(); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(machine().gpus.size());
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* index) {
  *index = machine().current;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
  if (index < 0 || index >= std::ssize(machine().gpus))
    return fail(cudaErrorInvalidDevice, "invalid device ordinal");
  machine().current = index;
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = &current_gpu();
  return cudaSuccess;
}

// A second stream is the same queue, so it is always in order with the first.
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return cudaStreamCreate(stream);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return event->stream == stream ? cudaSuccess
                                 : fail(cudaErrorInvalidResourceHandle, "the event is another GPU's");
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return stream->capture ? invalidate(*stream) : run(*stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  if (!stream) return fail(cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
  if (stream->capture) return fail(cudaErrorIllegalState, "the stream is already capturing");
  stream->capture = std::make_unique<CUgraph_st>(CUgraph_st{stream});
  stream->capture_mode = mode;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  if (stream->capture_invalidated) *status = cudaStreamCaptureStatusInvalidated;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  std::unique_ptr<CUgraph_st> capture = std::move(stream->capture);
  if (!capture) return fail(cudaErrorIllegalState, "the stream is not capturing");
  if (std::exchange(stream->capture_invalidated, false)) return fail_as_invalidated();
  *graph = capture.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{std::make_shared<const CUgraph_st>(*graph)};
  return cudaSuccess;
}

// The nodes have the arguments that they were captured with, and read memory as it is when they run.
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (stream->capture) return invalidate(*stream);
  if (stream != executable->graph->stream) return fail(cudaErrorInvalidValue, "the graph is another GPU's");
  queue(stream, [graph = executable->graph] {
    for (const auto& node : graph->nodes) node();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = &machine().events.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {stream, stream->queued, stream->capture != nullptr};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->captured) {
    return event->stream->capture ? invalidate(*event->stream, cudaErrorCapturedEvent)
                                  : fail(cudaErrorInvalidValue, "the event was last recorded in a capture");
  }
  if (const cudaError_t status = check_unsafe_call(); status != cudaSuccess) return status;
  return event->stream ? run(*event->stream, event->after) : cudaSuccess;
}

cudaError_t cudaMalloc(void** block, size_t size_bytes) {
  if (const cudaError_t status = check_unsafe_call(); status != cudaSuccess) return status;
  *block = current_gpu().arena.allocate(size_bytes);
  if (*block) return cudaSuccess;
  // Blocks may be waiting in the queue to be freed.
  if (const cudaError_t status = run(current_gpu()); status != cudaSuccess) return status;
  *block = current_gpu().arena.allocate(size_bytes);
  return *block ? cudaSuccess : fail(cudaErrorMemoryAllocation, "out of memory");
}

// The real one waits for the GPU. Queueing is as safe, and does not hide a wait that is missing elsewhere.
cudaError_t cudaFree(void* block) {
  for (CUstream_st& gpu : machine().gpus) {
    if (!gpu.arena.holds(block, 1)) continue;
    if (gpu.capture) return invalidate(gpu);
    queue(&gpu, [&gpu, block] { gpu.arena.release(block); });
    return cudaSuccess;
  }
  return fail(cudaErrorInvalidValue, "a pointer was freed that is no block");
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  // Blocks may be waiting in the queue to be freed.
  if (const cudaError_t status = run(current_gpu()); status != cudaSuccess) return status;
  *total_bytes = Arena::kCapacity;
  *free_bytes = Arena::kCapacity - current_gpu().arena.used_bytes();
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** block, size_t size_bytes, unsigned /*flags*/) {
  if (const cudaError_t status = check_unsafe_call(); status != cudaSuccess) return status;
  *block = machine().pinned.emplace_back(size_bytes, '\xFF').data();
  return cudaSuccess;
}

// It always reads and writes the host's memory late, which CUDA does only if that is pinned.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size_bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (!stream->arena.holds(kind == cudaMemcpyHostToDevice ? to : from, size_bytes))
    return fail(cudaErrorInvalidValue, "a copy reaches outside its block");
  if (stream->capture_invalidated) return fail_as_invalidated();
  queue(stream, [=] { std::memcpy(to, from, size_bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyPeer(void* to, int to_index, const void* from, int from_index, size_t size_bytes) {
  std::vector<char> bytes(size_bytes);
  cudaStream_t source = &machine().gpus.at(from_index);
  cudaStream_t destination = &machine().gpus.at(to_index);
  // It goes through the default stream, which would have to wait for the captured one.
  for (cudaStream_t stream : {source, destination}) {
    if (stream->capture) return invalidate(*stream, cudaErrorStreamCaptureImplicit);
  }
  cudaError_t status = cudaMemcpyAsync(bytes.data(), from, size_bytes, cudaMemcpyDeviceToHost, source);
  if (status == cudaSuccess) status = run(*source);
  if (status == cudaSuccess)
    status = cudaMemcpyAsync(to, bytes.data(), size_bytes, cudaMemcpyHostToDevice, destination);
  return status == cudaSuccess ? run(*destination) : status;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
