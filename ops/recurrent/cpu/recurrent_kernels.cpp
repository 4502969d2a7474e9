// Each step is one product with weights that are packed once for the sequence, and one pass over the gates.

#include "core/src/cpu/simd.h"
#include "core/src/tensor/host_device.h"
#include "ops/recurrent/cell_rows.h"
#include "ops/recurrent/ops.h"
#include "ops/recurrent/weight_gradients.h"
#include "ops/toolkit/cpu/gemm/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/recurrent/cpu/recurrent_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

#include "ops/recurrent/cell_rules.inc"

template <class T>
[[gnu::flatten]] void step_forward(CellRows<T, Wide<T>> rows) {
  for_each_pack<PackFor<T>>(rows.size, [rows](auto at) HWY_ATTR { advance_cell<PackFor<T>>(at, rows); });
}

template <class T>
[[gnu::flatten]] void step_backward(CellGradientRows<T, Wide<T>> rows) {
  for_each_pack<PackFor<T>>(rows.size,
                            [rows](auto at) HWY_ATTR { differentiate_cell<PackFor<T>>(at, rows); });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// Multiplies each step's rows by one matrix, whose results are in the dtype of the sums.
class StepProduct {
 public:
  StepProduct(const MatrixRef& b, int64_t k, int64_t n, int64_t steps, const Tensor& c,
              const Tensor& bias = {})
      : product_{.m = c.size(0),
                 .n = n,
                 .k = k,
                 .a = {},
                 .b = b,
                 .c = elements<char>(c),
                 .c_dtype = c.dtype(),
                 .bias = elements<char>(bias)} {
    if (steps > 1) product_.packed = &packed_.emplace(b, k, n);
  }

  void operator()(const MatrixRef& rows) {
    product_.a = rows;
    gemm(product_);
  }

 private:
  Product product_;
  std::optional<PackedMatrix> packed_;
};

// Row `n` of step `t` of a contiguous [T,N,width]. A tensor with fewer steps holds the latest of them.
template <class T>
T* row_at(const Tensor& tensor, int64_t t, int64_t n) {
  return elements<T>(tensor) + (t % tensor.size(0) * tensor.size(1) + n) * tensor.size(2);
}

template <class Body>
void for_each_sequence(int64_t batch, int64_t size, const Body& body) {
  parallel_for(0, batch, kTaskElements / 16 / size, [&](int64_t begin, int64_t end) {
    for (int64_t n = begin; n < end; ++n) body(n);
  });
}

template <class T, class Sum = Wide<T>>
void forward_kernel(op::TensorTriple& out, const Tensor& projected, const Tensor& h, const OptionalTensor& c,
                    const Tensor& weight, const OptionalTensor& bias, bool reverse, bool keep) {
  const auto& [outputs, last_c, all_kept] = out;
  if (outputs.numel() == 0) return;
  const int64_t steps = outputs.size(0);
  const int64_t batch = outputs.size(1);
  const int64_t size = outputs.size(2);
  const Tensor given = contiguous(projected, dtype_of<T>);
  const Tensor first_h = contiguous(h, dtype_of<Sum>);
  const Tensor first = c.defined() ? contiguous(c, dtype_of<Sum>) : first_h;
  const Tensor shift = contiguous(bias, dtype_of<Sum>);
  const Tensor kept = keep ? all_kept : detail::allocate({1, batch, weight.size(0) + size}, dtype_of<Sum>);
  const Tensor of_state = detail::allocate({batch, weight.size(0)}, dtype_of<Sum>);
  StepProduct multiply(matrix_in(weight).transposed(), weight.size(1), weight.size(0), steps, of_state,
                       shift);
  const auto step = TENON_FOR_TARGET(step_forward<T>);
  int64_t earlier = -1;
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = reverse ? steps - 1 - i : i;
    multiply(i == 0 ? matrix_in(first_h) : matrix_at(row_at<Sum>(outputs, earlier, 0), size));
    for_each_sequence(batch, size, [&, &outputs = outputs](int64_t n) {
      const Sum* before = i == 0        ? elements<Sum>(first) + n * size
                          : c.defined() ? row_at<Sum>(kept, earlier, n) + 4 * size
                                        : row_at<Sum>(outputs, earlier, n);
      step({row_at<Sum>(outputs, t, n), row_at<Sum>(kept, t, n), elements<Sum>(of_state) + n * weight.size(0),
            row_at<T>(given, t, n), before, size, c.defined()});
    });
    earlier = t;
  }
  if (c.defined())
    copy_matrix(matrix_in(last_c), matrix_at(row_at<Sum>(kept, earlier, 0) + 4 * size, 5 * size), batch,
                size);
}

template <class T, class Sum = Wide<T>>
void backward_kernel(std::vector<Tensor>& out, const Tensor& grad, const OptionalTensor& c_grad,
                     const Tensor& projected, const Tensor& h, const OptionalTensor& c, const Tensor& weight,
                     const OptionalTensor& /*bias*/, const Tensor& all_outputs, const Tensor& all_kept,
                     bool reverse) {
  if (projected.numel() == 0) return clear_gradients(out);
  const int64_t steps = grad.size(0);
  const int64_t batch = grad.size(1);
  const int64_t size = grad.size(2);
  const Tensor dy = contiguous(grad, dtype_of<Sum>);
  const Tensor outputs = contiguous(all_outputs, dtype_of<Sum>);
  const Tensor kept = contiguous(all_kept, dtype_of<Sum>);
  const Tensor first = contiguous(c.defined() ? c : h, dtype_of<Sum>);
  const Tensor d_own = c.defined() ? out[0] : empty_like(out[0]);
  const Tensor d_before = zeros({batch, size}, dtype_of<Sum>);
  if (c_grad.defined()) detail::copy_elements(d_before, c_grad);
  const Tensor carried = empty(h.sizes(), dtype_of<Sum>);
  const Tensor nothing = zeros({size}, dtype_of<Sum>);
  StepProduct multiply(matrix_in(weight), weight.size(0), weight.size(1), steps, carried);
  const auto step = TENON_FOR_TARGET(step_backward<T>);
  for (int64_t i = steps; i-- > 0;) {
    const int64_t t = reverse ? steps - 1 - i : i;
    const int64_t earlier = reverse ? t + 1 : t - 1;
    for_each_sequence(batch, size, [&](int64_t n) {
      const Sum* before = i == 0        ? elements<Sum>(first) + n * size
                          : c.defined() ? row_at<Sum>(kept, earlier, n) + 4 * size
                                        : row_at<Sum>(outputs, earlier, n);
      step({row_at<T>(out[0], t, n), row_at<T>(d_own, t, n), elements<Sum>(d_before) + n * size,
            row_at<Sum>(dy, t, n),
            i + 1 == steps ? elements<Sum>(nothing) : elements<Sum>(carried) + n * size,
            row_at<Sum>(kept, t, n), before, size, c.defined()});
    });
    multiply(matrix_at(row_at<T>(d_own, t, 0), weight.size(0)));
  }
  detail::copy_elements(out[1], c.defined() ? carried : carried + d_before);
  if (c.defined()) detail::copy_elements(out[2], d_before);
  find_weight_gradients(out, d_own, h, outputs, reverse);
}

}  // namespace

void add_recurrent_kernels() {
  for_each_floating([]<class T>() {
    op::recurrent_steps.add_kernel(kCPU, dtype_of<T>, forward_kernel<T>);
    op::recurrent_steps_backward.add_kernel(kCPU, dtype_of<T>, backward_kernel<T>);
  });
}

}  // namespace tenon::cpu
#endif
