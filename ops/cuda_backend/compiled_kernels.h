// Kernels that NVRTC compiles while the program runs.
#pragma once

#include <string>

#include "runtime.h"

namespace tenon::cuda {

/// The kernel `fused` of fuse_prelude.cuh followed by `source`, for the current GPU. Each source is compiled
/// once for each architecture, and kept until the process ends.
cudaKernel_t compiled_kernel(const std::string& source);

/// How many are kept, for tests.
int64_t compiled_kernel_count();

/// The text of fuse_prelude.cuh and what it includes. The build defines this.
const char* fuse_prelude();

/// A function of NVRTC, which is loaded on first use.
void* nvrtc_function(const char* name);

}  // namespace tenon::cuda
