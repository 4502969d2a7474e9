// The losses as modules. Their weights are buffers, so they move and are saved with a model that holds them.
#pragma once

#include "tenon/detail/configured.h"
#include "tenon/losses.h"

namespace tenon::nn {

struct ReductionOptions {
  Reduction reduction = Reduction::Mean;
};

struct MSELoss : detail::Configured<ReductionOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

struct L1Loss : detail::Configured<ReductionOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

struct SmoothL1Loss : detail::Configured<SmoothL1LossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

struct HuberOptions {
  Reduction reduction = Reduction::Mean;
  double delta = 1;
};

struct HuberLoss : detail::Configured<HuberOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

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

struct NLLLoss : WeightedLoss {
  int64_t ignore_index;

  NLLLoss() : NLLLoss(NllLossOptions()) {}
  explicit NLLLoss(const NllLossOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

struct CrossEntropyLoss : WeightedLoss {
  int64_t ignore_index;
  double label_smoothing;

  CrossEntropyLoss() : CrossEntropyLoss(CrossEntropyOptions()) {}
  explicit CrossEntropyLoss(const CrossEntropyOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

struct BCELoss : WeightedLoss {
  BCELoss() : BCELoss(BinaryCrossEntropyOptions()) {}
  explicit BCELoss(const BinaryCrossEntropyOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

struct BCEWithLogitsLoss : WeightedLoss {
  Buffer pos_weight;
  TENON_FIELDS(pos_weight)

  BCEWithLogitsLoss() : BCEWithLogitsLoss(BinaryCrossEntropyWithLogitsOptions()) {}
  explicit BCEWithLogitsLoss(const BinaryCrossEntropyWithLogitsOptions& options);
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

}  // namespace tenon::nn
