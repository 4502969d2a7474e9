// The shorthands that work element by element. 16-bit floats are rounded once, at the end.

#include <cmath>
#include <numbers>

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {

Tensor Tensor::true_divide(const Tensor& other) const { return div(other); }
Tensor Tensor::true_divide(const Scalar& other) const { return div(other); }
Tensor Tensor::deg2rad() const { return mul(std::numbers::pi / 180); }
Tensor Tensor::rad2deg() const { return mul(180 / std::numbers::pi); }

Tensor Tensor::logit(std::optional<double> eps) const {
  const Dtype type = real_dtype(dtype());
  return eps && *eps >= 0 ? op::logit(widen(to(type)).clamp(*eps, 1 - *eps)).to(type) : op::logit(to(type));
}

Tensor relu6(const Tensor& self) {
  return named("relu6", [&] { return hardtanh(self, 0, 6); });
}

Tensor selu(const Tensor& self) {
  return named("selu", [&] { return elu(self, 1.6732632423543772, 1.0507009873554805); });
}

Tensor mish(const Tensor& self) {
  return named("mish", [&] {
    check_floating("self", self);
    const Tensor x = widen(self);
    return (x * softplus(x).tanh()).to(self.dtype());
  });
}

Tensor hardsigmoid(const Tensor& self) { return op::hardsigmoid(self); }
Tensor hardswish(const Tensor& self) { return op::hardswish(self); }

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
