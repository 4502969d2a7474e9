// Reductions of a contiguous run of floats, in SIMD. `count` is above 0.
#pragma once

#include <cstdint>

namespace tenon::cpu {

float sum_of_squares_of_row(const float* row, int64_t count);

/// `sign` is 1 for the maximum and -1 for the minimum. NaN beats every number.
float extreme_of_row(const float* row, int64_t count, float sign);

/// The first position of `value`, which is the row's extreme.
int64_t find_in_row(const float* row, int64_t count, float value);

}  // namespace tenon::cpu
