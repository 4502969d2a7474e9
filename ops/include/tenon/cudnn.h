// Convolution through NVIDIA's cuDNN; see docs/cuda.md.
#pragma once

namespace tenon::cuda {

/// Sets, for all threads, whether GPU convolutions use cuDNN 9 when it is installed. On by default. Only
/// cuDNN's deterministic algorithms are used, and TF32 only if `set_allow_tf32` allows it. Tenon's own
/// kernels run if cuDNN is missing or has no suitable algorithm.
void set_cudnn_enabled(bool enabled);
bool cudnn_enabled();

}  // namespace tenon::cuda
