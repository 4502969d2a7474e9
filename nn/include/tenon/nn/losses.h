// The losses as modules; tenon/losses.h describes the functions that they call. Their weights are buffers, so
// they are moved and saved with a model that holds the loss.
#pragma once

#include "tenon/detail/configured.h"
#include "tenon/losses.h"

namespace tenon::nn {

/// The options of MSELoss and L1Loss.
struct ReductionOptions {
  Reduction reduction = Reduction::Mean;
};

/// The squared error `(input - target)^2`, averaged by default.
struct MSELoss : detail::Configured<ReductionOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// The absolute error `|input - target|`, averaged by default.
struct L1Loss : detail::Configured<ReductionOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// HuberLoss with delta `beta`, divided by `beta`.
struct SmoothL1Loss : detail::Configured<SmoothL1LossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

struct HuberOptions {
  Reduction reduction = Reduction::Mean;
  double delta = 1;
};

/// Computes `e^2 / 2` where the absolute error e is at most `delta`, and `delta * (e - delta / 2)` elsewhere.
struct HuberLoss : detail::Configured<HuberOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// `target * (log(target) - input)`, where `input` holds log-probabilities.
struct KLDivLoss : detail::Configured<KlDivOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// The common base of the losses that have a weight.
struct WeightedLoss : Module {
  Reduction reduction;
  Buffer weight;
  TENON_FIELDS(weight)

 protected:
  WeightedLoss(const Tensor& weight, Reduction reduction) : reduction(reduction), weight(weight) {}
};

/// The negative log-likelihood loss. `input` holds log-probabilities, [C] or [N,C,...], and `target` holds
/// class indices, [] or [N,...].
struct NLLLoss : WeightedLoss {
  int64_t ignore_index;

  NLLLoss() : NLLLoss(NllLossOptions()) {}
  explicit NLLLoss(const NllLossOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// The cross entropy of the logits `input`, [C] or [N,C,...]. `target` holds class indices, [] or [N,...], or
/// class probabilities in the shape of `input`.
struct CrossEntropyLoss : WeightedLoss {
  int64_t ignore_index;
  double label_smoothing;

  CrossEntropyLoss() : CrossEntropyLoss(CrossEntropyOptions()) {}
  explicit CrossEntropyLoss(const CrossEntropyOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// The binary cross entropy of `input` and `target`, which hold probabilities and have the same shape.
struct BCELoss : WeightedLoss {
  BCELoss() : BCELoss(BinaryCrossEntropyOptions()) {}
  explicit BCELoss(const BinaryCrossEntropyOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// BCELoss of the input's sigmoid, accurate for any finite logit.
struct BCEWithLogitsLoss : WeightedLoss {
  Buffer pos_weight;
  TENON_FIELDS(pos_weight)

  BCEWithLogitsLoss() : BCEWithLogitsLoss(BinaryCrossEntropyWithLogitsOptions()) {}
  explicit BCEWithLogitsLoss(const BinaryCrossEntropyWithLogitsOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

}  // namespace tenon::nn
