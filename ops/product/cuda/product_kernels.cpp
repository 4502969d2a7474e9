// The operators that multiply matrices. cuBLAS does most of them.

#include "product_kernels.h"

#include <algorithm>

#include "launchers.h"
#include "ops/moe/cuda/launchers.h"
#include "ops/moe/ops.h"
#include "ops/pointwise/ops.h"
#include "ops/product/ops.h"
#include "ops/toolkit/cuda/blas.h"
#include "ops/toolkit/cuda/row_operands.h"

namespace tenon::cuda {
namespace {

void product_kernel(Tensor& out, const Tensor& self, const Tensor& mat2) {
  if (out.numel() == 0 || self.size(-1) == 0) return detail::fill_elements(out, 0);
  const Tensor a = self.dim() == 2 ? self.unsqueeze(0) : self;
  const Tensor b = self.dim() == 2 ? mat2.unsqueeze(0) : mat2;
  if (out.is_floating_point()) return multiply(out, a, b, false);
  launch_integer_product({array_of(out),
                          array_of(a),
                          array_of(b),
                          {a.stride(0), a.stride(1), a.stride(2)},
                          {b.stride(0), b.stride(1), b.stride(2)},
                          a.size(0),
                          a.size(1),
                          b.size(2),
                          a.size(2)});
}

// Whether every row begins and ends at a multiple of 16 bytes.
bool is_in_whole_lines(const Tensor& rows) {
  const auto spans_lines = [&](int64_t count) { return count * rows.element_size() % 16 == 0; };
  return starts_aligned(rows.data_ptr()) && rows.stride(-1) == 1 && spans_lines(rows.size(-1)) &&
         rows.size(-1) <= INT32_MAX / 2 &&
         std::all_of(rows.strides().begin(), rows.strides().end() - 1, spans_lines);
}

// Returns false, with nothing computed, if the operands do not suit the kernel.
bool multiply_few_rows(const Tensor& out, const Tensor& input, const Tensor& weights, IntArrayRef offsets,
                       const Tensor& bias) {
  if (out.dtype() == kFloat64 || !is_in_whole_lines(input) || !is_in_whole_lines(weights)) return false;
  const int64_t width = input.size(-1);
  const Matrix rows{array_of(input), input.numel() / width, width, offsets.empty() ? width : input.stride(0)};
  const Tensor shifts = contiguous(bias, out.dtype());
  launch_few_rows_product({{rows, offsets},
                           {array_of(weights), weights.size(-2), width, weights.stride(-2)},
                           weights.stride(0),
                           array_of(shifts),
                           array_of(out)});
  return true;
}

// The kernel for a few rows reads an expert's weights again for each row. Reading 32 MiB takes about as long
// as starting cuBLAS's grouped product.
bool are_few_rows(const Tensor& weights, IntArrayRef offsets) {
  int64_t repeats = 0;
  for (size_t e = 1; e < offsets.size(); ++e)
    repeats += std::max<int64_t>(offsets[e] - offsets[e - 1] - 1, 0);
  return offsets.back() <= FewRows::kMost && repeats * (weights.nbytes() / weights.size(0)) <= 32 << 20;
}

Tensor as_one_matrix(const Tensor& input) { return input.reshape({1, -1, input.size(-1)}); }

void linear_activation_kernel(op::TensorPair& out, const Tensor& input, const Tensor& weight,
                              const OptionalTensor& bias, Activation activation, bool /*keep_input*/) {
  const auto& [result, biased] = out;
  if (result.numel() == 0) return;
  if (activation == Activation::GELUTanh && result.element_size() == 2 && bias.defined() &&
      weight.size(1) > 0 &&
      multiply_with_epilogue(result, as_one_matrix(input), weight.t().unsqueeze(0),
                             {contiguous(bias, result.dtype()), true, biased}))
    return;
  Tensor product = biased.defined() ? biased : result;
  linear_kernel(product, input, weight, bias);
  apply_formula(ops_of(activation).formula, result, &product);
}

// As with padding. The groups then form a plain batch.
bool are_equal_groups(IntArrayRef offsets) {
  const auto differs = [&](int64_t start, int64_t end) { return end - start != offsets[1]; };
  return std::ranges::adjacent_find(offsets, differs) == offsets.end();
}

Tensor as_equal_groups(const Tensor& rows, IntArrayRef offsets) {
  return rows.unflatten(0, {std::ssize(offsets) - 1, offsets[1]});
}

// The rows of group `e`, as a batch of one.
Tensor group_of(const Tensor& rows, IntArrayRef offsets, int64_t e) {
  return detail::alias(rows, {1, offsets[e + 1] - offsets[e], rows.size(1)},
                       {0, rows.stride(0), rows.stride(1)},
                       rows.storage_offset() + offsets[e] * rows.stride(0));
}

Tensor readable_matrix(const Tensor& matrix) { return readable_by_blas(matrix.unsqueeze(0)).squeeze(0); }

// On an H100, a call of cuBLAS takes the host about as long as Tenon's kernel needs for 1.2e9 multiply-adds,
// or one of its blocks for 800 rows.
bool are_small_groups(const Tensor& out, IntArrayRef offsets) {
  int64_t most_rows = 0;
  for (size_t e = 1; e < offsets.size(); ++e) most_rows = std::max(most_rows, offsets[e] - offsets[e - 1]);
  const double multiply_adds =
      static_cast<double>(offsets.back()) * static_cast<double>(out.size(1) * out.size(2));
  return multiply_adds <= 1.2e9 * static_cast<double>(out.size(0)) && most_rows <= 800 * out.size(0);
}

void grouped_outer_kernel(Tensor& out, const Tensor& left, const Tensor& right, IntArrayRef offsets) {
  if (out.numel() == 0 || left.size(0) == 0) return detail::fill_elements(out, 0);
  if (are_equal_groups(offsets))
    return multiply(out, as_equal_groups(left, offsets).mT(), as_equal_groups(right, offsets), false);
  if (out.element_size() == 2 && is_in_whole_lines(left) && is_in_whole_lines(right) &&
      are_small_groups(out, offsets)) {
    const Tensor uploaded = tensor(offsets.vec(), out.options().dtype(kInt64));
    return launch_grouped_outer(
        {array_of(out), matrix_of(left), matrix_of(right), pointer_to<int64_t>(uploaded), out.size(0)});
  }
  const Tensor a = readable_matrix(left);
  const Tensor b = readable_matrix(right);
  std::vector<MatrixProduct> products;
  std::vector<int64_t> idle;
  for (int64_t e = 0; e < out.size(0); ++e) {
    if (offsets[e] == offsets[e + 1]) {
      idle.push_back(e);
    } else {
      products.push_back({out.narrow(0, e, 1), group_of(a, offsets, e).mT(), group_of(b, offsets, e)});
    }
  }
  // One launch clears them all. The products then overwrite what lies between.
  if (!idle.empty()) detail::fill_elements(out.slice(0, idle.front(), idle.back() + 1), 0);
  multiply_each(products, false);
}

}  // namespace

void linear_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  if (out.numel() == 0 || weight.size(1) == 0)
    return bias.defined() ? detail::copy_elements(out, bias) : detail::fill_elements(out, 0);
  if (input.numel() == weight.size(1) && multiply_few_rows(out, input, weight, {}, bias)) return;
  const Tensor rows = as_one_matrix(input);
  const Tensor columns = weight.t().unsqueeze(0);
  if (bias.defined() && multiply_with_epilogue(out, rows, columns, {contiguous(bias, out.dtype())})) return;
  if (bias.defined()) detail::copy_elements(out, bias);
  multiply(out, rows, columns, bias.defined());
}

void grouped_linear_kernel(Tensor& out, const Tensor& rows, const Tensor& weights, IntArrayRef offsets,
                           const OptionalTensor& bias) {
  if (out.numel() == 0) return;
  if (rows.size(1) > 0 && are_few_rows(weights, offsets) &&
      multiply_few_rows(out, rows, weights, offsets, bias))
    return;
  const int64_t experts = weights.size(0);
  if (bias.defined() && are_equal_groups(offsets)) {
    detail::copy_elements(as_equal_groups(out, offsets), bias.unsqueeze(1));
  } else if (bias.defined()) {
    std::vector<int64_t> row_experts;
    for (int64_t e = 0; e < experts; ++e) row_experts.resize(offsets[e + 1], e);
    detail::copy_elements(out, bias.index_select(0, tensor(row_experts, out.options().dtype(kInt64))));
  }
  if (rows.size(1) == 0) return bias.defined() ? void() : detail::fill_elements(out, 0);
  if (are_equal_groups(offsets))
    return multiply(out, as_equal_groups(rows, offsets), weights.mT(), bias.defined());
  const Tensor left = readable_matrix(rows);
  const Tensor right = readable_by_blas(weights.mT());
  std::vector<MatrixProduct> products;
  for (int64_t e = 0; e < experts; ++e) {
    if (offsets[e] == offsets[e + 1]) continue;
    products.push_back({group_of(out, offsets, e), group_of(left, offsets, e), right.narrow(0, e, 1)});
  }
  multiply_each(products, bias.defined());
}

void add_product_kernels() {
  add_kernel<product_kernel>(op::mm);
  add_kernel<product_kernel>(op::bmm);
  add_kernel<linear_kernel>(op::linear, kFloatingDtypes);
  add_kernel<linear_activation_kernel>(op::linear_activation, kFloatingDtypes);
  add_kernel<grouped_linear_kernel>(op::grouped_linear, kFloatingDtypes);
  add_kernel<grouped_outer_kernel>(op::grouped_outer, kFloatingDtypes);
}

}  // namespace tenon::cuda
