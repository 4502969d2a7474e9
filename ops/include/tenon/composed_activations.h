// The rarer activations, and the dropouts that go with selu.
#pragma once

#include <optional>

#include "tenon/random.h"

namespace tenon {

/// Computes x where x > 0, and `alpha * (exp(x / alpha) - 1)` elsewhere.
Tensor celu(const Tensor& self, const Scalar& alpha = 1);

/// A leaky ReLU whose slopes are drawn uniformly from [lower, upper] for each element in training. Otherwise
/// the slope is the middle of that range.
Tensor rrelu(const Tensor& self, const Scalar& lower = 1.0 / 8, const Scalar& upper = 1.0 / 3,
             bool training = false, const std::optional<Generator>& generator = {});

/// Both give 0 where `|x| <= lambd`. Elsewhere `hardshrink` gives x, and `softshrink` moves x toward 0 by
/// `lambd`.
Tensor hardshrink(const Tensor& self, const Scalar& lambd = 0.5);
Tensor softshrink(const Tensor& self, const Scalar& lambd = 0.5);

/// `x - tanh(x)`.
Tensor tanhshrink(const Tensor& input);

/// `x / (1 + |x|)`.
Tensor softsign(const Tensor& input);

/// Gives `value` where `x <= threshold`, and x elsewhere.
Tensor threshold(const Tensor& self, const Scalar& threshold, const Scalar& value);

/// `softmax(-x)` along `dim`.
Tensor softmin(const Tensor& input, int64_t dim, std::optional<Dtype> dtype = {});

/// Sets each element to selu's lower limit with probability `p`, and then scales and shifts the result so
/// that an input with mean 0 and variance 1 keeps both.
Tensor alpha_dropout(const Tensor& input, double p, bool train);
/// Like alpha_dropout, but drops whole channels of `input` [N,C,...].
Tensor feature_alpha_dropout(const Tensor& input, double p, bool train);

}  // namespace tenon
