// Average pooling and interpolation. A row of the result is a mix of whole rows of the source, whose columns
// are then mixed in turn, with vectors running over the channels.

#include "core/src/cpu/simd.h"
#include "ops/pooling/ops.h"
#include "pooling_bands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/cpu/resample_kernel.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

using Terms = ArrayRef<AxisMap::Term>;

// One chain of additions loses digits as it grows, so a longer list is summed by halves.
inline constexpr size_t kLongestChain = 256;
inline constexpr int64_t kLongRow = 1024;

// `from` holds the inputs from `first` on, `step` apart.
template <class At, class T, class P = PackFor<T>>
HWY_INLINE P sum_in_order(At at, const T* from, int64_t first, int64_t step, Terms terms) {
  P sum(0);
  for (const auto [input, weight] : terms) sum = fma(at.load(from + (input - first) * step), P(weight), sum);
  return sum;
}

template <class T, class P = PackFor<T>>
HWY_NOINLINE P sum_by_halves(PartialPack<P> at, const T* from, int64_t first, int64_t step, Terms terms) {
  if (terms.size() <= kLongestChain) return sum_in_order(at, from, first, step, terms);
  const P half = sum_by_halves(at, from, first, step, terms.slice(0, terms.size() / 2));
  return half + sum_by_halves(at, from, first, step, terms.slice(terms.size() / 2));
}

// Sets `count` values to the weighted sum of as many from each input.
template <class To, class From, class P = PackFor<From>>
HWY_INLINE void mix(To* to, const From* from, int64_t first, int64_t count, Terms terms) {
  const auto input = [&](size_t i) { return from + (terms[i].input - first) * count; };
  if (terms.size() == 1) {
    for_each_pack<P>(count, [to, a = input(0), weight = P(terms[0].weight)](auto at)
                                HWY_ATTR { at.store(to, fma(at.load(a), weight, P(0))); });
  } else if (terms.size() == 2) {
    for_each_pack<P>(
        count, [to, a = input(0), b = input(1), of_a = P(terms[0].weight), of_b = P(terms[1].weight)](auto at)
                   HWY_ATTR { at.store(to, fma(at.load(b), of_b, fma(at.load(a), of_a, P(0)))); });
  } else if (std::is_same_v<To, Wide<From>> && count >= kLongRow && terms.size() > 8 &&
             terms.size() <= kLongestChain) {
    // The same chain for each value, but along memory: long rows lie too far apart to be read side by side.
    std::fill_n(to, count, To{});
    for (size_t i = 0; i < terms.size(); ++i) {
      for_each_pack<P>(count, [to, from = input(i), weight = P(terms[i].weight)](auto at)
                                  HWY_ATTR { at.store(to, fma(at.load(from), weight, at.load(to))); });
    }
  } else if (terms.size() <= kLongestChain) {
    for_each_pack<P>(count,
                     [=](auto at) HWY_ATTR { at.store(to, sum_in_order(at, from, first, count, terms)); });
  } else {
    for (int64_t i = 0; i < count; i += P::kLanes) {
      const PartialPack<P> at{i, std::min(P::kLanes, count - i)};
      at.store(to, sum_by_halves(at, from, first, count, terms));
    }
  }
}

template <class T>
void resample_rows(const Images& y, const Images& x, int64_t image, Span band, const AxisMap& rows,
                   const AxisMap& columns) {
  const int64_t channels = x.channels;
  Wide<T>* mixed = task_scratch<Wide<T>>(x.width * channels);
  // Nearest neighbours and padding only move pixels.
  const auto picks = [](Terms terms) { return terms.size() == 1 && terms[0].weight == 1; };
  const bool columns_pick = std::ranges::all_of(columns.outputs, picks);
  for (int64_t row = band.begin; row < band.end; ++row) {
    const Terms terms = rows.outputs[row];
    if (columns_pick && picks(terms)) {
      const T* from = x.pixel<T>(image, terms[0].input, 0);
      T* to = y.pixel<T>(image, row, 0);
      for (const auto& of_column : columns.outputs) {
        for_each_pack<PackOf<LaneOf<T>>>(
            channels, [to, pixel = from + of_column[0].input * channels](auto at) HWY_ATTR {
              at.store(reinterpret_cast<LaneOf<T>*>(to), at.load(reinterpret_cast<const LaneOf<T>*>(pixel)));
            });
        to += channels;
      }
      continue;
    }
    const int64_t first = terms.empty() ? 0 : terms[0].input;
    mix(mixed, terms.empty() ? nullptr : x.pixel<T>(image, first, 0), first, x.width * channels, terms);
    T* to = y.pixel<T>(image, row, 0);
    for (const auto& of_column : columns.outputs)
      mix(std::exchange(to, to + channels), mixed, 0, channels, of_column);
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// For a few planes, one value at a time. Doubles keep a window of any size accurate.
template <class T>
void resample_planes(const Tensor& y, const Tensor& x, const AxisMap& rows, const AxisMap& columns) {
  const int64_t height = y.size(2);
  const int64_t width = y.size(3);
  const int64_t grain = kTaskElements / 4 / std::max(width, x.size(2) * x.size(3) / height);
  parallel_for(0, y.numel() / width, grain, [&](int64_t begin, int64_t end) {
    std::vector<double> mixed(columns.input_size);
    for (int64_t line = begin; line < end; ++line) {
      std::ranges::fill(mixed, 0);
      for (const auto [row, weight] : rows.outputs[line % height]) {
        const T* from = elements<T>(x) + (line / height * rows.input_size + row) * columns.input_size;
        for (size_t i = 0; i < mixed.size(); ++i) mixed[i] += weight * from[i];
      }
      T* to = elements<T>(y) + line * width;
      for (const auto& terms : columns.outputs) {
        double sum = 0;
        for (const auto [column, weight] : terms) sum += weight * mixed[column];
        *to++ = static_cast<Wide<T>>(sum);
      }
    }
  });
}

// Planes are independent, so any that follow one another can be the channels of an image.
int64_t planes_together(int64_t planes) {
  for (const int64_t count : {32, 16}) {
    if (planes % count == 0) return count;
  }
  int64_t count = std::min<int64_t>(planes, 64);
  while (planes % count != 0) --count;
  return count < 8 ? planes : count;
}

template <class T>
void resample_kernel(Tensor& out, const Tensor& input, const AxisMap& rows, const AxisMap& columns) {
  const int64_t planes = input.size(0) * input.size(1);
  const bool by_planes = input.size(1) < 8 || (input.is_contiguous() && out.is_contiguous());
  write_staged(
      out, by_planes ? MemoryFormat::Contiguous : out.suggest_memory_format(), out.dtype(), [&](Tensor y) {
        Tensor x = by_planes ? contiguous(input, input.dtype()) : dense_images(input);
        if (planes <= 3) return resample_planes<T>(y, x, rows, columns);
        if (by_planes) {
          const int64_t together = planes_together(planes);
          for (Tensor* images : {&x, &y}) {
            const DimVector sizes = {planes / together, together, images->size(2), images->size(3)};
            *images =
                detail::alias(*images, sizes, detail::contiguous_strides(sizes), images->storage_offset());
          }
        }
        for_each_band(
            Images(y), Images(x), [&](Span band) { return inputs_of(rows, band); },
            [&](const auto&... band) { TENON_FOR_TARGET(resample_rows<T>)(band..., rows, columns); });
      });
}

}  // namespace

void add_resample_kernel() {
  for_each_floating([]<class T>() { op::resample2d.add_kernel(kCPU, dtype_of<T>, resample_kernel<T>); });
}

}  // namespace tenon::cpu
#endif
