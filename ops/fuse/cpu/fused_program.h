#pragma once

#include "ops/fuse/program.h"

namespace tenon::cpu {

/// Runs a program on non-empty CPU tensors. `products` has an entry for each of the program's: undefined,
/// or allocated with its product_strides.
void run_fused(const fusion::Program& program, TensorList inputs, Tensor* products);

}  // namespace tenon::cpu
