// The rarer activations, most of which need no formula of their own. 16-bit floats are rounded once, at the
// end.

#include "tenon/composed_activations.h"

#include <cmath>

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

// Draws one decision for each element of a tensor of `drawn_sizes`, which broadcast to the input's.
Tensor drop_to_selu_limit(const Tensor& input, double p, bool train, IntArrayRef drawn_sizes) {
  TENON_CHECK(p >= 0 && p <= 1, "the probability must be from 0 to 1, got {}", p);
  if (!train || p == 0 || input.numel() == 0) return input;
  check_floating("input", input);
  if (p == 1) return input * 0;
  constexpr double kLimit = -1.7580993408473766;
  const Tensor x = widen(input);
  const Tensor dropped = rand(drawn_sizes, TensorOptions(x.dtype()).device(x.device())) < p;
  const double scale = 1 / std::sqrt((1 - p) * (1 + p * kLimit * kLimit));
  return ((x.masked_fill(dropped, kLimit) - p * kLimit) * scale).to(input.dtype());
}

}  // namespace

Tensor celu(const Tensor& self, const Scalar& alpha) {
  return named("celu", [&] {
    TENON_CHECK(alpha.toDouble() != 0, "alpha must not be 0");
    return elu(self, alpha, 1, 1 / alpha.toDouble());
  });
}

Tensor rrelu(const Tensor& self, const Scalar& lower, const Scalar& upper, bool training,
             const std::optional<Generator>& generator) {
  return named("rrelu", [&] {
    const double low = lower.toDouble();
    const double high = upper.toDouble();
    TENON_CHECK(low <= high, "the lower slope {} must not be above the upper slope {}", low, high);
    if (!training) return leaky_relu(self, (low + high) / 2);
    check_floating("self", self);
    const Tensor x = widen(self);
    const Tensor slopes = x.new_empty(x.sizes()).uniform_(low, high, generator);
    return (x * where(x <= 0, slopes, 1)).to(self.dtype());
  });
}

Tensor hardshrink(const Tensor& self, const Scalar& lambd) { return op::hardshrink(self, lambd.toDouble()); }

Tensor softshrink(const Tensor& self, const Scalar& lambd) {
  TENON_CHECK(lambd.toDouble() >= 0, "softshrink: lambd must not be negative, got {}", lambd);
  return op::softshrink(self, lambd.toDouble());
}

Tensor tanhshrink(const Tensor& input) {
  return named("tanhshrink", [&] {
    const Tensor x = widen(input);
    return (x - x.tanh()).to(real_dtype(input.dtype()));
  });
}

Tensor softsign(const Tensor& input) {
  return named("softsign", [&] {
    TENON_CHECK(input.dtype() != kBool, "this operator is not defined for bools");
    const Dtype dtype = real_dtype(input.dtype());
    const Tensor x = input.to(detail::widened(dtype));
    return (x / (x.abs() + 1)).to(dtype);
  });
}

Tensor threshold(const Tensor& self, const Scalar& threshold, const Scalar& value) {
  return named("threshold", [&] {
    TENON_CHECK(self.dtype() != kBool, "this operator is not defined for bools");
    value.check_fits(self.dtype());
    if (self.is_floating_point()) return op::threshold(self, threshold.toDouble(), value.toDouble());
    return self.masked_fill(self <= number_in(self.dtype(), threshold), value);
  });
}

Tensor softmin(const Tensor& input, int64_t dim, std::optional<Dtype> dtype) {
  return named("softmin", [&] { return (-input).softmax(dim, dtype); });
}

Tensor alpha_dropout(const Tensor& input, double p, bool train) {
  return named("alpha_dropout", [&] { return drop_to_selu_limit(input, p, train, input.sizes()); });
}

Tensor feature_alpha_dropout(const Tensor& input, double p, bool train) {
  return named("feature_alpha_dropout", [&] {
    TENON_CHECK(input.dim() >= 2 || !train || p == 0 || input.numel() == 0,
                "the input must be [N,C,...], got shape {}", input.sizes());
    DimVector channels = input.sizes();
    for (size_t d = 2; d < channels.size(); ++d) channels[d] = 1;
    return drop_to_selu_limit(input, p, train, channels);
  });
}

}  // namespace tenon
