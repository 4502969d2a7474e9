// Each step is one product and one pass over the gates.

#include "launchers.h"
#include "ops/product/cuda/product_kernels.h"
#include "ops/recurrent/ops.h"
#include "ops/recurrent/weight_gradients.h"
#include "ops/toolkit/cuda/row_operands.h"

namespace tenon::cuda {
namespace {

// Step `t` of a contiguous [T,N,width], from column `first` on. A tensor with one step holds the latest.
Matrix step_of(const Tensor& steps, int64_t t, int64_t first = 0) {
  Array array = array_of(steps);
  array.data = static_cast<char*>(array.data) +
               (t % steps.size(0) * steps.size(1) * steps.size(2) + first) * steps.element_size();
  return {array, steps.size(1), steps.size(2) - first, steps.size(2)};
}

// An LSTM's c, or a GRU's h, as step `t` left it.
Matrix memory_after(int64_t t, const Tensor& outputs, const Tensor& kept, bool is_lstm) {
  return is_lstm ? step_of(kept, t, 4 * outputs.size(2)) : step_of(outputs, t);
}

void forward_kernel(op::TensorTriple& out, const Tensor& projected, const Tensor& h, const OptionalTensor& c,
                    const Tensor& weight, const OptionalTensor& bias, bool reverse, bool keep) {
  const auto& [outputs, last_c, all_kept] = out;
  if (outputs.numel() == 0) return;
  const int64_t steps = outputs.size(0);
  const int64_t size = outputs.size(2);
  const Tensor given = contiguous(projected, projected.dtype());
  const Tensor first = contiguous(c.defined() ? c : h, outputs.dtype());
  const Tensor kept = keep ? all_kept : outputs.new_empty({1, h.size(0), weight.size(0) + size});
  const Tensor narrow_h = weight.new_empty(h.sizes());
  detail::copy_elements(narrow_h, h);
  Tensor of_state = weight.new_empty({h.size(0), weight.size(0)});
  Matrix before = matrix_of(first);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = reverse ? steps - 1 - i : i;
    linear_kernel(of_state, narrow_h, weight, bias);
    launch_cell_step({step_of(outputs, t), step_of(kept, t), matrix_of(of_state), step_of(given, t), before,
                      i + 1 < steps ? matrix_of(narrow_h) : Matrix(), c.defined()});
    before = memory_after(t, outputs, kept, c.defined());
  }
  if (c.defined()) detail::copy_elements(last_c, kept[reverse ? 0 : -1].slice(1, 4 * size));
}

void backward_kernel(std::vector<Tensor>& out, const Tensor& grad, const OptionalTensor& c_grad,
                     const Tensor& projected, const Tensor& h, const OptionalTensor& c, const Tensor& weight,
                     const OptionalTensor& /*bias*/, const Tensor& all_outputs, const Tensor& all_kept,
                     bool reverse) {
  if (projected.numel() == 0) return clear_gradients(out);
  const Dtype wide = detail::widened(projected.dtype());
  const int64_t steps = grad.size(0);
  const Tensor dy = contiguous(grad, wide);
  const Tensor outputs = contiguous(all_outputs, wide);
  const Tensor kept = contiguous(all_kept, wide);
  const Tensor first = contiguous(c.defined() ? c : h, wide);
  const Tensor d_own = c.defined() ? out[0] : empty_like(out[0]);
  const Tensor d_before = first.new_empty(first.sizes());
  c_grad.defined() ? detail::copy_elements(d_before, c_grad) : detail::fill_elements(d_before, 0);
  // The last step has no later one, so all its sequences read one row of zeros.
  const Tensor nothing = weight.new_zeros({1, grad.size(2)}).expand(first.sizes());
  Tensor carried = weight.new_empty(h.sizes());
  const Tensor transposed = weight.t();
  for (int64_t i = steps; i-- > 0;) {
    const int64_t t = reverse ? steps - 1 - i : i;
    launch_cell_gradient_step(
        {step_of(out[0], t), step_of(d_own, t), matrix_of(d_before), step_of(dy, t),
         matrix_of(i + 1 == steps ? nothing : carried), step_of(kept, t),
         i == 0 ? matrix_of(first) : memory_after(reverse ? t + 1 : t - 1, outputs, kept, c.defined()),
         c.defined()});
    linear_kernel(carried, d_own[t], transposed, {});
  }
  detail::copy_elements(out[1], c.defined() ? carried : carried + d_before);
  if (c.defined()) detail::copy_elements(out[2], d_before);
  find_weight_gradients(out, d_own, h, outputs, reverse);
}

}  // namespace

void add_recurrent_kernels() {
  add_kernel<forward_kernel>(op::recurrent_steps, kFloatingDtypes);
  add_kernel<backward_kernel>(op::recurrent_steps_backward, kFloatingDtypes);
}

}  // namespace tenon::cuda
