#pragma once

#include "tenon/tensor.h"

namespace tenon::detail {

/// result_type for any number of operands.
Dtype promoted_dtype(ArrayRef<const Tensor*> operands);

/// A C++ number as a 0-dimensional CPU tensor that keeps its full precision and ranks lowest in promotion.
Tensor wrap_number(const Scalar& value);

}  // namespace tenon::detail
