#include "fold_loops.h"

#include "core/src/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduction/cpu/fold_loops.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

template <Fold kFold, class T>
HWY_INLINE PackOf<T> combine(PackOf<T> a, PackOf<T> b) {
  if constexpr (kFold == Fold::Plus) {
    return a + b;
  } else if constexpr (kFold == Fold::Times) {
    return a * b;
  } else if constexpr (std::is_integral_v<T>) {
    return select(kFold == Fold::Max ? b > a : b < a, b, a);
  } else {
    return select(either(kFold == Fold::Max ? b > a : b < a, is_nan(b)), b, a);
  }
}

template <Fold kFold, class T>
HWY_INLINE T of_lanes(PackOf<T> values) {
  const typename PackOf<T>::Tag tag;
  if constexpr (kFold == Fold::Plus) return sum_of_lanes(values);
  if constexpr (kFold == Fold::Times) {
    T lanes[PackOf<T>::kLanes];
    store(lanes, values);
    for (int64_t half = PackOf<T>::kLanes / 2; half > 0; half /= 2) {
      for (int64_t i = 0; i < half; ++i) lanes[i] *= lanes[i + half];
    }
    return lanes[0];
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (!hn::AllFalse(tag, is_nan(values))) return NAN;
  }
  return hn::GetLane(kFold == Fold::Max ? hn::MaxOfLanes(tag, values.raw) : hn::MinOfLanes(tag, values.raw));
}

// Four chains hide the latency. Adding -0 changes nothing, not even a -0.
template <Fold kFold, class T, class P = PackFor<T>>
void fold_rows(void* results, const void* values, int64_t count, int64_t length) {
  const T* row = static_cast<const T*>(values);
  for (int64_t r = 0; r < count; ++r, row += length) {
    const P neutral(kFold == Fold::Plus ? -Wide<T>{0} : kFold == Fold::Times ? Wide<T>{1} : Wide<T>{row[0]});
    P ways[] = {neutral, neutral, neutral, neutral};
    int64_t done = 0;
    for (; done + 4 * P::kLanes <= length; done += 4 * P::kLanes) {
      HWY_UNROLL(4)
      for (int way = 0; way < 4; ++way)
        ways[way] = combine<kFold>(ways[way], load(row + done + way * P::kLanes));
    }
    for_each_pack<P>(length - done, [&](auto at) HWY_ATTR {
      ways[0] = combine<kFold>(ways[0], at.within_row(at.load(row + done), neutral));
    });
    static_cast<Wide<T>*>(results)[r] =
        of_lanes<kFold>(combine<kFold>(combine<kFold>(ways[0], ways[1]), combine<kFold>(ways[2], ways[3])));
  }
}

// A few rows at a time, which reads memory nearly in order.
template <Fold kFold, class T, class P = PackFor<T>>
void fold_columns(void* results, const void* values, int64_t count, int64_t step, int64_t width) {
  constexpr int64_t kRowsAtOnce = 8;
  auto* totals = static_cast<Wide<T>*>(results);
  for (int64_t top = 0; top < count; top += kRowsAtOnce) {
    const T* first = static_cast<const T*>(values) + top * step;
    const int64_t rows = std::min(kRowsAtOnce, count - top);
    for_each_pack<P>(width, [=](auto at) HWY_ATTR {
      P part = at.load(first);
#pragma GCC unroll 1
      for (int64_t r = 1; r < rows; ++r) part = combine<kFold>(part, at.load(first + r * step));
      at.store(totals, top == 0 ? part : combine<kFold>(at.load(totals), part));
    });
  }
}

template <class T, Fold... kFolds>
constexpr std::array<FoldLoops, 4> kLoops = {FoldLoops{fold_rows<kFolds, T>, fold_columns<kFolds, T>}...};

}  // namespace

template <class T>
FoldLoops loops_for(Fold fold) {
  return kLoops<T, Fold::Plus, Fold::Times, Fold::Max, Fold::Min>[static_cast<int>(fold)];
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

FoldLoops fold_loops(Fold fold, Dtype dtype) {
  if (dtype == kBFloat16) return TENON_FOR_TARGET(loops_for<BFloat16>)(fold);
  return detail::visit_widened(dtype, [fold]<class T>() { return TENON_FOR_TARGET(loops_for<T>)(fold); });
}

}  // namespace tenon::cpu
#endif
