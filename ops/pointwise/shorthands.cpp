// The shorthands that work element by element. 16-bit floats are rounded once, at the end.

#include <cmath>
#include <numbers>

#include "ops/support/rules.h"

namespace tenon {
namespace {

Tensor of_floats(const char* name, const Tensor& self, Tensor (*formula)(const Tensor&)) {
  return named(name, [&] {
    check_floating("self", self);
    return formula(widen(self)).to(self.dtype());
  });
}

Tensor of_two_floats(const char* name, const Tensor& self, const Tensor& other,
                     Tensor (*formula)(const Tensor&, const Tensor&)) {
  return named(name, [&] {
    const Dtype dtype = result_type(self, other);
    TENON_CHECK(is_floating_point(dtype),
                "at least one operand must be a floating-point tensor, got {} and {}", self.dtype(),
                other.dtype());
    const std::vector<Tensor> both = broadcast_tensors({widen(self.to(dtype)), widen(other.to(dtype))});
    return formula(both[0], both[1]).to(dtype);
  });
}

Tensor hard_step(const Tensor& x) { return (hardtanh(x, -3, 3) + 3) / 6; }

}  // namespace

Tensor Tensor::true_divide(const Tensor& other) const { return div(other); }
Tensor Tensor::true_divide(const Scalar& other) const { return div(other); }
Tensor Tensor::deg2rad() const { return mul(std::numbers::pi / 180); }
Tensor Tensor::rad2deg() const { return mul(180 / std::numbers::pi); }

Tensor Tensor::logit(std::optional<double> eps) const {
  const Dtype type = real_dtype(dtype());
  Tensor x = widen(to(type));
  if (eps && *eps >= 0) x = x.clamp(*eps, 1 - *eps);
  return (x / (1 - x)).log().to(type);
}

Tensor Tensor::logaddexp(const Tensor& other) const {
  return of_two_floats("logaddexp", *this, other, [](const Tensor& a, const Tensor& b) {
    // `maximum` and `abs` would lose the second derivative at a tie. Equal infinities have no difference.
    const Tensor first_wins = a > b;
    const Tensor larger = tenon::where(first_wins, a, b);
    const Tensor smaller = tenon::where(first_wins, b, a);
    return tenon::where((a == b) & a.isinf(), a, larger + (smaller - larger).exp().log1p());
  });
}

Tensor Tensor::hypot(const Tensor& other) const {
  return of_two_floats("hypot", *this, other, [](const Tensor& x, const Tensor& y) {
    const Tensor a = x.to(kFloat64);
    const Tensor b = y.to(kFloat64);
    const Tensor infinite = x.isinf() | y.isinf();
    if (x.dtype() != kFloat64) return (a.square() + b.square()).sqrt().masked_fill(infinite, INFINITY);
    // A double's square may overflow, so the sides are divided by the larger.
    const Tensor larger = a.detach().abs().maximum(b.detach().abs());
    const Tensor unit = larger.masked_fill((larger == 0) | ~larger.isfinite(), 1);
    return (((a / unit).square() + (b / unit).square()).sqrt() * unit).masked_fill(infinite, INFINITY);
  });
}

Tensor relu6(const Tensor& self) {
  return named("relu6", [&] { return hardtanh(self, 0, 6); });
}

Tensor selu(const Tensor& self) {
  return named("selu", [&] { return elu(self, 1.6732632423543772, 1.0507009873554805); });
}

Tensor mish(const Tensor& self) {
  return of_floats("mish", self, [](const Tensor& x) { return x * softplus(x).tanh(); });
}

Tensor hardsigmoid(const Tensor& self) { return of_floats("hardsigmoid", self, hard_step); }

Tensor hardswish(const Tensor& self) {
  return of_floats("hardswish", self, [](const Tensor& x) { return x * hard_step(x); });
}

Tensor glu(const Tensor& self, int64_t dim) {
  return named("glu", [&] {
    check_floating("self", self);
    const int64_t half = self.size(dim) / 2;
    TENON_CHECK(self.size(dim) == 2 * half,
                "dimension {} of shape {} must have an even size, so that it can be split into two halves",
                dim, self.sizes());
    const std::vector<Tensor> halves = widen(self).split_with_sizes({half, half}, dim);
    return (halves[0] * halves[1].sigmoid()).to(self.dtype());
  });
}

}  // namespace tenon
