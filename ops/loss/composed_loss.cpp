#include "composed_loss.h"

#include <algorithm>

#include "autograd/src/call/autocasting.h"
#include "loss_reduction.h"
#include "ops/support/rules.h"

namespace tenon {

void check_pairs_up(const Tensor& input, const Tensor& target) {
  if (input.sizes() == target.sizes()) return;
  const DimVector both = broadcast_shapes(input.sizes(), target.sizes());
  TENON_CHECK(detail::checked_numel(both) <= std::max(input.numel(), target.numel()),
              "an input of shape {} and a target of shape {} would both be broadcast, to {}; give them the "
              "same shape, or expand them yourself to compare every pair of elements",
              input.sizes(), target.sizes(), both);
}

Tensor composed_loss(const char* name, TensorList operands, Reduction reduction,
                     const std::function<Tensor(Dtype)>& terms) {
  const detail::AutocastAs cast(AutocastClass::Float32);
  return named(name, [&] {
    // As in any promotion, a tensor without dimensions yields to a floating-point tensor that has some.
    const bool has_leader = std::ranges::any_of(
        operands, [](const Tensor& operand) { return operand.dim() > 0 && operand.is_floating_point(); });
    Dtype dtype = kBool;
    for (const Tensor& operand : operands) {
      if (operand.dim() > 0 || !has_leader) dtype = promote_types(dtype, operand.dtype());
    }
    dtype = real_dtype(dtype);
    const Dtype wide = detail::widened(dtype);
    return reduce_terms(terms(wide), reduction).to(cast ? wide : dtype);
  });
}

}  // namespace tenon
