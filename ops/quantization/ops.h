// The operators behind tenon/quantized.h.
#pragma once

#include "layout.h"
#include "ops/support/handles.h"

namespace tenon {
namespace op {

/// From a weight and a number of bits to the codes and the scales.
inline constinit Op<TensorPair(const Tensor&, int64_t)> quantize;
/// From the codes, the scales, the numbers of rows and columns and a dtype to the weight.
inline constinit Op<Tensor(const Tensor&, const Tensor&, int64_t, int64_t, Dtype)> dequantize;
/// Multiplies an input by the transpose of the weight or, if `backward`, by the weight itself. The arguments
/// are the input, the codes, the scales, a stack's row offsets, the result's width, `backward` and
/// `round_input`.
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&, IntArrayRef, int64_t, bool, bool)>
    quantized_product;

}  // namespace op

void declare_quantization();
void declare_quantized_product();
namespace cpu {
void add_coding_kernels();
void add_quantized_product_kernel();
}  // namespace cpu

/// Throws unless the two tensors are a quantised matrix of that size, or a stack of them.
void check_quantized(const Tensor& codes, const Tensor& scales, int64_t rows, int64_t columns);

/// Pads the last dimension with zeros, and splits it into [G,32].
Tensor in_column_groups(const Tensor& values);

inline void register_quantization() {
  declare_quantization();
  declare_quantized_product();
  cpu::add_coding_kernels();
  cpu::add_quantized_product_kernel();
}

}  // namespace tenon
