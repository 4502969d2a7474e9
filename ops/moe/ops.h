// The operators behind tenon/moe.h. They take the parts of a Routing, so that they are plain to autograd, to
// every device and to a call by name: `row_slots` [N] and `slot_rows` [T,k] are inverses, with -1 for none.
#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

/// Ids [T,k] to the slots in the order of their experts, dropped ones last; `slot_rows`; and counts [E].
inline constinit Op<TensorTriple(const Tensor&, int64_t)> moe_sort;

inline constinit BinaryWith<const Tensor&> moe_permute;
inline constinit BinaryWith<const Tensor&, const OptionalTensor&> moe_unpermute;
/// The gradients of the rows and of the probabilities.
inline constinit Op<TensorPair(const Tensor&, const Tensor&, const Tensor&, const Tensor&, const Tensor&)>
    moe_unpermute_backward;

/// Without `up`, the first argument holds both halves. The gradient always does.
inline constinit UnaryWith<const OptionalTensor&> swiglu;
inline constinit BinaryWith<const OptionalTensor&> swiglu_backward;

}  // namespace op

void declare_routing();
void declare_permute_tokens();
void declare_swiglu();
namespace cpu {
void add_routing_kernel();
void add_permute_kernels();
void add_swiglu_kernels();
}  // namespace cpu

inline void register_moe() {
  declare_routing();
  declare_permute_tokens();
  declare_swiglu();
  cpu::add_routing_kernel();
  cpu::add_permute_kernels();
  cpu::add_swiglu_kernels();
}

}  // namespace tenon
