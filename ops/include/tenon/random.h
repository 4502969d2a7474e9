// Random tensors. A seed fixes them at any thread count; the numbers are not PyTorch's.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// Uniform in [0, 1).
Tensor rand(IntArrayRef size, const TensorOptions& options = {});
Tensor rand(IntArrayRef size, const std::optional<Generator>& generator, const TensorOptions& options = {});
Tensor rand_like(const Tensor& self, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = {});

/// Standard normal.
Tensor randn(IntArrayRef size, const TensorOptions& options = {});
Tensor randn(IntArrayRef size, const std::optional<Generator>& generator, const TensorOptions& options = {});
Tensor randn_like(const Tensor& self, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = {});

/// Uniform integers in [low, high); int64 by default.
Tensor randint(int64_t high, IntArrayRef size, const TensorOptions& options = {});
Tensor randint(int64_t high, IntArrayRef size, const std::optional<Generator>& generator,
               const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, IntArrayRef size, const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, IntArrayRef size, const std::optional<Generator>& generator,
               const TensorOptions& options = {});

/// 0 to n - 1 in a random order; int64 by default.
Tensor randperm(int64_t n, const TensorOptions& options = {});
Tensor randperm(int64_t n, const std::optional<Generator>& generator, const TensorOptions& options = {});

/// If `train`, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& input, double p, bool train);

}  // namespace tenon
