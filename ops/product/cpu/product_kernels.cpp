// Chooses how each matrix product is computed.

#include "core/src/dispatch/dispatch.h"
#include "ops/pointwise/cpu/formula_loops.h"
#include "ops/pointwise/ops.h"
#include "ops/product/ops.h"
#include "ops/toolkit/cpu/gemm/gemm.h"

namespace tenon::cpu {
namespace {

Matrices matrices_of(const Tensor& t) { return {matrix_in(t), t.dim() == 3 ? t.stride(0) : 0}; }

// The reference of every product, which also serves matrices that would leave a tile nearly empty.
template <class T>
void plain_gemm(const Product& p) {
  using Sum = std::conditional_t<std::is_integral_v<T>, int64_t, Wide<T>>;
  parallel_for(0, p.batch, kTaskElements / (p.m * p.n * p.k), [p](int64_t begin, int64_t end) {
    auto* c = reinterpret_cast<T*>(p.c_at(begin, 0, 0));
    for (int64_t matrix = begin; matrix < end; ++matrix) {
      const T* a = reinterpret_cast<const T*>(p.a.data) + matrix * p.a.batch_step;
      const T* b = reinterpret_cast<const T*>(p.b.data) + matrix * p.b.batch_step;
      for (int64_t i = 0; i < p.m; ++i, a += p.a.row_step) {
        for (int64_t j = 0; j < p.n; ++j) {
          Sum sum = 0;
          for (int64_t k = 0; k < p.k; ++k)
            sum += Sum{a[k * p.a.column_step]} * Sum{b[k * p.b.row_step + j * p.b.column_step]};
          *c++ = static_cast<T>(sum);
        }
      }
    }
  });
}

void multiply(const Tensor& c, const Tensor& a, const Tensor& b, const Tensor& bias = {},
              const Epilogue* epilogue = nullptr) {
  if (c.numel() == 0) return;
  if (a.size(-1) == 0) {
    bias.defined() ? detail::copy_elements(c, bias) : detail::fill_elements(c, 0);
    if (epilogue) (*epilogue)(0, c.numel());
    return;
  }
  // A dot product with gaps would go through the tiles, and use one of their lanes.
  if (a.size(-2) == 1 && b.size(-1) == 1 && a.size(-1) >= 64 && (a.stride(-1) != 1 || b.stride(-2) != 1))
    return multiply(c, a.clone(MemoryFormat::Contiguous), b.clone(MemoryFormat::Contiguous), bias, epilogue);
  const Tensor shift = bias.defined() ? contiguous(bias, tile_kernels(b.dtype()).sum) : bias;
  Product p{.batch = a.dim() == 3 ? a.size(0) : 1,
            .m = a.size(-2),
            .n = b.size(-1),
            .k = a.size(-1),
            .a = matrices_of(a),
            .b = matrices_of(b),
            .c = elements<char>(c),
            .c_dtype = c.dtype(),
            .bias = elements<char>(shift),
            .epilogue = epilogue};
  const bool is_tiny = p.batch > 1 && p.m * p.n * p.k <= 64;
  if (c.dtype() == a.dtype() && (is_tiny || (a.dim() == 3 && detail::ForceReference::applies_to(c.dtype()))))
    return detail::visit_dtype(c.dtype(), [&]<class T>() { plain_gemm<T>(p); });
  // One column would leave a tile's lanes idle. Its transpose is one row, which lies in memory as it does.
  if (p.n == 1 && p.m > 1 && !bias.defined() && (p.k == 1 || p.a.row_step == 1)) {
    std::swap(p.m, p.n);
    p.b = std::exchange(p.a, {p.b.transposed(), p.b.batch_step});
    p.b = {p.b.transposed(), p.b.batch_step};
  }
  gemm(p);
}

void plain_kernel(Tensor& out, const Tensor& a, const Tensor& b) { multiply(out, a, b); }

Tensor as_matrix(const Tensor& input) {
  return input.dim() == 2 ? input
                          : input.reshape({detail::checked_numel(input.sizes().slice(0, input.dim() - 1)),
                                           input.size(-1)});
}

void linear_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  multiply(out, as_matrix(input), weight.t(), bias);
}

void linear_activation_kernel(op::TensorPair& out, const Tensor& input, const Tensor& weight,
                              const OptionalTensor& bias, Activation activation, bool keep_input) {
  const Tensor& result = std::get<0>(out);
  const Tensor& linear = keep_input ? std::get<1>(out) : result;
  const Epilogue activate = [&, formula = ops_of(activation).formula](int64_t first, int64_t count) {
    const int64_t skipped = first * result.element_size();
    apply_formula(formula, result.dtype(), elements<char>(result) + skipped, elements<char>(linear) + skipped,
                  count);
  };
  multiply(linear, as_matrix(input), weight.t(), bias, &activate);
}

void cross_kernel(Tensor& out, const Tensor& self, const Tensor& other, int64_t dim) {
  if (out.numel() == 0) return;
  const DimVector strides[] = {out.strides(), detail::broadcast_strides(self, out.sizes()),
                               detail::broadcast_strides(other, out.sizes())};
  DimVector others = out.sizes();
  others[dim = detail::wrap_dim(dim, out.dim())] = 1;
  const detail::StridedLoop walk(others, strides);
  const auto fill = [&]<class T>(const detail::StridedLoop::Offsets& at, int64_t count) {
    const detail::StridedLoop::Offsets next = walk.dims()[0].strides;
    const std::array<int64_t, 3> along = {strides[0][dim], strides[1][dim], strides[2][dim]};
    for (int64_t i = 0; i < count; ++i) {
      T* c = elements<T>(out) + at[0] + i * next[0];
      const T* a = elements<T>(self) + at[1] + i * next[1];
      const T* b = elements<T>(other) + at[2] + i * next[2];
      for (const auto [x, y, z] : {std::array{0, 1, 2}, {1, 2, 0}, {2, 0, 1}})
        c[x * along[0]] = a[y * along[1]] * b[z * along[2]] - a[z * along[1]] * b[y * along[2]];
    }
  };
  parallel_for(0, walk.numel(), kTaskElements / 4, [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin, end, [&](const detail::StridedLoop::Offsets& at, int64_t count) {
      const auto as = [&]<class T>() { fill.template operator()<T>(at, count); };
      out.dtype() == kInt64 ? as.template operator()<int64_t>() : visit_floating(out.dtype(), as);
    });
  });
}

}  // namespace

void add_product_kernels() {
  constexpr DtypeSet kNumbers{kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  op::mm.add_kernel(kCPU, kNumbers, plain_kernel);
  op::bmm.add_kernel(kCPU, kNumbers, plain_kernel);
  op::cross.add_kernel(kCPU, kFloatingDtypes, cross_kernel).add_kernel(kCPU, kInt64, cross_kernel);
  op::wide_bmm.add_kernel(kCPU, kFloatingDtypes, plain_kernel);
  op::linear.add_kernel(kCPU, kNumbers, linear_kernel);
  op::linear_activation.add_kernel(kCPU, kFloatingDtypes, linear_activation_kernel);
}

}  // namespace tenon::cpu
