#include "formula_loops.h"

#include "core/src/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pointwise/cpu/formula_loops.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack_extra_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

#include "ops/pointwise/formulas.inc"

struct Inputs {
  const float* at[3];
};

// On values in cache, as in a fused function, these take less time than a turn of their loop.
template <class Formula>
constexpr bool kIsBrief = std::is_same_v<Formula, Add> || std::is_same_v<Formula, Sub> ||
                          std::is_same_v<Formula, Mul> || std::is_same_v<Formula, AddProduct>;

// The arguments are taken by value, so that the compiler knows that no store changes them.
template <class Formula, size_t... kInputs, size_t... kParameters>
HWY_INLINE void whole_packs(float* out, Inputs in, [[maybe_unused]] FormulaParameters parameters,
                            int64_t count, std::index_sequence<kInputs...> /*inputs*/,
                            std::index_sequence<kParameters...> /*parameters*/) {
  const auto apply_at = [&](int64_t i) HWY_ATTR {
    store(out + i, Formula::forward(load(in.at[kInputs] + i)..., Pack(parameters[kParameters])...));
  };
  if constexpr (kIsBrief<Formula>) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i += kLanes) apply_at(i);
  } else {
    for (int64_t i = 0; i < count; i += kLanes) apply_at(i);
  }
}

template <class Formula>
[[gnu::flatten]] HWY_NOINLINE void pack_loop(float* out, const float* a, const float* b, const float* c,
                                             const FormulaParameters& parameters, int64_t count) {
  whole_packs<Formula>(out, {a, b, c}, parameters, count, std::make_index_sequence<Formula::kTraits.inputs>(),
                       std::make_index_sequence<Formula::kTraits.parameters>());
}

// The tail goes through the same loop, padded, so each formula is compiled once for each target.
HWY_NOINLINE void run_padded(decltype(pack_loop<Neg>)* loop, float* out, const void* const* inputs,
                             const FormulaParameters& parameters, int64_t count) {
  const auto in = [inputs](int i) { return static_cast<const float*>(inputs[i]); };
  const int64_t whole = count / kLanes * kLanes;
  if (whole > 0) loop(out, in(0), in(1), in(2), parameters, whole);
  if (whole == count) return;
  const PartialPack tail{whole, count - whole};
  float padded[3][kLanes];
  for (int i = 0; i < 3 && in(i) != nullptr; ++i) store(padded[i], tail.load(in(i)));
  loop(padded[0], padded[0], padded[1], padded[2], parameters, kLanes);
  tail.store(out, load(padded[0]));
}

template <class Formula>
void simd_loop(void* out, const void* const* inputs, const FormulaParameters& parameters, int64_t count) {
  auto* const results = static_cast<float*>(out);
  if (count % kLanes != 0) return run_padded(pack_loop<Formula>, results, inputs, parameters, count);
  const auto in = [inputs](int i) { return static_cast<const float*>(inputs[i]); };
  pack_loop<Formula>(results, in(0), in(1), in(2), parameters, count);
}

template <class Formula>
constexpr FormulaLoop make() {
  if constexpr (!Formula::kTraits.takes_reals()) {
    return nullptr;
  } else {
    return simd_loop<Formula>;
  }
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

// Bools compute as bytes, and a result other than 0 is true.
template <class Formula, class T, class Result = T>
void plain_loop(void* out, const void* const* inputs, const FormulaParameters& parameters, int64_t count) {
  auto* const results = static_cast<Result*>(out);
  [&]<size_t... kInputs, size_t... kParameters>(std::index_sequence<kInputs...>,
                                                std::index_sequence<kParameters...>) {
    // Copies, since a store of bytes might otherwise change the pointers.
    const T* const in[] = {static_cast<const T*>(inputs[kInputs])...};
    for (int64_t i = 0, end = count; i < end; ++i) {
      results[i] = Formula::forward(in[kInputs][i]..., static_cast<T>(parameters[kParameters])...);
    }
  }(std::make_index_sequence<Formula::kTraits.inputs>(),
    std::make_index_sequence<Formula::kTraits.parameters>());
}

struct PlainLoops {
  FormulaLoop float64 = nullptr;
  FormulaLoop int64 = nullptr;
  FormulaLoop bools = nullptr;
};

template <class Formula>
constexpr PlainLoops make() {
  PlainLoops loops;
  if constexpr (Formula::kTraits.takes_reals()) loops.float64 = plain_loop<Formula, double>;
  if constexpr (Formula::kTraits.takes_integers()) loops.int64 = plain_loop<Formula, int64_t>;
  if constexpr (Formula::kTraits.takes_bools()) loops.bools = plain_loop<Formula, int8_t, bool>;
  return loops;
}

}  // namespace

FormulaLoop formula_loop(FormulaId formula, Dtype dtype) {
  if (dtype == kFloat32) return HWY_DYNAMIC_DISPATCH(float_loop)(formula);
  static constexpr PlainLoops kLoops[] = {TENON_MAKE_EACH_FORMULA};
  const PlainLoops& loops = kLoops[static_cast<int>(formula)];
  if (dtype == kBool) return loops.bools;
  return dtype == kFloat64 ? loops.float64 : loops.int64;
}

}  // namespace tenon::cpu
#endif
