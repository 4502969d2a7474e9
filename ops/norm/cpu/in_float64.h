// Where a norm's statistics are too large or too small for its kernel, the reference takes the call in
// float64.
#pragma once

#include <cmath>
#include <tuple>

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// The limits leave room for the gradient, which divides by the variance. A sum that overflowed is beyond
/// them.
template <class T>
bool are_in_safe_range(const Tensor& mean, const Tensor& variance, double eps) {
  constexpr double kMostMean = std::is_same_v<T, float> ? 0x1p100 : 0x1p900;
  constexpr double kMostSpread = std::is_same_v<T, float> ? 0x1p80 : 0x1p600;
  const Tensor means = contiguous(mean, dtype_of<T>);
  const Tensor variances = contiguous(variance, dtype_of<T>);
  bool safe = true;
  for (int64_t i = 0; i < means.numel(); ++i) {
    const double spread = elements<T>(variances)[i] + eps;
    safe = safe && std::abs(elements<T>(means)[i]) < kMostMean && spread < kMostSpread &&
           spread > 1 / kMostSpread;
  }
  return safe;
}

/// Fills `outputs` with what the operator's reference gives when its tensors are converted to float64.
inline void compute_in_float64(TensorList outputs, const Operator& op, std::vector<Value> arguments) {
  for (Value& argument : arguments) {
    if (const auto* tensor = argument.get_if<Tensor>(); tensor && tensor->defined())
      argument = tensor->to(kFloat64);
  }
  const std::vector<Tensor> results = op.call_reference(arguments);
  for (size_t i = 0; i < outputs.size(); ++i) detail::copy_elements(outputs[i], results[i]);
}

}  // namespace tenon::cpu
