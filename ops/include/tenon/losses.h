#pragma once

#include <cstdint>

#include "tenon/tensor.h"

namespace tenon {

/// What a loss makes of its terms. As in PyTorch, only the Kullback-Leibler divergence knows BatchMean.
enum class Reduction : uint8_t { None, Mean, Sum, BatchMean };

struct NllLossOptions {
  /// One factor for each class. A mean then divides by the sum of the targets' factors.
  OptionalTensor weight = {};
  /// Targets with this value count for nothing.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
};

/// `input` holds log-probabilities, [C] or [N,C,...], and `target` class indices, [] or [N,...].
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

struct CrossEntropyOptions {
  OptionalTensor weight = {};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// nll_loss of log_softmax. `target` may also hold probabilities, in the shape of `input`.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

struct MseLossOptions {
  Reduction reduction = Reduction::Mean;
  /// One factor for each element. A mean then divides by their sum.
  OptionalTensor weight = {};
};

Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options = {});

}  // namespace tenon
