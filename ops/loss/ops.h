// The handles of the fused cross entropy over class indices.
#pragma once

#include "ops/support/builtins.h"

namespace tenon::op {

/// From logits [N,C], targets, class weights, ignore_index, the reduction and the label smoothing, to the
/// loss, the statistics [N,2] and the sum of the targets' weights. A row's statistics are its largest logit
/// and the logarithm of the sum of exp(logit - largest). The results for 16-bit logits are float32.
inline constinit Op<TensorTriple(const Tensor&, const Tensor&, const OptionalTensor&, int64_t, Reduction,
                                 double)>
    cross_entropy;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&, const OptionalTensor&, const Tensor&,
                           const Tensor&, int64_t, Reduction, double)>
    cross_entropy_backward;

}  // namespace tenon::op
