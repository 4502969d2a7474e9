// Launching CUDA kernels of your own; see docs/adding-operators.md.
#pragma once

#include <functional>

#include "tenon/device.h"

/// What a cudaStream_t points to.
struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace tenon::cuda {

/// Calls `launch` with `device` as the current GPU, and passes it the cudaStream_t on which Tenon
/// queues its own kernels. `launch` returns a cudaError_t, and any value other than cudaSuccess is
/// thrown as a tenon::Error.
///
///     tenon::cuda::enqueue(out.device(), [&](cudaStream_t stream) {
///       kernel<<<blocks, 256, 0, stream>>>(out.data_ptr<float>(), out.numel());
///       return cudaGetLastError();
///     });
void enqueue(Device device, const std::function<int(CUstream_st* stream)>& launch);

}  // namespace tenon::cuda
