#include "runtime.h"
#include "tenon/backend.h"
#include "tenon/cuda_kernel.h"

namespace tenon::cuda {

void enqueue(Device device, const std::function<int(CUstream_st*)>& launch) {
  TENON_CHECK(device.is_cuda(), "enqueue: needs a CUDA device, got {}", device);
  const DeviceGuard guard(detail::resolve_device(device).index());
  check(static_cast<cudaError_t>(launch(stream())), "launching a kernel");
  check_launch();
}

}  // namespace tenon::cuda
