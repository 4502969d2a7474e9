#include "ops/moe/ops.h"
#include "ops/product/ops.h"
#include "ops/toolkit/cpu/gemm/gemm.h"

namespace tenon::cpu {
namespace {

void linear_kernel(Tensor& out, const Tensor& rows, const Tensor& weights, IntArrayRef offsets,
                   const OptionalTensor& bias) {
  if (out.numel() == 0) return;
  const Tensor shifts = contiguous(bias, widened(out.dtype()));
  const Matrices transposed_weights(matrix_in(weights).transposed(), weights.stride(0));
  std::vector<Product> products;
  for (int64_t e = 0; e + 1 < std::ssize(offsets); ++e) {
    const int64_t count = offsets[e + 1] - offsets[e];
    if (count == 0) continue;
    if (rows.size(1) == 0) {
      const Tensor group = out.narrow(0, offsets[e], count);
      bias.defined() ? detail::copy_elements(group, shifts[e]) : detail::fill_elements(group, 0);
      continue;
    }
    products.push_back({.m = count,
                        .n = out.size(1),
                        .k = rows.size(1),
                        .a = matrix_in(rows).from(offsets[e]),
                        .b = transposed_weights.at(e, 0, 0),
                        .c = matrix_in(out).from(offsets[e]).data,
                        .c_dtype = out.dtype(),
                        .bias = bias.defined() ? matrix_in(shifts).from(e).data : nullptr});
  }
  grouped_gemm(products);
}

void outer_kernel(Tensor& out, const Tensor& left, const Tensor& right, IntArrayRef offsets) {
  if (out.numel() == 0) return;
  std::vector<Product> products;
  for (int64_t e = 0; e + 1 < std::ssize(offsets); ++e) {
    const int64_t count = offsets[e + 1] - offsets[e];
    if (count == 0) {
      detail::fill_elements(out[e], 0);
      continue;
    }
    products.push_back({.m = left.size(1),
                        .n = right.size(1),
                        .k = count,
                        .a = matrix_in(left).from(offsets[e]).transposed(),
                        .b = matrix_in(right).from(offsets[e]),
                        .c = elements<char>(out) + e * out.stride(0) * out.element_size(),
                        .c_dtype = out.dtype()});
  }
  grouped_gemm(products);
}

}  // namespace

void add_grouped_product_kernels() {
  op::grouped_linear.add_kernel(kCPU, kFloatingDtypes, linear_kernel);
  op::grouped_outer.add_kernel(kCPU, kFloatingDtypes, outer_kernel);
}

}  // namespace tenon::cpu
