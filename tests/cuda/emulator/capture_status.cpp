#include <cuda_runtime_api.h>

// The emulator captures no graphs.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are not in this
// style
cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
