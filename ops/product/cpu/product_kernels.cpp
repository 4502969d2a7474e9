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

}  // namespace

void add_product_kernels() {
  constexpr DtypeSet kNumbers{kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  op::mm.add_kernel(kCPU, kNumbers, plain_kernel);
  op::bmm.add_kernel(kCPU, kNumbers, plain_kernel);
  op::wide_bmm.add_kernel(kCPU, kFloatingDtypes, plain_kernel);
  op::linear.add_kernel(kCPU, kNumbers, linear_kernel);
  op::linear_activation.add_kernel(kCPU, kFloatingDtypes, linear_activation_kernel);
}

}  // namespace tenon::cpu
