#pragma once

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// A smaller distance may have lost digits, as its square underflowed.
template <class T>
inline constexpr T kLeastDistance = std::is_same_v<T, float> ? 0x1p-50 : 0x1p-480;

/// `rows` [B,N,C] as contiguous [B, N / panel, C, panel], so that a vector holds one coordinate of several
/// rows. Rows of zeros fill the last panel.
inline Tensor in_panels(const Tensor& rows, int64_t panel) {
  const int64_t panels = ceil_div(rows.size(1), panel);
  return constant_pad_nd(rows, {0, 0, 0, panels * panel - rows.size(1)})
      .unflatten(1, {panels, panel})
      .mT()
      .contiguous();
}

}  // namespace tenon::cpu
