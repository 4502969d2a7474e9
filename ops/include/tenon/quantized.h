// Weights in 8 or 4 bits, and the operators that read them. nn::quantize applies them to a whole model; see
// docs/fine-tuning.md.
#pragma once

#include "tenon/moe.h"

namespace tenon {

/// How a frozen weight is stored.
enum class Quantization : uint8_t { None, Int8, Int4 };

/// A matrix [out_features, in_features], or a stack [E, out_features, in_features] of them, as small
/// integers. Each group of 32 neighbours in a row shares a scale. docs/files.md describes the layout.
struct QuantizedTensor {
  Tensor codes;
  Tensor scales;
  int64_t out_features = 0;
  int64_t in_features = 0;
};

/// Rounds `weight` [out,in] or [E,out,in] to 8 or 4 bits. A group that holds a NaN or an infinity becomes
/// NaN.
QuantizedTensor quantize_weight(const Tensor& weight, Quantization quantization);

/// Returns the values that `weight` stands for, in the shape that it had before it was quantised.
Tensor dequantize(const QuantizedTensor& weight, Dtype dtype = kFloat32);

/// Computes `input` [..., in] times the transpose of `weight` [out,in], and returns [..., out] in the input's
/// dtype. With `round_input`, each group of 32 inputs is first rounded to 8 bits, which lets the CPU multiply
/// integers. The input's gradient ignores that rounding, and the weight gets no gradient.
Tensor quantized_linear(const Tensor& input, const QuantizedTensor& weight, bool round_input = true);

/// Returns the rows of `weight` [out,in] that the integer `indices` [...] name, as [..., in].
Tensor quantized_embedding(const QuantizedTensor& weight, const Tensor& indices, Dtype dtype = kFloat32);

namespace moe {

/// Applies quantized_linear to each expert's part of `rows` [N,in], with that expert's matrix of `weights`
/// [E,out,in]. Returns [N,out].
Tensor quantized_grouped_linear(const Tensor& rows, const QuantizedTensor& weights, const Routing& routing,
                                bool round_input = true);

}  // namespace moe
}  // namespace tenon
