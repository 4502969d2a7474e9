// The margin losses as modules; tenon/margin_losses.h describes the functions that they call.
#pragma once

#include "tenon/margin_losses.h"
#include "tenon/nn/losses.h"

namespace tenon::nn {

/// `max(0, margin - target * (input1 - input2))`, for targets of 1 and -1.
struct MarginRankingLoss : detail::Configured<MarginRankingLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input1, const Tensor& input2, const Tensor& target) const;
};

/// The distance `input` where the target is 1, and `max(0, margin - input)` where it is -1.
struct HingeEmbeddingLoss : detail::Configured<HingeEmbeddingLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// `1 - cosine` where the target is 1, and `max(0, cosine - margin)` where it is -1.
struct CosineEmbeddingLoss : detail::Configured<CosineEmbeddingLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input1, const Tensor& input2, const Tensor& target) const;
};

/// `log(1 + exp(-target * input))`, for targets of 1 and -1.
struct SoftMarginLoss : detail::Configured<SoftMarginLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// The hinge loss of each listed class against each class that is not listed.
struct MultiLabelMarginLoss : detail::Configured<MultilabelMarginLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// Asks the anchor to be closer to the positive than to the negative by the margin, in a p-norm.
struct TripletMarginLoss : detail::Configured<TripletMarginLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& anchor, const Tensor& positive, const Tensor& negative) const;
};

/// TripletMarginLoss with a distance of your own. A module that the distance calls is not a sub-module.
struct TripletMarginWithDistanceLoss : detail::Configured<TripletMarginWithDistanceLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& anchor, const Tensor& positive, const Tensor& negative) const;
};

/// The hinge loss of the target class against each other class.
struct MultiMarginLoss : WeightedLoss {
  int64_t p;
  double margin;

  MultiMarginLoss() : MultiMarginLoss(MultiMarginLossOptions()) {}
  explicit MultiMarginLoss(const MultiMarginLossOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// The binary cross entropy of the logits `input` [N,C], averaged over the classes.
struct MultiLabelSoftMarginLoss : WeightedLoss {
  MultiLabelSoftMarginLoss() : MultiLabelSoftMarginLoss(MultilabelSoftMarginLossOptions()) {}
  explicit MultiLabelSoftMarginLoss(const MultilabelSoftMarginLossOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

}  // namespace tenon::nn
