#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit Op<Tensor(const Tensor&, const Tensor&, const OptionalTensor&, const Window&, int64_t)>
    conv2d;
inline constinit Op<Tensor(const Tensor&, const Tensor&, IntArrayRef, const Window&, int64_t)>
    conv2d_input_grad;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Window&, int64_t)> conv2d_weight_grad;
inline constinit BinaryWith<const OptionalTensor&, const Window&, int64_t> conv2d_relu;

}  // namespace op

void declare_convolution();
namespace cpu {
void add_convolution_kernels();
}  // namespace cpu

inline void register_convolution() {
  declare_convolution();
  cpu::add_convolution_kernels();
}

}  // namespace tenon
