// Between weights and their codes; see Note [Quantised layout]. The references round in float32, step by step
// as the kernels do, so that both choose the same codes.

#include "autograd/src/replay/call_graph.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "tenon/quantized.h"

namespace tenon {
namespace {

using detail::ceil_div;
using namespace quantized;

DimVector scale_sizes(IntArrayRef stack, int64_t rows, int64_t columns) {
  return joined(stack, {ceil_div(rows, kBlockRows), ceil_div(columns, kGroupColumns), kBlockRows});
}

DimVector code_sizes(IntArrayRef stack, int64_t rows, int64_t columns, int64_t bits) {
  return joined(with_size(scale_sizes(stack, rows, columns), -1, bits), {kBlockRows, kWordColumns});
}

IntArrayRef stack_of(const Tensor& codes) { return codes.sizes().slice(0, codes.dim() - 5); }

std::array<TensorSpec, 2> quantize_shape(const Tensor& weight, int64_t bits) {
  check_floating("weight", weight);
  TENON_CHECK(weight.dim() == 2 || weight.dim() == 3,
              "the weight must be [out,in] or [E,out,in], got shape {}", weight.sizes());
  TENON_CHECK(bits == 4 || bits == 8, "a weight can have 4 or 8 bits, got {}", bits);
  return {TensorSpec{.sizes = code_sizes(batch_of(weight), weight.size(-2), weight.size(-1), bits),
                     .dtype = kUInt8},
          TensorSpec{.sizes = scale_sizes(batch_of(weight), weight.size(-2), weight.size(-1)),
                     .dtype = kBFloat16}};
}

Tensor reciprocal_or_zero(const Tensor& values) {
  return where(values.abs() < kSmallest, 0, ones_like(values) / values);
}

op::TensorPair quantize_reference(const Tensor& weight, int64_t bits) {
  const int64_t blocks = ceil_div(weight.size(-2), kBlockRows);
  const Tensor padded =
      constant_pad_nd(weight.to(kFloat32), {0, 0, 0, blocks * kBlockRows - weight.size(-2)});
  // [..., B, G, 16, 32]
  const Tensor groups = in_column_groups(padded).unflatten(-3, {blocks, kBlockRows}).transpose(-3, -2);
  const Tensor highest = groups.amax(-1, true);
  const Tensor lowest = groups.amin(-1, true);
  const Tensor extreme = where(highest >= -lowest, highest, lowest);
  const Tensor scales = (extreme * (1 / extreme_code(bits)) + (groups * 0).sum(-1, true)).to(kBFloat16);
  const int zero = zero_code(bits);
  Tensor codes = (groups * reciprocal_or_zero(scales.to(kFloat32))).round().clamp(-zero, zero - 1) + zero;
  if (bits == 4) codes = codes.slice(-1, 0, 16) + codes.slice(-1, 16) * 16;
  return {codes.unflatten(-1, {bits, kWordColumns}).transpose(-3, -2).to(kUInt8).contiguous(),
          scales.squeeze(-1).contiguous()};
}

// From the codes [..., G, W, 4] and scales [..., G] of some rows to their values.
Tensor values_of_rows(const Tensor& codes, const Tensor& scales, int64_t columns, Dtype dtype) {
  const int64_t bits = codes.size(-2);
  Tensor numbers = codes.flatten(-2).to(kFloat32);
  if (bits == 4) {
    const Tensor high = (numbers / 16).floor();
    numbers = cat({numbers - high * 16, high}, -1);
  }
  const Tensor values = (numbers - zero_code(bits)) * scales.detach().to(kBFloat16).unsqueeze(-1);
  return values.flatten(-2).narrow(-1, 0, columns).to(dtype);
}

TensorSpec dequantize_shape(const Tensor& codes, const Tensor& scales, int64_t rows, int64_t columns,
                            Dtype dtype) {
  check_quantized(codes, scales, rows, columns);
  TENON_CHECK(is_floating_point(dtype), "the dtype must be floating point, got {}", dtype);
  return {.sizes = joined(stack_of(codes), {rows, columns}), .dtype = dtype};
}

Tensor dequantize_reference(const Tensor& codes, const Tensor& scales, int64_t rows, int64_t columns,
                            Dtype dtype) {
  const Tensor blocks = values_of_rows(codes.movedim(-2, -4), scales.mT(), columns, dtype);
  return blocks.flatten(-3, -2).narrow(-2, 0, rows).contiguous();
}

}  // namespace

void check_quantized(const Tensor& codes, const Tensor& scales, int64_t rows, int64_t columns) {
  check_floating("scales", scales);
  const bool has_form = codes.dtype() == kUInt8 && (codes.dim() == 5 || codes.dim() == 6) &&
                        (codes.size(-3) == 4 || codes.size(-3) == 8);
  TENON_CHECK(has_form, "the codes must come from quantize_weight, got {} of shape {}", codes.dtype(),
              codes.sizes());
  TENON_CHECK(std::min(rows, columns) >= 0 && std::max(rows, columns) <= INT32_MAX &&
                  codes.sizes() == code_sizes(stack_of(codes), rows, columns, codes.size(-3)),
              "codes of shape {} are not those of a weight with {} rows and {} columns", codes.sizes(), rows,
              columns);
  check_sizes("scales", scales, scale_sizes(stack_of(codes), rows, columns));
}

Tensor in_column_groups(const Tensor& values) {
  const int64_t groups = ceil_div(values.size(-1), kGroupColumns);
  return constant_pad_nd(values, {0, groups * kGroupColumns - values.size(-1)})
      .unflatten(-1, {groups, kGroupColumns});
}

void declare_quantization() {
  declare_not_differentiable(op::quantize, "tenon::quantize_weight", {"weight", "bits"}, quantize_shape,
                             quantize_reference);
  declare_not_differentiable(op::dequantize, "tenon::dequantize",
                             {"codes", "scales", "rows", "columns", "dtype"}, dequantize_shape,
                             dequantize_reference);
}

QuantizedTensor quantize_weight(const Tensor& weight, Quantization quantization) {
  TENON_CHECK(quantization != Quantization::None, "quantize_weight: needs Int8 or Int4, got None");
  const auto [codes, scales] = op::quantize(weight, quantization == Quantization::Int8 ? 8 : 4);
  return {codes, scales, weight.size(-2), weight.size(-1)};
}

Tensor dequantize(const QuantizedTensor& weight, Dtype dtype) {
  return op::dequantize(weight.codes, weight.scales, weight.out_features, weight.in_features, dtype);
}

Tensor quantized_embedding(const QuantizedTensor& weight, const Tensor& indices, Dtype dtype) {
  return named("quantized_embedding", [&] {
    dequantize_shape(weight.codes, weight.scales, weight.out_features, weight.in_features, dtype);
    TENON_CHECK(weight.codes.dim() == 5, "the weight must be one matrix, not a stack of them");
    TENON_CHECK(indices.dtype() == kInt64 || indices.dtype() == kInt32,
                "the indices must be int64 or int32, got {}", indices.dtype());
    const Tensor rows = indices.to(kInt64);
    const Tensor valid = (rows >= 0) & (rows < weight.out_features);
    TENON_CHECK(detail::is_traced(valid) || holds_everywhere(valid), "index {} is out of range for {} rows",
                rows.masked_select(~valid)[0].item<int64_t>(), weight.out_features);
    const Tensor block = rows.floor_divide(kBlockRows);
    const Tensor lane = rows % kBlockRows;
    return values_of_rows(weight.codes.movedim(-2, 1).index({block, lane}),
                          weight.scales.mT().index({block, lane}), weight.in_features, dtype);
  });
}

}  // namespace tenon
