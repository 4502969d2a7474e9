#pragma once

#include <cstdint>

#include "tenon/tensor.h"

namespace tenon {

/// How a loss reduces its individual terms. As in PyTorch, only kl_div supports BatchMean.
enum class Reduction : uint8_t { None, Mean, Sum, BatchMean };

/// How nll_loss weights, skips and reduces its targets.
struct NllLossOptions {
  /// One weight for each class, [C]. A mean then divides by the sum of the targets' weights.
  OptionalTensor weight = {};
  /// Targets with this value contribute to neither the loss nor the divisor of the mean.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
};

/// Computes the negative log-likelihood loss. `input` holds log-probabilities, [C] or [N,C,...], and
/// `target` holds class indices, [] or [N,...]. The result is 0-dimensional, or has the shape of
/// `target` with Reduction::None.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

/// `weight`, `ignore_index` and `reduction` have the same meaning as in NllLossOptions.
struct CrossEntropyOptions {
  OptionalTensor weight = {};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
  /// The fraction of each target's probability that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// Computes the nll_loss of the log_softmax of the logits `input`, [C] or [N,C,...]. `target` holds class
/// indices, [] or [N,...], or class probabilities in the shape of `input`.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

/// Computes `cross_entropy(linear(input, linear_weight), target)` a few rows at a time, so that neither pass
/// ever holds all the logits. `input` is [..., H], `linear_weight` is [C,H], and `target` holds int64 class
/// indices
/// [...]. The result for a 16-bit input is float32. A sum or a mean has no second derivative.
/// tenon/nn/linear.h has a form for a Linear layer, which may have a bias or be quantised.
Tensor linear_cross_entropy(const Tensor& input, const Tensor& linear_weight, const Tensor& target,
                            const CrossEntropyOptions& options = {});

/// The options of mse_loss and l1_loss.
struct MseLossOptions {
  Reduction reduction = Reduction::Mean;
  /// One weight for each element. A mean then divides by the sum of the weights.
  OptionalTensor weight = {};
};

/// Computes the squared error `(input - target)^2`, and reduces it. In mse_loss, l1_loss, smooth_l1_loss,
/// huber_loss and kl_div, either `input` or `target` may broadcast to the shape of the other. It is an error
/// if both would have to broadcast, as with [N,1] and [N].
Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options = {});

using L1LossOptions = MseLossOptions;

/// Computes the absolute error `|input - target|`, and reduces it.
Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossOptions& options = {});

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::Mean;
  /// The absolute error at which the loss changes from quadratic to linear.
  double beta = 1;
};

/// Computes huber_loss with `delta = beta`, divided by `beta`.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossOptions& options = {});

struct HuberLossOptions {
  Reduction reduction = Reduction::Mean;
  double delta = 1;
  /// One weight for each element. A mean still divides by the number of elements.
  OptionalTensor weight = {};
};

/// Computes `e^2 / 2` where the absolute error e is at most `delta`, and `delta * (e - delta / 2)` elsewhere,
/// and reduces the result.
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options = {});

struct BinaryCrossEntropyOptions {
  /// Weights that broadcast to the input's shape. A mean still divides by the number of elements.
  OptionalTensor weight = {};
  Reduction reduction = Reduction::Mean;
};

/// Computes the binary cross entropy of `input` and `target`, which hold probabilities and have the same
/// shape. Each logarithm is clamped to at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

/// `weight` and `reduction` have the same meaning as in BinaryCrossEntropyOptions.
struct BinaryCrossEntropyWithLogitsOptions {
  OptionalTensor weight = {};
  Reduction reduction = Reduction::Mean;
  /// Weights for the positive class's term, which broadcast to the input's shape.
  OptionalTensor pos_weight = {};
};

/// Computes the binary_cross_entropy of `sigmoid(input)`, in a form that is accurate for any finite logit.
/// `input` and `target` have the same shape.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options = {});

struct KlDivOptions {
  /// BatchMean divides the sum by `input.size(0)`, which gives the mean KL divergence of the batch's samples.
  Reduction reduction = Reduction::Mean;
  /// Whether `target` holds log-probabilities too.
  bool log_target = false;
};

/// Computes the Kullback-Leibler terms `target * (log(target) - input)`, and reduces them. `input`
/// holds log-probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

/// The reduction argument of LibTorch's positional overloads. It accepts a Reduction, or LibTorch's integer
/// codes: 0 for None, 1 for Mean and 2 for Sum.
class ReductionArgument {
 public:
  ReductionArgument(Reduction reduction) : reduction_(reduction) {}
  ReductionArgument(int64_t number);
  operator Reduction() const { return reduction_; }

 private:
  Reduction reduction_;
};

/// LibTorch's positional overloads. They are templates only so that a braced list always selects the overload
/// that takes an options struct.
template <class = void>
Tensor nll_loss(const Tensor& self, const Tensor& target, const OptionalTensor& weight,
                ReductionArgument reduction = Reduction::Mean, int64_t ignore_index = -100) {
  return nll_loss(self, target, NllLossOptions{weight, ignore_index, reduction});
}
inline Tensor cross_entropy_loss(const Tensor& self, const Tensor& target, const OptionalTensor& weight = {},
                                 ReductionArgument reduction = Reduction::Mean, int64_t ignore_index = -100,
                                 double label_smoothing = 0) {
  return cross_entropy(self, target, {weight, ignore_index, reduction, label_smoothing});
}
template <class = void>
Tensor mse_loss(const Tensor& self, const Tensor& target, ReductionArgument reduction) {
  return mse_loss(self, target, MseLossOptions{reduction});
}
template <class = void>
Tensor l1_loss(const Tensor& self, const Tensor& target, ReductionArgument reduction) {
  return l1_loss(self, target, L1LossOptions{reduction});
}
template <class = void>
Tensor smooth_l1_loss(const Tensor& self, const Tensor& target, ReductionArgument reduction,
                      double beta = 1) {
  return smooth_l1_loss(self, target, SmoothL1LossOptions{reduction, beta});
}
template <class = void>
Tensor huber_loss(const Tensor& self, const Tensor& target, ReductionArgument reduction, double delta = 1) {
  return huber_loss(self, target, HuberLossOptions{reduction, delta});
}
template <class = void>
Tensor binary_cross_entropy(const Tensor& self, const Tensor& target, const OptionalTensor& weight,
                            ReductionArgument reduction = Reduction::Mean) {
  return binary_cross_entropy(self, target, BinaryCrossEntropyOptions{weight, reduction});
}
template <class = void>
Tensor binary_cross_entropy_with_logits(const Tensor& self, const Tensor& target,
                                        const OptionalTensor& weight, const OptionalTensor& pos_weight = {},
                                        ReductionArgument reduction = Reduction::Mean) {
  return binary_cross_entropy_with_logits(self, target,
                                          BinaryCrossEntropyWithLogitsOptions{weight, reduction, pos_weight});
}
template <class = void>
Tensor kl_div(const Tensor& self, const Tensor& target, ReductionArgument reduction,
              bool log_target = false) {
  return kl_div(self, target, KlDivOptions{reduction, log_target});
}

}  // namespace tenon
