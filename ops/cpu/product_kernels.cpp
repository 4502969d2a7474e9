// Chooses how each matrix product is computed.

#include "gemm.h"
#include "kernel_support.h"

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

void integer_gemm(const Product<int64_t>& p) {
  parallel_for(0, p.batch * p.m, kTaskElements / (p.n * p.k), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      int64_t* c = p.c + row * p.n;
      for (int64_t j = 0; j < p.n; ++j) c[j] = p.bias ? p.bias[j] : 0;
      for (int64_t k = 0; k < p.k; ++k) {
        const int64_t factor = *p.a.at(row / p.m, row % p.m, k);
        const int64_t* b = p.b.at(row / p.m, k, 0);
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
    integer_gemm(product);
  } else {
    if constexpr (std::is_same_v<T, float>) {
      if (!prefers_blas(product)) return tiled_gemm(product);
    }
    blas_gemm(product_of(for_blas(a), for_blas(b)));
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

void linear_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  if (out.numel() == 0) return;
  const Tensor rows =
      input.dim() == 2 ? input : input.reshape({out.numel() / weight.size(0), weight.size(1)});
  product_kernel(out, rows, weight.t(), bias);
}

}  // namespace

void add_product_kernels() {
  constexpr DtypeSet kNumbers{kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  op::mm.add_kernel(kCPU, kNumbers, plain_kernel);
  op::bmm.add_kernel(kCPU, kNumbers, plain_kernel);
  op::linear.add_kernel(kCPU, kNumbers, linear_kernel);
}

}  // namespace tenon::cpu
