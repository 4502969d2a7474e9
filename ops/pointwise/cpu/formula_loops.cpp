#include "formula_loops.h"

#include "core/src/cpu/simd.h"
#include "core/src/cpu/strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pointwise/cpu/formula_loops.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack_extra_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

#include "ops/pointwise/formulas.inc"

template <class T>
struct Inputs {
  const T* at[3];
  unsigned splats;

  // A mask on the position costs less than a loop for each combination of splats would in size.
  HWY_INLINE const T* from(size_t input, int64_t position) const {
    return at[input] + (position & (static_cast<int64_t>(splats >> input & 1) - 1));
  }
};

// On values in cache, as in a fused function, these take less time than a turn of their loop.
template <class Formula>
constexpr bool kIsBrief = std::is_same_v<Formula, Add> || std::is_same_v<Formula, Sub> ||
                          std::is_same_v<Formula, Mul> || std::is_same_v<Formula, AddProduct>;

// The arguments are taken by value, so that the compiler knows that no store changes them.
template <class Formula, class T, size_t... kInputs, size_t... kParameters>
HWY_INLINE void whole_packs(T* out, Inputs<T> in, [[maybe_unused]] FormulaParameters parameters,
                            int64_t count, std::index_sequence<kInputs...> /*inputs*/,
                            std::index_sequence<kParameters...> /*parameters*/) {
  const auto apply_at = [&](int64_t i) HWY_ATTR {
    store(out + i, Formula::forward(load(in.from(kInputs, i))..., PackFor<T>(parameters[kParameters])...));
  };
  if constexpr (kIsBrief<Formula>) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i += PackFor<T>::kLanes) apply_at(i);
  } else {
    for (int64_t i = 0; i < count; i += PackFor<T>::kLanes) apply_at(i);
  }
}

template <class Formula, class T>
[[gnu::flatten]] HWY_NOINLINE void pack_loop(T* out, const T* a, const T* b, const T* c,
                                             const FormulaParameters& parameters, int64_t count,
                                             unsigned splats) {
  static_assert(PackFor<T>::kLanes <= kSplatLength);
  whole_packs<Formula>(out, Inputs<T>{{a, b, c}, Formula::kTraits.inputs > 1 ? splats : 0}, parameters, count,
                       std::make_index_sequence<Formula::kTraits.inputs>(),
                       std::make_index_sequence<Formula::kTraits.parameters>());
}

// The tail goes through the same loop, padded, so each formula is compiled once for each target.
template <class T>
HWY_NOINLINE void run_padded(decltype(pack_loop<Neg, T>)* loop, T* out, const void* const* inputs,
                             const FormulaParameters& parameters, int64_t count, unsigned splats) {
  constexpr int64_t kWidth = PackFor<T>::kLanes;
  const auto in = [inputs](int i) { return static_cast<const T*>(inputs[i]); };
  const int64_t whole = count / kWidth * kWidth;
  if (whole > 0) loop(out, in(0), in(1), in(2), parameters, whole, splats);
  if (whole == count) return;
  const PartialPack<PackFor<T>> tail{whole, count - whole};
  // glibc's functions leave a zero, as of a logarithm, to slow scalar code.
  const PackFor<T> padding(std::is_same_v<T, double> ? 0.5 : 0);
  T padded[3][kWidth];
  for (int i = 0; i < 3 && in(i) != nullptr; ++i) {
    const PackFor<T> values = (splats >> i & 1) != 0 ? load(in(i)) : tail.load(in(i));
    store(padded[i], std::is_same_v<T, double> ? tail.within_row(values, padding) : values);
  }
  loop(padded[0], padded[0], padded[1], padded[2], parameters, kWidth, 0);
  tail.store(out, load(padded[0]));
}

template <class Formula, class T>
void simd_loop(void* out, const void* const* inputs, const FormulaParameters& parameters, int64_t count,
               unsigned splats) {
  auto* const results = static_cast<T*>(out);
  if (count % PackFor<T>::kLanes != 0)
    return run_padded<T>(pack_loop<Formula, T>, results, inputs, parameters, count, splats);
  const auto in = [inputs](int i) { return static_cast<const T*>(inputs[i]); };
  pack_loop<Formula>(results, in(0), in(1), in(2), parameters, count, splats);
}

struct RealLoops {
  FormulaLoop float32 = nullptr;
  FormulaLoop float64 = nullptr;
  FormulaLoop bfloat16 = nullptr;
};

template <class Formula>
constexpr RealLoops make() {
  if constexpr (Formula::kTraits.takes_reals()) {
    return {simd_loop<Formula, float>, simd_loop<Formula, double>, simd_loop<Formula, BFloat16>};
  } else {
    return {};
  }
}

}  // namespace

FormulaLoop real_loop(FormulaId formula, Dtype dtype) {
  static constexpr RealLoops kLoops[] = {TENON_MAKE_EACH_FORMULA};
  const RealLoops& loops = kLoops[static_cast<int>(formula)];
  return dtype == kFloat32 ? loops.float32 : dtype == kFloat64 ? loops.float64 : loops.bfloat16;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(real_loop);

}  // namespace

FormulaLoop formula_loop(FormulaId formula, Dtype dtype) {
  return is_floating_point(dtype) ? HWY_DYNAMIC_DISPATCH(real_loop)(formula, dtype)
                                  : integer_loop(formula, dtype);
}

void apply_formula(FormulaId formula, Dtype dtype, void* out, const void* in, int64_t count) {
  const FormulaLoop loop = formula_loop(formula, dtype == kFloat16 ? kFloat32 : dtype);
  if (dtype != kFloat16) return loop(out, std::array<const void*, 3>{in}.data(), {}, count, 0);
  constexpr int64_t kBlock = 1024;
  alignas(64) float block[kBlock];
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t size = std::min(kBlock, count - done);
    detail::converter(kFloat32, dtype)(block, 1, static_cast<const uint16_t*>(in) + done, 1, size);
    loop(block, std::array<const void*, 3>{block}.data(), {}, size, 0);
    detail::converter(dtype, kFloat32)(static_cast<uint16_t*>(out) + done, 1, block, 1, size);
  }
}

}  // namespace tenon::cpu
#endif
