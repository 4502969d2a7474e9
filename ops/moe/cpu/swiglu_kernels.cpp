#include "core/src/cpu/simd.h"
#include "ops/moe/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/moe/cpu/swiglu_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

template <class T, class P = PackFor<T>>
void swiglu_row(T* y, const T* gate, const T* up, int64_t width) {
  for_each_pack<P>(width, [=](auto at) HWY_ATTR {
    const P g = at.load(gate);
    at.store(y, g / (P(1) + exp(-g)) * at.load(up));
  });
}

// Writes the gate's gradient, and after it that of `up`.
template <class T, class P = PackFor<T>>
void swiglu_backward_row(T* both, const T* dy, const T* gate, const T* up, int64_t width) {
  for_each_pack<P>(width, [=](auto at) HWY_ATTR {
    const P g = at.load(gate);
    const P s = P(1) / (P(1) + exp(-g));
    const P scaled = at.load(dy) * s;
    at.store(both, scaled * at.load(up) * fma(g, P(1) - s, P(1)));
    at.store(both + width, scaled * g);
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// Calls `body(row, its gate, its up, width)` for each row.
template <class T, class Body>
void for_each_row(const Tensor& gate, const Tensor& up, const Body& body) {
  const Tensor gates = contiguous(gate, dtype_of<T>);
  const Tensor ups = contiguous(up, dtype_of<T>);
  const int64_t step = gate.size(-1);
  const int64_t width = up.defined() ? step : step / 2;
  const T* first_up = up.defined() ? elements<T>(ups) : elements<T>(gates) + width;
  parallel_for(0, gate.numel() / step, kTaskElements / 2 / width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      body(row, elements<T>(gates) + row * step, first_up + row * step, width);
  });
}

template <class T>
void forward_kernel(Tensor& out, const Tensor& gate, const OptionalTensor& up) {
  write_staged(out, MemoryFormat::Contiguous, dtype_of<T>, [&](const Tensor& y) {
    for_each_row<T>(gate, up, [&](int64_t row, const T* g, const T* u, int64_t width) {
      TENON_FOR_TARGET(swiglu_row<T>)(elements<T>(y) + row * width, g, u, width);
    });
  });
}

template <class T>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& gate, const OptionalTensor& up) {
  write_staged(out, MemoryFormat::Contiguous, dtype_of<T>, [&](const Tensor& both) {
    const Tensor dy = contiguous(grad, dtype_of<T>);
    for_each_row<T>(gate, up, [&](int64_t row, const T* g, const T* u, int64_t width) {
      TENON_FOR_TARGET(swiglu_backward_row<T>)(elements<T>(both) + 2 * row * width,
                                               elements<T>(dy) + row * width, g, u, width);
    });
  });
}

}  // namespace

void add_swiglu_kernels() {
  for_each_floating([]<class T>() {
    op::swiglu.add_kernel(kCPU, dtype_of<T>, forward_kernel<T>);
    op::swiglu_backward.add_kernel(kCPU, dtype_of<T>, backward_kernel<T>);
  });
}

}  // namespace tenon::cpu
#endif
