#include "tenon/nn/losses.h"

namespace tenon::nn {

Tensor MSELoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(mse_loss(input, target, {reduction}));
}

Tensor L1Loss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(l1_loss(input, target, {reduction}));
}

Tensor SmoothL1Loss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(smooth_l1_loss(input, target, *this));
}

Tensor HuberLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(huber_loss(input, target, {reduction, delta}));
}

Tensor KLDivLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(kl_div(input, target, *this));
}

NLLLoss::NLLLoss(const NllLossOptions& options)
    : WeightedLoss(options.weight, options.reduction), ignore_index(options.ignore_index) {}

Tensor NLLLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(nll_loss(input, target, {weight, ignore_index, reduction}));
}

CrossEntropyLoss::CrossEntropyLoss(const CrossEntropyOptions& options)
    : WeightedLoss(options.weight, options.reduction),
      ignore_index(options.ignore_index),
      label_smoothing(options.label_smoothing) {}

Tensor CrossEntropyLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(cross_entropy(input, target, {weight, ignore_index, reduction, label_smoothing}));
}

BCELoss::BCELoss(const BinaryCrossEntropyOptions& options)
    : WeightedLoss(options.weight, options.reduction) {}

Tensor BCELoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(binary_cross_entropy(input, target, {weight, reduction}));
}

BCEWithLogitsLoss::BCEWithLogitsLoss(const BinaryCrossEntropyWithLogitsOptions& options)
    : WeightedLoss(options.weight, options.reduction), pos_weight(options.pos_weight) {}

Tensor BCEWithLogitsLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(binary_cross_entropy_with_logits(input, target, {weight, reduction, pos_weight}));
}

}  // namespace tenon::nn
