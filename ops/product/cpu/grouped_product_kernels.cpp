#include "ops/moe/ops.h"
#include "ops/product/ops.h"
#include "ops/toolkit/cpu/gemm/gemm.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

void linear_kernel(Tensor& out, const Tensor& rows, const Tensor& weights, IntArrayRef offsets,
                   const OptionalTensor& bias) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& y) {
    const Tensor x = rows.to(kFloat32);
    const Tensor w = weights.to(kFloat32);
    const Tensor b = contiguous(bias);
    const int64_t width = y.size(1);
    std::vector<Product<float>> products;
    for (int64_t e = 0; e + 1 < std::ssize(offsets); ++e) {
      const int64_t count = offsets[e + 1] - offsets[e];
      if (count == 0) continue;
      if (x.size(1) == 0) {
        const Tensor group = y.narrow(0, offsets[e], count);
        b.defined() ? detail::copy_elements(group, b[e]) : detail::fill_elements(group, 0);
        continue;
      }
      products.push_back({1,
                          count,
                          width,
                          x.size(1),
                          {elements(x) + offsets[e] * x.stride(0), 0, x.stride(0), x.stride(1)},
                          {elements(w) + e * w.stride(0), 0, w.stride(2), w.stride(1)},
                          elements(y) + offsets[e] * width,
                          b.defined() ? elements(b) + e * width : nullptr});
    }
    grouped_gemm(products);
  });
}

void outer_kernel(Tensor& out, const Tensor& left, const Tensor& right, IntArrayRef offsets) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& sums) {
    const Tensor a = left.to(kFloat32);
    const Tensor b = right.to(kFloat32);
    std::vector<Product<float>> products;
    for (int64_t e = 0; e + 1 < std::ssize(offsets); ++e) {
      const int64_t count = offsets[e + 1] - offsets[e];
      if (count == 0) {
        detail::fill_elements(sums[e], 0);
        continue;
      }
      products.push_back({1,
                          a.size(1),
                          b.size(1),
                          count,
                          {elements(a) + offsets[e] * a.stride(0), 0, a.stride(1), a.stride(0)},
                          {elements(b) + offsets[e] * b.stride(0), 0, b.stride(0), b.stride(1)},
                          elements(sums) + e * a.size(1) * b.size(1),
                          nullptr});
    }
    grouped_gemm(products);
  });
}

}  // namespace

void add_grouped_product_kernels() {
  op::grouped_linear.add_kernel(kCPU, kComputedInFloat32, linear_kernel);
  op::grouped_outer.add_kernel(kCPU, kComputedInFloat32, outer_kernel);
}

}  // namespace tenon::cpu
