#include "core/src/cpu/simd.h"
#include "ops/moe/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/moe/cpu/swiglu_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

void swiglu_row(float* y, const float* gate, const float* up, int64_t width) {
  for_each_pack(width, [=](auto at) HWY_ATTR {
    const Pack g = at.load(gate);
    at.store(y, g / (Pack(1) + exp(-g)) * at.load(up));
  });
}

// Writes the gate's gradient, and after it that of `up`.
void swiglu_backward_row(float* both, const float* dy, const float* gate, const float* up, int64_t width) {
  for_each_pack(width, [=](auto at) HWY_ATTR {
    const Pack g = at.load(gate);
    const Pack s = Pack(1) / (Pack(1) + exp(-g));
    const Pack scaled = at.load(dy) * s;
    at.store(both, scaled * at.load(up) * fma(g, Pack(1) - s, Pack(1)));
    at.store(both + width, scaled * g);
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(swiglu_row);
HWY_EXPORT(swiglu_backward_row);

// Calls `body(row, its gate, its up, width)` for each row.
template <class Body>
void for_each_row(const Tensor& gate, const Tensor& up, const Body& body) {
  const Tensor gates = contiguous(gate);
  const Tensor ups = contiguous(up);
  const int64_t step = gate.size(-1);
  const int64_t width = up.defined() ? step : step / 2;
  const float* first_up = up.defined() ? elements(ups) : elements(gates) + width;
  parallel_for(0, gate.numel() / step, kTaskElements / 2 / width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      body(row, elements(gates) + row * step, first_up + row * step, width);
  });
}

void forward_kernel(Tensor& out, const Tensor& gate, const OptionalTensor& up) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& y) {
    for_each_row(gate, up, [&](int64_t row, const float* g, const float* u, int64_t width) {
      HWY_DYNAMIC_DISPATCH(swiglu_row)(elements(y) + row * width, g, u, width);
    });
  });
}

void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& gate, const OptionalTensor& up) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& both) {
    const Tensor dy = contiguous(grad);
    for_each_row(gate, up, [&](int64_t row, const float* g, const float* u, int64_t width) {
      HWY_DYNAMIC_DISPATCH(swiglu_backward_row)(elements(both) + 2 * row * width, elements(dy) + row * width,
                                                g, u, width);
    });
  });
}

}  // namespace

void add_swiglu_kernels() {
  op::swiglu.add_kernel(kCPU, kComputedInFloat32, forward_kernel);
  op::swiglu_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel);
}

}  // namespace tenon::cpu
#endif
