// Probability distributions, as in torch.distributions. Each holds a batch of them, one for each element or
// row of its parameters. All but `sample` can be differentiated by those parameters.
// With 16-bit parameters they compute in float32, and round each result once.
#pragma once

#include "tenon/tensor.h"

namespace tenon::distributions {

struct NormalOptions {
  /// Whether to check parameters and values, which reads them and so waits for their device.
  bool validate_args = true;
};

/// Gaussian, with mean `loc` and standard deviation `scale`. Two plain numbers give float32 on the CPU.
class Normal {
 public:
  /// The two are broadcast against each other.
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

  /// Of shape `sample_shape` followed by the batch's.
  Tensor sample(IntArrayRef sample_shape = {}) const;
  /// The same as `loc + scale * noise`, through which gradients flow.
  Tensor rsample(IntArrayRef sample_shape = {}) const;

  /// The log density, the cumulative probability and its inverse. The argument broadcasts with the batch.
  Tensor log_prob(const Tensor& value) const;
  Tensor cdf(const Tensor& value) const;
  Tensor icdf(const Tensor& probability) const;
  /// In nats, with the batch's shape.
  Tensor entropy() const;

 private:
  Tensor standardised(const Tensor& value) const;

  Tensor loc_;
  Tensor scale_;
  bool validates_;
};

struct CategoricalOptions {
  /// Give one of the two, with the categories in the last dimension. Neither need be normalised.
  OptionalTensor probs = {};
  OptionalTensor logits = {};
  bool validate_args = true;
};

/// Over the integers from 0 to below the number of categories.
class Categorical {
 public:
  explicit Categorical(const CategoricalOptions& options);
  explicit Categorical(const Tensor& probs) : Categorical(CategoricalOptions{.probs = probs}) {}

  IntArrayRef batch_shape() const { return given_.sizes().slice(0, given_.dim() - 1); }
  /// Normalised. The logit of a category that cannot occur is -infinity.
  Tensor probs() const;
  Tensor logits() const;
  /// int64: the likeliest category.
  Tensor mode() const;

  /// int64, of shape `sample_shape` followed by the batch's.
  Tensor sample(IntArrayRef sample_shape = {}) const;

  /// `value` holds categories, and broadcasts with the batch.
  Tensor log_prob(const Tensor& value) const;
  /// In nats, with the batch's shape.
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
