// The Poisson and Gaussian losses. ctc_loss.cpp holds the third loss of their header.

#include "tenon/likelihood_losses.h"

#include <cmath>
#include <numbers>

#include "composed_loss.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

double half_log_two_pi() { return std::log(2 * std::numbers::pi) / 2; }

// `var` in a shape that broadcasts to the input's.
Tensor variance_for(const Tensor& input, const Tensor& var) {
  if (input.dim() > 0 && var.sizes() == input.sizes().slice(0, input.dim() - 1)) return var.unsqueeze(-1);
  bool fits = var.sizes() == input.sizes();
  for (int64_t d = 0; d < input.dim(); ++d) fits = fits || var.sizes() == with_size(input.sizes(), d, 1);
  TENON_CHECK(fits,
              "'var' must have the input's shape {}, or that shape without its last dimension or with one "
              "size set to 1, got {}",
              input.sizes(), var.sizes());
  return var;
}

}  // namespace

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, const PoissonNllLossOptions& options) {
  return composed_loss("poisson_nll_loss", {input, target}, options.reduction, [&](Dtype dtype) {
    check_floating("input", input);
    check_pairs_up(input, target);
    const Tensor x = input.to(dtype);
    const Tensor t = target.to(dtype);
    Tensor terms =
        options.log_input ? addcmul(x.exp(), t, x, -1) : addcmul(x, t, (x + options.eps).log(), -1);
    if (!options.full) return terms;
    // The small targets are replaced first, so that the logarithm of 0 cannot reach the gradient.
    const Tensor is_small = t <= 1;
    const Tensor count = t.masked_fill(is_small, 1);
    return terms + ((count + 0.5) * count.log() - count + half_log_two_pi()).masked_fill(is_small, 0);
  });
}

Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var,
                         const GaussianNllLossOptions& options) {
  return composed_loss("gaussian_nll_loss", {input, target, var}, options.reduction, [&](Dtype dtype) {
    check_floating("input", input);
    TENON_CHECK(target.dtype() != kBool, "this loss is not defined for a target of bools");
    check_pairs_up(input, target);
    const Tensor given = variance_for(input, var).to(dtype);
    TENON_CHECK(holds_everywhere((given < 0).logical_not()), "'var' must not hold a negative variance");
    const Tensor v = where(given < options.eps, given - given.detach() + options.eps, given);
    const Tensor terms = addcdiv(v.log(), (input.to(dtype) - target.to(dtype)).square(), v) * 0.5;
    return options.full ? terms + half_log_two_pi() : terms;
  });
}

Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, double var,
                         const GaussianNllLossOptions& options) {
  const Tensor variance = input.new_full({}, var, real_dtype(input.dtype()));
  return gaussian_nll_loss(input, target, variance.expand_as(input), options);
}

}  // namespace tenon
