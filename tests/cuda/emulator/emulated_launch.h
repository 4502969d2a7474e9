// Comes before a user's .cu file, so that the host's compiler builds it for the emulator.
#pragma once

#include <math.h>

#include "emulated_device.h"

template <class... Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const std::type_identity_t<Parameters>&... arguments) {
  tenon::cuda::emulator::launch(kernel, config->gridDim, static_cast<int>(config->blockDim.x),
                                config->dynamicSmemBytes, config->stream, arguments...);
  return cudaGetLastError();
}
