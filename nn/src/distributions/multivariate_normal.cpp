#include "autograd/src/call/autocasting.h"
#include "normal_tail.h"
#include "ops/linalg/matrices.h"
#include "tenon/distributions/families.h"
#include "tenon/linalg.h"

namespace tenon::distributions {
namespace {

Tensor product_of(const Tensor& a, const Tensor& b) {
  const detail::NoAutocast in_given_dtype;
  return matmul(a, b);
}

// The squared length of the columns' preimages under the lower triangular `factor`, all added up.
Tensor whitened_squares(const Tensor& factor, const Tensor& columns) {
  const Dtype dtype = promote_types(factor.dtype(), columns.dtype());
  return linalg_solve_triangular(factor.to(dtype), columns.to(dtype), false).square().sum({-2, -1});
}

}  // namespace

MultivariateNormal::MultivariateNormal(const Tensor& loc, const MultivariateNormalOptions& options)
    : Reparameterised("MultivariateNormal", {options.validate_args}) {
  const auto& [covariance, precision, lower, validates] = options;
  const Tensor& given = covariance.defined() ? covariance : precision.defined() ? precision : lower;
  named("MultivariateNormal", [&, &covariance = covariance, &precision = precision, &lower = lower] {
    TENON_CHECK(covariance.defined() + precision.defined() + lower.defined() == 1,
                "give exactly one of covariance_matrix, precision_matrix and scale_tril");
    check_square("the matrix", given);
    TENON_CHECK(loc.dim() > 0 && loc.size(-1) == given.size(-1),
                "loc of shape {} does not fit matrices of shape {}", loc.sizes(), given.sizes());
    set_shapes(broadcast_shapes(loc.sizes().slice(0, loc.dim() - 1), batch_of(given)), loc.size(-1));
  });
  loc_ = loc.to(promote_types(kFloat32, promote_types(loc.dtype(), given.dtype())));
  factor_ = given.to(loc_.dtype());
  require(~loc_.isnan(), "loc holds a NaN");
  if (lower.defined()) {
    require((factor_.triu(1) == 0) & (diagonal_of(factor_) > 0).unsqueeze(-1),
            "scale_tril must be lower triangular, with a positive diagonal");
    factor_ = factor_.tril();
    return;
  }
  const Tensor sizes = diagonal_of(factor_).detach().abs().sqrt();
  require(~((factor_ - factor_.mT()).abs() > 1e-4 * sizes.unsqueeze(-1) * sizes.unsqueeze(-2)),
          "the matrix must be symmetric");
  factor_ = named("MultivariateNormal", [&] {
    if (options.covariance_matrix.defined()) return linalg_cholesky(factor_);
    // With its rows and columns reversed, the precision's factor is the transposed inverse of the one wanted.
    const Tensor inverse = linalg_cholesky(factor_.flip({-2, -1})).flip({-2, -1}).mT();
    return linalg_solve_triangular(inverse, identity_like(inverse), false);
  });
}

Tensor MultivariateNormal::scale_tril() const {
  return factor_.expand(joined(shape_of_samples({}), event_shape()));
}
Tensor MultivariateNormal::covariance_matrix() const {
  return product_of(factor_, factor_.mT()).expand_as(scale_tril());
}
Tensor MultivariateNormal::precision_matrix() const {
  return cholesky_inverse(factor_).expand_as(scale_tril());
}
Tensor MultivariateNormal::variance() const { return factor_.square().sum(-1).expand(shape_of_samples({})); }
Tensor MultivariateNormal::half_log_determinant() const { return diagonal_of(factor_).log().sum(-1); }

Tensor MultivariateNormal::rsample(IntArrayRef sample_shape) const {
  const Tensor noise = randn(shape_of_samples(sample_shape), loc_.options());
  return loc_ + product_of(noise.unsqueeze(-2), factor_.mT()).squeeze(-2);
}

Tensor MultivariateNormal::log_prob(const Tensor& value) const {
  TENON_CHECK(value.dim() > 0 && value.size(-1) == event_shape()[0],
              "MultivariateNormal: each value must have {} elements, got shape {}", event_shape()[0],
              value.sizes());
  require(~value.isnan(), "the value holds a NaN");
  return whitened_squares(factor_, (value - loc_).unsqueeze(-1)) / -2 - half_log_determinant() -
         static_cast<double>(event_shape()[0]) * kLogRootTwoPi;
}

Tensor MultivariateNormal::entropy() const {
  return (half_log_determinant() + static_cast<double>(event_shape()[0]) * (0.5 + kLogRootTwoPi))
      .expand(batch_shape());
}

Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q) {
  TENON_CHECK(p.event_shape() == q.event_shape(), "kl_divergence: the events have the shapes {} and {}",
              p.event_shape(), q.event_shape());
  const Tensor squares =
      whitened_squares(q.factor_, p.factor_) + whitened_squares(q.factor_, (p.loc_ - q.loc_).unsqueeze(-1));
  return (squares - p.event_shape()[0]) / 2 + q.half_log_determinant() - p.half_log_determinant();
}

}  // namespace tenon::distributions
