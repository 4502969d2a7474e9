// How a back end other than the CPU offers to run fused programs.
#pragma once

#include "program.h"
#include "tenon/operator.h"

namespace tenon::fusion {

/// Runs a program on non-empty tensors on `device`, and 0-dimensional ones on the CPU. `products` has an
/// entry for each of the program's: undefined, or allocated with its product_strides.
using ProgramDriver = void (*)(Device device, const Program& program, TensorList inputs, Tensor* products);

/// By device type. Where there is none, the function itself runs.
inline constinit ProgramDriver drivers[detail::kMaxDeviceTypes] = {};

}  // namespace tenon::fusion
