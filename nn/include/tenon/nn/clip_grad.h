#pragma once

#include "tenon/tensor.h"

namespace tenon::nn {

/// Scales the gradients of `parameters` in place so that their total norm, taken over all of them as one
/// vector, is at most `max_norm`. Returns the norm before clipping, as a tensor on the device, so that the
/// call does not wait for the device. With expert parallelism the norm covers all ranks, so every rank
/// must call this function.
Tensor clip_grad_norm_(TensorList parameters, double max_norm, double norm_type = 2);

/// Clamps each element of the gradients to [-clip_value, clip_value].
void clip_grad_value_(TensorList parameters, double clip_value);

}  // namespace tenon::nn
