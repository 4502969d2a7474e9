// What check_op and the tests compare results with.
#pragma once

#include <string>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::detail {

/// The elements in row-major order.
std::vector<double> values_of(const Tensor& tensor);

/// Empty if the shapes agree and each element is within `tolerance` times the larger of 1 and the largest
/// expected magnitude; NaN and infinity must match exactly. It uses no operator but a copy.
std::string difference(const Tensor& actual, const Tensor& expected, double tolerance);

/// The same values with a gap after every element, and with the dimensions in reverse order in memory.
Tensor with_gaps(const Tensor& tensor);
Tensor in_reverse_order(const Tensor& tensor);

}  // namespace tenon::detail
