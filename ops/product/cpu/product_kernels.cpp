// Chooses how each matrix product is computed.

#include "ops/pointwise/cpu/formula_loops.h"
#include "ops/pointwise/ops.h"
#include "ops/product/ops.h"
#include "ops/toolkit/cpu/gemm/gemm.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

template <class T>
Matrices<T> matrices_of(const Tensor& t) {
  return {elements<T>(t), t.dim() == 3 ? t.stride(0) : 0, t.stride(-2), t.stride(-1)};
}

// BLAS takes rows or columns without gaps inside them.
Tensor for_blas(const Tensor& t) {
  const bool by_rows = t.stride(-1) == 1 && t.stride(-2) >= t.size(-1);
  const bool by_columns = t.stride(-2) == 1 && t.stride(-1) >= t.size(-2);
  return by_rows || by_columns ? t : t.clone(MemoryFormat::Contiguous);
}

template <class T>
void plain_gemm(const Product<T>& p) {
  parallel_for(0, p.batch * p.m, kTaskElements / (p.n * p.k), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* c = p.c + row * p.n;
      for (int64_t j = 0; j < p.n; ++j) c[j] = p.bias ? p.bias[j] : 0;
      for (int64_t k = 0; k < p.k; ++k) {
        const T factor = *p.a.at(row / p.m, row % p.m, k);
        const T* b = p.b.at(row / p.m, k, 0);
        for (int64_t j = 0; j < p.n; ++j) c[j] += factor * b[j * p.b.column_step];
      }
    }
  });
}

template <class T>
void multiply(const Tensor& c, const Tensor& a, const Tensor& b, const Tensor& bias) {
  const auto product_of = [&](const Tensor& left, const Tensor& right) {
    return Product<T>{
        a.dim() == 3 ? a.size(0) : 1, a.size(-2),     b.size(-1),       a.size(-1), matrices_of<T>(left),
        matrices_of<T>(right),        elements<T>(c), elements<T>(bias)};
  };
  const Product<T> product = product_of(a, b);
  if constexpr (std::is_same_v<T, int64_t>) {
    plain_gemm(product);
  } else {
    if constexpr (std::is_same_v<T, float>) {
      // Many tiny products would leave each tile nearly empty.
      if (product.batch > 1 && product.m * product.n * product.k <= 16) return plain_gemm(product);
      // So would a column times a number, as in the gradient of `dot`. Its transpose lies in memory as it
      // does.
      if (a.dim() == 2 && product.m > 1 && b.numel() == 1 && !bias.defined())
        return multiply<T>(c, b, a.t(), bias);
      if (!prefers_blas(product)) return tiled_gemm(product);
    }
    if (blas_gemm(product_of(for_blas(a), for_blas(b)))) return;
    if constexpr (std::is_same_v<T, float>) {
      tiled_gemm(product);
    } else {
      plain_gemm(product);
    }
  }
}

void product_kernel(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  if (a.size(-1) == 0) {
    return bias.defined() ? detail::copy_elements(out, bias) : detail::fill_elements(out, 0);
  }
  const Dtype dtype = detail::widened(out.dtype());
  write_staged(out, MemoryFormat::Contiguous, dtype, [&](const Tensor& c) {
    detail::visit_widened(
        dtype, [&]<class T>() { multiply<T>(c, a.to(dtype), b.to(dtype), contiguous(bias, dtype)); });
  });
}

void plain_kernel(Tensor& out, const Tensor& a, const Tensor& b) { product_kernel(out, a, b, {}); }

Tensor as_matrix(const Tensor& input) {
  return input.dim() == 2 ? input
                          : input.reshape({detail::checked_numel(input.sizes().slice(0, input.dim() - 1)),
                                           input.size(-1)});
}

void linear_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  product_kernel(out, as_matrix(input), weight.t(), bias);
}

void linear_activation_kernel(op::TensorPair& out, const Tensor& input, const Tensor& weight,
                              const OptionalTensor& bias, Activation activation, bool keep_input) {
  const Tensor& result = std::get<0>(out);
  Tensor linear = keep_input ? std::get<1>(out) : result;
  const Epilogue activate = [&, formula = ops_of(activation).formula](int64_t first, int64_t count) {
    apply_formula(formula, elements(result) + first, elements(linear) + first, count);
  };
  if (result.numel() == 0) return;
  const Tensor rows = as_matrix(input);
  const Tensor shift = contiguous(bias);
  const Product<float> product{1,
                               rows.size(0),
                               weight.size(0),
                               rows.size(1),
                               matrices_of<float>(rows),
                               {elements(weight), 0, weight.stride(1), weight.stride(0)},
                               elements(linear),
                               elements(shift),
                               &activate};
  if (product.k > 0 && !prefers_blas(product)) return tiled_gemm(product);
  linear_kernel(linear, input, weight, bias);
  parallel_for(0, result.numel(), kTaskElements,
               [&](int64_t begin, int64_t end) { activate(begin, end - begin); });
}

}  // namespace

void add_product_kernels() {
  constexpr DtypeSet kNumbers{kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  op::mm.add_kernel(kCPU, kNumbers, plain_kernel);
  op::bmm.add_kernel(kCPU, kNumbers, plain_kernel);
  op::linear.add_kernel(kCPU, kNumbers, linear_kernel);
  op::linear_activation.add_kernel(kCPU, kFloat32, linear_activation_kernel);
}

}  // namespace tenon::cpu
