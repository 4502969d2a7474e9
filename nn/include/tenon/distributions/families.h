// More families of distributions, with the conventions of tenon/distributions.h. Their parameters broadcast
// against each other, and a number stands for a tensor beside the other parameters. With 16-bit parameters
// they compute in float32, and return float32 too, since a sample near a boundary would round onto it.
#pragma once

#include <concepts>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::distributions {

struct Options {
  /// Whether to validate parameters and values. Validation reads the tensors, and so waits for their device.
  bool validate_args = true;
};

/// A parameter of a distribution: a tensor or a number.
struct TensorOrNumber {
  template <std::derived_from<Tensor> Given>
  TensorOrNumber(const Given& given) : tensor(given) {
    TENON_CHECK(tensor.defined(), "a parameter of a distribution is an undefined tensor");
  }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  TensorOrNumber(Number number) : number(static_cast<double>(number)) {}

  Tensor tensor;
  double number = 0;
};

/// What the families share.
class Family {
 public:
  /// A sample has the shape `sample_shape`, then `batch_shape()`, and last `event_shape()`.
  IntArrayRef batch_shape() const { return batch_shape_; }
  IntArrayRef event_shape() const { return event_shape_; }

 protected:
  Family(const char* name, const Options& options) : name_(name), validates_(options.validate_args) {}

  /// Gives the parameters one device, dtype and shape, which becomes the batch shape.
  std::vector<Tensor> broadcast(std::initializer_list<TensorOrNumber> parameters);
  /// Throws unless `condition` is true everywhere, or validation is off.
  void require(const Tensor& condition, const char* rule) const;
  DimVector shape_of_samples(IntArrayRef sample_shape) const;
  /// For a family whose samples are vectors of that length.
  void set_shapes(IntArrayRef batch, int64_t length) {
    batch_shape_ = batch;
    event_shape_ = {length};
  }

 private:
  const char* name_;
  bool validates_;
  DimVector batch_shape_;
  DimVector event_shape_;
};

/// A family whose `rsample` passes gradients to its parameters. `sample` is the same without them.
template <class Derived>
class Reparameterised : public Family {
 public:
  Tensor sample(IntArrayRef sample_shape = {}) const { return self().rsample(sample_shape).detach(); }
  Tensor stddev() const { return self().variance().sqrt(); }

 private:
  friend Derived;
  Reparameterised(const char* name, const Options& options) : Family(name, options) {}
  const Derived& self() const { return static_cast<const Derived&>(*this); }
};

struct BernoulliOptions {
  /// Give either `probs` or `logits`.
  OptionalTensor probs = {};
  OptionalTensor logits = {};
  bool validate_args = true;
};

/// 1 with the given probability, and otherwise 0.
class Bernoulli : public Family {
 public:
  explicit Bernoulli(const BernoulliOptions& options);
  explicit Bernoulli(const Tensor& probs) : Bernoulli(BernoulliOptions{.probs = probs}) {}

  Tensor probs() const;
  Tensor logits() const;
  Tensor mean() const { return probs(); }
  Tensor variance() const;
  Tensor sample(IntArrayRef sample_shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

 private:
  friend Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
  Tensor expected_log_prob(const Tensor& share_of_ones) const;

  Tensor given_;
  bool from_logits_;
};

/// On [low, high).
class Uniform : public Reparameterised<Uniform> {
 public:
  Uniform(const TensorOrNumber& low, const TensorOrNumber& high, const Options& options = {});

  const Tensor& low() const { return low_; }
  const Tensor& high() const { return high_; }
  Tensor mean() const;
  Tensor variance() const;
  Tensor rsample(IntArrayRef sample_shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor cdf(const Tensor& value) const;
  Tensor icdf(const Tensor& probability) const;
  Tensor entropy() const;

 private:
  Tensor low_;
  Tensor high_;
};

class Laplace : public Reparameterised<Laplace> {
 public:
  Laplace(const TensorOrNumber& loc, const TensorOrNumber& scale, const Options& options = {});

  const Tensor& loc() const { return loc_; }
  const Tensor& scale() const { return scale_; }
  Tensor mean() const { return loc_; }
  Tensor variance() const;
  Tensor rsample(IntArrayRef sample_shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor cdf(const Tensor& value) const;
  Tensor icdf(const Tensor& probability) const;
  Tensor entropy() const;

 private:
  Tensor loc_;
  Tensor scale_;
};

class Gamma : public Reparameterised<Gamma> {
 public:
  Gamma(const TensorOrNumber& concentration, const TensorOrNumber& rate, const Options& options = {});

  const Tensor& concentration() const { return concentration_; }
  const Tensor& rate() const { return rate_; }
  Tensor mean() const;
  Tensor variance() const;
  Tensor rsample(IntArrayRef sample_shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

 private:
  Tensor concentration_;
  Tensor rate_;
};

/// Over vectors of shares that add up to 1. The last dimension of `concentration` is the event.
class Dirichlet : public Reparameterised<Dirichlet> {
 public:
  explicit Dirichlet(const Tensor& concentration, const Options& options = {});

  const Tensor& concentration() const { return concentration_; }
  Tensor mean() const;
  Tensor variance() const;
  Tensor rsample(IntArrayRef sample_shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

 private:
  Tensor concentration_;
};

/// On [0, 1]. `concentration1` draws the samples toward 1, and `concentration0` toward 0.
class Beta : public Reparameterised<Beta> {
 public:
  Beta(const TensorOrNumber& concentration1, const TensorOrNumber& concentration0,
       const Options& options = {});

  Tensor concentration1() const { return both_.select(-1, 0); }
  Tensor concentration0() const { return both_.select(-1, 1); }
  Tensor mean() const;
  Tensor variance() const;
  Tensor rsample(IntArrayRef sample_shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

 private:
  friend Tensor kl_divergence(const Beta& p, const Beta& q);
  Dirichlet as_dirichlet() const { return Dirichlet(both_, {.validate_args = false}); }

  Tensor both_;
};

/// Student's t with `df` degrees of freedom.
class StudentT : public Reparameterised<StudentT> {
 public:
  explicit StudentT(const TensorOrNumber& df, const TensorOrNumber& loc = 0, const TensorOrNumber& scale = 1,
                    const Options& options = {});

  const Tensor& df() const { return df_; }
  const Tensor& loc() const { return loc_; }
  const Tensor& scale() const { return scale_; }
  /// These are NaN where they do not exist. The variance is infinite for `df` from 1 to 2.
  Tensor mean() const;
  Tensor variance() const;
  Tensor rsample(IntArrayRef sample_shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

 private:
  Tensor log_normaliser() const;

  Tensor df_;
  Tensor loc_;
  Tensor scale_;
};

struct MultivariateNormalOptions {
  /// Give one of these three, as [..., D, D]. `scale_tril` is the covariance's lower Cholesky factor.
  OptionalTensor covariance_matrix = {};
  OptionalTensor precision_matrix = {};
  OptionalTensor scale_tril = {};
  bool validate_args = true;
};

/// Over vectors, whose mean `loc` is [..., D].
class MultivariateNormal : public Reparameterised<MultivariateNormal> {
 public:
  MultivariateNormal(const Tensor& loc, const MultivariateNormalOptions& options);
  MultivariateNormal(const Tensor& loc, const Tensor& covariance_matrix)
      : MultivariateNormal(loc, MultivariateNormalOptions{.covariance_matrix = covariance_matrix}) {}

  Tensor loc() const { return loc_.expand(shape_of_samples({})); }
  Tensor scale_tril() const;
  Tensor covariance_matrix() const;
  Tensor precision_matrix() const;
  Tensor mean() const { return loc(); }
  Tensor variance() const;
  Tensor rsample(IntArrayRef sample_shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

 private:
  friend Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q);
  Tensor half_log_determinant() const;

  // Neither is broadcast, so that a shared covariance is solved with only once.
  Tensor loc_;
  Tensor factor_;
};

Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
Tensor kl_divergence(const Uniform& p, const Uniform& q);
Tensor kl_divergence(const Laplace& p, const Laplace& q);
Tensor kl_divergence(const Gamma& p, const Gamma& q);
Tensor kl_divergence(const Dirichlet& p, const Dirichlet& q);
Tensor kl_divergence(const Beta& p, const Beta& q);
Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q);

}  // namespace tenon::distributions
