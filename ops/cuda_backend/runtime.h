// The CUDA runtime as Tenon uses it: one stream on each GPU, and every call checked.
//
// Note [One stream]: all threads queue a GPU's work on the same stream, so a freed block can be handed out
// again at once: whatever writes it next runs after whatever read it last. The stream also orders itself
// with CUDA's default stream, on which a user's own kernels run.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>

namespace tenon::cuda {

/// Throws tenon::Error unless `status` is success.
void check(cudaError_t status, const char* doing);

/// For the answer to a query of an event or a stream. Throws on any status but success and "not ready".
inline bool is_done(cudaError_t status, const char* doing) {
  status == cudaErrorNotReady ? static_cast<void>(cudaGetLastError()) : check(status, doing);
  return status == cudaSuccess;
}

/// Makes a GPU this thread's current one for a scope. All that follows is about the current GPU.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  int index_;
  int previous_ = 0;
};

inline constexpr int kMaxDevices = 64;
int current_device();
/// Such as 90 for sm_90.
int current_architecture();
cudaStream_t stream();

/// Where a kernel reports bad input, in host memory. It skips that element and goes on, since a trap would
/// spoil the GPU for the whole process.
struct Fault {
  enum Kind : uint8_t {
    None,
    IndexOutOfRange,
    TargetOutOfRange,
    DivisionByZero,
    ExpertOutOfRange,
    UnmatchedRow
  };
  Kind kind;
  int64_t value;
  int64_t limit;
};
Fault* fault_record();

/// Waits for the stream, and throws if a kernel has failed or reported a Fault since this thread's last wait.
/// It also throws if a collective has failed; see Note [Watching NCCL].
void wait_for_stream();

/// Throws if the launch just made was refused.
void check_launch();

/// Over all GPUs, for tests that bound the work of a step.
struct Counters {
  std::atomic<int64_t> launches;
  std::atomic<int64_t> waits;
};
inline constinit Counters counters;

}  // namespace tenon::cuda
