// The operators behind tenon/moe.h. They take the parts of a Routing, so that they are plain to autograd, to
// every device and to a call by name: `row_slots` [N] and `slot_rows` [T,k] are inverses, with -1 for none.
#pragma once

#include "ops/support/builtins.h"

namespace tenon::op {

/// Ids [T,k] to the slots in the order of their experts, dropped ones last; `slot_rows`; and counts [E].
inline constinit Op<TensorTriple(const Tensor&, int64_t)> moe_sort;

inline constinit BinaryWith<const Tensor&> moe_permute;
inline constinit BinaryWith<const Tensor&, const OptionalTensor&> moe_unpermute;
/// The gradients of the rows and of the probabilities.
inline constinit Op<TensorPair(const Tensor&, const Tensor&, const Tensor&, const Tensor&, const Tensor&)>
    moe_unpermute_backward;

inline constinit BinaryWith<IntArrayRef, const OptionalTensor&> grouped_linear;
/// [N,a] and [N,b] to [E,a,b]: each group's sum of the outer products of its rows.
inline constinit BinaryWith<IntArrayRef> grouped_outer;

/// Without `up`, the first argument holds both halves. The gradient always does.
inline constinit UnaryWith<const OptionalTensor&> swiglu;
inline constinit BinaryWith<const OptionalTensor&> swiglu_backward;

}  // namespace tenon::op
