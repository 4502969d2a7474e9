#pragma once

#include "tenon/tensor.h"

namespace tenon::nn {

/// Scales the gradients of `parameters`, taken as one vector, down to a norm of at most `max_norm`.
/// Returns the norm that they had. It stays on the device, so nothing waits for it. Under expert
/// parallelism it is the norm over all ranks, so all must call it.
Tensor clip_grad_norm_(TensorList parameters, double max_norm, double norm_type = 2);

/// Clamps each element of the gradients to [-clip_value, clip_value].
void clip_grad_value_(TensorList parameters, double clip_value);

}  // namespace tenon::nn
