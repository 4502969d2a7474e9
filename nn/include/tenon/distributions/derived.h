// Distributions that are made from another one.
#pragma once

#include <functional>
#include <vector>

#include "tenon/grad_mode.h"
#include "tenon/tensor.h"

namespace tenon::distributions {

/// The shape of one draw from one distribution of a batch.
template <class Distribution>
DimVector event_shape_of(const Distribution& distribution) {
  if constexpr (requires { distribution.event_shape(); }) {
    return distribution.event_shape();
  } else {
    return {};
  }
}

/// Sums over the last `count` dimensions, which may be none.
Tensor sum_of_last(const Tensor& terms, int64_t count);

/// Takes the last dimensions of the batch of `base` as part of the event, so that `log_prob` and `entropy`
/// sum over them. `Independent(Normal(loc, scale), 1)` is a normal distribution with a diagonal covariance.
template <class Base>
class Independent {
 public:
  Independent(Base base, int64_t reinterpreted_batch_ndims)
      : base_(std::move(base)), count_(reinterpreted_batch_ndims) {
    TENON_CHECK(count_ >= 0 && count_ <= std::ssize(base_.batch_shape()),
                "Independent: cannot take {} dimensions from a batch of shape {}", count_,
                IntArrayRef(base_.batch_shape()));
  }

  const Base& base_dist() const { return base_; }
  int64_t reinterpreted_batch_ndims() const { return count_; }
  DimVector batch_shape() const {
    return IntArrayRef(base_.batch_shape()).slice(0, base_.batch_shape().size() - count_);
  }
  DimVector event_shape() const {
    DimVector sizes = IntArrayRef(base_.batch_shape()).slice(base_.batch_shape().size() - count_);
    sizes.append(event_shape_of(base_));
    return sizes;
  }
  Tensor mean() const { return base_.mean(); }
  Tensor variance() const { return base_.variance(); }
  Tensor stddev() const { return base_.stddev(); }
  Tensor sample(IntArrayRef sample_shape = {}) const { return base_.sample(sample_shape); }
  Tensor rsample(IntArrayRef sample_shape = {}) const { return base_.rsample(sample_shape); }
  Tensor log_prob(const Tensor& value) const { return sum_of_last(base_.log_prob(value), count_); }
  Tensor entropy() const { return sum_of_last(base_.entropy(), count_); }

 private:
  Base base_;
  int64_t count_;
};

template <class P, class Q>
Tensor kl_divergence(const Independent<P>& p, const Independent<Q>& q) {
  TENON_CHECK(p.reinterpreted_batch_ndims() == q.reinterpreted_batch_ndims(),
              "kl_divergence: the events must take as many dimensions of the batches, got {} and {}",
              p.reinterpreted_batch_ndims(), q.reinterpreted_batch_ndims());
  return sum_of_last(kl_divergence(p.base_dist(), q.base_dist()), p.reinterpreted_batch_ndims());
}

/// An invertible function of each element, which keeps the shape. Fill one in for a function of your own.
struct Transform {
  std::function<Tensor(const Tensor& x)> forward;
  std::function<Tensor(const Tensor& y)> inverse;
  /// The logarithm of the magnitude of the slope of `forward`.
  std::function<Tensor(const Tensor& x)> log_abs_det_jacobian;
};

/// `loc + scale * x`.
struct AffineTransform : Transform {
  AffineTransform(const Tensor& loc, const Tensor& scale);
  AffineTransform(double loc, double scale);
};
struct ExpTransform : Transform {
  ExpTransform();
};
struct SigmoidTransform : Transform {
  SigmoidTransform();
};
struct TanhTransform : Transform {
  TanhTransform();
};

/// Transforms that apply one after another. It remembers what its latest result came from, since tanh and the
/// sigmoid round to values that have no finite inverse. So one object must not be used by two threads at
/// once.
class TransformChain {
 public:
  explicit TransformChain(std::vector<Transform> transforms) : transforms_(std::move(transforms)) {}

  Tensor forward(const Tensor& x) const;
  /// Returns the x that gives `y`, and for each element the logarithm of the magnitude of the slope there.
  std::pair<Tensor, Tensor> inverse(const Tensor& y) const;

 private:
  std::vector<Transform> transforms_;
  /// The latest input, and then each transform's result.
  mutable std::vector<Tensor> latest_;
  mutable uint64_t latest_version_ = 0;
};

/// The distribution of the samples of `base` after `transforms`.
template <class Base>
class TransformedDistribution {
 public:
  TransformedDistribution(Base base, std::vector<Transform> transforms)
      : base_(std::move(base)), chain_(std::move(transforms)) {}
  TransformedDistribution(Base base, const Transform& transform)
      : TransformedDistribution(std::move(base), std::vector{transform}) {}

  const Base& base_dist() const { return base_; }
  DimVector batch_shape() const { return base_.batch_shape(); }
  DimVector event_shape() const { return event_shape_of(base_); }
  Tensor sample(IntArrayRef sample_shape = {}) const {
    const NoGradGuard no_grad;
    return chain_.forward(base_.sample(sample_shape));
  }
  Tensor rsample(IntArrayRef sample_shape = {}) const { return chain_.forward(base_.rsample(sample_shape)); }
  Tensor log_prob(const Tensor& value) const {
    const auto [x, log_slopes] = chain_.inverse(value);
    return base_.log_prob(x) - sum_of_last(log_slopes, std::ssize(event_shape()));
  }

 private:
  Base base_;
  TransformChain chain_;
};

}  // namespace tenon::distributions
