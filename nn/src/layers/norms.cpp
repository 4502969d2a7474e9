#include "tenon/nn/norms.h"

#include <algorithm>

#include "layer_support.h"
#include "nn/src/module/module_fusion.h"
#include "tenon/nn/volumes.h"

namespace tenon::nn {
namespace {

Parameter parameter_if(bool present, IntArrayRef sizes) {
  return present ? Parameter(empty(sizes)) : Parameter();
}

void make_identity(const Tensor& weight, const Tensor& bias) {
  const NoGradGuard no_grad;
  if (weight.defined()) weight.fill_(1);
  if (bias.defined()) bias.zero_();
}

std::vector<int64_t> checked_shape(const char* name, IntArrayRef shape) {
  TENON_CHECK(!shape.empty() && std::ranges::min(shape) >= 0,
              "{}: normalized_shape needs one size or more, none negative, got {}", name, shape);
  return shape.vec();
}

}  // namespace

NormBase::NormBase(const char* name, int64_t num_features, const BatchNormOptions& options)
    : num_features(num_features),
      eps(options.eps),
      momentum(options.momentum),
      affine(options.affine),
      track_running_stats(options.track_running_stats) {
  TENON_CHECK(num_features >= 0, "{}: the number of features must not be negative, got {}", name,
              num_features);
  weight = parameter_if(affine, num_features);
  bias = parameter_if(affine && options.bias, num_features);
  if (track_running_stats) {
    running_mean = Buffer(empty({num_features}), {.at_least_float32 = true});
    running_var = Buffer(empty({num_features}), {.at_least_float32 = true});
    num_batches_tracked = empty({}, kInt64);
  }
  reset_parameters();
}

void NormBase::reset_running_stats() {
  if (!running_mean.defined()) return;
  running_mean.zero_();
  running_var.fill_(1);
  num_batches_tracked.zero_();
}

void NormBase::reset_parameters() {
  reset_running_stats();
  make_identity(weight, bias);
}

std::string NormBase::extra_repr() const {
  return message("{}, eps={}, momentum={}, affine={}, bias={}, track_running_stats={}",
                 {num_features, text(eps), text(momentum), text(affine), text(bias.defined()),
                  text(track_running_stats)});
}

Tensor with_batch_norm_of(const BatchNormBase& norm, const BatchNormFunction& function) {
  // The statistics of a 16-bit module are float32, and batch_norm wants its weight and bias in the same
  // dtype.
  const auto like_statistics = [&](const Tensor& parameter) {
    const bool differs =
        parameter.defined() && norm.running_mean.defined() && norm.running_mean.dtype() == kFloat32;
    return differs && parameter.element_size() == 2 ? parameter.to(kFloat32) : parameter;
  };
  BatchNormFuncOptions options{.weight = like_statistics(norm.weight),
                               .bias = like_statistics(norm.bias),
                               .training = norm.is_training() || !norm.running_mean.defined(),
                               .eps = norm.eps};
  if (!options.training) return function(norm.running_mean, norm.running_var, options);
  if (!norm.track_running_stats || !norm.running_mean.defined()) return function({}, {}, options);
  if (norm.momentum) {
    options.momentum = *norm.momentum;
  } else if (!norm.num_batches_tracked.is_meta()) {
    options.momentum = 1 / (norm.num_batches_tracked.item<double>() + 1);
  }
  Tensor output = function(norm.running_mean, norm.running_var, options);
  norm.num_batches_tracked.add_(1);
  return output;
}

Tensor BatchNormBase::normalise(const Tensor& input) const {
  return with_batch_norm_of(*this, [&](const auto&... arguments) { return batch_norm(input, arguments...); });
}

Tensor BatchNorm1d::operator()(const Tensor& input) const {
  TENON_CHECK(input.dim() == 2 || input.dim() == 3,
              "BatchNorm1d: the input must be [N,C] or [N,C,L], got shape {}", input.sizes());
  return reported(normalise(input));
}

Tensor BatchNorm2d::operator()(const Tensor& input) const {
  TENON_CHECK(input.dim() == 4, "BatchNorm2d: the input must be [N,C,H,W], got shape {}", input.sizes());
  return reported(normalise(input));
}

Tensor BatchNorm3d::operator()(const Tensor& input) const {
  TENON_CHECK(input.dim() == 5, "BatchNorm3d: the input must be [N,C,D,H,W], got shape {}", input.sizes());
  return reported(normalise(input));
}

InstanceNormBase::InstanceNormBase(int64_t num_features, const InstanceNormOptions& options)
    : NormBase("InstanceNorm", num_features,
               {options.eps, options.momentum, options.affine, options.track_running_stats, options.bias}) {}

Tensor InstanceNormBase::normalise(const Tensor& input, int64_t axes) const {
  const bool batched = input.dim() == axes + 2;
  const char* extent = std::array{"L", "H,W", "D,H,W"}[axes - 1];
  TENON_CHECK(batched || input.dim() == axes + 1,
              "InstanceNorm{}d: the input must be [N,C,{}] or [C,{}], got shape {}", axes, extent, extent,
              input.sizes());
  const Tensor output = instance_norm(batched ? input : input.unsqueeze(0),
                                      {.running_mean = running_mean,
                                       .running_var = running_var,
                                       .weight = weight,
                                       .bias = bias,
                                       .use_input_stats = is_training() || !track_running_stats,
                                       .momentum = momentum.value_or(0),
                                       .eps = eps});
  return reported(batched ? output : output.squeeze(0));
}

LayerNorm::LayerNorm(IntArrayRef normalized_shape, const LayerNormOptions& options)
    : normalized_shape(checked_shape("LayerNorm", normalized_shape)),
      eps(options.eps),
      elementwise_affine(options.elementwise_affine),
      weight(parameter_if(elementwise_affine, normalized_shape)),
      bias(parameter_if(elementwise_affine && options.bias, normalized_shape)) {
  reset_parameters();
}

Tensor LayerNorm::operator()(const Tensor& input) const {
  return reported(layer_norm(input, normalized_shape, weight, bias, eps));
}
void LayerNorm::reset_parameters() { make_identity(weight, bias); }

std::string LayerNorm::extra_repr() const {
  return message("{}, eps={}, elementwise_affine={}, bias={}",
                 {text(normalized_shape), text(eps), text(elementwise_affine), text(bias.defined())});
}

RMSNorm::RMSNorm(IntArrayRef normalized_shape, const RMSNormOptions& options)
    : normalized_shape(checked_shape("RMSNorm", normalized_shape)),
      eps(options.eps),
      elementwise_affine(options.elementwise_affine),
      weight(parameter_if(elementwise_affine, normalized_shape)) {
  reset_parameters();
}

Tensor RMSNorm::operator()(const Tensor& input) const {
  return reported(rms_norm(input, normalized_shape, weight, eps));
}
void RMSNorm::reset_parameters() { make_identity(weight, {}); }

std::string RMSNorm::extra_repr() const {
  return message("{}, eps={}, elementwise_affine={}",
                 {text(normalized_shape), text(eps), text(elementwise_affine)});
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : num_groups(num_groups), num_channels(num_channels), eps(options.eps), affine(options.affine) {
  TENON_CHECK(num_groups > 0 && num_channels >= 0 && num_channels % num_groups == 0,
              "GroupNorm: {} channels do not divide into {} groups", num_channels, num_groups);
  weight = parameter_if(affine, num_channels);
  bias = parameter_if(affine && options.bias, num_channels);
  reset_parameters();
}

Tensor GroupNorm::operator()(const Tensor& input) const {
  return reported(group_norm(input, num_groups, weight, bias, eps));
}
void GroupNorm::reset_parameters() { make_identity(weight, bias); }

std::string GroupNorm::extra_repr() const {
  return message("{}, {}, eps={}, affine={}, bias={}",
                 {num_groups, num_channels, text(eps), text(affine), text(bias.defined())});
}

}  // namespace tenon::nn
