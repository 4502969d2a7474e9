#pragma once

#include <cstdint>

#include "tenon/tensor.h"

namespace tenon {

/// What a loss makes of its terms. As in PyTorch, only the Kullback-Leibler divergence knows BatchMean.
enum class Reduction : uint8_t { None, Mean, Sum, BatchMean };

/// How nll_loss weights, skips and reduces its targets.
struct NllLossOptions {
  /// One factor for each class. A mean then divides by the sum of the targets' factors.
  OptionalTensor weight = {};
  /// Targets with this value count for nothing.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
};

/// `input` holds log-probabilities, [C] or [N,C,...], and `target` class indices, [] or [N,...].
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

/// The first three are as in NllLossOptions.
struct CrossEntropyOptions {
  OptionalTensor weight = {};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// nll_loss of log_softmax. `target` may also hold probabilities, in the shape of `input`.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

/// For mse_loss and l1_loss.
struct MseLossOptions {
  Reduction reduction = Reduction::Mean;
  /// One factor for each element. A mean then divides by their sum.
  OptionalTensor weight = {};
};

/// `(input - target)^2`. In this loss, the next three and kl_div, one of `input` and `target` may broadcast
/// to the shape of the other. Shapes that would both have to grow, such as [N,1] and [N], are an error.
Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options = {});

using L1LossOptions = MseLossOptions;

/// `|input - target|`.
Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossOptions& options = {});

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::Mean;
  /// The error at which the loss turns from a parabola into a line.
  double beta = 1;
};

/// huber_loss with delta `beta`, divided by `beta`.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossOptions& options = {});

struct HuberLossOptions {
  Reduction reduction = Reduction::Mean;
  double delta = 1;
  /// One factor for each element. A mean still divides by the number of elements.
  OptionalTensor weight = {};
};

/// Half the squared error up to `delta`, and the tangent to that beyond.
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options = {});

struct BinaryCrossEntropyOptions {
  /// Factors that broadcast to the input. A mean still divides by the number of elements.
  OptionalTensor weight = {};
  Reduction reduction = Reduction::Mean;
};

/// `input` and `target` are probabilities of one shape. Each logarithm is at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

/// The first two are as in BinaryCrossEntropyOptions.
struct BinaryCrossEntropyWithLogitsOptions {
  OptionalTensor weight = {};
  Reduction reduction = Reduction::Mean;
  /// Factors for the positive class's term, which broadcast to the input.
  OptionalTensor pos_weight = {};
};

/// binary_cross_entropy of sigmoid, accurate for any finite logit.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options = {});

struct KlDivOptions {
  /// BatchMean, the sum divided by the input's first size, is the mathematical divergence of a batch.
  Reduction reduction = Reduction::Mean;
  /// Whether `target` holds log-probabilities too.
  bool log_target = false;
};

/// `target * (log(target) - input)`, where `input` holds log-probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

/// The reduction in LibTorch's positional forms: a Reduction, or the 0, 1 or 2 that stands for one there.
class ReductionArgument {
 public:
  ReductionArgument(Reduction reduction) : reduction_(reduction) {}
  ReductionArgument(int64_t number);
  operator Reduction() const { return reduction_; }

 private:
  Reduction reduction_;
};

/// LibTorch's positional forms. They are templates only so that a braced list always means the options.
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
