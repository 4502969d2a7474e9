// Convolution through NVIDIA's cuDNN; see docs/cuda.md.
#pragma once

namespace tenon::cuda {

/// Whether convolutions on a GPU run in cuDNN 9, on every thread. Off by default. The next one loads the
/// library, and throws if it is not installed. Only its deterministic algorithms are used, and TF32 only
/// under `set_allow_tf32`; where it has no such algorithm, Tenon's own kernel runs.
void set_cudnn_enabled(bool enabled);
bool cudnn_enabled();

}  // namespace tenon::cuda
