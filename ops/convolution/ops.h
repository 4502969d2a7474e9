#pragma once

#include "ops/support/handles.h"
#include "ops/support/volume_window.h"

namespace tenon {
namespace op {

inline constinit BinaryWith<const OptionalTensor&, const Window&, int64_t> conv2d, conv2d_relu;
inline constinit BinaryWith<IntArrayRef, const Window&, int64_t> conv2d_input_grad;
inline constinit BinaryWith<const Window&, int64_t> conv2d_weight_grad;
inline constinit BinaryWith<const OptionalTensor&, const VolumeWindow&, int64_t> conv3d;
inline constinit BinaryWith<IntArrayRef, const VolumeWindow&, int64_t> conv3d_input_grad;
inline constinit BinaryWith<const VolumeWindow&, int64_t> conv3d_weight_grad;
/// The patches are [N, C, taps, H', W'].
inline constinit UnaryWith<const Window&> im2col;
inline constinit UnaryWith<IntArrayRef, const Window&> col2im;

}  // namespace op

/// Checks that the channels of an input and a weight of these shapes divide into `groups` alike.
void check_groups(IntArrayRef input, IntArrayRef weight, int64_t groups);
/// Gives `axes`, which are listed from the last, the padding "same". An odd amount has its extra element at
/// the end, which the returned input holds.
Tensor pad_to_same(const Tensor& input, std::string_view padding, IntArrayRef stride,
                   std::initializer_list<WindowAxis*> axes);
void check_transposed(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, int64_t groups);
/// A transposed convolution is the gradient of a convolution's input. This returns the gradient of that
/// convolution's output, and the shape of its input.
std::pair<Tensor, DimVector> as_output_gradient(const Tensor& input, int64_t channels,
                                                ArrayRef<WindowAxis> axes, IntArrayRef output_padding);

void declare_convolution();
void declare_volume_convolution();
void declare_patches();
void add_convolution_transform_rules();
namespace cpu {
void add_convolution_kernels();
void add_volume_convolution_kernels();
}  // namespace cpu

inline void register_convolution() {
  declare_convolution();
  declare_volume_convolution();
  declare_patches();
  add_convolution_transform_rules();
  cpu::add_convolution_kernels();
  cpu::add_volume_convolution_kernels();
}

}  // namespace tenon
