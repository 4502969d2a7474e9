#include <tenon/ops.h>

#include "gpu_workloads.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#include <tenon/cuda_kernel.h>

double measure_gpu_copy_gigabytes_per_second(double gigabytes) {
  const tenon::Tensor from = tenon::zeros({static_cast<int64_t>(gigabytes * 1e9 / 2)},
                                          tenon::dtype(tenon::kUInt8).device(tenon::kCUDA));
  const tenon::Tensor to = tenon::empty_like(from);
  const Step copy = [&] {
    tenon::cuda::enqueue(from.device(), [&](cudaStream_t stream) {
      return cudaMemcpyAsync(to.data_ptr(), from.data_ptr(), from.nbytes(), cudaMemcpyDeviceToDevice, stream);
    });
    tenon::cuda::synchronize();
  };
  return 1e3 * gigabytes / median_ms(copy, 0.05);
}
#else
double measure_gpu_copy_gigabytes_per_second(double /*gigabytes*/) { TENON_FAIL("this build has no CUDA"); }
#endif
