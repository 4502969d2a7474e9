// The steps of an LSTM or a GRU over a whole sequence, once the inputs have been projected to the gates.
#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

/// Takes `projected` [T,N,G*H], the state `h` [N,P] and `c` [N,H], `weight` [G*H,P], `bias` [G*H], `reverse`
/// and `keep`. An LSTM has `c` and 4 gates, and a GRU has no `c` and 3. P is H, except in a single step of an
/// LSTM. The state has the widened dtype: in 16 bits a forget gate of 0.999 would round to 1.
///
/// Gives each step's h [T,N,H] and the last c. With `keep` it also gives what the backward reads, as
/// [T,N,(G+1)*H]: the gates after their activations, and then an LSTM's c, or the state's part of a GRU's
/// candidate.
inline constinit Op<TensorTriple(const Tensor&, const Tensor&, const OptionalTensor&, const Tensor&,
                                 const OptionalTensor&, bool, bool)>
    recurrent_steps;

/// Takes the gradients of the first two results, the five tensors above, the first and third results, and
/// `reverse`. Gives the gradients of the five tensors.
inline constinit Op<std::vector<Tensor>(const Tensor&, const OptionalTensor&, const Tensor&, const Tensor&,
                                        const OptionalTensor&, const Tensor&, const OptionalTensor&,
                                        const Tensor&, const Tensor&, bool)>
    recurrent_steps_backward;

}  // namespace op

/// The first two results of op::recurrent_steps. A device without that kernel records the single operators,
/// which spares it running them again in the backward pass.
op::TensorPair run_recurrent_steps(const Tensor& projected, const Tensor& h, const Tensor& c,
                                   const Tensor& weight, const Tensor& bias, bool reverse);

void declare_recurrent_steps();
void add_recurrent_transform_rules();
namespace cpu {
void add_recurrent_kernels();
}  // namespace cpu

inline void register_recurrent() {
  declare_recurrent_steps();
  add_recurrent_transform_rules();
  cpu::add_recurrent_kernels();
}

}  // namespace tenon
