#pragma once

#include "ops/fuse/program.h"

namespace tenon::cpu {

/// The CPU's ProgramDriver.
void run_fused(Device device, const fusion::Program& program, TensorList inputs, Tensor* products);

}  // namespace tenon::cpu
