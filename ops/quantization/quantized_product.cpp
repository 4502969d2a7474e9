// Products with a quantised weight. The two directions are each other's gradients.

#include <algorithm>

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/product/ops.h"
#include "ops/support/rules.h"
#include "tenon/quantized.h"

namespace tenon {
namespace {

using namespace quantized;

TensorSpec product_shape(const Tensor& input, const Tensor& codes, const Tensor& scales, IntArrayRef offsets,
                         int64_t width, bool backward, bool round_input) {
  check_floating("input", input);
  TENON_CHECK(input.dim() > 0, "the input needs at least one dimension, got a 0-dimensional tensor");
  check_quantized(codes, scales, backward ? input.size(-1) : width, backward ? width : input.size(-1));
  TENON_CHECK(!backward || !round_input, "only the forward product can round its input");
  if (codes.dim() == 5) {
    TENON_CHECK(offsets.empty(), "a routing needs a stack of weights, but the weight is one matrix");
  } else {
    TENON_CHECK(codes.size(0) > 0 && std::ssize(offsets) == codes.size(0) + 1,
                "a stack of {} weights needs a routing for as many experts, got the offsets {}",
                codes.size(0), offsets);
    check_row_groups(input, offsets);
  }
  return {.sizes = with_size(input.sizes(), -1, width), .dtype = input.dtype()};
}

// The values that the kernels multiply by; see Note [Rounded inputs]. The gradient passes straight through
// the rounding.
Tensor rounded_to_int8(const Tensor& input) {
  const Tensor groups = in_column_groups(input.detach().to(kFloat32));
  const Tensor pair_sums = groups.unflatten(-1, {kGroupColumns / 2, 2}).sum(-1);
  const Tensor scales =
      cat({groups, pair_sums}, -1).abs().amax(-1, true).clamp_min(kSmallest) * (1 / extreme_code(8));
  const Tensor codes = (groups * (ones_like(scales) / scales)).round();
  const Tensor wide = widen(input);
  return (codes.to(wide.dtype()) * scales).flatten(-2).narrow(-1, 0, input.size(-1)) + (wide - wide.detach());
}

Tensor product_reference(const Tensor& input, const Tensor& codes, const Tensor& scales, IntArrayRef offsets,
                         int64_t width, bool backward, bool round_input) {
  const Tensor factor = round_input ? rounded_to_int8(input) : input;
  const Tensor weight = backward ? op::dequantize(codes, scales, input.size(-1), width, input.dtype()).mT()
                                 : op::dequantize(codes, scales, width, input.size(-1), input.dtype());
  // The product runs in the input's dtype, which lets a GPU use its tensor cores.
  const Tensor rows = factor.to(input.dtype());
  return offsets.empty() ? op::linear(rows, weight, {}) : op::grouped_linear(rows, weight, offsets, {});
}

Backward product_gradient(Recorder& recorder, const Tensor& input, const Tensor& codes, const Tensor& scales,
                          IntArrayRef offsets, int64_t /*width*/, bool backward, bool /*round_input*/) {
  TENON_CHECK(!recorder.needs(2), "no gradient is computed for 'scales', so detach that tensor first");
  return [codes = recorder.save(codes), scales = recorder.save(scales), offsets = offsets.vec(),
          width = input.size(-1), backward](BackwardPass& pass) {
    pass.set(0,
             op::quantized_product(pass.grad(), pass[codes], pass[scales], offsets, width, !backward, false));
  };
}

Tensor multiply(const char* name, const Tensor& input, const QuantizedTensor& weight, IntArrayRef offsets,
                bool round_input) {
  TENON_CHECK(input.defined() && input.dim() > 0 && input.size(-1) == weight.in_features,
              "{}: the input's last dimension must be the weight's {} input features, got shape {}", name,
              weight.in_features, input.defined() ? input.sizes() : IntArrayRef());
  // Autocast must convert the input alone, because float16 cannot hold every scale.
  const detail::AutocastAs cast(AutocastClass::Lower);
  return op::quantized_product(cast(input), weight.codes, weight.scales, offsets, weight.out_features, false,
                               round_input);
}

}  // namespace

void declare_quantized_product() {
  op::quantized_product.declare({
      .name = "tenon::quantized_linear",
      .arguments = {"input", "codes", "scales", "offsets", "width", "backward", "round_input"},
      .shape = product_shape,
      .reference = product_reference,
      .gradient = product_gradient,
      .flops =
          [](const Tensor& input, const Tensor& /*codes*/, const Tensor& /*scales*/, IntArrayRef /*offsets*/,
             int64_t width,
             const auto&...) { return 2 * static_cast<double>(input.numel()) * static_cast<double>(width); },
  });
}

Tensor quantized_linear(const Tensor& input, const QuantizedTensor& weight, bool round_input) {
  return multiply("quantized_linear", input, weight, {}, round_input);
}

Tensor moe::quantized_grouped_linear(const Tensor& rows, const QuantizedTensor& weights,
                                     const Routing& routing, bool round_input) {
  return multiply("quantized_grouped_linear", rows, weights, routing.host_offsets(), round_input);
}

}  // namespace tenon
