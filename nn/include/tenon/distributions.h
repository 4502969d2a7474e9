// Probability distributions, as in torch.distributions. Each object holds a batch of distributions, one for
// each element or row of its parameters. Every method except `sample` is differentiable with respect to the
// parameters. With 16-bit parameters, the methods compute in float32 and round each result once.
#pragma once

#include "tenon/tensor.h"

namespace tenon::distributions {

struct NormalOptions {
  /// Whether to validate parameters and values. Validation reads the tensors, and so waits for their device.
  bool validate_args = true;
};

/// The normal distribution with mean `loc` and standard deviation `scale`. If both are plain numbers, its
/// tensors are float32 and on the CPU.
class Normal {
 public:
  /// `loc` and `scale` are broadcast against each other, which gives the batch shape.
  Normal(const Tensor& loc, const Tensor& scale, const NormalOptions& options = {});
  Normal(const Tensor& loc, double scale, const NormalOptions& options = {});
  Normal(double loc, const Tensor& scale, const NormalOptions& options = {});
  Normal(double loc, double scale, const NormalOptions& options = {});

  IntArrayRef batch_shape() const { return loc_.sizes(); }
  const Tensor& loc() const { return loc_; }
  const Tensor& scale() const { return scale_; }
  const Tensor& mean() const { return loc_; }
  const Tensor& mode() const { return loc_; }
  const Tensor& stddev() const { return scale_; }
  Tensor variance() const { return scale_.square(); }

  /// Draws samples, whose shape is `sample_shape` followed by the batch shape.
  Tensor sample(IntArrayRef sample_shape = {}) const;
  /// Like `sample`, but computes `loc + scale * noise`, so that gradients flow to the parameters.
  Tensor rsample(IntArrayRef sample_shape = {}) const;

  /// Return the log density, the cumulative distribution function and its inverse. The argument is broadcast
  /// against the batch shape.
  Tensor log_prob(const Tensor& value) const;
  Tensor cdf(const Tensor& value) const;
  Tensor icdf(const Tensor& probability) const;
  /// Returns the entropy in nats, in the batch shape.
  Tensor entropy() const;

 private:
  Tensor standardised(const Tensor& value) const;

  Tensor loc_;
  Tensor scale_;
  bool validates_;
};

struct CategoricalOptions {
  /// Give either `probs` or `logits`, with the categories in the last dimension. They need not be normalised.
  OptionalTensor probs = {};
  OptionalTensor logits = {};
  bool validate_args = true;
};

/// A distribution over the integers 0 to C - 1, where C is the number of categories.
class Categorical {
 public:
  explicit Categorical(const CategoricalOptions& options);
  explicit Categorical(const Tensor& probs) : Categorical(CategoricalOptions{.probs = probs}) {}

  IntArrayRef batch_shape() const { return given_.sizes().slice(0, given_.dim() - 1); }
  /// Return the normalised probabilities or logits, [..., C]. A category of probability 0
  /// has the logit -infinity.
  Tensor probs() const;
  Tensor logits() const;
  /// Returns the most likely category, as int64.
  Tensor mode() const;

  /// Draws int64 categories, whose shape is `sample_shape` followed by the batch shape.
  Tensor sample(IntArrayRef sample_shape = {}) const;

  /// Returns the log-probability of the categories in `value`, which is broadcast against the batch shape.
  Tensor log_prob(const Tensor& value) const;
  /// Returns the entropy in nats, in the batch shape.
  Tensor entropy() const;

 private:
  friend Tensor kl_divergence(const Categorical& p, const Categorical& q);

  Tensor wide_probs() const;
  Tensor wide_logits() const;

  Tensor given_;  // normalised, and in float32 if the parameters have 16 bits
  Dtype dtype_ = kFloat32;
  bool from_logits_;
  bool validates_;
};

/// The Kullback-Leibler divergence KL(p || q), for each distribution in the batch.
Tensor kl_divergence(const Normal& p, const Normal& q);
Tensor kl_divergence(const Categorical& p, const Categorical& q);

}  // namespace tenon::distributions
