// The losses as modules. Their weights are buffers, so they move and are saved with a model that holds them.
#pragma once

#include "tenon/detail/configured.h"
#include "tenon/losses.h"

namespace tenon::nn {

/// For MSELoss and L1Loss.
struct ReductionOptions {
  Reduction reduction = Reduction::Mean;
};

/// `(input - target)^2`.
struct MSELoss : detail::Configured<ReductionOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// `|input - target|`.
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

/// Half the squared error up to `delta`, and the tangent to that beyond.
struct HuberLoss : detail::Configured<HuberOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// `target * (log(target) - input)`, where `input` holds log-probabilities.
struct KLDivLoss : detail::Configured<KlDivOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// What the losses with a weight share.
struct WeightedLoss : Module {
  Reduction reduction;
  Buffer weight;
  TENON_FIELDS(weight)

 protected:
  WeightedLoss(const Tensor& weight, Reduction reduction) : reduction(reduction), weight(weight) {}
};

/// Of log-probabilities, [C] or [N,C,...], and class indices.
struct NLLLoss : WeightedLoss {
  int64_t ignore_index;

  NLLLoss() : NLLLoss(NllLossOptions()) {}
  explicit NLLLoss(const NllLossOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// Of logits, [C] or [N,C,...], and class indices or probabilities.
struct CrossEntropyLoss : WeightedLoss {
  int64_t ignore_index;
  double label_smoothing;

  CrossEntropyLoss() : CrossEntropyLoss(CrossEntropyOptions()) {}
  explicit CrossEntropyLoss(const CrossEntropyOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// The binary cross entropy of two tensors of probabilities with one shape.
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
