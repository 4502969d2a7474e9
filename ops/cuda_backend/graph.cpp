#include "graph.h"

#include <map>
#include <mutex>

#include "exclusive_use.h"
#include "ops/optimizer/cuda/live_rule.h"
#include "ops/optimizer/live_step.h"
#include "runtime.h"

namespace tenon::cuda {
namespace {

class StreamGraph;

// The kernels of a graph hold its address, so it goes back to the allocator only when both the graph and the
// tensor in it are gone.
struct Block {
  detail::Ref<detail::Storage> memory;
  const StreamGraph* graph;
  bool in_use;
};

struct Blocks {
  // Recursive, since erasing a block frees it, and every free asks here first.
  std::recursive_mutex mutex;
  std::map<void*, Block> by_address;
  std::atomic<bool> ever_used = false;
};

Blocks& blocks() {
  static auto* const instance = new Blocks;
  return *instance;
}

constinit thread_local StreamGraph* allocating_for = nullptr;

class StreamGraph final : public detail::DeviceGraph {
 public:
  explicit StreamGraph(Device device) : device_(device) {}

  ~StreamGraph() override {
    // A launch that is under way finishes first, and by Note [One stream] so does its use of the blocks.
    if (executable_ != nullptr && cudaGraphExecDestroy(executable_) != cudaSuccess) cudaGetLastError();
    const std::lock_guard lock(blocks().mutex);
    auto& all = blocks().by_address;
    for (auto entry = all.begin(); entry != all.end();) {
      const auto current = entry++;
      if (current->second.graph != this) continue;
      current->second.graph = nullptr;
      if (!current->second.in_use) static_cast<void>(all.extract(current));
    }
  }

  // The stream is the one that the libraries' handles know. While it is captured, CUDA refuses any work on
  // its default stream, so a user's own kernel cannot be left out unnoticed.
  void record(const std::function<void()>& work) {
    const ExclusiveUse alone(device_.index());
    const DeviceGuard guard(device_.index());
    cudaStream_t captured = stream();
    cudaGraph_t graph = nullptr;
    // The relaxed mode allows cudaMalloc.
    check(cudaStreamBeginCapture(captured, cudaStreamCaptureModeRelaxed), "starting a capture");
    allocating_for = this;
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    allocating_for = nullptr;
    cudaError_t status = cudaStreamEndCapture(captured, &graph);
    if (status == cudaSuccess && !failure) status = cudaGraphInstantiate(&executable_, graph, 0);
    if (graph != nullptr) cudaGraphDestroy(graph);
    if (!failure) return check(status, "capturing a graph");
    cudaGetLastError();
    std::rethrow_exception(failure);
  }

  void launch() override {
    const DeviceGuard guard(device_.index());
    ++counters.launches;
    check(cudaGraphLaunch(executable_, stream()), "launching a graph");
  }

  // The graph runs its kernels in order, so one may take a block that an earlier one has done with.
  void* allocate(int64_t size_bytes) {
    const std::lock_guard lock(blocks().mutex);
    blocks().ever_used = true;
    Block* best = nullptr;
    for (auto& [address, block] : blocks().by_address) {
      const int64_t size = block.memory->size_bytes();
      const bool fits = size >= size_bytes && size - size_bytes <= size_bytes / 4;
      if (block.graph == this && !block.in_use && fits && (!best || size < best->memory->size_bytes()))
        best = &block;
    }
    if (best == nullptr) return new_block(size_bytes);
    best->in_use = true;
    return best->memory->handle();
  }

 private:
  void* new_block(int64_t size_bytes) {
    allocating_for = nullptr;
    const struct Resume {
      StreamGraph* graph;
      ~Resume() { allocating_for = graph; }
    } resume{this};
    const auto memory = detail::Ref<detail::Storage>::make(device_, size_bytes);
    blocks().by_address[memory->handle()] = {memory, this, true};
    return memory->handle();
  }

  Device device_;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace

std::unique_ptr<detail::DeviceGraph> capture_graph(Device device, const std::function<void()>& work) {
  auto graph = std::make_unique<StreamGraph>(device);
  graph->record(work);
  return graph;
}

void* allocate_in_graph(int64_t size_bytes) {
  return allocating_for != nullptr ? allocating_for->allocate(size_bytes) : nullptr;
}

bool return_to_graph(void* block) noexcept {
  if (!blocks().ever_used) return false;
  const std::lock_guard lock(blocks().mutex);
  const auto found = blocks().by_address.find(block);
  if (found == blocks().by_address.end()) return false;
  found->second.in_use = false;
  if (found->second.graph == nullptr) static_cast<void>(blocks().by_address.extract(found));
  return true;
}

const void* live_rule(size_t size_bytes, void (*write)(const AnyStep& step, void* rule)) {
  if (detail::active_capture == nullptr || !LiveStep::options()) return nullptr;
  return detail::active_capture->add_variable(
      size_bytes, [write, options = LiveStep::options()](void* rule) { write(*options, rule); });
}

}  // namespace tenon::cuda
