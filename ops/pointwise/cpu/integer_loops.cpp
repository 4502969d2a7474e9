// The formulas on int64 and on bools, as plain loops that the compiler vectorises for each target.

#include "core/src/cpu/simd.h"
#include "formula_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pointwise/cpu/integer_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace formula;

// Bools compute as bytes, and a result other than 0 is true.
template <class Formula, class T, class Result = T>
void plain_loop(void* out, const void* const* inputs, const FormulaParameters& parameters, int64_t count,
                unsigned /*splats*/) {
  [=]<size_t... kInputs, size_t... kParameters>(std::index_sequence<kInputs...>,
                                                std::index_sequence<kParameters...>) HWY_ATTR {
    // Copies, since a store of bytes might otherwise change them.
    auto* const results = static_cast<Result*>(out);
    const T* const in[] = {static_cast<const T*>(inputs[kInputs])...};
    for (int64_t i = 0, end = count; i < end; ++i)
      results[i] = Formula::forward(in[kInputs][i]..., static_cast<T>(parameters[kParameters])...);
  }(std::make_index_sequence<Formula::kTraits.inputs>(),
    std::make_index_sequence<Formula::kTraits.parameters>());
}

struct PlainLoops {
  FormulaLoop int64 = nullptr;
  FormulaLoop bools = nullptr;
};

template <class Formula>
constexpr PlainLoops make() {
  PlainLoops loops;
  if constexpr (Formula::kTraits.takes_integers()) loops.int64 = plain_loop<Formula, int64_t>;
  if constexpr (Formula::kTraits.takes_bools()) loops.bools = plain_loop<Formula, int8_t, bool>;
  return loops;
}

}  // namespace

FormulaLoop plain_loop_for(FormulaId formula, Dtype dtype) {
  static constexpr PlainLoops kLoops[] = {TENON_MAKE_EACH_FORMULA};
  const PlainLoops& loops = kLoops[static_cast<int>(formula)];
  return dtype == kBool ? loops.bools : loops.int64;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(plain_loop_for);

FormulaLoop integer_loop(FormulaId formula, Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(plain_loop_for)(formula, dtype);
}

}  // namespace tenon::cpu
#endif
