#include "formula_loops.h"

#include "simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "formula_loops.cpp"
#include <hwy/foreach_target.h>

#include "pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

#include "formulas.inc"

template <class Formula>
HWY_NOINLINE void whole_packs(float* out, const float* a, const float* b, const float* c, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    if constexpr (requires(Pack x) { Formula::forward(x); }) {
      store(out + i, Formula::forward(load(a + i)));
    } else if constexpr (requires(Pack x) { Formula::forward(x, x); }) {
      store(out + i, Formula::forward(load(a + i), load(b + i)));
    } else {
      store(out + i, Formula::forward(load(a + i), load(b + i), load(c + i)));
    }
  }
}

// The tail goes through the same loop, padded, so each formula is compiled once for each target.
HWY_NOINLINE void run_padded(decltype(whole_packs<Neg>)* loop, float* out, const void* const* inputs,
                             int64_t count) {
  const float* in[3];
  for (int i = 0; i < 3; ++i) in[i] = static_cast<const float*>(inputs[i]);
  const int64_t whole = count / kLanes * kLanes;
  if (whole > 0) loop(out, in[0], in[1], in[2], whole);
  if (whole == count) return;
  const PartialPack tail{whole, count - whole};
  float padded[3][kLanes];
  for (int i = 0; i < 3 && in[i] != nullptr; ++i) store(padded[i], tail.load(in[i]));
  loop(padded[0], padded[0], padded[1], padded[2], kLanes);
  tail.store(out, load(padded[0]));
}

template <class Formula>
void simd_loop(void* out, const void* const* inputs, int64_t count) {
  run_padded(whole_packs<Formula>, static_cast<float*>(out), inputs, count);
}

template <class Formula>
constexpr FormulaLoop make() {
  return simd_loop<Formula>;
}

}  // namespace

FormulaLoop float_loop(FormulaId formula) {
  static constexpr FormulaLoop kLoops[] = {TENON_MAKE_EACH_FORMULA};
  return kLoops[static_cast<int>(formula)];
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(float_loop);

using namespace formula;

template <class Formula, class T>
void plain_loop(void* out, const void* const* inputs, int64_t count) {
  const T* a = static_cast<const T*>(inputs[0]);
  const T* b = static_cast<const T*>(inputs[1]);
  const T* c = static_cast<const T*>(inputs[2]);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (requires(T x) { Formula::forward(x); }) {
      static_cast<T*>(out)[i] = Formula::forward(a[i]);
    } else if constexpr (requires(T x) { Formula::forward(x, x); }) {
      static_cast<T*>(out)[i] = Formula::forward(a[i], b[i]);
    } else {
      static_cast<T*>(out)[i] = Formula::forward(a[i], b[i], c[i]);
    }
  }
}

struct PlainLoops {
  FormulaLoop float64;
  FormulaLoop int64;
};

template <class Formula>
constexpr PlainLoops make() {
  if constexpr (Formula::kTraits.domain == Domain::Reals) {
    return {plain_loop<Formula, double>, nullptr};
  } else {
    return {plain_loop<Formula, double>, plain_loop<Formula, int64_t>};
  }
}

}  // namespace

FormulaLoop formula_loop(FormulaId formula, Dtype dtype) {
  if (dtype == kFloat32) return HWY_DYNAMIC_DISPATCH(float_loop)(formula);
  static constexpr PlainLoops kLoops[] = {TENON_MAKE_EACH_FORMULA};
  const PlainLoops& loops = kLoops[static_cast<int>(formula)];
  return dtype == kFloat64 ? loops.float64 : loops.int64;
}

}  // namespace tenon::cpu
#endif
