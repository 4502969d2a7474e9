#include "float_rows.h"

#include "core/src/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/toolkit/cpu/float_rows.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// Calls `take(way, values)` over the row, with `neutral` past its end. Four chains hide the latency.
template <class Take>
HWY_INLINE void in_four_ways(const float* row, int64_t count, Pack neutral, const Take& take) {
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    HWY_UNROLL(4)
    for (int way = 0; way < 4; ++way) take(way, load(row + done + way * kLanes));
  }
  for_each_pack(count - done,
                [&](auto at) HWY_ATTR { take(0, at.within_row(at.load(row + done), neutral)); });
}

float row_squares(const float* row, int64_t count) {
  Pack sums[] = {Pack(0), Pack(0), Pack(0), Pack(0)};
  in_four_ways(row, count, Pack(0),
               [&](int way, Pack values) HWY_ATTR { sums[way] = fma(values, values, sums[way]); });
  return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

float row_extreme(const float* row, int64_t count, float sign) {
  const Pack lowest(-INFINITY);
  Pack best[] = {lowest, lowest, lowest, lowest};
  Mask saw_nan = is_nan(lowest);
  in_four_ways(row, count, Pack(row[0]), [&](int way, Pack values) HWY_ATTR {
    best[way] = hn::Max(best[way].raw, (values * Pack(sign)).raw);
    saw_nan = either(saw_nan, is_nan(values));
  });
  if (!hn::AllFalse(Floats(), saw_nan)) return NAN;
  return sign * max_of_lanes(larger(larger(best[0], best[1]), larger(best[2], best[3])));
}

int64_t row_find(const float* row, int64_t count, float value) {
  int64_t i = 0;
  while (i + kLanes <= count &&
         hn::AllFalse(Floats(), either(load(row + i) == Pack(value), is_nan(load(row + i)))))
    i += kLanes;
  while (row[i] != value && !std::isnan(row[i])) ++i;
  return i;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(row_squares);
HWY_EXPORT(row_extreme);
HWY_EXPORT(row_find);

float sum_of_squares_of_row(const float* row, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(row_squares)(row, count);
}
float extreme_of_row(const float* row, int64_t count, float sign) {
  return HWY_DYNAMIC_DISPATCH(row_extreme)(row, count, sign);
}
int64_t find_in_row(const float* row, int64_t count, float value) {
  return HWY_DYNAMIC_DISPATCH(row_find)(row, count, value);
}

}  // namespace tenon::cpu
#endif
