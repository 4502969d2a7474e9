#pragma once

#include "tenon/tensor.h"

namespace tenon {

/// Computes `x1 · weight[o] · x2 + bias[o]` for each output feature o. `input1` is [..., in1], `input2` is
/// [..., in2] with the same leading sizes, `weight` is [out,in1,in2], and the result is [..., out].
Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const OptionalTensor& bias = {});

}  // namespace tenon
