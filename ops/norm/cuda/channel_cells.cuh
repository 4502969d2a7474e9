// How the kernels of batch norm and group norm go through a tensor, channel by channel.
//
// A ReLU and a max pooling can follow the norm in the same passes. The backward finds their winners again
// from the norm's input, by the forward's own arithmetic, so the norm's output is never stored.
#pragma once

#include "launchers.h"
#include "ops/pointwise/formulas.h"
#include "ops/toolkit/cuda/packs.cuh"

namespace tenon::cuda::by_channel {

// On one multiprocessor. Left to itself, the compiler spills registers to fit more.
inline constexpr int kResidentBlocks = 2;

// What a kernel does. It is fixed at compile time, since choosing for each element takes longer than its
// memory.
template <bool kIsBackward, bool kIsRectified = false, bool kIsPooled = false, bool kIsByRows = false>
struct Work {
  static constexpr bool kBackward = kIsBackward;
  static constexpr bool kRectified = kIsRectified;
  static constexpr bool kPooled = kIsPooled;
  // The sums are those of a layer norm's gradient.
  static constexpr bool kByRows = kIsByRows;
};

// Calls `body.operator()<Work>()` with the layers that follow the norm.
template <bool kBackward, class Body>
void with_layers(const Normalisation& norm, const Body& body) {
  if (norm.pool > 1) return body.template operator()<Work<kBackward, true, true>>();
  norm.rectified ? body.template operator()<Work<kBackward, true>>()
                 : body.template operator()<Work<kBackward>>();
}

// A block takes `width` packs of channels side by side: several where they are innermost in memory, else one.
// The rest of its threads, and the grid's layers, share out the cells.
struct Spread {
  int64_t cells;
  unsigned width;
  // A pack holds neighbouring channels of one pixel if those are innermost, and else pixels of one channel.
  bool packs_channels;
  // The elements from one outer position to the next.
  int64_t outer_step;
  // With pooling: an image's cells, and those of them that have an output.
  int64_t down = 1;
  int64_t across = 1;
  int64_t output_height = 0;
  int64_t output_width = 0;

  __device__ int64_t first_channel(int pack_size) const {
    return (int64_t{blockIdx.x} * width + threadIdx.x % width) * (packs_channels ? pack_size : 1);
  }
  // The channel of element `c` of a pack.
  __device__ int64_t channel_of(int64_t first, int c) const { return packs_channels ? first + c : first; }
  __device__ int64_t first_cell() const {
    return int64_t{blockIdx.y} * (blockDim.x / width) + threadIdx.x / width;
  }
};

// One pack, or with pooling a pack of channels of one window. A window that the image's edge cuts short
// gives no output.
template <class Stored, int kCount>
struct Cell {
  int64_t first = 0;
  int64_t output = 0;
  bool has_output = true;
  int rows = 1;
  int columns = 1;
  Items<Stored, kCount> first_input = {};
  Items<Stored, kCount> grad = {};

  // Calls `body(offset, tap, input)`.
  template <class Body>
  __device__ void for_each_pixel(const ChannelSums& job, Body body) const {
    for (int r = 0; r < rows; ++r) {
      for (int s = 0; s < columns; ++s) {
        const int64_t offset = first + (r * job.norm.width + s) * job.shape.channels;
        body(offset, r * columns + s,
             converted_items<Widened<Stored>>(r + s == 0 ? first_input
                                                         : pack_at<Stored, kCount>(job.input, offset)));
      }
    }
  }
};

// `start` is the offset of the channel's first element.
template <class Stored, int kCount, class Does>
__device__ Cell<Stored, kCount> fetch_cell(const ChannelSums& job, const Spread& spread, int64_t start,
                                           int64_t i) {
  const Channels& shape = job.shape;
  Cell<Stored, kCount> cell;
  if constexpr (Does::kPooled) {
    const Normalisation& norm = job.norm;
    const int64_t image = i / spread.across / spread.down;
    const int64_t row = i / spread.across % spread.down;
    const int64_t column = i % spread.across;
    cell.first =
        ((image * norm.height + row * norm.pool) * norm.width + column * norm.pool) * shape.channels + start;
    cell.output =
        ((image * spread.output_height + row) * spread.output_width + column) * shape.channels + start;
    cell.has_output = row < spread.output_height && column < spread.output_width;
    cell.rows = static_cast<int>(std::min<int64_t>(norm.pool, norm.height - row * norm.pool));
    cell.columns = static_cast<int>(std::min<int64_t>(norm.pool, norm.width - column * norm.pool));
  } else {
    cell.first = start + (spread.packs_channels
                              ? i * spread.outer_step
                              : i * kCount / shape.inner * (spread.outer_step - shape.inner) + i * kCount);
    cell.output = cell.first;
  }
  cell.first_input = pack_at<Stored, kCount>(job.input, cell.first);
  if (Does::kBackward && cell.has_output) cell.grad = pack_at<Stored, kCount>(job.grad, cell.output);
  return cell;
}

// Calls `body(number, cell)`. Memory is kept busy only if each thread has several loads under way.
template <class Stored, int kCount, class Does, class Body>
__device__ void for_each_cell(const ChannelSums& job, const Spread& spread, int64_t channel, Body body) {
  constexpr int kAtOnce = Does::kPooled ? 1 : 4;
  const int64_t start = job.shape.start_of(channel);
  const int64_t step = int64_t{gridDim.y} * (blockDim.x / spread.width);
  for (int64_t i = spread.first_cell(); i < spread.cells; i += kAtOnce * step) {
    Cell<Stored, kCount> cells[kAtOnce];
    TENON_UNROLLED
    for (int k = 0; k < kAtOnce; ++k)
      cells[k] =
          fetch_cell<Stored, kCount, Does>(job, spread, start, std::min(i + k * step, spread.cells - 1));
    TENON_UNROLLED
    for (int k = 0; k < kAtOnce; ++k) {
      if (i + k * step < spread.cells) body(i + k * step, cells[k]);
    }
  }
}

template <class T>
__device__ T value_of(Array per_channel, int64_t channel, T absent = 0) {
  return per_channel.data ? static_cast<const T*>(per_channel.data)[channel] : absent;
}

template <class T>
__device__ double inverse_deviation_of(const Normalisation& norm, int64_t channel) {
  return 1 / std::sqrt(value_of<T>(norm.variance, channel) + norm.eps);
}

template <class T>
__device__ T scale_of(const Normalisation& norm, int64_t channel) {
  return value_of<T>(norm.weight, channel, 1) /
         std::sqrt(value_of<T>(norm.variance, channel) + static_cast<T>(norm.eps));
}

// The layers, for one pack of channels.
template <class Stored, int kCount, class Does>
struct Layers {
  using T = Widened<Stored>;
  using Pack = Items<T, kCount>;

  // Of the norm's outputs, each rounded as if it had been stored.
  __device__ Maxima<T, kCount> maxima(const ChannelSums& job, const Cell<Stored, kCount>& cell) const {
    Maxima<T, kCount> found(0);
    cell.for_each_pixel(job, [&](int64_t /*offset*/, int tap, Pack x) {
      for (int c = 0; c < kCount; ++c)
        x.at[c] = converted<T>(converted<Stored>(std::fma(scale.at[c], x.at[c] - mean.at[c], shift.at[c])));
      if (Does::kPooled) return found.offer(x, tap);
      found.values = x;
    });
    return found;
  }

  // Calls `body(offset, input, gradient of the norm's output)` for each pixel.
  template <class Body>
  __device__ void for_each_gradient(const ChannelSums& job, const Cell<Stored, kCount>& cell,
                                    Body body) const {
    Pack grad = converted_items<T>(cell.grad);
    Maxima<T, kCount> winners(0);
    if (Does::kBackward && Does::kRectified) {
      winners = maxima(job, cell);
      for (int c = 0; c < kCount; ++c) grad.at[c] = formula::Relu::backward(grad.at[c], winners.values.at[c]);
    }
    cell.for_each_pixel(job, [&](int64_t offset, int tap, Pack x) {
      Pack g;
      for (int c = 0; c < kCount; ++c) g.at[c] = winners.taps.at[c] == tap ? grad.at[c] : 0;
      body(offset, x, g);
    });
  }

  Pack mean = {};
  Pack scale = {};
  Pack shift = {};
};

inline Spread spread_of(const ChannelSums& job, int pack_size, bool pooled) {
  const Channels& shape = job.shape;
  const Normalisation& norm = job.norm;
  const int64_t outer_step = shape.channels / shape.samples * shape.inner;
  if (shape.inner > 1) return {shape.outer * shape.inner / pack_size, 1, false, outer_step};
  const unsigned width = power_of_two(outer_step / pack_size, 1, kWarp);
  if (!pooled) return {shape.outer, width, true, outer_step};
  const int64_t down = blocks_for(norm.height, norm.pool);
  const int64_t across = blocks_for(norm.width, norm.pool);
  const int64_t cells = shape.outer / (norm.height * norm.width) * down * across;
  return {cells, width, true, outer_step, down, across, norm.height / norm.pool, norm.width / norm.pool};
}

// Threads for about four packs each.
inline Grid grid_of(const Channels& shape, int pack_size, const Spread& spread, int64_t layers) {
  const int64_t packs = spread.packs_channels ? shape.outer : spread.cells;
  return {blocks_for(shape.channels / (spread.packs_channels ? pack_size : 1), spread.width),
          power_of_two(packs * spread.width / layers / 4, kWarp, kBlock), layers};
}

// A pack's size must divide this.
inline int64_t run_of(const Channels& shape) {
  return shape.inner == 1 ? shape.channels / shape.samples : shape.inner;
}

}  // namespace tenon::cuda::by_channel
