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
Tensor rand_like(const Tensor& self, const std::optional<Generator>& generator,
                 const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});

/// Standard normal.
Tensor randn(IntArrayRef size, const TensorOptions& options = {});
Tensor randn(IntArrayRef size, const std::optional<Generator>& generator, const TensorOptions& options = {});
Tensor randn_like(const Tensor& self, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = {});
Tensor randn_like(const Tensor& self, const std::optional<Generator>& generator,
                  const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});

/// Normal, with the given means and standard deviations. As in PyTorch, their gradient is 0.
Tensor normal(const Tensor& mean, double std = 1, const std::optional<Generator>& generator = {});
Tensor normal(double mean, const Tensor& std, const std::optional<Generator>& generator = {});
Tensor normal(const Tensor& mean, const Tensor& std, const std::optional<Generator>& generator = {});
Tensor normal(double mean, double std, IntArrayRef size, const std::optional<Generator>& generator = {},
              const TensorOptions& options = {});

/// Uniform integers in [low, high); int64 by default.
Tensor randint(int64_t high, IntArrayRef size, const TensorOptions& options = {});
Tensor randint(int64_t high, IntArrayRef size, const std::optional<Generator>& generator,
               const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, IntArrayRef size, const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, IntArrayRef size, const std::optional<Generator>& generator,
               const TensorOptions& options = {});
Tensor randint_like(const Tensor& self, int64_t high, const TensorOptions& options = {},
                    std::optional<MemoryFormat> format = {});
Tensor randint_like(const Tensor& self, int64_t low, int64_t high, const TensorOptions& options = {},
                    std::optional<MemoryFormat> format = {});

/// 0 to n - 1 in a random order; int64 by default.
Tensor randperm(int64_t n, const TensorOptions& options = {});
Tensor randperm(int64_t n, const std::optional<Generator>& generator, const TensorOptions& options = {});

/// 1 with the probability that each element of `self` gives, and else 0.
inline Tensor bernoulli(const Tensor& self, const std::optional<Generator>& generator = {}) {
  return self.bernoulli(generator);
}
/// The same with probability `p`, in the shape and dtype of `self`.
inline Tensor bernoulli(const Tensor& self, double p, const std::optional<Generator>& generator = {}) {
  return self.bernoulli(p, generator);
}
inline Tensor bernoulli(const Tensor& self, const Tensor& p, const std::optional<Generator>& generator = {}) {
  return self.clone().bernoulli_(p, generator);
}

/// Indices drawn from each row of weights, which need not add up to 1. An index of weight 0 is never drawn,
/// so without `replacement` each row needs `num_samples` positive weights.
inline Tensor multinomial(const Tensor& self, int64_t num_samples, bool replacement = false,
                          const std::optional<Generator>& generator = {}) {
  return self.multinomial(num_samples, replacement, generator);
}

/// If `train`, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& input, double p, bool train);
Tensor& dropout_(const Tensor& input, double p, bool train);

}  // namespace tenon
