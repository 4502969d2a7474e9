// The losses over classes.

#include "loss_reduction.h"
#include "rules.h"

namespace tenon {
namespace {

int64_t class_dim(const Tensor& input) {
  TENON_CHECK(input.dim() > 0, "the input needs a dimension of classes");
  return input.dim() == 1 ? 0 : 1;
}

void check_class_weights(const Tensor& input, const Tensor& weight) {
  check_same_dtype("input", input, "weight", weight);
  check_sizes("weight", weight, input.size(class_dim(input)));
}

// Each target's loss and class weight, in the shape of `target`. Both are 0 where it is ignored.
op::TensorPair class_terms(const Tensor& log_probs, const Tensor& target, const Tensor& weight,
                           int64_t ignore_index) {
  const int64_t dim = class_dim(log_probs);
  const DimVector expected = reduced_sizes(log_probs.sizes(), dim, false);
  TENON_CHECK(target.sizes() == expected || (dim == 0 && target.sizes() == IntArrayRef{1}),
              "an input of shape {} takes class indices of shape {}, got {}", log_probs.sizes(), expected,
              target.sizes());
  TENON_CHECK(target.dtype() == kInt64 || target.dtype() == kUInt8, "class indices must be int64, got {}",
              target.dtype());
  if (log_probs.dim() == 2) return op::nll_terms(log_probs, target.to(kInt64), widen(weight), ignore_index);
  const Tensor rows = log_probs.movedim(dim, -1).reshape({target.numel(), log_probs.size(dim)});
  const auto [losses, weights] =
      op::nll_terms(rows, target.flatten().to(kInt64), widen(weight), ignore_index);
  return {losses.view(expected), weights.view(expected)};
}

// `values`, which are in the shape of the input, times each class's weight, summed over the classes.
Tensor weighted_class_sum(const Tensor& values, const Tensor& weight) {
  const Tensor classes_last = values.movedim(class_dim(values), -1);
  return (weight.defined() ? classes_last * weight : classes_last).sum(-1);
}

Tensor cross_entropy_of_indices(const Tensor& log_probs, const Tensor& target,
                                const CrossEntropyOptions& options) {
  auto [losses, weights] = class_terms(log_probs, target, options.weight, options.ignore_index);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    const Tensor ignored = (target.to(kInt64) == options.ignore_index).view_as(losses);
    const Tensor spread = weighted_class_sum(log_probs, options.weight).masked_fill(ignored, 0);
    losses = losses * (1 - smoothing) -
             spread * (smoothing / static_cast<double>(log_probs.size(class_dim(log_probs))));
  }
  return reduce_terms(losses, options.reduction, weights);
}

Tensor cross_entropy_of_probabilities(const Tensor& log_probs, Tensor target,
                                      const CrossEntropyOptions& options) {
  TENON_CHECK(target.is_floating_point(),
              "a target in the input's shape {} holds probabilities, and cannot be {}", target.sizes(),
              target.dtype());
  TENON_CHECK(options.ignore_index < 0, "ignore_index applies to class indices, not to probabilities");
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    target = target * (1 - smoothing) + smoothing / static_cast<double>(log_probs.size(class_dim(log_probs)));
  }
  return reduce_terms(-weighted_class_sum(log_probs * target, options.weight), options.reduction);
}

op::TensorPair nll_terms_reference(const Tensor& log_probs, const Tensor& target,
                                   const OptionalTensor& weight, int64_t ignore_index) {
  const Tensor ignored = target == ignore_index;
  const Tensor classes = target.masked_fill(ignored, 0);
  const Tensor weights =
      weight.defined() ? weight.detach().index_select(0, classes) : log_probs.new_ones(target.sizes());
  const Tensor losses = -log_probs.gather(1, classes.unsqueeze(1)).squeeze(1) * weights;
  return {losses.masked_fill(ignored, 0), weights.masked_fill(ignored, 0)};
}

}  // namespace

void declare_losses() {
  op::nll_terms.declare({
      .name = "tenon::nll_terms",
      .arguments = {"input", "target", "weight", "ignore_index"},
      .shape =
          [](const Tensor& input, const Tensor& target, const OptionalTensor& weight,
             int64_t /*ignore_index*/) {
            check_floating("input", input);
            TENON_CHECK(input.dim() == 2 && target.dtype() == kInt64,
                        "needs an input [N,C] and int64 targets, got {} and {}", input.sizes(),
                        target.dtype());
            check_sizes("target", target, input.size(0));
            check_class_weights(input, weight);
            const TensorSpec terms{.sizes = target.sizes(), .dtype = input.dtype()};
            return std::array{terms, terms};
          },
      .reference = nll_terms_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& /*input*/, const Tensor& target,
             const OptionalTensor& /*weight*/, int64_t ignore_index) {
            TENON_CHECK(!recorder.needs(2), "'weight' takes no gradient, so it must not require one");
            recorder.mark_non_differentiable(1);
            return [target = recorder.save(target), weights = recorder.save_output(1),
                    ignore_index](BackwardPass& pass) {
              if (pass.input_sizes(0)[1] == 0) return pass.set(0, pass.grad().new_zeros(pass.input_sizes(0)));
              const Tensor ignored = pass[target] == ignore_index;
              const Tensor classes = pass[target].masked_fill(ignored, 0);
              const Tensor terms = (-pass.grad() * pass[weights]).masked_fill(ignored, 0);
              pass.set(0, terms.new_zeros(pass.input_sizes(0))
                              .scatter_add(1, classes.unsqueeze(1), terms.unsqueeze(1)));
            };
          },
  });
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  return named("nll_loss", [&] {
    check_class_weights(input, options.weight);
    const auto [losses, weights] = class_terms(widen(input), target, options.weight, options.ignore_index);
    return reduce_terms(losses, options.reduction, weights).to(input.dtype());
  });
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options) {
  return named("cross_entropy", [&] {
    check_floating("input", input);
    check_sizes("weight", options.weight, input.size(class_dim(input)));
    TENON_CHECK(options.label_smoothing >= 0 && options.label_smoothing <= 1,
                "label_smoothing must be from 0 to 1, got {}", options.label_smoothing);
    const Tensor log_probs = widen(input).log_softmax(class_dim(input));
    if (target.sizes() != input.sizes()) {
      check_same_dtype("input", input, "weight", options.weight);
      return cross_entropy_of_indices(log_probs, target, options).to(input.dtype());
    }
    const Dtype dtype =
        promote_types(result_type(input, target), options.weight.defined() ? options.weight.dtype() : kBool);
    return cross_entropy_of_probabilities(log_probs, target, options).to(dtype);
  });
}

}  // namespace tenon
