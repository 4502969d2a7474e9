#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit BinaryWith<const OptionalTensor&, const Window&, int64_t> conv2d, conv2d_relu;
inline constinit BinaryWith<IntArrayRef, const Window&, int64_t> conv2d_input_grad;
inline constinit BinaryWith<const Window&, int64_t> conv2d_weight_grad;

}  // namespace op

void declare_convolution();
void add_convolution_transform_rules();
namespace cpu {
void add_convolution_kernels();
}  // namespace cpu

inline void register_convolution() {
  declare_convolution();
  add_convolution_transform_rules();
  cpu::add_convolution_kernels();
}

}  // namespace tenon
