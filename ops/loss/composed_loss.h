// What the losses that are composed from other operators share.
#pragma once

#include <functional>

#include "tenon/losses.h"

namespace tenon {

/// Throws if both would be broadcast. A column against a row would compare every prediction with every
/// target.
void check_pairs_up(const Tensor& input, const Tensor& target);

/// Reduces `terms(dtype)`, which must compute in that dtype: at least float32. The result is rounded once, to
/// the common dtype of `operands`, and autocast treats the whole loss as one float32 operator.
Tensor composed_loss(const char* name, TensorList operands, Reduction reduction,
                     const std::function<Tensor(Dtype)>& terms);

}  // namespace tenon
