// The negative log-likelihoods of counts, of measurements with a variance, and of unaligned label sequences.
#pragma once

#include "tenon/losses.h"

namespace tenon {

struct PoissonNllLossOptions {
  /// Whether `input` is the logarithm of the rate, or the rate itself.
  bool log_input = true;
  /// Whether to add Stirling's approximation of `log(target!)` where the target is above 1.
  bool full = false;
  /// Added to a rate before its logarithm is taken.
  double eps = 1e-8;
  Reduction reduction = Reduction::Mean;
};

/// Computes `rate - target * log(rate)`, and reduces it. Either operand may broadcast to the other's shape.
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, const PoissonNllLossOptions& options = {});
/// LibTorch's positional overload.
inline Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full,
                               double eps, ReductionArgument reduction) {
  return poisson_nll_loss(input, target, {log_input, full, eps, reduction});
}

struct GaussianNllLossOptions {
  /// Whether to add the constant `log(2 pi) / 2`.
  bool full = false;
  /// A smaller variance is raised to this, but still gets a gradient.
  double eps = 1e-6;
  Reduction reduction = Reduction::Mean;
};

/// Computes `(log(var) + (input - target)^2 / var) / 2`, and reduces it. `var` must not be negative. It has
/// the shape of `input`, or that shape without the last dimension, or with one of its sizes set to 1.
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var,
                         const GaussianNllLossOptions& options = {});
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, double var,
                         const GaussianNllLossOptions& options = {});

struct CtcLossOptions {
  /// The class that stands for no label. The targets must not contain it.
  int64_t blank = 0;
  /// A mean first divides each sequence's loss by the length of its target.
  Reduction reduction = Reduction::Mean;
  /// If true, a target that cannot be aligned with its input has a loss of 0 instead of infinity. Either way,
  /// it contributes nothing to the gradient.
  bool zero_infinity = false;
};

/// Computes the connectionist temporal classification loss. `log_probs` is [T,N,C], or [T,C] for one
/// sequence. `targets` holds integer labels, either padded to [N,S] or concatenated into a vector. The two
/// lists of lengths say how many frames and how many labels each sequence has.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
                IntArrayRef target_lengths, const CtcLossOptions& options = {});
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options = {});

/// LibTorch's positional overloads. They are templates only so that a braced list always selects an overload
/// that takes an options struct.
template <std::integral Index>
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
                IntArrayRef target_lengths, Index blank, ReductionArgument reduction = Reduction::Mean,
                bool zero_infinity = false) {
  return ctc_loss(log_probs, targets, input_lengths, target_lengths,
                  {static_cast<int64_t>(blank), reduction, zero_infinity});
}
template <std::integral Index>
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, Index blank, ReductionArgument reduction = Reduction::Mean,
                bool zero_infinity = false) {
  return ctc_loss(log_probs, targets, input_lengths, target_lengths,
                  {static_cast<int64_t>(blank), reduction, zero_infinity});
}

}  // namespace tenon
