// A cross entropy that makes its own logits, a chunk of rows at a time.
//
// The gradient of a summed loss is known up to one factor as soon as a chunk's logits are, so it is computed
// right then, and no product runs twice. Where that does not hold, the backward pass recomputes each chunk.

#include "projected_cross_entropy.h"

#include <algorithm>
#include <cmath>

#include "ops.h"
#include "ops/support/layer_rules.h"
#include "ops/transforms/calls.h"
#include "tenon/function.h"
#include "tenon/saved_tensors.h"

namespace tenon {
namespace {

using autograd::AutogradContext;
using autograd::variable_list;
using detail::Projection;

// Each chunk reads the whole weight, so it must not be too short.
int64_t rows_per_chunk(int64_t rows, int64_t classes) {
  constexpr int64_t kMostLogits = 1 << 23;
  const int64_t most =
      std::clamp<int64_t>(std::min(kMostLogits / std::max<int64_t>(classes, 1), rows / 4), 64, 256);
  return std::max<int64_t>(detail::ceil_div(rows, std::max<int64_t>(detail::ceil_div(rows, most), 1)), 1);
}

Tensor loss_of(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  const Tensor weight = options.weight.defined() ? options.weight.to(logits.dtype()) : Tensor();
  return std::get<0>(op::cross_entropy(
      logits, target, weight, options.ignore_index,
      options.reduction == Reduction::None ? Reduction::None : Reduction::Sum, options.label_smoothing));
}

struct SummedLoss : autograd::Function<SummedLoss> {
  static Tensor forward(AutogradContext* context, const variable_list& inputs, const Projection& projection,
                        const Tensor& target, const CrossEntropyOptions& options) {
    const AutoGradMode recording(true);
    // The rows, the weight and the bias, as leaves of a graph of their own.
    variable_list leaves(3);
    for (size_t i = 1; i < inputs.size(); ++i)
      leaves[i] = inputs[i].detach().requires_grad_(inputs[i].requires_grad());
    variable_list gradients;
    for (const Tensor& input : inputs)
      gradients.push_back(input.requires_grad() ? zeros_like(input, detail::widened(input.dtype()))
                                                : Tensor());

    const int64_t step = rows_per_chunk(target.numel(), projection.classes);
    Tensor total;
    for (int64_t first = 0; first == 0 || first < target.numel(); first += step) {
      leaves[0] =
          inputs[0].detach().slice(0, first, first + step).detach().requires_grad_(inputs[0].requires_grad());
      const Tensor loss = loss_of(projection.apply(leaves[0], leaves[1], leaves[2]),
                                  target.slice(0, first, first + step), options);
      loss.backward();
      total = first == 0 ? loss.detach() : total + loss.detach();
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!gradients[i].defined()) continue;
        (i == 0 ? gradients[0].slice(0, first, first + step) : gradients[i]).add_(leaves[i].grad());
        leaves[i].mutable_grad().reset();
      }
    }
    context->save_for_backward(gradients);
    return total;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    TENON_CHECK(!GradMode::is_enabled(),
                "linear_cross_entropy: a sum or a mean has no second derivative; use Reduction::None, and "
                "reduce its result");
    variable_list gradients = context->get_saved_variables();
    for (Tensor& gradient : gradients) gradient = gradient.defined() ? gradient * grads[0] : gradient;
    gradients.resize(gradients.size() + 3);
    return gradients;
  }
};

Tensor recomputed_losses(const Tensor& rows, const Projection& projection, const Tensor& target,
                         const CrossEntropyOptions& options) {
  const auto chunk_loss = [projection, options](const Tensor& chunk, const Tensor& classes) {
    return loss_of(projection.apply(chunk, projection.weight, projection.bias), classes, options);
  };
  const int64_t step = rows_per_chunk(target.numel(), projection.classes);
  const std::vector<Tensor> targets = target.split(step);
  std::vector<Tensor> losses = rows.split(step);
  for (size_t i = 0; i < losses.size(); ++i)
    losses[i] = autograd::recompute(chunk_loss, losses[i], targets[i]);
  return options.reduction == Reduction::None ? cat(losses) : stack(losses).sum();
}

}  // namespace

Tensor detail::projected_cross_entropy(const Tensor& input, const Projection& projection,
                                       const Tensor& target, const CrossEntropyOptions& options) try {
  TENON_CHECK(input.dim() > 0 && target.dtype() == kInt64 &&
                  target.sizes() == input.sizes().slice(0, input.dim() - 1),
              "needs an input [..., H] and int64 class indices [...], got shape {} and {} of shape {}",
              input.sizes(), target.dtype(), target.sizes());
  TENON_CHECK(options.reduction != Reduction::BatchMean,
              "the reduction must be None, Mean or Sum, got BatchMean");
  TENON_CHECK(options.label_smoothing >= 0 && options.label_smoothing <= 1,
              "label_smoothing must be from 0 to 1, got {}", options.label_smoothing);
  const Tensor rows = input.reshape({target.numel(), input.size(-1)});
  const Tensor classes = target.flatten();
  if (options.reduction == Reduction::None)
    return recomputed_losses(rows, projection, classes, options).view(target.sizes());

  variable_list inputs = {rows, projection.weight, projection.bias};
  while (!inputs.back().defined()) inputs.pop_back();
  const bool can_sum_early = !projection.has_other_parameters && !is_transforming() &&
                             !InsideGrad::is_active() && std::ranges::all_of(inputs, &Tensor::defined) &&
                             needs_gradient({&rows, &projection.weight, &projection.bias});
  Tensor total = can_sum_early ? SummedLoss::apply(inputs, projection, classes, options)
                               : recomputed_losses(rows, projection, classes, options);
  if (options.reduction == Reduction::Sum) return total;

  const Tensor counted = classes != options.ignore_index;
  const Tensor shares =
      options.weight.defined() ? options.weight.index_select(0, classes * counted) * counted : counted;
  const Tensor divisor = shares.sum(total.dtype());
  // As in cross_entropy, a mean of no terms is NaN, and its gradient is 0.
  return (total / divisor.masked_fill(divisor == 0, 1)).masked_fill(divisor == 0, NAN);
} catch (...) {
  rethrow_in("linear_cross_entropy");
}

Tensor linear_cross_entropy(const Tensor& input, const Tensor& linear_weight, const Tensor& target,
                            const CrossEntropyOptions& options) {
  TENON_CHECK(linear_weight.defined() && linear_weight.dim() == 2,
              "linear_cross_entropy: the weight must be a matrix [C,H]");
  const auto apply = [](const Tensor& rows, const Tensor& weight, const Tensor& bias) {
    return linear(rows, weight, bias);
  };
  return detail::projected_cross_entropy(input, {apply, linear_weight, {}, linear_weight.size(0)}, target,
                                         options);
}

}  // namespace tenon
