#include "tenon/margin_losses.h"

#include <cmath>

#include "composed_loss.h"
#include "loss_reduction.h"
#include "ops/pointwise/ops.h"
#include "ops/support/rules.h"
#include "ops/transforms/batching.h"

namespace tenon {
namespace {

// Labels of 0 and 1 are a common mistake, which would otherwise train on a meaningless loss.
Tensor is_similar_pair(const Tensor& target) {
  TENON_CHECK(target.dtype() != kBool && holds_everywhere(target.detach().abs() == 1),
              "every target must be 1 or -1; map labels of 0 and 1 with 2 * labels - 1");
  return target == 1;
}

void check_class_scores(const Tensor& input, const Tensor& target) {
  check_floating("input", input);
  TENON_CHECK(input.dim() <= 2 && length_of(input, -1) > 0,
              "the input must be [N,C] or [C], with at least one class, got shape {}", input.sizes());
  TENON_CHECK(target.dtype() == kInt64, "class indices must be int64, got {}", target.dtype());
}

// The length of the longest list of classes, or the most that it could be where values cannot be read.
int64_t longest_list(const Tensor& is_listed) {
  if (is_listed.numel() == 0 || !is_listed.is_cpu()) return is_listed.size(1);
  return detail::all_examples(is_listed.sum(1)).max().item<int64_t>();
}

Tensor triplet_terms(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                     const TripletMarginWithDistanceLossOptions& options) {
  TENON_CHECK(options.margin > 0, "the margin must be positive, got {}", options.margin);
  TENON_CHECK(anchor.dim() == positive.dim() && anchor.dim() == negative.dim(),
              "the anchor, the positive and the negative must have the same number of dimensions, got shapes "
              "{}, {} and {}",
              anchor.sizes(), positive.sizes(), negative.sizes());
  const Tensor near = options.distance_function(anchor, positive);
  Tensor far = options.distance_function(anchor, negative);
  if (options.swap) far = minimum(far, options.distance_function(positive, negative));
  return (near + options.margin - far).clamp_min(0);
}

}  // namespace

Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           const MarginRankingLossOptions& options) {
  return composed_loss("margin_ranking_loss", {input1, input2, target}, options.reduction, [&](Dtype dtype) {
    TENON_CHECK(input1.dim() == input2.dim() && input1.dim() == target.dim(),
                "the inputs and the target must have the same number of dimensions, got shapes {}, {} and {}",
                input1.sizes(), input2.sizes(), target.sizes());
    check_floating("input1", input1);
    check_floating("input2", input2);
    TENON_CHECK(target.dtype() != kBool, "this loss is not defined for a target of bools");
    const Tensor shortfall = input2.to(dtype) - input1.to(dtype);
    check_pairs_up(shortfall, target);
    const Tensor signed_shortfall = shortfall * target.to(dtype);
    return (options.margin == 0 ? signed_shortfall : signed_shortfall + options.margin).clamp_min(0);
  });
}

Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                            const HingeEmbeddingLossOptions& options) {
  return composed_loss("hinge_embedding_loss", {input}, options.reduction, [&](Dtype dtype) {
    check_floating("input", input);
    check_pairs_up(input, target);
    const Tensor x = input.to(dtype);
    return where(is_similar_pair(target), x, (options.margin - x).clamp_min(0));
  });
}

Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             const CosineEmbeddingLossOptions& options) {
  return composed_loss("cosine_embedding_loss", {input1, input2}, options.reduction, [&](Dtype dtype) {
    TENON_CHECK(target.dim() <= 1 && input1.dim() == target.dim() + 1 && input2.dim() == input1.dim(),
                "needs inputs [N,D] with a target [N], or inputs [D] with a target [], got {}, {} and {}",
                input1.sizes(), input2.sizes(), target.sizes());
    const Tensor a = input1.to(dtype);
    const Tensor b = input2.to(dtype);
    // PyTorch's floor is a float32, also beside float64.
    const auto length = [](const Tensor& x) { return (x.square().sum(-1) + 1e-12F).sqrt(); };
    const Tensor cosine = (a * b).sum(-1) / (length(a) * length(b));
    return where(is_similar_pair(target), 1 - cosine, (cosine - options.margin).clamp_min(0));
  });
}

Tensor soft_margin_loss(const Tensor& input, const Tensor& target, const SoftMarginLossOptions& options) {
  return composed_loss("soft_margin_loss", {input}, options.reduction, [&](Dtype dtype) {
    check_floating("input", input);
    TENON_CHECK(detail::broadcasts_to(target.sizes(), input.sizes()),
                "a target of shape {} does not broadcast to the input's shape {}", target.sizes(),
                input.sizes());
    return -log_sigmoid(input.to(dtype) * target.to(dtype));
  });
}

Tensor multi_margin_loss(const Tensor& input, const Tensor& target, const MultiMarginLossOptions& options) {
  return composed_loss("multi_margin_loss", {input}, options.reduction, [&](Dtype dtype) {
    TENON_CHECK(options.p == 1 || options.p == 2, "p must be 1 or 2, got {}", options.p);
    check_class_scores(input, target);
    const int64_t classes = length_of(input, -1);
    const Tensor x = atleast_2d(input).to(dtype);
    TENON_CHECK(target.dim() <= 1 && target.numel() == x.size(0),
                "an input of shape {} takes {} class indices, got shape {}", input.sizes(), x.size(0),
                target.sizes());
    check_floating("weight", options.weight);
    check_sizes("weight", options.weight, classes);
    const Tensor own = target.reshape({x.size(0), 1});
    const Tensor excess = (x - (x.gather(1, own) - options.margin)).scatter_(1, own, 0).relu();
    Tensor losses = (options.p == 2 ? excess.square() : excess).mean(1);
    if (options.weight.defined()) losses = losses * options.weight.to(dtype).index_select(0, own.squeeze(1));
    return losses.view(target.sizes());
  });
}

Tensor multilabel_margin_loss(const Tensor& input, const Tensor& target,
                              const MultilabelMarginLossOptions& options) {
  return composed_loss("multilabel_margin_loss", {input}, options.reduction, [&](Dtype dtype) {
    check_class_scores(input, target);
    check_sizes("target", atleast_1d(target), sizes_or_one(input));
    const int64_t classes = length_of(input, -1);
    TENON_CHECK(holds_everywhere(target.clamp(-1, classes - 1) == target),
                "a target is out of range: each must be from -1 to {}", classes - 1);
    const Tensor x = atleast_2d(input).to(dtype);
    const Tensor all_listed = (atleast_2d(target) < 0).cumsum(1) == 0;
    // Only the columns that some list reaches take part, which keeps the pairs [N, longest, C] small.
    const Tensor is_listed = all_listed.narrow(1, 0, longest_list(all_listed));
    const Tensor listed = atleast_2d(target).narrow(1, 0, is_listed.size(1)).clamp_min(0);
    const Tensor is_own = x.new_zeros(x.sizes()).scatter_add(1, listed, is_listed.to(dtype)) > 0;
    // A pair that does not count gets an excess of minus infinity.
    const Tensor bars = (x.gather(1, listed) - 1).masked_fill(is_listed.logical_not(), INFINITY);
    const Tensor excess = (x.masked_fill(is_own, -INFINITY).unsqueeze(1) - bars.unsqueeze(2)).relu();
    const Tensor losses = excess.sum({1, 2}) / classes;
    return input.dim() == 2 ? losses : losses.squeeze(0);
  });
}

Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                   const MultilabelSoftMarginLossOptions& options) {
  const Tensor& weight = options.weight.defined() ? options.weight : input;
  return composed_loss(
      "multilabel_soft_margin_loss", {input, target, weight}, options.reduction, [&](Dtype dtype) {
        check_floating("input", input);
        TENON_CHECK(input.dim() > 0, "the input needs a dimension of classes, got a 0-dimensional tensor");
        TENON_CHECK(target.dtype() != kBool, "this loss is not defined for a target of bools");
        TENON_CHECK(detail::broadcasts_to(target.sizes(), input.sizes()) &&
                        detail::broadcasts_to(weight.sizes(), input.sizes()),
                    "the target and the weight must broadcast to the input's shape {}, got {} and {}",
                    input.sizes(), target.sizes(), weight.sizes());
        const Tensor terms = op::logistic_loss(input.to(dtype), target.to(dtype).expand_as(input));
        return (options.weight.defined() ? terms * weight.to(dtype) : terms).mean(-1);
      });
}

Tensor triplet_margin_with_distance_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                                         const TripletMarginWithDistanceLossOptions& options) {
  return named("triplet_margin_with_distance_loss", [&] {
    if (!options.distance_function) {
      return triplet_margin_loss(
          anchor, positive, negative,
          {.margin = options.margin, .swap = options.swap, .reduction = options.reduction});
    }
    // The distance may be a model, so it sees the tensors and autocast as the caller left them.
    return reduce_terms(triplet_terms(anchor, positive, negative, options), options.reduction);
  });
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginLossOptions& options) {
  return composed_loss("triplet_margin_loss", {anchor, positive, negative}, options.reduction,
                       [&](Dtype dtype) {
                         check_floating("anchor", anchor);
                         check_floating("positive", positive);
                         check_floating("negative", negative);
                         const auto distance = [&](const Tensor& a, const Tensor& b) {
                           return pairwise_distance(a, b, options.p, options.eps);
                         };
                         return triplet_terms(anchor.to(dtype), positive.to(dtype), negative.to(dtype),
                                              {distance, options.margin, options.swap});
                       });
}

}  // namespace tenon
