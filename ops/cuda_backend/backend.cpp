// CUDA as a device type: memory, copies, and the list of its kernels.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <vector>

#include "core/src/device/caching_allocator.h"
#include "exclusive_use.h"
#include "graph.h"
#include "nccl_watch.h"
#include "ops/support/families.h"
#include "ops/toolkit/cuda/operands.h"
#include "tenon/backend.h"

namespace tenon {
namespace cuda {
namespace {

void* acquire_block(int64_t size_bytes) {
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, size_bytes);
  if (status != cudaErrorMemoryAllocation) check(status, "allocating");
  if (status != cudaSuccess) cudaGetLastError();
  return block;
}

// Pinned memory through which uploads go, so that the host need not wait for the GPU. It is filled one
// segment after another, and waits only when it comes round to a segment that the GPU has not yet read.
class UploadRing {
 public:
  void upload(char* destination, const char* source, int64_t size_bytes) {
    const std::lock_guard lock(mutex_);
    while (size_bytes > 0) {
      if (used_ == kSegmentBytes) start_next_segment();
      const int64_t count = std::min(size_bytes, kSegmentBytes - used_);
      char* staged = static_cast<char*>(segments_[current_].bytes) + used_;
      std::memcpy(staged, source, count);
      check(cudaMemcpyAsync(destination, staged, count, cudaMemcpyHostToDevice, stream()), "uploading");
      used_ = detail::round_up(used_ + count, 256);
      destination += count;
      source += count;
      size_bytes -= count;
    }
  }

 private:
  static constexpr int64_t kSegmentBytes = int64_t{4} << 20;

  struct Segment {
    void* bytes = nullptr;
    cudaEvent_t read = nullptr;
  };

  void start_next_segment() {
    if (segments_[current_].bytes) check(cudaEventRecord(segments_[current_].read, stream()), "uploading");
    const size_t next = (current_ + 1) % segments_.size();
    Segment& segment = segments_[next];
    if (!segment.bytes) {
      check(cudaEventCreateWithFlags(&segment.read, cudaEventDisableTiming), "creating an event");
      check(cudaHostAlloc(&segment.bytes, kSegmentBytes, cudaHostAllocDefault), "allocating pinned memory");
    }
    await_collectives();
    check(cudaEventSynchronize(segment.read), "uploading");
    current_ = next;
    used_ = 0;
  }

  std::mutex mutex_;
  std::array<Segment, 8> segments_;
  size_t current_ = 0;
  int64_t used_ = kSegmentBytes;
};

struct Memory {
  detail::CachingAllocator cache{acquire_block, release_block};
  UploadRing uploads;
};

// What the driver has to offer. Asking takes long, so nothing does until a GPU is wanted.
struct Machine {
  cudaError_t status;
  std::vector<Memory> memories;
  // The cache and its rounding hide overruns and stale reads from a memory checker.
  bool caches = std::getenv("TENON_CUDA_NO_CACHE") == nullptr;

  Machine() {
    int count = 0;
    status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess) memories = std::vector<Memory>(std::min(count, kMaxDevices));
  }
};

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

class CudaBackend final : public Backend, public detail::CapturingBackend {
 public:
  int device_count() const override { return static_cast<int>(machine().memories.size()); }
  std::string why_absent() const override {
    return detail::message("CUDA finds no GPU ({})", {cudaGetErrorString(machine().status)});
  }
  bool handles_are_addresses() const override { return true; }

  void* allocate(Device device, int64_t size_bytes) override {
    const DeviceGuard guard(device.index());
    if (void* block = allocate_in_graph(size_bytes)) return block;
    try {
      if (machine().caches) return cache_of(device).allocate(size_bytes);
      void* block = acquire_block(size_bytes);
      TENON_CHECK(block, "out of memory: asked for {} bytes", size_bytes);
      return block;
    } catch (const Error& error) {
      size_t free_bytes = 0;
      size_t total_bytes = 0;
      cudaMemGetInfo(&free_bytes, &total_bytes);
      TENON_FAIL("{}; {} has {} of its {} bytes free", error.what(), device, free_bytes, total_bytes);
    }
  }
  void deallocate(Device device, void* handle, int64_t size_bytes) noexcept override {
    if (return_to_graph(handle)) return;
    machine().caches ? cache_of(device).deallocate(handle, size_bytes) : release_block(handle);
  }
  detail::CachingAllocator* cache(Device device) override { return &cache_of(device); }

  void upload(const Tensor& destination, const void* host) override {
    detail::refuse_in_capture(
        "the step uploads values from the host to the GPU; make the tensor outside the step, or pass the "
        "tensor in as an argument");
    const DeviceGuard guard(destination.device().index());
    machine().memories[current_device()].uploads.upload(static_cast<char*>(destination.data_ptr()),
                                                        static_cast<const char*>(host), destination.nbytes());
  }
  void download(void* host, const Tensor& source) override {
    detail::refuse_in_capture(
        "the step waits for the GPU in order to read a tensor's values; return the tensor from the step and "
        "read the values afterwards");
    const DeviceGuard guard(source.device().index());
    await_collectives();  // a copy to pageable memory blocks
    check(cudaMemcpyAsync(host, source.data_ptr(), source.nbytes(), cudaMemcpyDeviceToHost, stream()),
          "downloading");
    wait_for_stream();
  }

  void copy(const Tensor& destination, const Tensor& source) override {
    if (destination.device() == source.device()) return convert(destination, source);
    // Only dense bytes cross. The copy waits for both GPUs' streams, and they for it.
    const DeviceGuard guard(source.device().index());
    const Tensor there = detail::copy_of(source);
    const Tensor here =
        detail::allocate_strided(there.sizes(), there.strides(), there.dtype(), destination.device());
    check(cudaMemcpyPeer(here.data_ptr(), here.device().index(), there.data_ptr(), there.device().index(),
                         there.nbytes()),
          "copying between GPUs");
    convert(destination, here);
  }
  void fill(const Tensor& destination, const Scalar& value) override {
    convert(destination, detail::contiguous_on_host(wrap_number(value), destination.dtype()));
  }

  void* current_stream(Device device) override {
    const DeviceGuard guard(device.index());
    return stream();
  }
  void synchronize(Device device) override {
    const DeviceGuard guard(device.index());
    wait_for_stream();
  }
  std::unique_ptr<detail::DeviceGraph> capture(Device device, const std::function<void()>& work) override {
    return capture_graph(device, work);
  }

 private:
  static detail::CachingAllocator& cache_of(Device device) {
    return machine().memories[device.index()].cache;
  }
};

}  // namespace

#define TENON_DECLARE_KERNELS(family) void add_##family##_kernels();
TENON_FOR_EACH_FAMILY_WITH_CUDA_KERNELS(TENON_DECLARE_KERNELS)
void add_fuse_kernels();
void add_event_timer();
void add_nccl();

}  // namespace cuda

void add_accelerators() {
  register_backend("cuda", *new cuda::CudaBackend);
#define TENON_ADD_KERNELS(family) cuda::add_##family##_kernels();
  TENON_FOR_EACH_FAMILY_WITH_CUDA_KERNELS(TENON_ADD_KERNELS)
  cuda::add_fuse_kernels();
  cuda::add_event_timer();
  cuda::add_nccl();
}

}  // namespace tenon
