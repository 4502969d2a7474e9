// Where a norm's statistics are too large or too small for float32, its kernel hands the call to float64.
#pragma once

#include <cmath>
#include <tuple>

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// The limits leave room for the gradient, which divides by the variance. A sum that overflowed is beyond
/// them.
inline bool are_safe_in_floats(const Tensor& mean, const Tensor& variance, double eps) {
  const Tensor means = contiguous(mean);
  const Tensor variances = contiguous(variance);
  bool safe = true;
  for (int64_t i = 0; i < means.numel(); ++i) {
    const double spread = elements(variances)[i] + eps;
    safe = safe && std::abs(elements(means)[i]) < 0x1p100F && spread < 0x1p80 && spread > 0x1p-80;
  }
  return safe;
}

/// Fills `outputs` with what the operator gives when its tensors are converted to float64.
template <class Handle, class... Arguments>
void compute_in_float64(const op::TensorTriple& outputs, const Handle& handle,
                        const Arguments&... arguments) {
  const auto converted = []<class T>(const T& argument) {
    if constexpr (std::is_base_of_v<Tensor, T>) {
      return argument.defined() ? argument.to(kFloat64) : Tensor();
    } else {
      return argument;
    }
  };
  const auto [first, second, third] = handle(converted(arguments)...);
  detail::copy_elements(std::get<0>(outputs), first);
  detail::copy_elements(std::get<1>(outputs), second);
  detail::copy_elements(std::get<2>(outputs), third);
}

}  // namespace tenon::cpu
