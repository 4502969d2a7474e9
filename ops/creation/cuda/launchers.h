#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/arrays.h"
#include "tenon/generator.h"

namespace tenon::cuda {

/// Element i of a contiguous output, as a function of i.
struct Generation {
  enum Kind : uint8_t { Range, Uniform, Normal, Integers, Dropout };
  Kind kind;
  Array out = {};
  int64_t count = 0;
  RandomStream stream = {};
  /// Start and step, the two bounds, mean and deviation, or the probability and the scale.
  double reals[2] = {};
  int64_t integers[2] = {};
  Array input = {};
};
void launch_generation(const Generation& job);

}  // namespace tenon::cuda
