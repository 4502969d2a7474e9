#include "tenon/bilinear.h"

#include "autograd/src/call/autocasting.h"
#include "ops/support/rules.h"

namespace tenon {

Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const OptionalTensor& bias) {
  if (const detail::AutocastAs cast(AutocastClass::Widest, {&input1, &input2, &weight}); cast)
    return bilinear(cast(input1), cast(input2), cast(weight), cast(bias));
  return named("bilinear", [&] {
    TENON_CHECK(weight.dim() == 3 && input1.dim() > 0 && input1.size(-1) == weight.size(1) &&
                    input2.sizes() == with_size(input1.sizes(), -1, weight.size(2)),
                "needs inputs [..., in1] and [..., in2] with the same leading sizes, and a weight "
                "[out,in1,in2], got {}, {} and {}",
                input1.sizes(), input2.sizes(), weight.sizes());
    check_same_dtype("input1", input1, "input2", input2);
    check_same_dtype("input1", input1, "weight", weight);
    check_same_dtype("input1", input1, "bias", bias);
    check_sizes("bias", bias, weight.size(0));
    // One large product does nearly all the work, and leaves a matrix [out,in1] for each sample.
    const Tensor matrices =
        linear(widen(input2), widen(weight).flatten(0, 1)).unflatten(-1, {weight.size(0), weight.size(1)});
    const Tensor output = matmul(widen(input1).unsqueeze(-2), matrices.mT()).squeeze(-2);
    return (bias.defined() ? output + bias : output).to(input1.dtype());
  });
}

}  // namespace tenon
