#include "tenon/nn/layers.h"

#include <cmath>

#include "tenon/grad_mode.h"
#include "tenon/ops.h"

namespace tenon::nn {
namespace {

using detail::message;

// PyTorch's default for both: uniform within 1 / sqrt(the inputs of one output).
void initialise(const Tensor& weight, const Tensor& bias) {
  const NoGradGuard no_grad;
  const double fan_in = weight.numel() == 0 ? 0 : static_cast<double>(weight[0].numel());
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(fan_in);
  weight.uniform_(-bound, bound);
  if (bias.defined()) bias.uniform_(-bound, bound);
}

std::string text(const Size2d& size) { return message("({}, {})", {size[0], size[1]}); }
const char* text(bool flag) { return flag ? "true" : "false"; }

}  // namespace

bool Padding2d::is_same(std::string_view name) {
  TENON_CHECK(name == "same" || name == "valid",
              "Conv2d: the padding must be a size, 'valid' or 'same', got '{}'", name);
  return name == "same";
}

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : in_features(in_features), out_features(out_features) {
  TENON_CHECK(in_features >= 0 && out_features >= 0, "Linear: the sizes must not be negative, got {} and {}",
              in_features, out_features);
  weight = Parameter(empty({out_features, in_features}));
  if (options.bias) bias = Parameter(empty({out_features}));
  reset_parameters();
}

Tensor Linear::operator()(const Tensor& input) const { return linear(input, weight, bias); }
void Linear::reset_parameters() { initialise(weight, bias); }

std::string Linear::extra_repr() const {
  return message("in_features={}, out_features={}, bias={}",
                 {in_features, out_features, text(bias.defined())});
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options)
    : in_channels(in_channels),
      out_channels(out_channels),
      kernel_size(kernel_size),
      stride(options.stride),
      padding(options.padding),
      dilation(options.dilation),
      groups(options.groups) {
  TENON_CHECK(in_channels > 0 && out_channels > 0 && kernel_size[0] > 0 && kernel_size[1] > 0,
              "Conv2d: the channels and the kernel size must be positive, got {}, {} and {}", in_channels,
              out_channels, text(kernel_size));
  TENON_CHECK(groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
              "Conv2d: {} input and {} output channels do not both divide into {} groups", in_channels,
              out_channels, groups);
  TENON_CHECK(!padding.same || stride == Size2d(1), "Conv2d: padding 'same' needs stride 1, got {}",
              text(stride));
  weight = Parameter(empty({out_channels, in_channels / groups, kernel_size[0], kernel_size[1]}, {},
                           MemoryFormat::ChannelsLast));
  if (options.bias) bias = Parameter(empty({out_channels}));
  reset_parameters();
}

Tensor Conv2d::operator()(const Tensor& input) const {
  if (padding.same) return conv2d(input, weight, bias, stride, "same", dilation, groups);
  return conv2d(input, weight, bias, stride, padding, dilation, groups);
}

void Conv2d::reset_parameters() { initialise(weight, bias); }

std::string Conv2d::extra_repr() const {
  return message("{}, {}, kernel_size={}, stride={}, padding={}, dilation={}, groups={}, bias={}",
                 {in_channels, out_channels, text(kernel_size), text(stride),
                  padding.same ? "same" : text(padding), text(dilation), groups, text(bias.defined())});
}

BatchNormBase::BatchNormBase(int64_t num_features, const BatchNormOptions& options)
    : num_features(num_features),
      eps(options.eps),
      momentum(options.momentum),
      affine(options.affine),
      track_running_stats(options.track_running_stats) {
  TENON_CHECK(num_features >= 0, "BatchNorm: the number of features must not be negative, got {}",
              num_features);
  if (affine) weight = Parameter(empty({num_features}));
  if (affine && options.bias) bias = Parameter(empty({num_features}));
  if (track_running_stats) {
    running_mean = empty({num_features});
    running_var = empty({num_features});
    num_batches_tracked = empty({}, kInt64);
  }
  reset_parameters();
}

void BatchNormBase::reset_running_stats() {
  if (!running_mean.defined()) return;
  running_mean.zero_();
  running_var.fill_(1);
  num_batches_tracked.zero_();
}

void BatchNormBase::reset_parameters() {
  const NoGradGuard no_grad;
  reset_running_stats();
  if (weight.defined()) weight.fill_(1);
  if (bias.defined()) bias.zero_();
}

Tensor BatchNormBase::normalise(const Tensor& input) const {
  BatchNormFuncOptions options{
      .weight = weight, .bias = bias, .training = is_training() || !running_mean.defined(), .eps = eps};
  if (!options.training) return batch_norm(input, running_mean, running_var, options);
  if (!track_running_stats || !running_mean.defined()) return batch_norm(input, {}, {}, options);
  if (momentum) {
    options.momentum = *momentum;
  } else if (!num_batches_tracked.is_meta()) {
    options.momentum = 1 / (num_batches_tracked.item<double>() + 1);
  }
  Tensor output = batch_norm(input, running_mean, running_var, options);
  num_batches_tracked.add_(1);
  return output;
}

std::string BatchNormBase::extra_repr() const {
  return message("{}, eps={}, momentum={}, affine={}, track_running_stats={}",
                 {num_features, eps, momentum ? detail::number_text(*momentum) : "none", text(affine),
                  text(track_running_stats)});
}

Tensor BatchNorm1d::operator()(const Tensor& input) const {
  TENON_CHECK(input.dim() == 2 || input.dim() == 3,
              "BatchNorm1d: the input must be [N,C] or [N,C,L], got shape {}", input.sizes());
  return normalise(input);
}

Tensor BatchNorm2d::operator()(const Tensor& input) const {
  TENON_CHECK(input.dim() == 4, "BatchNorm2d: the input must be [N,C,H,W], got shape {}", input.sizes());
  return normalise(input);
}

MaxPool2d::MaxPool2d(Size2d kernel_size, const MaxPool2dOptions& options)
    : kernel_size(kernel_size),
      stride(options.stride.value_or(kernel_size)),
      padding(options.padding),
      dilation(options.dilation),
      ceil_mode(options.ceil_mode) {}

Tensor MaxPool2d::operator()(const Tensor& input) const {
  return max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode);
}

std::string MaxPool2d::extra_repr() const {
  return message("kernel_size={}, stride={}, padding={}, dilation={}, ceil_mode={}",
                 {text(kernel_size), text(stride), text(padding), text(dilation), text(ceil_mode)});
}

Tensor AdaptiveAvgPool2d::operator()(const Tensor& input) const {
  return adaptive_avg_pool2d(input, output_size);
}
std::string AdaptiveAvgPool2d::extra_repr() const { return "output_size=" + text(output_size); }

std::string Flatten::extra_repr() const { return message("start_dim={}, end_dim={}", {start_dim, end_dim}); }

Dropout::Dropout(const DropoutOptions& options) : p(options.p) {
  TENON_CHECK(p >= 0 && p <= 1, "Dropout: the probability must be from 0 to 1, got {}", p);
}

Tensor Dropout::operator()(const Tensor& input) const { return dropout(input, p, is_training()); }
std::string Dropout::extra_repr() const { return message("p={}", {p}); }

}  // namespace tenon::nn
