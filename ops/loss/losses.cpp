// The losses over classes.

#include "autograd/src/call/autocasting.h"
#include "loss_reduction.h"
#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

int64_t class_dim(const Tensor& input) {
  TENON_CHECK(input.dim() > 0, "the input needs a dimension of classes, got a 0-dimensional tensor");
  return input.dim() == 1 ? 0 : 1;
}

void check_class_weights(const Tensor& input, const Tensor& weight) {
  check_same_dtype("input", input, "weight", weight);
  check_sizes("weight", weight, input.size(class_dim(input)));
}

void check_rows(const Tensor& input, const Tensor& target, const Tensor& weight) {
  check_floating("input", input);
  TENON_CHECK(input.dim() == 2 && target.dtype() == kInt64,
              "needs an input [N,C] and int64 targets, got {} and {}", input.sizes(), target.dtype());
  check_sizes("target", target, input.size(0));
  check_class_weights(input, weight);
}

// Calls `loss_of(rows [N,C], int64 targets [N])`, and gives an unreduced loss the shape of the targets.
template <class Loss>
Tensor by_rows(const Tensor& input, const Tensor& target, Reduction reduction, const Loss& loss_of) {
  const int64_t dim = class_dim(input);
  const DimVector expected = reduced_sizes(input.sizes(), dim, false);
  TENON_CHECK(target.sizes() == expected || (dim == 0 && target.sizes() == IntArrayRef{1}),
              "an input of shape {} takes class indices of shape {}, got {}", input.sizes(), expected,
              target.sizes());
  TENON_CHECK(target.dtype() == kInt64 || target.dtype() == kUInt8, "class indices must be int64, got {}",
              target.dtype());
  if (input.dim() == 2) return loss_of(input, target.to(kInt64));
  const Tensor loss =
      loss_of(input.movedim(dim, -1).reshape({target.numel(), input.size(dim)}), target.flatten().to(kInt64));
  return reduction == Reduction::None ? loss.view(expected) : loss;
}

// `values`, which are in the shape of the input, times each class's weight, summed over the classes.
Tensor weighted_class_sum(const Tensor& values, const Tensor& weight) {
  const Tensor classes_last = values.movedim(class_dim(values), -1);
  return (weight.defined() ? classes_last * weight : classes_last).sum(-1);
}

Tensor cross_entropy_of_probabilities(const Tensor& log_probs, Tensor target,
                                      const CrossEntropyOptions& options) {
  TENON_CHECK(target.is_floating_point(),
              "a target with the input's shape {} holds class probabilities, so its dtype must be floating "
              "point and cannot be {}",
              target.sizes(), target.dtype());
  TENON_CHECK(
      options.ignore_index < 0,
      "ignore_index applies to class indices, but the target holds probabilities; got ignore_index = {}",
      options.ignore_index);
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
      weight.defined() ? weight.index_select(0, classes) : log_probs.new_ones(target.sizes());
  const Tensor losses = -log_probs.gather(1, classes.unsqueeze(1)).squeeze(1) * weights;
  return {losses.masked_fill(ignored, 0), weights.masked_fill(ignored, 0)};
}

std::array<TensorSpec, 3> cross_entropy_shape(const Tensor& input, const Tensor& target,
                                              const OptionalTensor& weight, int64_t /*ignore_index*/,
                                              Reduction reduction, double /*smoothing*/) {
  check_rows(input, target, weight);
  TENON_CHECK(reduction != Reduction::BatchMean, "the reduction must be None, Mean or Sum, got BatchMean");
  const Dtype dtype = detail::widened(input.dtype());
  return {TensorSpec{.sizes = reduction == Reduction::None ? target.sizes() : IntArrayRef(), .dtype = dtype},
          TensorSpec{.sizes = {input.size(0), 2}, .dtype = dtype}, TensorSpec{.dtype = dtype}};
}

op::TensorTriple cross_entropy_reference(const Tensor& input, const Tensor& target,
                                         const OptionalTensor& weight, int64_t ignore_index,
                                         Reduction reduction, double smoothing) {
  const Tensor logits = widen(input);
  const Tensor log_probs = logits.log_softmax(1);
  auto [losses, weights] = op::nll_terms(log_probs, target, widen(weight), ignore_index);
  if (smoothing > 0) {
    const Tensor spread = weighted_class_sum(log_probs, weight).masked_fill(target == ignore_index, 0);
    losses = losses * (1 - smoothing) - spread * (smoothing / static_cast<double>(input.size(1)));
  }
  const Tensor statistics = input.size(1) == 0 ? logits.new_zeros({input.size(0), 2})
                                               : stack({logits.amax(1), -log_probs.amax(1)}, 1).detach();
  return {reduce_terms(losses, reduction, weights), statistics, weights.sum()};
}

TensorSpec cross_entropy_backward_shape(const Tensor& grad, const Tensor& input, const Tensor& target,
                                        const OptionalTensor& weight, const Tensor& statistics,
                                        const Tensor& total_weight, int64_t ignore_index, Reduction reduction,
                                        double smoothing) {
  const auto forward = cross_entropy_shape(input, target, weight, ignore_index, reduction, smoothing);
  check_sizes("grad", grad, forward[0].sizes);
  check_sizes("statistics", statistics, forward[1].sizes);
  check_sizes("total_weight", total_weight, forward[2].sizes);
  return {.sizes = input.sizes(), .dtype = input.dtype()};
}

// It finds the softmax again from the logits, so that second derivatives reach them.
Tensor cross_entropy_backward_reference(const Tensor& grad, const Tensor& input, const Tensor& target,
                                        const OptionalTensor& weight, const Tensor& /*statistics*/,
                                        const Tensor& total_weight, int64_t ignore_index, Reduction reduction,
                                        double smoothing) {
  if (input.numel() == 0) return zeros_like(input);
  const Tensor ignored = (target == ignore_index).unsqueeze(1);
  const Tensor classes = target.unsqueeze(1).masked_fill(ignored, 0);
  const Tensor logits = widen(input);
  const Tensor class_weights = weight.defined() ? widen(weight) : logits.new_ones(input.size(1));
  Tensor factors = widen(grad).reshape({-1, 1}).expand_as(ignored);
  if (reduction == Reduction::Mean)
    factors = factors / total_weight.expand_as(ignored).masked_fill(ignored, 1);
  factors = factors.masked_fill(ignored, 0);
  // The loss is minus the sum of these two kinds of share, each times its class's log-probability.
  const Tensor own = factors * (1 - smoothing) * class_weights.expand_as(input).gather(1, classes);
  Tensor gradient;
  if (smoothing > 0) {
    const Tensor spread = factors * (smoothing / static_cast<double>(input.size(1))) * class_weights;
    gradient = logits.softmax(1) * (own + spread.sum(1, true)) - spread;
  } else {
    gradient = logits.softmax(1) * own;
  }
  return gradient.scatter_add_(1, classes, -own).to(input.dtype());
}

}  // namespace

void declare_losses() {
  op::cross_entropy.declare({
      .name = "tenon::cross_entropy",
      .arguments = {"input", "target", "weight", "ignore_index", "reduction", "label_smoothing"},
      .shape = cross_entropy_shape,
      .reference = cross_entropy_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Tensor& target, const OptionalTensor& weight,
             int64_t ignore_index, Reduction reduction, double smoothing) {
            TENON_CHECK(!recorder.needs(2),
                        "no gradient is computed for 'weight', so detach that tensor first");
            recorder.mark_non_differentiable(1);
            recorder.mark_non_differentiable(2);
            return [=, x = recorder.save(input), classes = recorder.save(target), w = recorder.save(weight),
                    statistics = recorder.save_output(1),
                    total_weight = recorder.save_output(2)](BackwardPass& pass) {
              pass.set(0, op::cross_entropy_backward(pass.grad(), pass[x], pass[classes], pass[w],
                                                     pass[statistics], pass[total_weight], ignore_index,
                                                     reduction, smoothing));
            };
          },
  });
  declare_through_reference(op::cross_entropy_backward, "tenon::cross_entropy_backward",
                            {"grad", "input", "target", "weight", "statistics", "total_weight",
                             "ignore_index", "reduction", "label_smoothing"},
                            cross_entropy_backward_shape, cross_entropy_backward_reference);
  op::nll_terms.declare({
      .name = "tenon::nll_terms",
      .arguments = {"input", "target", "weight", "ignore_index"},
      .shape =
          [](const Tensor& input, const Tensor& target, const OptionalTensor& weight,
             int64_t /*ignore_index*/) {
            check_rows(input, target, weight);
            const TensorSpec terms{.sizes = target.sizes(), .dtype = input.dtype()};
            return std::array{terms, terms};
          },
      .reference = nll_terms_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& /*input*/, const Tensor& target,
             const OptionalTensor& /*weight*/, int64_t ignore_index) {
            TENON_CHECK(!recorder.needs(2),
                        "no gradient is computed for 'weight', so detach that tensor first");
            recorder.mark_non_differentiable(1);
            return [target = recorder.save(target), weights = recorder.save_output(1),
                    ignore_index](BackwardPass& pass) {
              if (pass.input_sizes(0)[1] == 0) return pass.set(0, pass.grad().new_zeros(pass.input_sizes(0)));
              const Tensor ignored = pass[target] == ignore_index;
              const Tensor classes = pass[target].masked_fill(ignored, 0);
              const Tensor terms =
                  (-pass.without_curvature(pass.grad()) * pass[weights]).masked_fill(ignored, 0);
              pass.set(
                  0,
                  terms.new_zeros(pass.input_sizes(0)).scatter_(1, classes.unsqueeze(1), terms.unsqueeze(1)));
            };
          },
  });
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  if (const detail::AutocastAs cast(AutocastClass::Float32); cast)
    return nll_loss(cast(input), target, {cast(options.weight), options.ignore_index, options.reduction});
  return named("nll_loss", [&] {
    check_class_weights(input, options.weight);
    return by_rows(input, target, options.reduction, [&](const Tensor& rows, const Tensor& classes) {
      // Unweighted terms are exact in any dtype.
      const Tensor source = options.weight.defined() ? widen(rows) : rows;
      const auto [losses, weights] =
          op::nll_terms(source, classes, widen(options.weight), options.ignore_index);
      return reduce_terms(widen(losses), options.reduction, widen(weights)).to(input.dtype());
    });
  });
}

ReductionArgument::ReductionArgument(int64_t number) : reduction_(static_cast<Reduction>(number)) {
  TENON_CHECK(number >= 0 && number <= 2, "a loss's reduction must be 0 (None), 1 (Mean) or 2 (Sum), got {}",
              number);
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options) {
  // Over plain class indices the operator gives float32 from 16-bit logits, which spares a copy of them.
  const detail::AutocastAs cast(AutocastClass::Float32);
  if (cast && (options.weight.defined() || (target.defined() && target.is_floating_point()))) {
    return cross_entropy(
        cast(input), cast(target),
        {cast(options.weight), options.ignore_index, options.reduction, options.label_smoothing});
  }
  return named("cross_entropy", [&] {
    check_floating("input", input);
    check_sizes("weight", options.weight, input.size(class_dim(input)));
    TENON_CHECK(options.label_smoothing >= 0 && options.label_smoothing <= 1,
                "label_smoothing must be from 0 to 1, got {}", options.label_smoothing);
    if (target.sizes() != input.sizes()) {
      return by_rows(input, target, options.reduction, [&](const Tensor& rows, const Tensor& classes) {
        return std::get<0>(op::cross_entropy(rows, classes, options.weight, options.ignore_index,
                                             options.reduction, options.label_smoothing))
            .to(cast.converts(input) ? kFloat32 : input.dtype());
      });
    }
    const Tensor log_probs = widen(input).log_softmax(class_dim(input));
    const Dtype dtype =
        promote_types(result_type(input, target), options.weight.defined() ? options.weight.dtype() : kBool);
    return cross_entropy_of_probabilities(log_probs, target, options).to(dtype);
  });
}

}  // namespace tenon
