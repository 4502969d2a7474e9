// The SIMD loops of sums, products and extremes.
#pragma once

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// In the extremes, NaN beats every number.
enum class Fold : uint8_t { Plus, Times, Max, Min };

/// The loops for values of one dtype. Their results have the widened dtype.
struct FoldLoops {
  /// One result for each of `count` consecutive rows of `length` values.
  void (*rows)(void* results, const void* values, int64_t count, int64_t length);
  /// One result for each of `width` columns of `count` rows, which lie `step` apart.
  void (*columns)(void* results, const void* values, int64_t count, int64_t step, int64_t width);
};

/// `dtype` is bfloat16, float32, float64 or int64.
FoldLoops fold_loops(Fold fold, Dtype dtype);

}  // namespace tenon::cpu
