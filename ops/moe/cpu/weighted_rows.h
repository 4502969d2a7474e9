// The SIMD loops of unpermute and its backward, for float or double.
#pragma once

#include <cstdint>

namespace tenon::cpu {

/// With `streamed`, results bypass the cache where they can: see outgrows_cache.
template <class T>
struct RowLoops {
  /// `out = weights[0] * rows[0] + weights[1] * rows[1] + ...`, in that order. There is at least one row.
  void (*weighted_sum)(T* out, const T* const* rows, const T* weights, int64_t count, int64_t width,
                       bool streamed);
  /// Sets `out = weight * grad`, and returns the dot product of `grad` and `row`.
  T (*scale_and_dot)(T* out, const T* grad, const T* row, T weight, int64_t width, bool streamed);
};

template <class T>
RowLoops<T> row_loops();

}  // namespace tenon::cpu
