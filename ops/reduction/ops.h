#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit UnaryWith<IntArrayRef, double, bool> variance, deviation;
/// The sum of the squares over a divisor, or the root of that, in the widened dtype. It overflows or
/// underflows only if its result does.
inline constinit UnaryWith<IntArrayRef, bool, double, bool> sum_of_squares;
inline constinit UnaryWith<int64_t> cumsum, cumprod;
inline constinit Op<TensorPair(const Tensor&, int64_t)> cummax, cummin;
inline constinit Op<Tensor(const Tensor&, IntArrayRef, bool)> sum, prod, amax, amin;
inline constinit Op<Tensor(const Tensor&, int64_t)> argmax, argmin, softmax, log_softmax;
inline constinit Op<Tensor(const Tensor&, const Tensor&, int64_t)> softmax_backward, log_softmax_backward;

}  // namespace op

void declare_scans();
void declare_reductions();
void declare_sum_of_squares();
void declare_statistics();
void declare_softmax();
void add_reduction_transform_rules();
namespace cpu {
void add_scan_kernels();
void add_variance_kernels();
void add_reduction_kernels();
void add_softmax_kernels();
}  // namespace cpu

inline void register_reduction() {
  declare_scans();
  declare_reductions();
  declare_sum_of_squares();
  declare_statistics();
  declare_softmax();
  add_reduction_transform_rules();
  cpu::add_scan_kernels();
  cpu::add_variance_kernels();
  cpu::add_reduction_kernels();
  cpu::add_softmax_kernels();
}

}  // namespace tenon
