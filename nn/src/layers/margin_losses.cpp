#include "tenon/nn/margin_losses.h"

namespace tenon::nn {

Tensor MarginRankingLoss::operator()(const Tensor& input1, const Tensor& input2, const Tensor& target) const {
  return reported(margin_ranking_loss(input1, input2, target, *this));
}

Tensor HingeEmbeddingLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(hinge_embedding_loss(input, target, *this));
}

Tensor CosineEmbeddingLoss::operator()(const Tensor& input1, const Tensor& input2,
                                       const Tensor& target) const {
  return reported(cosine_embedding_loss(input1, input2, target, *this));
}

Tensor SoftMarginLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(soft_margin_loss(input, target, *this));
}

Tensor MultiLabelMarginLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(multilabel_margin_loss(input, target, *this));
}

Tensor TripletMarginLoss::operator()(const Tensor& anchor, const Tensor& positive,
                                     const Tensor& negative) const {
  return reported(triplet_margin_loss(anchor, positive, negative, *this));
}

Tensor TripletMarginWithDistanceLoss::operator()(const Tensor& anchor, const Tensor& positive,
                                                 const Tensor& negative) const {
  return reported(triplet_margin_with_distance_loss(anchor, positive, negative, *this));
}

MultiMarginLoss::MultiMarginLoss(const MultiMarginLossOptions& options)
    : WeightedLoss(options.weight, options.reduction), p(options.p), margin(options.margin) {}

Tensor MultiMarginLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(multi_margin_loss(input, target, {p, margin, weight, reduction}));
}

MultiLabelSoftMarginLoss::MultiLabelSoftMarginLoss(const MultilabelSoftMarginLossOptions& options)
    : WeightedLoss(options.weight, options.reduction) {}

Tensor MultiLabelSoftMarginLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(multilabel_soft_margin_loss(input, target, {weight, reduction}));
}

}  // namespace tenon::nn
