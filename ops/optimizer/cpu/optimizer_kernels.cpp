// An optimizer's step in one pass over each parameter, and one parallel loop over all of them.

#include "core/src/cpu/simd.h"
#include "core/src/tensor/host_device.h"
#include "ops/optimizer/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/optimizer/cpu/optimizer_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// A moment whose gradient stays 0, as behind a dead ReLU, decays into the subnormals and sticks there. Many
// CPUs are slow on those, and no weight could feel one.
template <class T>
HWY_INLINE PackOf<T> kept(PackOf<T> moment) {
  return select(abs(moment) < PackOf<T>(std::numeric_limits<T>::min()), PackOf<T>(0), moment);
}

#include "ops/optimizer/step_rules.inc"

// The rule and the rows are copies, so that the compiler knows that no store changes them.
template <class T>
[[gnu::flatten]] void update(const AnyStep& step, StepRowsOf<T> rows) {
  with_rule<PackOf<T>>(step, [rows](const auto& rule) HWY_ATTR {
    for_each_pack<PackOf<T>>(rows.count, [rule, rows](auto at) HWY_ATTR { rule(at, rows); });
  });
}

// It writes nothing where nothing has changed, which is the rule.
template <class T>
void follow(float* copy, const T* param, int64_t count) {
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack rounded = widen_lanes<T>(Floats(), narrow_lanes<T>(Floats(), at.load(copy).raw));
    const Mask agrees = rounded == at.load(param);
    if (!hn::AllTrue(Floats(), agrees)) at.store(copy, select(agrees, at.load(copy), at.load(param)));
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

template <class T>
void update_in_pieces(Device /*device*/, const AnyStep& step, ArrayRef<StepRowsOf<T>> parameters) {
  constexpr int64_t kPiece = kTaskElements / 2;
  std::vector<StepRowsOf<T>> pieces;
  for (const StepRowsOf<T>& whole : parameters) {
    for (int64_t begin = 0; begin < whole.count; begin += kPiece) {
      StepRowsOf<T> piece = {
          whole.param + begin, whole.grad + begin, {}, std::min(kPiece, whole.count - begin)};
      for (int i = 0; i < 3; ++i) piece.state[i] = whole.state[i] ? whole.state[i] + begin : nullptr;
      pieces.push_back(piece);
    }
  }
  parallel_tasks(std::ssize(pieces), [&](int64_t i) { TENON_FOR_TARGET(update<T>)(step, pieces[i]); });
}

void follow_kernel(const Tensor& copy, const Tensor& param) {
  if (param.element_size() != 2 || !detail::is_dense(copy) ||
      !detail::same_strides(copy.sizes(), copy.strides(), param.strides()))
    return static_cast<void>(op::follow_parameter.entry().call_reference({copy, param}));
  parallel_for(0, copy.numel(), kTaskElements, [&](int64_t begin, int64_t end) {
    param.dtype() == kBFloat16
        ? TENON_FOR_TARGET(follow<BFloat16>)(elements(copy) + begin, elements<BFloat16>(param) + begin,
                                             end - begin)
        : TENON_FOR_TARGET(follow<Half>)(elements(copy) + begin, elements<Half>(param) + begin, end - begin);
  });
}

}  // namespace

void add_optimizer_kernels() {
  op::follow_parameter.add_kernel(kCPU, kFloat32, follow_kernel);
  add_step_kernels<float>(kCPU, update_in_pieces<float>);
  add_step_kernels<double>(kCPU, update_in_pieces<double>);
}

}  // namespace tenon::cpu
#endif
