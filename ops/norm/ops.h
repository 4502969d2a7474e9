#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit Op<TensorTriple(const Tensor&, const OptionalTensor&, const OptionalTensor&, double)>
    batch_norm_training;
inline constinit Op<TensorTriple(const Tensor&, int64_t, const OptionalTensor&, const OptionalTensor&,
                                 double)>
    group_norm;
using ChannelNormBackward = Op<TensorTriple(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                            const OptionalTensor&, double)>;
inline constinit ChannelNormBackward batch_norm_backward, group_norm_backward;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&, const OptionalTensor&,
                           const OptionalTensor&, double)>
    batch_norm_inference;

using RowNorm = Op<Tensor(const Tensor&, int64_t, const OptionalTensor&, const OptionalTensor&, double)>;
using RowNormBackward =
    Op<std::vector<Tensor>(const Tensor&, const Tensor&, int64_t, const OptionalTensor&, double, bool)>;
inline constinit RowNorm layer_norm, rms_norm;
inline constinit RowNormBackward layer_norm_backward, rms_norm_backward;

/// Gives the result, the convolution's output, and its mean and biased variance. The last argument is the
/// side of the max pooling after the ReLU, or 1.
using TensorQuad = std::tuple<Tensor, Tensor, Tensor, Tensor>;
inline constinit Op<TensorQuad(const Tensor&, const Tensor&, const OptionalTensor&, const OptionalTensor&,
                               const OptionalTensor&, const Window&, int64_t, double, bool, int64_t)>
    conv2d_batch_norm;

/// batch_norm_backward for the gradient of the ReLU and the pooling that follow the norm. It also takes the
/// bias.
inline constinit Op<TensorTriple(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                 const OptionalTensor&, const OptionalTensor&, double, int64_t)>
    batch_norm_relu_backward;

/// batch_norm_inference, ReLU and max pooling of that side.
inline constinit BinaryWith<const Tensor&, const OptionalTensor&, const OptionalTensor&, double, int64_t>
    batch_norm_relu_pool;

}  // namespace op

void declare_batch_norm();
void declare_group_norm();
void declare_layer_norm();
void declare_fused_batch_norm();
void add_norm_transform_rules();
namespace cpu {
void add_batch_norm_kernels();
void add_layer_norm_kernels();
}  // namespace cpu

inline void register_norm() {
  declare_batch_norm();
  declare_group_norm();
  declare_layer_norm();
  declare_fused_batch_norm();
  add_norm_transform_rules();
  cpu::add_batch_norm_kernels();
  cpu::add_layer_norm_kernels();
}

}  // namespace tenon
