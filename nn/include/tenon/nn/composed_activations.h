// The rarer activations, and the dropouts that go with SELU.
#pragma once

#include <string>

#include "tenon/nn/activations.h"
#include "tenon/nn/dropout.h"

namespace tenon::nn {

/// ELU with the constants that keep a mean of 0 and a variance of 1.
struct SELU : Module {
  Tensor operator()(const Tensor& input) const;
};

/// `x * tanh(softplus(x))`.
struct Mish : Module {
  Tensor operator()(const Tensor& input) const;
};

/// `clamp(x / 6 + 1 / 2, 0, 1)`.
struct Hardsigmoid : Module {
  Tensor operator()(const Tensor& input) const;
};

/// `x * hardsigmoid(x)`.
struct Hardswish : Module {
  Tensor operator()(const Tensor& input) const;
};

/// `x - tanh(x)`.
struct Tanhshrink : Module {
  Tensor operator()(const Tensor& input) const;
};

/// `x / (1 + |x|)`.
struct Softsign : Module {
  Tensor operator()(const Tensor& input) const;
};

using CELUOptions = ELUOptions;

/// Computes x where x > 0, and `alpha * (exp(x / alpha) - 1)` elsewhere.
struct CELU : detail::Configured<CELUOptions> {
  using Configured::Configured;
  explicit CELU(detail::PlainNumber auto scale) { alpha = scale; }
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct RReLUOptions {
  double lower = 1.0 / 8;
  double upper = 1.0 / 3;
};

/// A leaky ReLU with random slopes in training mode, and with their mean otherwise.
struct RReLU : detail::Configured<RReLUOptions> {
  using Configured::Configured;
  RReLU(double lower, double upper) : Configured({lower, upper}) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct ShrinkOptions {
  double lambd = 0.5;
};

/// Gives 0 where `|x| <= lambd`, and x elsewhere.
struct Hardshrink : detail::Configured<ShrinkOptions> {
  using Configured::Configured;
  explicit Hardshrink(detail::PlainNumber auto bound) { lambd = bound; }
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Moves x toward 0 by `lambd`, but not beyond 0.
struct Softshrink : detail::Configured<ShrinkOptions> {
  using Configured::Configured;
  explicit Softshrink(detail::PlainNumber auto bound) { lambd = bound; }
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct GLUOptions {
  int64_t dim = -1;
};

/// Splits the input into halves a and b along `dim`, and returns `a * sigmoid(b)`.
struct GLU : detail::Configured<GLUOptions> {
  using Configured::Configured;
  explicit GLU(std::integral auto along) { dim = along; }
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Gives `value` where `x <= threshold`, and x elsewhere.
struct Threshold : Module {
  double threshold;
  double value;

  Threshold(double threshold, double value) : threshold(threshold), value(value) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// `softmax(-x)` along `dim`.
struct Softmin : SoftmaxBase {
  using SoftmaxBase::SoftmaxBase;
  Tensor operator()(const Tensor& input) const;
};

/// The softmax over the channels of an input [N,C,H,W] or [C,H,W].
struct Softmax2d : Module {
  Tensor operator()(const Tensor& input) const;
};

/// A dropout that keeps a mean of 0 and a variance of 1, for networks that use SELU.
struct AlphaDropout : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const;
};

/// Like AlphaDropout, but drops whole channels of an input [N,C,...].
struct FeatureAlphaDropout : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const;
};

}  // namespace tenon::nn
