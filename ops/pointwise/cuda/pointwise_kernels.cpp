#include "launchers.h"
#include "ops/pointwise/formula_kernels.h"
#include "ops/shape/ops.h"
#include "ops/toolkit/cuda/operands.h"

namespace tenon::cuda {
namespace {

// A number on the CPU travels with the launch.
Pointwise::Input input_of(const Tensor& tensor, Dtype computed_in) {
  if (!tensor.is_cpu()) return {.array = array_of(tensor)};
  const Scalar value = detail::contiguous_on_host(tensor, computed_in).item();
  return {.array = {.dtype = tensor.dtype()},
          .real = value.toDouble(),
          .integer = computed_in == kInt64 ? value.toLong() : 0};
}

void apply(FormulaId formula, Dtype computed_in, const Tensor& out, ArrayRef<const Tensor*> inputs,
           const FormulaParameters& parameters) {
  const DeviceGuard guard(out.device().index());
  Pointwise job{.formula = formula, .parameters = parameters, .out = array_of(out), .fault = fault_record()};
  detail::SmallVector<DimVector, 4> strides = {out.strides()};
  for (const Tensor* input : inputs) {
    job.inputs[job.input_count++] = input_of(*input, computed_in);
    strides.push_back(detail::broadcast_strides(*input, out.sizes()));
  }
  job.walk = walk_of(out.sizes(), strides);
  launch_pointwise(job, computed_in);
}

// A copy that reads the flipped dimensions with negative strides, from their ends.
void flip_kernel(Tensor& out, const Tensor& self, IntArrayRef dims) {
  if (out.numel() == 0) return;
  Array source = array_of(self);
  DimVector strides = self.strides();
  const auto flipped = dim_mask(dims, self.dim());
  for (int64_t d = 0; d < self.dim() && !dims.empty(); ++d) {
    if (!flipped[d]) continue;
    source.data = static_cast<char*>(source.data) + (self.size(d) - 1) * strides[d] * self.element_size();
    strides[d] = -strides[d];
  }
  launch_pointwise({.formula = FormulaId::Copy,
                    .walk = walk_of(out.sizes(), {out.strides(), strides}),
                    .out = array_of(out),
                    .inputs = {{source}},
                    .input_count = 1},
                   detail::widened(self.dtype()));
}

}  // namespace

void apply_formula(FormulaId formula, const Tensor& out, ArrayRef<const Tensor*> inputs) {
  apply(formula, detail::widened(inputs[0]->dtype()), out, inputs, {});
}

void convert(const Tensor& destination, const Tensor& source) {
  apply_formula(FormulaId::Copy, destination, &source);
}

void add_pointwise_kernels() {
  add_formula_kernels(kCUDA, apply);
  add_kernel<flip_kernel>(op::flip);
}

}  // namespace tenon::cuda
