// The CUDA text of a fused pass.
#pragma once

#include <string>

#include "fuse_layout.h"
#include "ops/fuse/program.h"

namespace tenon::cuda {

inline constexpr int kFusedBlock = 256;

/// No size, stride or number appears in the text, so that one compilation serves them all.
struct PassSource {
  /// It follows fuse_prelude.cuh.
  std::string text;
  /// The bytes of the constants, the formulas' parameters and the values from the CPU, for Job::numbers.
  std::vector<int64_t> numbers;
};

/// A Load that has no operand reads a single value on the CPU from `slots`.
PassSource source_of(const fusion::Pass& pass, const PassLayout& layout,
                     const std::vector<PassOperand>& operands, TensorList slots);

}  // namespace tenon::cuda
