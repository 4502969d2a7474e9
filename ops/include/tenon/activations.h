// The activations that are not also methods of Tensor; relu, sigmoid and tanh are in tenon/pointwise.h.
#pragma once

#include <string_view>

#include "tenon/tensor.h"

namespace tenon {

/// Computes x where x > 0, and `negative_slope * x` elsewhere.
Tensor leaky_relu(const Tensor& self, const Scalar& negative_slope = 0.01);
Tensor& leaky_relu_(const Tensor& self, const Scalar& negative_slope = 0.01);
/// Computes leaky_relu with learnable slopes. `weight` holds one slope, or one for each
/// channel (dimension 1).
inline Tensor prelu(const Tensor& self, const Tensor& weight) { return self.prelu(weight); }

/// Computes `scale * x` where x > 0, and `scale * alpha * (exp(input_scale * x) - 1)` elsewhere.
Tensor elu(const Tensor& self, const Scalar& alpha = 1, const Scalar& scale = 1,
           const Scalar& input_scale = 1);
Tensor& elu_(const Tensor& self, const Scalar& alpha = 1, const Scalar& scale = 1,
             const Scalar& input_scale = 1);

/// Computes x times the standard normal CDF of x. `approximate` is "none", or "tanh" for
/// the tanh approximation.
Tensor gelu(const Tensor& self, std::string_view approximate = "none");
Tensor& gelu_(const Tensor& self, std::string_view approximate = "none");

/// `x * sigmoid(x)`.
Tensor silu(const Tensor& self);
Tensor& silu_(const Tensor& self);
/// `log(sigmoid(x))`, which stays finite where the sigmoid rounds to 0.
Tensor log_sigmoid(const Tensor& self);

/// Computes `silu(gate) * up` in one pass. `gate` and `up` have the same shape, which is also the result's.
/// The second overload takes them as the two halves of the last dimension, and maps [..., 2F] to [..., F].
Tensor swiglu(const Tensor& gate, const Tensor& up);
Tensor swiglu(const Tensor& gate_and_up);

/// `log(1 + exp(beta * x)) / beta`, or x itself where `beta * x` is above `threshold`.
Tensor softplus(const Tensor& self, const Scalar& beta = 1, const Scalar& threshold = 20);

/// Clamps x to [min_val, max_val]. Unlike in `clamp`, an element that equals a bound gets no gradient.
Tensor hardtanh(const Tensor& self, const Scalar& min_val = -1, const Scalar& max_val = 1);
Tensor& hardtanh_(const Tensor& self, const Scalar& min_val = -1, const Scalar& max_val = 1);

/// `hardtanh` from 0 to 6.
Tensor relu6(const Tensor& self);

/// `elu` with the constants that keep a mean of 0 and a variance of 1.
Tensor selu(const Tensor& self);

/// `x * tanh(softplus(x))`.
Tensor mish(const Tensor& self);

/// `hardsigmoid` is `clamp(x / 6 + 1 / 2, 0, 1)`, and `hardswish` is `x * hardsigmoid(x)`.
Tensor hardsigmoid(const Tensor& self);
Tensor hardswish(const Tensor& self);

/// Splits `self` into halves a and b along `dim`, and returns `a * sigmoid(b)`.
Tensor glu(const Tensor& self, int64_t dim = -1);

}  // namespace tenon
