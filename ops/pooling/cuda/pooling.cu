// Pooling. Forward and backward alike gather: a thread owns a few channels of one pixel of the result.

#include "launchers.h"
#include "ops/toolkit/cuda/packs.cuh"

namespace tenon::cuda {
namespace {

// On one multiprocessor. Left to itself, the compiler spills registers to fit more.
[[maybe_unused]] constexpr int kResidentBlocks = 3;

// Index is int32_t wherever every size allows it, since a GPU takes several instructions for one of 64 bits.
template <class Index>
struct Images {
  Index height;
  Index width;
  Index channels;

  __device__ explicit Images(const PixelArray& array)
      : height(static_cast<Index>(array.height)),
        width(static_cast<Index>(array.width)),
        channels(static_cast<Index>(array.channels)) {}

  struct Position {
    Index image;
    Index row;
    Index column;
    Index channel;
  };
  __device__ Position position_of(Index offset) const {
    using Unsigned = std::make_unsigned_t<Index>;  // which divides faster
    const auto quotient = [](Unsigned a, Unsigned b) { return static_cast<Index>(a / b); };
    const Index pixel = quotient(offset, channels);
    const Index line = quotient(pixel, width);
    const Index image = quotient(line, height);
    return {image, line - image * height, pixel - line * width, offset - pixel * channels};
  }
  __device__ Index offset_of(Position at) const {
    return ((at.image * height + at.row) * width + at.column) * channels + at.channel;
  }
};

// The i in [0, count) for which `first + i * step` lies in [0, size).
template <class Index>
struct Steps {
  __device__ Steps(Index first, Index step, Index count, Index size)
      : first(first),
        begin(first < 0 ? (step - 1 - first) / step : 0),
        end(first + (count - 1) * step < size ? count
                                              : (std::max<Index>(size - first, 0) + step - 1) / step) {}

  Index first;
  Index begin;
  Index end;
};

template <class Index>
struct Axis {
  Index taps;
  Index stride;
  Index padding;
  Index dilation;

  __device__ explicit Axis(const MaxPool::Axis& axis)
      : taps(static_cast<Index>(axis.taps)),
        stride(static_cast<Index>(axis.stride)),
        padding(static_cast<Index>(axis.padding)),
        dilation(static_cast<Index>(axis.dilation)) {}

  __device__ Steps<Index> taps_inside(Index output, Index input_size) const {
    return {output * stride - padding, dilation, taps, input_size};
  }
  // The windows that span an input: those that end from 0 to `last_tap` after it.
  __device__ Steps<Index> windows_over(Index input, Index output_size) const {
    const Index last_tap = (taps - 1) * dilation;
    return {last_tap - padding - input, stride, output_size, last_tap + 1};
  }
  // The tap by which such a window reads the input, or -1 if it falls between two.
  __device__ Index tap_of(Index input, Index output) const {
    const Index distance = input + padding - output * stride;
    if (dilation == 1) return distance;
    return distance % dilation == 0 ? distance / dilation : -1;
  }
};

template <class Stored, int kCount, class Index>
__global__ void __launch_bounds__(kBlock, kResidentBlocks) max_pool(const __grid_constant__ MaxPool job) {
  const int64_t offset = thread_number() * kCount;
  if (offset >= job.pooled.size()) return;
  const Images<Index> images(job.images);
  const Axis<Index> down(job.rows);
  const Axis<Index> across(job.columns);
  const auto at = Images<Index>(job.pooled).position_of(static_cast<Index>(offset));
  const Steps rows = down.taps_inside(at.row, images.height);
  const Steps columns = across.taps_inside(at.column, images.width);
  const auto tap = [&](Index r, Index s) { return static_cast<int32_t>(r * across.taps + s); };
  const bool misses = rows.begin >= rows.end || columns.begin >= columns.end;  // as a dilated window can
  Maxima<Widened<Stored>, kCount> maxima(misses ? -1 : tap(rows.begin, columns.begin));
  for (Index r = rows.begin; r < rows.end; ++r) {
    for (Index s = columns.begin; s < columns.end; ++s) {
      const Index from = images.offset_of(
          {at.image, rows.first + r * down.dilation, columns.first + s * across.dilation, at.channel});
      maxima.offer(read_pack<Stored, kCount>(job.images.array, from), tap(r, s));
    }
  }
  write_pack<Stored>(job.pooled.array, offset, maxima.values);
  write_pack<int32_t>(job.winners, offset, maxima.taps);
}

template <class Stored, int kCount, class Index>
__global__ void __launch_bounds__(kBlock, kResidentBlocks)
    max_pool_backward(const __grid_constant__ MaxPool job) {
  const int64_t offset = thread_number() * kCount;
  if (offset >= job.images.size()) return;
  const Images<Index> pooled(job.pooled);
  const Axis<Index> down(job.rows);
  const Axis<Index> across(job.columns);
  const auto at = Images<Index>(job.images).position_of(static_cast<Index>(offset));
  const Steps rows = down.windows_over(at.row, pooled.height);
  const Steps columns = across.windows_over(at.column, pooled.width);
  Items<Widened<Stored>, kCount> sums = {};
  for (Index row = rows.begin; row < rows.end; ++row) {
    const Index r = down.tap_of(at.row, row);
    for (Index column = columns.begin; r >= 0 && column < columns.end; ++column) {
      const Index s = across.tap_of(at.column, column);
      if (s < 0) continue;
      const Index from = pooled.offset_of({at.image, row, column, at.channel});
      const auto winners = pack_at<int32_t, kCount>(job.winners, from);
      const auto grad = read_pack<Stored, kCount>(job.pooled.array, from);
      for (int c = 0; c < kCount; ++c) sums.at[c] += winners.at[c] == r * across.taps + s ? grad.at[c] : 0;
    }
  }
  write_pack<Stored>(job.images.array, offset, sums);
}

// With room to add the padding and a window to any position.
bool fits_in_32_bits(const MaxPool& job) {
  const auto is_small = [](const MaxPool::Axis& axis) {
    return std::max({axis.taps, axis.stride, axis.padding, axis.dilation}) < 1 << 14;
  };
  return std::max(job.images.size(), job.pooled.size()) < 1 << 30 && is_small(job.rows) &&
         is_small(job.columns);
}

template <class Stored, int kCount, class Sum>
__global__ void __launch_bounds__(kBlock, kResidentBlocks) resample(const __grid_constant__ Resampling job) {
  const int64_t offset = thread_number() * kCount;
  if (offset >= job.out.size()) return;
  const auto at = Images<int64_t>(job.out).position_of(offset);
  const Resampling::Entry* table = job.long_table ? job.long_table : job.short_table;
  const Resampling::Entry* row = table + at.row;
  const Resampling::Entry* column = table + job.out.height + at.column;
  Items<Sum, kCount> sums = {};
  for (int64_t r = row[0].index; r < row[1].index; ++r) {
    for (int64_t s = column[0].index; s < column[1].index; ++s) {
      const auto weight = static_cast<Sum>(table[r].weight * table[s].weight);
      const auto values = read_pack<Stored, kCount>(
          job.input.array,
          Images<int64_t>(job.input).offset_of({at.image, table[r].index, table[s].index, at.channel}));
      for (int c = 0; c < kCount; ++c) sums.at[c] += values.at[c] * weight;
    }
  }
  store_items(job.out.array, offset, sums);
}

}  // namespace

void launch_max_pool(const MaxPool& job) {
  in_packs(job.images.array.dtype, job.images.channels, {job.images.array, job.pooled.array, job.winners},
           [&]<class Stored, int kCount>() {
             launch(
                 fits_in_32_bits(job) ? max_pool<Stored, kCount, int32_t> : max_pool<Stored, kCount, int64_t>,
                 grid_for(job.pooled.size() / kCount), job);
           });
}

void launch_max_pool_backward(const MaxPool& job) {
  in_packs(job.images.array.dtype, job.images.channels, {job.images.array, job.pooled.array, job.winners},
           [&]<class Stored, int kCount>() {
             launch(fits_in_32_bits(job) ? max_pool_backward<Stored, kCount, int32_t>
                                         : max_pool_backward<Stored, kCount, int64_t>,
                    grid_for(job.images.size() / kCount), job);
           });
}

void launch_resampling(const Resampling& job) {
  in_packs(job.input.array.dtype, job.input.channels, {job.input.array, job.out.array},
           [&]<class Stored, int kCount>() {
             const auto grid = grid_for(job.out.size() / kCount);
             job.sums_in_doubles ? launch(resample<Stored, kCount, double>, grid, job)
                                 : launch(resample<Stored, kCount, Widened<Stored>>, grid, job);
           });
}

}  // namespace tenon::cuda
