#include <cmath>

#include "kernel_support.h"
#include "simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "softmax_kernels.cpp"
#include <hwy/foreach_target.h>

#include "pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The sum of `term(at)` along a row, in blocks, so that a long row stays accurate.
template <class Term>
HWY_INLINE float row_sum(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 64 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    Pack sum(0);
    for_each_pack(std::min(kBlock, count - first), [&](auto at) HWY_ATTR {
      at.index += first;
      sum = sum + at.within_row(term(at), Pack(0));
    });
    total += sum_of_lanes(sum);
  }
  return static_cast<float>(total);
}

}  // namespace

void softmax_row(float* y, const float* x, int64_t count, bool logarithm) {
  // A NaN may miss the maximum, but it reaches the sum.
  Pack largest(-INFINITY);
  for_each_pack(count, [&](auto at) HWY_ATTR {
    const Pack value = at.within_row(at.load(x), largest);
    largest = select(value > largest, value, largest);
  });
  const Pack shift(max_of_lanes(largest));
  const float sum = row_sum(count, [&](auto at) HWY_ATTR {
    const Pack weight = exp(at.within_row(at.load(x) - shift, Pack(0)));
    if (!logarithm) at.store(y, weight);
    return weight;
  });
  const Pack factor(logarithm ? std::log(sum) : 1 / sum);
  for_each_pack(count, [&](auto at) HWY_ATTR {
    at.store(y, logarithm ? at.load(x) - shift - factor : at.load(y) * factor);
  });
}

void softmax_backward_row(float* dx, const float* dy, const float* y, int64_t count, bool logarithm) {
  const Pack sum(
      row_sum(count, [&](auto at) HWY_ATTR { return logarithm ? at.load(dy) : at.load(dy) * at.load(y); }));
  for_each_pack(count, [&](auto at) HWY_ATTR {
    at.store(dx, logarithm ? at.load(dy) - exp(at.load(y)) * sum : (at.load(dy) - sum) * at.load(y));
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(softmax_row);
HWY_EXPORT(softmax_backward_row);

Tensor with_dim_last(const Tensor& tensor, int64_t dim) {
  return detail::wrap_dim(dim, tensor.dim()) >= tensor.dim() - 1 ? tensor : tensor.movedim(dim, -1);
}

// Calls `body(row of out, offset of the row, length)` for each row along `dim`.
template <class Body>
void for_each_row(const Tensor& out, int64_t dim, const Body& body) {
  write_staged(with_dim_last(out, dim), MemoryFormat::Contiguous, kFloat32, [&](const Tensor& rows) {
    const int64_t length = rows.dim() == 0 ? 1 : rows.size(-1);
    parallel_for(0, rows.numel() / length, kTaskElements / 4 / length, [&](int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; ++r) body(elements(rows) + r * length, r * length, length);
    });
  });
}

template <bool kLogarithm>
void forward_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  const Tensor x = contiguous(with_dim_last(self, dim));
  for_each_row(out, dim, [&](float* y, int64_t offset, int64_t length) {
    HWY_DYNAMIC_DISPATCH(softmax_row)(y, elements(x) + offset, length, kLogarithm);
  });
}

template <bool kLogarithm>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& output, int64_t dim) {
  const Tensor dy = contiguous(with_dim_last(grad, dim));
  const Tensor y = contiguous(with_dim_last(output, dim));
  for_each_row(out, dim, [&](float* dx, int64_t offset, int64_t length) {
    HWY_DYNAMIC_DISPATCH(softmax_backward_row)(dx, elements(dy) + offset, elements(y) + offset, length,
                                               kLogarithm);
  });
}

}  // namespace

void add_softmax_kernels() {
  op::softmax.add_kernel(kCPU, kComputedInFloat32, forward_kernel<false>);
  op::log_softmax.add_kernel(kCPU, kComputedInFloat32, forward_kernel<true>);
  op::softmax_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel<false>);
  op::log_softmax_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel<true>);
}

}  // namespace tenon::cpu
#endif
