#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit Op<TensorPair(const Tensor&, const Tensor&, const OptionalTensor&, int64_t)> nll_terms;

/// From logits [N,C], targets, class weights, ignore_index, the reduction and the label smoothing, to the
/// loss, the statistics [N,2] and the sum of the targets' weights. A row's statistics are its largest logit
/// and the logarithm of the sum of exp(logit - largest). The results for 16-bit logits are float32.
inline constinit Op<TensorTriple(const Tensor&, const Tensor&, const OptionalTensor&, int64_t, Reduction,
                                 double)>
    cross_entropy;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&, const OptionalTensor&, const Tensor&,
                           const Tensor&, int64_t, Reduction, double)>
    cross_entropy_backward;

/// From log-probabilities [T,N,C], padded int64 labels [N,S], the int64 lengths [N] of the inputs and of the
/// targets, and the blank class, to each sequence's loss [N]. The loss for 16-bit inputs is float32.
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&, const Tensor&, int64_t)> ctc_terms;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                           int64_t)>
    ctc_terms_backward;

}  // namespace op

void declare_losses();
void declare_elementwise_losses();
void declare_ctc_loss();
namespace cpu {
void add_ctc_kernels();
void add_loss_kernels();
void add_cross_entropy_kernels();
}  // namespace cpu

inline void register_loss() {
  declare_losses();
  declare_elementwise_losses();
  declare_ctc_loss();
  cpu::add_ctc_kernels();
  cpu::add_loss_kernels();
  cpu::add_cross_entropy_kernels();
}

}  // namespace tenon
