// Group normalisation. Its references take each group of each sample as a row for layer norm.

#include "per_channel.h"

namespace tenon {
namespace {

using Optional = OptionalTensor;

// [N, groups, the values in a group]
DimVector grouped_sizes(const Tensor& input, int64_t groups) {
  TENON_CHECK(groups > 0 && input.size(1) % groups == 0,
              "the {} channels of shape {} do not divide into {} groups", input.size(1), input.sizes(),
              groups);
  return {input.size(0), groups, detail::checked_numel(input.sizes().slice(1)) / groups};
}

Tensor rows_of(const Tensor& tensor, int64_t groups) {
  return widen(tensor).reshape(grouped_sizes(tensor, groups));
}

Tensor normalised(const Tensor& input, int64_t groups, double eps) {
  return op::layer_norm(rows_of(input, groups), 1, {}, {}, eps).reshape(input.sizes());
}

std::array<TensorSpec, 3> forward_shape(const Tensor& input, int64_t groups, const Optional& weight,
                                        const Optional& bias, double /*eps*/) {
  check_per_channel(input, {{"weight", weight}, {"bias", bias}});
  check_same_dtype("weight", weight, "bias", bias);
  const DimVector sizes = grouped_sizes(input, groups);
  TENON_CHECK(sizes[0] * sizes[2] != 1, "needs more than one value for each group, got an input of shape {}",
              input.sizes());
  const TensorSpec statistic{.sizes = {sizes[0], groups}, .dtype = detail::widened(input.dtype())};
  return {normalised_spec(input), statistic, statistic};
}

op::TensorTriple forward_reference(const Tensor& input, int64_t groups, const Optional& weight,
                                   const Optional& bias, double eps) {
  Tensor y = normalised(input, groups, eps);
  if (weight.defined()) y = y * along_channels(weight, input);
  if (bias.defined()) y = y + along_channels(bias, input);
  const Tensor rows = rows_of(input, groups);
  return {y.to(input.dtype()), rows.mean(2), rows.var(2, false)};
}

std::array<TensorSpec, 3> backward_shape(const Tensor& grad, const Tensor& input, const Tensor& mean,
                                         const Tensor& variance, const Optional& weight, double eps) {
  const auto forward = forward_shape(input, mean.size(1), weight, {}, eps);
  check_sizes("mean", mean, forward[1].sizes);
  check_sizes("variance", variance, forward[2].sizes);
  check_same_dtype("grad", grad, "input", input);
  check_sizes("grad", grad, input.sizes());
  return {forward[0], channel_spec(input), channel_spec(input)};
}

// The statistics are computed again from the input, since second derivatives flow through them.
op::TensorTriple backward_reference(const Tensor& grad, const Tensor& input, const Tensor& mean,
                                    const Tensor& /*variance*/, const Optional& weight, double eps) {
  const int64_t groups = mean.size(1);
  const Tensor dy = widen(grad);
  const Tensor weighted = weight.defined() ? dy * along_channels(weight, input) : dy;
  const Tensor dx =
      op::layer_norm_backward(rows_of(weighted, groups), rows_of(input, groups), 1, {}, eps, false)[0];
  const DimVector dims = all_but_channels(input);
  return {dx.reshape(input.sizes()).to(input.dtype()), (dy * normalised(input, groups, eps)).sum(dims),
          dy.sum(dims)};
}

}  // namespace

void declare_group_norm() {
  // Gives the output, and the mean and biased variance of each group, as [N, groups].
  op::group_norm.declare({
      .name = "tenon::group_norm",
      .arguments = {"input", "groups", "weight", "bias", "eps"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape = forward_shape,
      .reference = forward_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& input, int64_t /*groups*/, const Optional& weight,
             const Optional& /*bias*/,
             double eps) { return norm_gradient(recorder, op::group_norm_backward, input, weight, eps); },
  });

  // Gives the gradients of the input, the weight and the bias. `mean` and `variance` are the input's own.
  declare_through_reference(op::group_norm_backward, "tenon::group_norm_backward",
                            {"grad", "input", "mean", "variance", "weight", "eps"}, backward_shape,
                            backward_reference);
}

Tensor group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps, bool /*cudnn_enabled*/) {
  return std::get<0>(op::group_norm(input, num_groups, weight, bias, eps));
}

}  // namespace tenon
