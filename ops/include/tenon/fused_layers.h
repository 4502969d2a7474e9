// Operators that fuse several layers into one, to make fewer passes over memory. Their results match those of
// the separate functions up to rounding. nn::Sequential uses them automatically.
#pragma once

#include "tenon/norms.h"

namespace tenon {

/// The activations that linear_activation can apply. GELUTanh is `gelu(x, "tanh")`.
enum class Activation : uint8_t { ReLU, GELU, GELUTanh, SiLU, Sigmoid, Tanh };

/// Applies `activation` to `linear(input, weight, bias)`. `input` is [..., in], `weight` is [out,in], `bias`
/// is [out], and the result is [..., out].
Tensor linear_activation(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         Activation activation);

/// `relu(self + other)`, for two floating-point tensors of one shape and dtype.
Tensor add_relu(const Tensor& self, const Tensor& other);

/// `relu(conv2d(...))`.
Tensor conv2d_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
                   IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1,
                   int64_t groups = 1);

/// Computes `batch_norm(conv2d(input, weight, bias, ...), running_mean, running_var, norm)` for images
/// [N,C,H,W]. In training, the batch statistics are accumulated while the convolution writes its output. In
/// evaluation, the normalisation is folded into a copy of the weights, unless a gradient is needed, the
/// weights are 16-bit, or the weights have more elements than the output.
Tensor conv2d_batch_norm(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         const OptionalTensor& running_mean, const OptionalTensor& running_var,
                         const BatchNormFuncOptions& norm = {}, IntArrayRef stride = 1,
                         IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);
/// Computes `relu(conv2d_batch_norm(...))`.
Tensor conv2d_batch_norm_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                              const OptionalTensor& running_mean, const OptionalTensor& running_var,
                              const BatchNormFuncOptions& norm = {}, IntArrayRef stride = 1,
                              IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);
/// Computes `max_pool2d(conv2d_batch_norm_relu(...), pool_size)`, with square windows that do not
/// overlap. The normalisation, the ReLU and the pooling share one pass, so the normalisation is never
/// folded into the weights.
Tensor conv2d_batch_norm_relu_pool(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                                   const OptionalTensor& running_mean, const OptionalTensor& running_var,
                                   const BatchNormFuncOptions& norm = {}, IntArrayRef stride = 1,
                                   IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1,
                                   int64_t pool_size = 2);

}  // namespace tenon
