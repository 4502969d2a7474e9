// A few rows are multiplied by the codes themselves. For more rows, the weights are first written out in the
// input's dtype, so that the product can use tensor cores.

#include "launchers.h"
#include "ops/product/cuda/product_kernels.h"
#include "ops/quantization/ops.h"
#include "ops/toolkit/cuda/row_operands.h"

namespace tenon::cuda {
namespace {

// Up to this many rows for each matrix, reading the codes again for each row is the faster way.
constexpr int64_t kMostRowsPerMatrix = 6;

// The job, with the tensors that it points into.
struct Weights {
  Weights(const Tensor& given_codes, const Tensor& given_scales, int64_t rows, int64_t columns)
      : codes(aligned(contiguous(given_codes, kUInt8))),
        scales(aligned(contiguous(given_scales, kBFloat16))),
        stack{pointer_to<uint8_t>(codes),
              pointer_to<uint16_t>(scales),
              static_cast<int>(codes.size(-3)),
              codes.dim() == 6 ? codes.size(0) : 1,
              rows,
              columns} {}

  static Tensor aligned(const Tensor& dense) {
    return starts_aligned(dense.data_ptr()) ? dense : detail::copy_of(dense);
  }

  Tensor codes;
  Tensor scales;
  QuantizedStack stack;
};

void dequantize_kernel(Tensor& out, const Tensor& codes, const Tensor& scales, int64_t rows, int64_t columns,
                       Dtype /*dtype*/) {
  if (out.numel() > 0) launch_dequantize(Weights(codes, scales, rows, columns).stack, array_of(out));
}

void product_kernel(Tensor& out, const Tensor& input, const Tensor& codes, const Tensor& scales,
                    IntArrayRef offsets, int64_t width, bool backward, bool round_input) {
  if (out.numel() == 0 || input.numel() == 0) return detail::fill_elements(out, 0);
  Tensor rows = with_dense_rows(input.reshape({-1, input.size(-1)}));
  const Weights weights(codes, scales, backward ? rows.size(1) : width, backward ? width : rows.size(1));
  const QuantizedStack& stack = weights.stack;
  if (!backward && rows.size(0) <= std::min(FewRows::kMost, kMostRowsPerMatrix * stack.matrices))
    return launch_quantized_product({{matrix_of(rows), offsets}, stack, round_input, array_of(out)});

  if (round_input) {
    const Tensor unrounded = std::exchange(rows, rows.new_empty(rows.sizes()));
    launch_round_inputs(matrix_of(unrounded), array_of(rows));
  }
  Tensor values = rows.new_empty({stack.matrices, stack.rows, stack.columns});
  launch_dequantize(stack, array_of(values));
  if (backward) values = values.mT();
  offsets.empty() ? linear_kernel(out, rows, values[0], {})
                  : grouped_linear_kernel(out, rows, values, offsets, {});
}

}  // namespace

void add_quantization_kernels() {
  add_kernel<dequantize_kernel>(op::dequantize, kUInt8);
  add_kernel<product_kernel>(op::quantized_product, kBelowFloat64);
}

}  // namespace tenon::cuda
