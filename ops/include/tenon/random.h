// Random tensors. A given seed produces the same numbers for any thread count, but not the same
// numbers as in PyTorch.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// Draw from the uniform distribution on [0, 1).
Tensor rand(IntArrayRef size, const TensorOptions& options = {});
Tensor rand(IntArrayRef size, const std::optional<Generator>& generator, const TensorOptions& options = {});
Tensor rand_like(const Tensor& self, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = {});
Tensor rand_like(const Tensor& self, const std::optional<Generator>& generator,
                 const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});

/// Draw from the standard normal distribution.
Tensor randn(IntArrayRef size, const TensorOptions& options = {});
Tensor randn(IntArrayRef size, const std::optional<Generator>& generator, const TensorOptions& options = {});
Tensor randn_like(const Tensor& self, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = {});
Tensor randn_like(const Tensor& self, const std::optional<Generator>& generator,
                  const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});

/// Draws from normal distributions with the given means and standard deviations. As in PyTorch, the gradient
/// with respect to `mean` and `std` is 0.
Tensor normal(const Tensor& mean, double std = 1, const std::optional<Generator>& generator = {});
Tensor normal(double mean, const Tensor& std, const std::optional<Generator>& generator = {});
Tensor normal(const Tensor& mean, const Tensor& std, const std::optional<Generator>& generator = {});
Tensor normal(double mean, double std, IntArrayRef size, const std::optional<Generator>& generator = {},
              const TensorOptions& options = {});

/// Draw uniform integers in [low, high), where `low` defaults to 0. `randint` gives int64 by default.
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

/// Returns a random permutation of 0 to n - 1, as int64 by default.
Tensor randperm(int64_t n, const TensorOptions& options = {});
Tensor randperm(int64_t n, const std::optional<Generator>& generator, const TensorOptions& options = {});

/// Draws 1 or 0 for each element of `self`, where the element is the probability of a 1.
inline Tensor bernoulli(const Tensor& self, const std::optional<Generator>& generator = {}) {
  return self.bernoulli(generator);
}
/// Draws 1 with probability `p` and 0 otherwise, in the shape and dtype of `self`.
inline Tensor bernoulli(const Tensor& self, double p, const std::optional<Generator>& generator = {}) {
  return self.bernoulli(p, generator);
}
inline Tensor bernoulli(const Tensor& self, const Tensor& p, const std::optional<Generator>& generator = {}) {
  return self.clone().bernoulli_(p, generator);
}

/// Draws `num_samples` category indices from each row of weights, which need not sum to 1. Weights [C] give
/// [num_samples], and weights [N,C] give [N, num_samples]. A category of weight 0 is never drawn, so without
/// `replacement` each row needs at least `num_samples` positive weights.
inline Tensor multinomial(const Tensor& self, int64_t num_samples, bool replacement = false,
                          const std::optional<Generator>& generator = {}) {
  return self.multinomial(num_samples, replacement, generator);
}

/// If `train`, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& input, double p, bool train);
Tensor& dropout_(const Tensor& input, double p, bool train);

}  // namespace tenon
