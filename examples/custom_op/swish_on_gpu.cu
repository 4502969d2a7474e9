#include <tenon/cuda_kernel.h>
#include <tenon/tenon.h>

#include "swish_on_gpu.h"

namespace {

constexpr int kThreads = 256;

// It reads beta on the GPU, since item() would make the host wait.
__global__ void swish(float* out, const float* x, const float* beta, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) out[i] = x[i] / (1 + expf(-*beta * x[i]));
}

}  // namespace

void swish_on_gpu(tenon::Tensor& out, const tenon::Tensor& x, const tenon::Tensor& beta) {
  if (out.numel() == 0) return;  // CUDA refuses an empty grid
  // This may be freed before the kernel has run: whatever gets its memory next is queued behind that.
  const tenon::Tensor dense = x.contiguous();
  tenon::cuda::enqueue(out.device(), [&](cudaStream_t stream) {
    cudaLaunchConfig_t config = {};
    config.gridDim = static_cast<unsigned>((out.numel() + kThreads - 1) / kThreads);
    config.blockDim = kThreads;
    config.stream = stream;
    return cudaLaunchKernelEx(&config, swish, out.data_ptr<float>(), dense.data_ptr<float>(),
                              beta.data_ptr<float>(), out.numel());
  });
}
