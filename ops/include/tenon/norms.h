// Normalisation functions. Each result has the shape of its input. With a 16-bit input, the weights and the
// statistics may be float32.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// `weight` and `bias` are [C]. `momentum` is the weight of the current batch when the running
/// statistics are updated.
struct BatchNormFuncOptions {
  OptionalTensor weight = {};
  OptionalTensor bias = {};
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Normalises each channel of `input` [N,C,...]. In training it uses the batch's statistics, and
/// updates `running_mean` and `running_var` [C] in place if they are given. In evaluation it uses
/// the running statistics.
Tensor batch_norm(const Tensor& input, const OptionalTensor& running_mean, const OptionalTensor& running_var,
                  const BatchNormFuncOptions& options = {});
/// LibTorch's positional form. `cudnn_enabled` is ignored.
inline Tensor batch_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                         const OptionalTensor& running_mean, const OptionalTensor& running_var, bool training,
                         double momentum, double eps, bool /*cudnn_enabled*/) {
  return batch_norm(input, running_mean, running_var, {weight, bias, training, momentum, eps});
}

/// The four tensors are [C]. `momentum` is the weight of the current batch when the running
/// statistics are updated.
struct InstanceNormFuncOptions {
  OptionalTensor running_mean = {};
  OptionalTensor running_var = {};
  OptionalTensor weight = {};
  OptionalTensor bias = {};
  bool use_input_stats = true;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Normalises each channel of each sample of `input` [N,C,...] by its own statistics. If running statistics
/// are given, they are updated with the average over the samples. If `use_input_stats` is false, it
/// normalises by the running statistics instead.
Tensor instance_norm(const Tensor& input, const InstanceNormFuncOptions& options = {});
/// LibTorch's positional form. `cudnn_enabled` is ignored.
inline Tensor instance_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                            const OptionalTensor& running_mean, const OptionalTensor& running_var,
                            bool use_input_stats, double momentum, double eps, bool /*cudnn_enabled*/) {
  return instance_norm(input, {running_mean, running_var, weight, bias, use_input_stats, momentum, eps});
}

/// Normalises `input` to mean 0 and variance 1 over its last dimensions, whose sizes are `normalized_shape`.
/// `weight` and `bias` have that shape too. `cudnn_enable` is ignored.
Tensor layer_norm(const Tensor& input, IntArrayRef normalized_shape, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, double eps = 1e-5, bool cudnn_enable = true);

/// Divides `input` by its root mean square over the last dimensions, whose sizes are `normalized_shape`, and
/// multiplies by `weight` of that shape. `eps` defaults to the machine epsilon of float64 for a float64
/// input, and to that of float32 for any other input.
Tensor rms_norm(const Tensor& input, IntArrayRef normalized_shape, const OptionalTensor& weight = {},
                std::optional<double> eps = {});

/// Normalises each group of channels of each sample of `input` [N,C,...]. `weight` and `bias` are [C].
/// `cudnn_enabled` is ignored.
Tensor group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, double eps = 1e-5, bool cudnn_enabled = true);

}  // namespace tenon
