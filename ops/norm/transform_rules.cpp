// The direct rules of the norms for `vmap` and `jvp`. The Jacobian of a norm without weights is symmetric, so
// its backward operator also maps tangents.

#include "ops/support/transform_rules.h"

#include "per_channel.h"

namespace tenon {
namespace {

using Optional = OptionalTensor;

template <const op::RowNorm& kForward, const op::RowNormBackward& kBackward>
void add_row_norm_rules() {
  kForward.add_batch_rule([](const Batch& batch, const Tensor& input, int64_t rank, const Optional& weight,
                             const Optional& bias, double eps) {
    return batch.varies(weight) || batch.varies(bias)
               ? Tensor()
               : kForward(batch.stacked(input), rank, weight, bias, eps);
  });
  kForward.add_tangent_rule([](const Tangents& tangents, const Tensor& input, int64_t rank,
                               const Optional& weight, const Optional& bias, double eps) {
    Tensor sum = tangents.of(input);
    if (sum.defined()) sum = kBackward(sum, input, rank, {}, eps, false)[0];
    if (sum.defined() && weight.defined()) sum = sum * weight;
    const Tensor dw = tangents.of(weight);
    return plus(std::move(sum),
                dw.defined() ? kForward(input, rank, dw, tangents.of(bias), eps) : tangents.of(bias));
  });
  kBackward.add_batch_rule([](const Batch& batch, const Tensor& grad, const Tensor& input, int64_t rank,
                              const Optional& weight, double eps, bool affine) {
    if (batch.varies(weight)) return std::vector<Tensor>();
    const Tensor dy = batch.stacked(grad);
    const Tensor x = batch.stacked(input);
    std::vector<Tensor> gradients = kBackward(dy, x, rank, weight, eps, false);
    if (!affine) return gradients;
    // Each example sums over its own rows alone.
    DimVector sums = x.sizes();
    std::fill(sums.begin() + 1, sums.end() - rank, 1);
    gradients.push_back((widen(dy) * kForward(widen(x), rank, {}, {}, eps)).sum_to_size(sums));
    gradients.push_back(widen(dy).sum_to_size(sums));
    return gradients;
  });
}

op::TensorTriple batch_norm_tangent(const Tangents& tangents, const Tensor& input, const Optional& weight,
                                    const Optional& bias, double eps) {
  const Tensor& mean = tangents.output(1);
  const Tensor& variance = tangents.output(2);
  Tensor sum = tangents.of(input);
  if (sum.defined()) sum = std::get<0>(op::batch_norm_backward(sum, input, mean, variance, weight, eps));
  const Tensor dw = tangents.of(weight);
  const Tensor db = tangents.of(bias);
  if (dw.defined())
    return {plus(std::move(sum), std::get<0>(op::batch_norm_training(input, dw, db, eps))), {}, {}};
  return {plus(std::move(sum), db.defined() ? along_channels(db, input) : db), {}, {}};
}

// The variance's tangent changes the output as a tangent of the weight would.
Tensor inference_tangent(const Tangents& tangents, const Tensor& input, const Tensor& mean,
                         const Tensor& variance, const Optional& weight, const Optional& bias, double eps) {
  Tensor dw = tangents.of(weight);
  if (const Tensor dv = tangents.of(variance); dv.defined()) {
    const Tensor relative = -0.5 * dv / (variance + eps);
    dw = plus(dw, weight.defined() ? relative * weight : relative);
  }
  Tensor sum = op::batch_norm_inference(tangents.or_zeros(input), tangents.or_zeros(mean), variance, weight,
                                        tangents.of(bias), eps);
  return plus(std::move(sum),
              dw.defined() ? op::batch_norm_inference(input, mean, variance, dw, {}, eps) : dw);
}

op::TensorTriple batched_group_norm(const Batch& batch, const Tensor& input, int64_t groups,
                                    const Optional& weight, const Optional& bias, double eps) {
  if (batch.varies(weight) || batch.varies(bias)) return {};
  return op::group_norm(batch.folded(input), groups, weight, bias, eps);
}

op::TensorTriple batched_group_norm_backward(const Batch& batch, const Tensor& grad, const Tensor& input,
                                             const Tensor& mean, const Tensor& variance,
                                             const Optional& weight, double eps) {
  if (batch.varies(weight) || batch.size() == 0 || input.numel() == 0) return {};
  const Tensor dy = batch.folded(grad);
  const Tensor x = batch.folded(input);
  const auto sums = [&](const Tensor& terms) {
    const Tensor by_image = terms.dim() > 2 ? terms.flatten(2).sum(2) : terms;
    return by_image.unflatten(0, {batch.size(), -1}).sum(1);
  };
  return {
      std::get<0>(op::group_norm_backward(dy, x, batch.folded(mean), batch.folded(variance), weight, eps)),
      sums(widen(dy) * std::get<0>(op::group_norm(widen(x), mean.size(1), {}, {}, eps))), sums(widen(dy))};
}

}  // namespace

void add_norm_transform_rules() {
  add_row_norm_rules<op::layer_norm, op::layer_norm_backward>();
  add_row_norm_rules<op::rms_norm, op::rms_norm_backward>();
  op::group_norm.add_batch_rule(batched_group_norm);
  op::group_norm_backward.add_batch_rule(batched_group_norm_backward);
  op::batch_norm_inference.add_tangent_rule(inference_tangent);
  op::batch_norm_training.add_tangent_rule(batch_norm_tangent);
}

}  // namespace tenon
