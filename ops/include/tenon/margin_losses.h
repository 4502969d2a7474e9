// The losses that ask one score or distance to beat another by a margin, and their smooth relatives. Where
// two operands may broadcast, it is an error if both would have to, as with [N,1] and [N].
#pragma once

#include <functional>

#include "tenon/losses.h"

namespace tenon {

struct MarginRankingLossOptions {
  double margin = 0;
  Reduction reduction = Reduction::Mean;
};

/// Computes `max(0, margin - target * (input1 - input2))`, and reduces it. A target of 1 says that `input1`
/// should rank higher, and -1 that `input2` should. All three have the same number of dimensions.
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           const MarginRankingLossOptions& options = {});

struct HingeEmbeddingLossOptions {
  double margin = 1;
  Reduction reduction = Reduction::Mean;
};

/// Takes the distance `input` where `target` is 1 and `max(0, margin - input)` where it is -1, and reduces
/// the result. Any other target is an error.
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                            const HingeEmbeddingLossOptions& options = {});

using CosineEmbeddingLossOptions = MarginRankingLossOptions;

/// Takes the cosine of each pair of rows of `input1` and `input2`, [N,D] or [D]. The loss is `1 - cosine`
/// where `target`, [N] or [], is 1, and `max(0, cosine - margin)` where it is -1. Any other target is an
/// error.
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             const CosineEmbeddingLossOptions& options = {});

struct SoftMarginLossOptions {
  Reduction reduction = Reduction::Mean;
};

/// Computes `log(1 + exp(-target * input))`, in a form that does not overflow, and reduces it.
Tensor soft_margin_loss(const Tensor& input, const Tensor& target, const SoftMarginLossOptions& options = {});

struct MultiMarginLossOptions {
  /// The power of each term: 1 or 2.
  int64_t p = 1;
  double margin = 1;
  /// One weight for each class, [C]. A mean still divides by the number of samples.
  OptionalTensor weight = {};
  Reduction reduction = Reduction::Mean;
};

/// For each row x of `input`, [N,C] or [C], with the class y in `target`, [N] or [], sums
/// `max(0, margin - x[y] + x[i])^p / C` over the other classes i. Then reduces the rows' losses.
Tensor multi_margin_loss(const Tensor& input, const Tensor& target,
                         const MultiMarginLossOptions& options = {});

using MultilabelMarginLossOptions = SoftMarginLossOptions;

/// Like multi_margin_loss with a margin of 1, for rows that have several classes. `target` is int64 in the
/// shape of `input`. Each of its rows lists classes, and the list ends at the first -1.
Tensor multilabel_margin_loss(const Tensor& input, const Tensor& target,
                              const MultilabelMarginLossOptions& options = {});

using MultilabelSoftMarginLossOptions = BinaryCrossEntropyOptions;

/// Averages the binary cross entropy of the logits `input` over the last dimension, and reduces the result.
Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                   const MultilabelSoftMarginLossOptions& options = {});

struct TripletMarginWithDistanceLossOptions {
  /// If empty, the distance is pairwise_distance with its defaults.
  std::function<Tensor(const Tensor&, const Tensor&)> distance_function = {};
  /// Must be positive.
  double margin = 1;
  /// If true, the negative's distance is the smaller of its distances to the anchor and to the positive.
  bool swap = false;
  Reduction reduction = Reduction::Mean;
};

/// Computes `max(0, margin + distance(anchor, positive) - distance(anchor, negative))`, and reduces it.
Tensor triplet_margin_with_distance_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                                         const TripletMarginWithDistanceLossOptions& options = {});

/// `p` and `eps` go to pairwise_distance. The others are as in TripletMarginWithDistanceLossOptions.
struct TripletMarginLossOptions {
  double margin = 1;
  double p = 2;
  double eps = 1e-6;
  bool swap = false;
  Reduction reduction = Reduction::Mean;
};

/// Computes triplet_margin_with_distance_loss with the p-norm along the last dimension as the distance.
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginLossOptions& options = {});

/// LibTorch's positional overloads. They are templates only so that a braced list always selects the overload
/// that takes an options struct.
template <std::convertible_to<double> Number>
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target, Number margin,
                           ReductionArgument reduction = Reduction::Mean) {
  return margin_ranking_loss(input1, input2, target, {static_cast<double>(margin), reduction});
}
template <std::convertible_to<double> Number>
Tensor hinge_embedding_loss(const Tensor& self, const Tensor& target, Number margin,
                            ReductionArgument reduction = Reduction::Mean) {
  return hinge_embedding_loss(self, target, {static_cast<double>(margin), reduction});
}
template <std::convertible_to<double> Number>
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target, Number margin,
                             ReductionArgument reduction = Reduction::Mean) {
  return cosine_embedding_loss(input1, input2, target, {static_cast<double>(margin), reduction});
}
template <class = void>
Tensor soft_margin_loss(const Tensor& self, const Tensor& target, ReductionArgument reduction) {
  return soft_margin_loss(self, target, SoftMarginLossOptions{reduction});
}
template <std::convertible_to<Scalar> Number>
Tensor multi_margin_loss(const Tensor& self, const Tensor& target, Number p, const Scalar& margin = 1,
                         const OptionalTensor& weight = {}, ReductionArgument reduction = Reduction::Mean) {
  return multi_margin_loss(self, target, {Scalar(p).toLong(), margin.toDouble(), weight, reduction});
}
template <class = void>
Tensor multilabel_margin_loss(const Tensor& self, const Tensor& target, ReductionArgument reduction) {
  return multilabel_margin_loss(self, target, MultilabelMarginLossOptions{reduction});
}
template <std::convertible_to<double> Number>
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           Number margin, double p = 2, double eps = 1e-6, bool swap = false,
                           ReductionArgument reduction = Reduction::Mean) {
  return triplet_margin_loss(anchor, positive, negative,
                             {static_cast<double>(margin), p, eps, swap, reduction});
}

}  // namespace tenon
