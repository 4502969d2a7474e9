// An optimizer's step in one pass over each parameter, and one parallel loop over all of them.

#include "core/src/cpu/simd.h"
#include "core/src/tensor/host_device.h"
#include "ops/optimizer/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/optimizer/cpu/optimizer_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// A moment whose gradient stays 0, as behind a dead ReLU, decays into the subnormals and sticks there. Many
// CPUs are slow on those, and no weight could feel one.
HWY_INLINE Pack kept(Pack moment) { return select(abs(moment) < Pack(0x1p-126), Pack(0), moment); }

#include "ops/optimizer/step_rules.inc"

// The rule and the rows are copies, so that the compiler knows that no store changes them.
[[gnu::flatten]] void update(const AnyStep& step, StepRows rows) {
  with_rule<Pack>(step, [rows](const auto& rule) HWY_ATTR {
    for_each_pack(rows.count, [rule, rows](auto at) HWY_ATTR { rule(at, rows); });
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(update);

void update_in_pieces(Device /*device*/, const AnyStep& step, ArrayRef<StepRows> parameters) {
  constexpr int64_t kPiece = kTaskElements / 2;
  std::vector<StepRows> pieces;
  for (const StepRows& whole : parameters) {
    for (int64_t begin = 0; begin < whole.count; begin += kPiece) {
      StepRows piece = {whole.param + begin, whole.grad + begin, {}, std::min(kPiece, whole.count - begin)};
      for (int i = 0; i < 3; ++i) piece.state[i] = whole.state[i] ? whole.state[i] + begin : nullptr;
      pieces.push_back(piece);
    }
  }
  parallel_tasks(std::ssize(pieces), [&](int64_t i) { HWY_DYNAMIC_DISPATCH(update)(step, pieces[i]); });
}

}  // namespace

void add_optimizer_kernels() { add_step_kernels(kCPU, update_in_pieces); }

}  // namespace tenon::cpu
#endif
