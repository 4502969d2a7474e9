#include "weighted_rows.h"

#include <algorithm>

#include "core/src/cpu/simd.h"
#include "core/src/cpu/strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/moe/cpu/weighted_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using detail::covers_whole_lines;

template <class Tag, class T>
HWY_INLINE void put(Tag tag, T* to, hn::Vec<Tag> values, bool streamed) {
  streamed ? hn::Stream(values, tag, to) : hn::StoreU(values, tag, to);
}

// Several rows at once keep several streams of reads under way.
template <class T>
void weighted_sum(T* out, const T* const* rows, const T* weights, int64_t count, int64_t width,
                  bool streamed) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kLanes = hn::MaxLanes(tag);
  streamed = streamed && covers_whole_lines(out, width * static_cast<int64_t>(sizeof(T)));
  int64_t i = 0;
  for (; i + 2 * kLanes <= width; i += 2 * kLanes) {
    auto low = hn::Mul(hn::Set(tag, weights[0]), hn::LoadU(tag, rows[0] + i));
    auto high = hn::Mul(hn::Set(tag, weights[0]), hn::LoadU(tag, rows[0] + i + kLanes));
    for (int64_t r = 1; r < count; ++r) {
      low = hn::MulAdd(hn::Set(tag, weights[r]), hn::LoadU(tag, rows[r] + i), low);
      high = hn::MulAdd(hn::Set(tag, weights[r]), hn::LoadU(tag, rows[r] + i + kLanes), high);
    }
    put(tag, out + i, low, streamed);
    put(tag, out + i + kLanes, high, streamed);
  }
  for (; i < width; ++i) {
    T sum = weights[0] * rows[0][i];
    for (int64_t r = 1; r < count; ++r) sum += weights[r] * rows[r][i];
    out[i] = sum;
  }
}

template <class T>
T scale_and_dot(T* out, const T* grad, const T* row, T weight, int64_t width, bool streamed) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kLanes = hn::MaxLanes(tag);
  streamed = streamed && covers_whole_lines(out, width * static_cast<int64_t>(sizeof(T)));
  auto low = hn::Zero(tag);
  auto high = hn::Zero(tag);
  int64_t i = 0;
  for (; i + 2 * kLanes <= width; i += 2 * kLanes) {
    low = hn::MulAdd(hn::LoadU(tag, grad + i), hn::LoadU(tag, row + i), low);
    high = hn::MulAdd(hn::LoadU(tag, grad + i + kLanes), hn::LoadU(tag, row + i + kLanes), high);
    put(tag, out + i, hn::Mul(hn::Set(tag, weight), hn::LoadU(tag, grad + i)), streamed);
    put(tag, out + i + kLanes, hn::Mul(hn::Set(tag, weight), hn::LoadU(tag, grad + i + kLanes)), streamed);
  }
  T dot = hn::GetLane(hn::SumOfLanes(tag, hn::Add(low, high)));
  for (; i < width; ++i) {
    dot += grad[i] * row[i];
    out[i] = weight * grad[i];
  }
  return dot;
}

}  // namespace

RowLoops<float> float_loops() { return {weighted_sum<float>, scale_and_dot<float>}; }
RowLoops<double> double_loops() { return {weighted_sum<double>, scale_and_dot<double>}; }

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(float_loops);
HWY_EXPORT(double_loops);

template <>
RowLoops<float> row_loops() {
  return HWY_DYNAMIC_DISPATCH(float_loops)();
}
template <>
RowLoops<double> row_loops() {
  return HWY_DYNAMIC_DISPATCH(double_loops)();
}

}  // namespace tenon::cpu
#endif
