// Pooling. Forward and backward alike gather: a thread owns a few channels of one pixel of the result.

#include "packs.cuh"
#include "pooling_launchers.h"

namespace tenon::cuda {
namespace {

// On one multiprocessor. Left to itself, the compiler spills registers to fit more.
[[maybe_unused]] constexpr int kResidentBlocks = 3;

struct Position {
  int64_t image;
  int64_t row;
  int64_t column;
  int64_t channel;
};

__device__ Position position_of(const PixelArray& images, int64_t offset) {
  const int64_t pixel = offset / images.channels;
  const int64_t line = pixel / images.width;
  return {line / images.height, line % images.height, pixel % images.width, offset % images.channels};
}

// The i in [0, count) for which `first + i * step` lies in [0, size).
struct Steps {
  __device__ Steps(int64_t first, int64_t step, int64_t count, int64_t size)
      : first(first),
        begin(first < 0 ? blocks_for(-first, step) : 0),
        end(first + (count - 1) * step < size ? count
                                              : blocks_for(std::max<int64_t>(size - first, 0), step)) {}

  int64_t first;
  int64_t begin;
  int64_t end;
};

__device__ Steps taps_inside(const MaxPool::Axis& axis, int64_t output, int64_t input_size) {
  return {output * axis.stride - axis.padding, axis.dilation, axis.taps, input_size};
}

// The windows that span an input: those that end from 0 to `last_tap` after it.
__device__ Steps windows_over(const MaxPool::Axis& axis, int64_t input, int64_t output_size) {
  const int64_t last_tap = (axis.taps - 1) * axis.dilation;
  return {last_tap - axis.padding - input, axis.stride, output_size, last_tap + 1};
}

// The tap by which such a window reads the input, or -1 if it falls between two.
__device__ int64_t tap_of(const MaxPool::Axis& axis, int64_t input, int64_t output) {
  const int64_t distance = input + axis.padding - output * axis.stride;
  if (axis.dilation == 1) return distance;
  return distance % axis.dilation == 0 ? distance / axis.dilation : -1;
}

template <class Stored, int kCount>
__global__ void __launch_bounds__(kBlock, kResidentBlocks) max_pool(const __grid_constant__ MaxPool job) {
  const int64_t offset = thread_number() * kCount;
  if (offset >= job.pooled.size()) return;
  const Position at = position_of(job.pooled, offset);
  const Steps rows = taps_inside(job.rows, at.row, job.images.height);
  const Steps columns = taps_inside(job.columns, at.column, job.images.width);
  const auto tap = [&](int64_t r, int64_t s) { return static_cast<int32_t>(r * job.columns.taps + s); };
  const bool misses = rows.begin >= rows.end || columns.begin >= columns.end;  // as a dilated window can
  Maxima<Widened<Stored>, kCount> maxima(misses ? -1 : tap(rows.begin, columns.begin));
  for (int64_t r = rows.begin; r < rows.end; ++r) {
    for (int64_t s = columns.begin; s < columns.end; ++s) {
      const int64_t from = job.images.offset(at.image, rows.first + r * job.rows.dilation,
                                             columns.first + s * job.columns.dilation, at.channel);
      maxima.offer(read_pack<Stored, kCount>(job.images.array, from), tap(r, s));
    }
  }
  write_pack<Stored>(job.pooled.array, offset, maxima.values);
  write_pack<int32_t>(job.winners, offset, maxima.taps);
}

template <class Stored, int kCount>
__global__ void __launch_bounds__(kBlock, kResidentBlocks)
    max_pool_backward(const __grid_constant__ MaxPool job) {
  const int64_t offset = thread_number() * kCount;
  if (offset >= job.images.size()) return;
  const Position at = position_of(job.images, offset);
  const Steps rows = windows_over(job.rows, at.row, job.pooled.height);
  const Steps columns = windows_over(job.columns, at.column, job.pooled.width);
  Items<Widened<Stored>, kCount> sums = {};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t r = tap_of(job.rows, at.row, row);
    for (int64_t column = columns.begin; r >= 0 && column < columns.end; ++column) {
      const int64_t s = tap_of(job.columns, at.column, column);
      if (s < 0) continue;
      const int64_t from = job.pooled.offset(at.image, row, column, at.channel);
      const auto winners = pack_at<int32_t, kCount>(job.winners, from);
      const auto grad = read_pack<Stored, kCount>(job.pooled.array, from);
      for (int c = 0; c < kCount; ++c)
        sums.at[c] += winners.at[c] == r * job.columns.taps + s ? grad.at[c] : 0;
    }
  }
  write_pack<Stored>(job.images.array, offset, sums);
}

template <class Stored, int kCount, class Sum>
__global__ void __launch_bounds__(kBlock, kResidentBlocks) resample(const __grid_constant__ Resampling job) {
  const int64_t offset = thread_number() * kCount;
  if (offset >= job.out.size()) return;
  const Position at = position_of(job.out, offset);
  const Resampling::Entry* table = job.long_table ? job.long_table : job.short_table;
  const Resampling::Entry* row = table + at.row;
  const Resampling::Entry* column = table + job.out.height + at.column;
  Items<Sum, kCount> sums = {};
  for (int64_t r = row[0].index; r < row[1].index; ++r) {
    for (int64_t s = column[0].index; s < column[1].index; ++s) {
      const auto weight = static_cast<Sum>(table[r].weight * table[s].weight);
      const auto values = read_pack<Stored, kCount>(
          job.input.array, job.input.offset(at.image, table[r].index, table[s].index, at.channel));
      for (int c = 0; c < kCount; ++c) sums.at[c] += values.at[c] * weight;
    }
  }
  store_items(job.out.array, offset, sums);
}

}  // namespace

void launch_max_pool(const MaxPool& job) {
  in_packs(job.images.array.dtype, job.images.channels, {job.images.array, job.pooled.array, job.winners},
           [&]<class Stored, int kCount>() {
             launch(max_pool<Stored, kCount>, grid_for(job.pooled.size() / kCount), job);
           });
}

void launch_max_pool_backward(const MaxPool& job) {
  in_packs(job.images.array.dtype, job.images.channels, {job.images.array, job.pooled.array, job.winners},
           [&]<class Stored, int kCount>() {
             launch(max_pool_backward<Stored, kCount>, grid_for(job.images.size() / kCount), job);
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
