// The operators behind tenon/attention.h.
#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

/// From a query, a key, a value and a mask that all have the same leading sizes, to the output and the
/// statistics [..., L, 2]: each query's largest score, and the sum of exp(score - largest). Both are 0 for a
/// query that sees nothing. One log-sum-exp would not do, since a mask of -1e38 rounds the logarithm away.
/// The statistics are at least float32. On request, so is a third result: the output before it was rounded to
/// 16 bits. The backward wants that, since it subtracts a product with the output from terms of nearly the
/// same size.
///
/// Dropout draws one uniform float32 for each element of [..., S, L rounded up to kDrawsPerBlock].
inline constinit Op<TensorTriple(const Tensor&, const Tensor&, const Tensor&, const OptionalTensor&, double,
                                 bool, double, RandomStream, bool)>
    attention;
/// The gradients of the query, the key, the value and, on request, the mask.
inline constinit Op<std::vector<Tensor>(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                        const OptionalTensor&, const Tensor&, const Tensor&, double, bool,
                                        double, RandomStream, bool)>
    attention_backward;

/// The float32 numbers in one block of a RandomStream.
inline constexpr int64_t kDrawsPerBlock = 4;

inline constinit UnaryWith<double, int64_t, bool, bool> rotary_embedding;
/// Takes `x`, the table, `interleaved` and `inverse`.
inline constinit BinaryWith<bool, bool> rotate_pairs;

/// The shape of `like` with another last size, in the same order in memory but with the last dimension
/// innermost. So heads that came as a permuted view of [B, T, C] go back to that without a copy.
TensorSpec rows_like(const Tensor& like, int64_t width);

}  // namespace op

void declare_rotary_embedding();
void declare_attention();
void add_attention_transform_rules();
namespace cpu {
void add_rotary_kernel();
void add_attention_kernels();
}  // namespace cpu

inline void register_attention() {
  declare_rotary_embedding();
  declare_attention();
  add_attention_transform_rules();
  cpu::add_rotary_kernel();
  cpu::add_attention_kernels();
}

}  // namespace tenon
