// Convolution through NVIDIA's cuDNN; see docs/cuda.md.
#pragma once

namespace tenon::cuda {

/// Whether convolutions on a GPU run in cuDNN 9 where it is installed, on every thread. It is on by default.
/// Only its deterministic algorithms are used, and TF32 only under `set_allow_tf32`. Tenon's own kernels run
/// where cuDNN is missing or has no such algorithm.
void set_cudnn_enabled(bool enabled);
bool cudnn_enabled();

}  // namespace tenon::cuda
