#include "bias_activation.h"
#include "fused_ops.h"
#include "kernel_families.h"
#include "operands.h"

namespace tenon::cuda {
namespace {

void linear_activation_kernel(op::TensorPair& out, const Tensor& input, const Tensor& weight,
                              const OptionalTensor& bias, Activation activation, bool /*keep_input*/) {
  const auto& [result, biased] = out;
  const FormulaId formula = ops_of(activation).formula;
  if (result.numel() == 0) return;
  const Tensor product = op::linear(input, weight, {});
  const Tensor dense_bias = contiguous(bias, result.dtype());
  launch_bias_activation({formula, array_of(result), array_of(product), array_of(dense_bias),
                          array_of(biased), result.numel(), result.size(-1)});
}

}  // namespace

void add_bias_activation_kernels() {
  // A 16-bit product would be rounded before it met its bias. The reference adds the two inside cuBLAS.
  add_kernel<linear_activation_kernel>(op::linear_activation, {kFloat32, kFloat64});
}

}  // namespace tenon::cuda
