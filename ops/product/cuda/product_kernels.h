// The kernels of op::linear and op::grouped_linear, which other kernels finish with.
#pragma once

#include "tenon/tensor.h"

namespace tenon::cuda {

void linear_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias);
void grouped_linear_kernel(Tensor& out, const Tensor& rows, const Tensor& weights, IntArrayRef offsets,
                           const OptionalTensor& bias);

}  // namespace tenon::cuda
