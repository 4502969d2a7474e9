// Runs of layers as single operators, which pass over memory less often. They give the results of the
// separate functions to rounding. nn::Sequential picks them by itself.
#pragma once

#include "tenon/norms.h"

namespace tenon {

/// What linear_activation can apply. GELUTanh is `gelu(x, "tanh")`.
enum class Activation : uint8_t { ReLU, GELU, GELUTanh, SiLU, Sigmoid, Tanh };

/// The activation of `linear(input, weight, bias)`, for a weight [out,in] and a bias [out].
Tensor linear_activation(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         Activation activation);

/// `relu(self + other)`, for two floating-point tensors of one shape and dtype.
Tensor add_relu(const Tensor& self, const Tensor& other);

/// `relu(conv2d(...))`.
Tensor conv2d_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
                   IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1,
                   int64_t groups = 1);

/// `batch_norm(conv2d(input, weight, bias, ...), running_mean, running_var, norm)` of images [N,C,H,W]. In
/// training, the statistics are gathered as the convolution writes. Otherwise, if no gradient is needed, the
/// norm is folded into a copy of the weights.
Tensor conv2d_batch_norm(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         const OptionalTensor& running_mean, const OptionalTensor& running_var,
                         const BatchNormFuncOptions& norm = {}, IntArrayRef stride = 1,
                         IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);
/// The `relu` of that.
Tensor conv2d_batch_norm_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                              const OptionalTensor& running_mean, const OptionalTensor& running_var,
                              const BatchNormFuncOptions& norm = {}, IntArrayRef stride = 1,
                              IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);
/// The `max_pool2d` of that, over squares of `pool_size` that do not overlap. Norm, ReLU and pooling share
/// one pass, so nothing is folded.
Tensor conv2d_batch_norm_relu_pool(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                                   const OptionalTensor& running_mean, const OptionalTensor& running_var,
                                   const BatchNormFuncOptions& norm = {}, IntArrayRef stride = 1,
                                   IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1,
                                   int64_t pool_size = 2);

}  // namespace tenon
