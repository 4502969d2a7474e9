#include "launchers.h"
#include "ops/pointwise/formula_kernels.h"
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

}  // namespace

void apply_formula(FormulaId formula, const Tensor& out, ArrayRef<const Tensor*> inputs) {
  apply(formula, detail::widened(inputs[0]->dtype()), out, inputs, {});
}

void convert(const Tensor& destination, const Tensor& source) {
  apply_formula(FormulaId::Copy, destination, &source);
}

void add_pointwise_kernels() { add_formula_kernels(kCUDA, apply); }

}  // namespace tenon::cuda
