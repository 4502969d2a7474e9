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

/// `(input - target)^2`. This and the next three broadcast `input` and `target`.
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

}  // namespace tenon
