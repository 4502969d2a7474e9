// Sums by channel, and batch norm on them: one pass gathers the sums, one small kernel turns them into
// factors for each channel, and one pass applies those. Sums are doubles, so one pass loses no digits.
//
// A ReLU and a max pooling can follow in the same passes. The backward finds their winners again from the
// norm's input, by the forward's own arithmetic, so the norm's output is never stored.

#include "formulas.h"
#include "launchers.h"
#include "packs.cuh"

namespace tenon::cuda {
namespace {

// The output is Scale * (input - mean) + Shift. The input's gradient is Scale * g + Slope * (input - mean) +
// Offset.
enum Factor : uint8_t { Scale, Shift, Slope, Offset };

// On one multiprocessor. Left to itself, the compiler spills registers to fit more.
[[maybe_unused]] constexpr int kResidentBlocks = 2;

// A block takes `width` packs of channels side by side: several where they are innermost in memory, else one.
// The rest of its threads, and the grid's layers, share out the cells.
struct Spread {
  int64_t cells;
  unsigned width;
  // With pooling: an image's cells, and those of them that have an output.
  int64_t down = 1;
  int64_t across = 1;
  int64_t output_height = 0;
  int64_t output_width = 0;

  __device__ int64_t pack() const { return int64_t{blockIdx.x} * width + threadIdx.x % width; }
};

// A pack of channels of one pixel, or with pooling of one window. A window that the image's edge cuts short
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

template <class Stored, int kCount, bool kPooled>
__device__ Cell<Stored, kCount> fetch_cell(const ChannelSums& job, const Spread& spread, int64_t channel,
                                           int64_t i) {
  const Channels& shape = job.shape;
  Cell<Stored, kCount> cell;
  if constexpr (kPooled) {
    const Normalisation& norm = job.norm;
    const int64_t image = i / spread.across / spread.down;
    const int64_t row = i / spread.across % spread.down;
    const int64_t column = i % spread.across;
    cell.first =
        ((image * norm.height + row * norm.pool) * norm.width + column * norm.pool) * shape.channels +
        channel;
    cell.output =
        ((image * spread.output_height + row) * spread.output_width + column) * shape.channels + channel;
    cell.has_output = row < spread.output_height && column < spread.output_width;
    cell.rows = static_cast<int>(std::min<int64_t>(norm.pool, norm.height - row * norm.pool));
    cell.columns = static_cast<int>(std::min<int64_t>(norm.pool, norm.width - column * norm.pool));
  } else {
    cell.first = kCount > 1 || shape.inner == 1
                     ? i * shape.channels + channel
                     : (i / shape.inner * shape.channels + channel) * shape.inner + i % shape.inner;
    cell.output = cell.first;
  }
  cell.first_input = pack_at<Stored, kCount>(job.input, cell.first);
  if (job.grad.data && cell.has_output) cell.grad = pack_at<Stored, kCount>(job.grad, cell.output);
  return cell;
}

// Calls `body(number, cell)`. Memory is kept busy only if each thread has several loads under way.
template <class Stored, int kCount, bool kPooled, class Body>
__device__ void for_each_cell(const ChannelSums& job, const Spread& spread, int64_t channel, Body body) {
  constexpr int kAtOnce = kPooled ? 1 : 4;
  const int64_t sharers = blockDim.x / spread.width;
  const int64_t step = gridDim.y * sharers;
  for (int64_t i = blockIdx.y * sharers + threadIdx.x / spread.width; i < spread.cells; i += kAtOnce * step) {
    Cell<Stored, kCount> cells[kAtOnce];
    TENON_UNROLLED
    for (int k = 0; k < kAtOnce; ++k)
      cells[k] =
          fetch_cell<Stored, kCount, kPooled>(job, spread, channel, std::min(i + k * step, spread.cells - 1));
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
__device__ double scale_of(const Normalisation& norm, int64_t channel) {
  return inverse_deviation_of<T>(norm, channel) * value_of<T>(norm.weight, channel, 1);
}

// The layers, for one pack of channels.
template <class Stored, int kCount>
struct Layers {
  using T = Widened<Stored>;
  using Pack = Items<T, kCount>;

  // Of the norm's outputs, each rounded as if it had been stored.
  __device__ Maxima<T, kCount> maxima(const ChannelSums& job, const Cell<Stored, kCount>& cell) const {
    Maxima<T, kCount> found(0);
    cell.for_each_pixel(job, [&](int64_t /*offset*/, int tap, Pack x) {
      for (int c = 0; c < kCount; ++c)
        x.at[c] = converted<T>(converted<Stored>(std::fma(scale.at[c], x.at[c] - mean.at[c], shift.at[c])));
      found.offer(x, tap);
    });
    return found;
  }

  // Calls `body(offset, input, gradient of the norm's output)` for each pixel.
  template <class Body>
  __device__ void for_each_gradient(const ChannelSums& job, const Cell<Stored, kCount>& cell,
                                    Body body) const {
    Pack grad = converted_items<T>(cell.grad);
    Maxima<T, kCount> winners(0);
    if (job.grad.data && job.norm.rectified) {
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

template <class Stored, int kCount, bool kPooled>
__device__ void add_cells(double (&sums)[3][kCount], const ChannelSums& job, Spread spread, int64_t channel) {
  using T = Widened<Stored>;
  Layers<Stored, kCount> layers;
  for (int c = 0; c < kCount; ++c) {
    layers.mean.at[c] = job.grad.data
                            ? value_of<T>(job.norm.mean, channel + c)
                            : read_pack<Stored, 1>(job.input, (channel + c) * job.shape.inner).at[0];
    if (!job.grad.data || !job.norm.rectified) continue;
    layers.scale.at[c] = static_cast<T>(scale_of<T>(job.norm, channel + c));
    layers.shift.at[c] = value_of<T>(job.norm.bias, channel + c);
  }
  for_each_cell<Stored, kCount, kPooled>(job, spread, channel, [&](int64_t number, const auto& cell) {
    const T* row = static_cast<const T*>(job.row_statistics.data);
    if (row) row += 3 * number;
    layers.for_each_gradient(job, cell, [&](int64_t /*offset*/, Items<T, kCount> x, Items<T, kCount> grad) {
      for (int c = 0; c < kCount; ++c) {
        const double d =
            row ? (x.at[c] - row[0] - row[1]) * row[2] : static_cast<double>(x.at[c]) - layers.mean.at[c];
        const double g = job.grad.data ? grad.at[c] : d;
        sums[0][c] += g;
        sums[1][c] += g * d;
        sums[2][c] += d;
      }
    });
  });
}

template <class Stored, int kCount, bool kPooled>
__global__ void __launch_bounds__(kBlock, kResidentBlocks)
    channel_sums(const __grid_constant__ ChannelSums job, Spread spread) {
  const int64_t channel = spread.pack() * kCount;
  const bool exists = channel < job.shape.channels;
  double sums[3][kCount] = {};
  if (exists) add_cells<Stored, kCount, kPooled>(sums, job, spread, channel);
  constexpr unsigned kSums = 3 * kCount;
  TENON_SHARED(double, shared, size_t{kSums} * kBlock);
  for (unsigned distance = blockDim.x / 2; distance >= spread.width; distance /= 2) {
    if (threadIdx.x >= distance && threadIdx.x < 2 * distance) {
      for (unsigned k = 0; k < kSums; ++k) shared[k * kBlock + threadIdx.x] = sums[k / kCount][k % kCount];
    }
    __syncthreads();
    if (threadIdx.x >= distance) continue;
    for (unsigned k = 0; k < kSums; ++k)
      sums[k / kCount][k % kCount] += shared[k * kBlock + threadIdx.x + distance];
  }
  if (!exists || threadIdx.x >= spread.width) return;
  for (unsigned k = 0; k < kSums; ++k) {
    job.sums[(3 * int64_t{blockIdx.y} + k / kCount) * job.shape.channels + channel + k % kCount] =
        sums[k / kCount][k % kCount];
  }
}

// A block for each channel.
template <class T>
__global__ void __launch_bounds__(kBlock) find_factors(const __grid_constant__ BatchNorm job) {
  const Channels& shape = job.sums.shape;
  const Normalisation& norm = job.sums.norm;
  const int64_t channel = blockIdx.x;
  double totals[3] = {};
  for (int64_t piece = threadIdx.x; piece < job.sums.pieces; piece += blockDim.x) {
    for (int k = 0; k < 3; ++k) totals[k] += job.sums.sums[(3 * piece + k) * shape.channels + channel];
  }
  for (double& total : totals) total = block_sum(total);
  if (threadIdx.x != 0) return;

  const auto set = [&](Array array, double value, int64_t row = 0) {
    static_cast<T*>(array.data)[row * shape.channels + channel] = static_cast<T>(value);
  };
  const auto count = static_cast<double>(shape.outer * shape.inner);
  const double sum = totals[0];
  // What the mean loses in being stored. It matters where the mean dwarfs the spread.
  double lost = job.kind == BatchNorm::Backward ? totals[2] / count : 0;
  const double product_sum = totals[1] - lost * sum;
  if (job.kind == BatchNorm::Training) {
    const double mean = load<double>(job.sums.input, channel * shape.inner) + sum / count;
    const double variance = product_sum / count - (sum / count) * (sum / count);
    set(norm.mean, mean);
    set(norm.variance, variance < 0 ? 0.0 : variance);
    lost = mean - static_cast<T>(mean);
  }
  const double scale = scale_of<T>(norm, channel);
  const double bias = value_of<T>(norm.bias, channel);
  set(job.factors, scale, Scale);
  // The backward must find a ReLU's zeros again before it knows what was lost.
  set(job.factors, lost == 0 || norm.rectified ? bias : bias - scale * lost, Shift);
  if (job.kind != BatchNorm::Backward) return;
  const double inverse_deviation = inverse_deviation_of<T>(norm, channel);
  const double slope = -scale * inverse_deviation * inverse_deviation * product_sum / count;
  set(job.weight_grad, product_sum * inverse_deviation);
  set(job.bias_grad, sum);
  set(job.factors, slope, Slope);
  set(job.factors, -scale * sum / count - slope * lost, Offset);
}

template <class Stored, int kCount, bool kPooled>
__global__ void __launch_bounds__(kBlock, kResidentBlocks)
    apply_factors(const __grid_constant__ BatchNorm job, Spread spread) {
  using T = Widened<Stored>;
  using Pack = Items<T, kCount>;
  const ChannelSums& sums = job.sums;
  const int64_t channel = spread.pack() * kCount;
  if (channel >= sums.shape.channels) return;
  const auto factor = [&](Factor which) {
    return read_pack<T, kCount>(job.factors, which * sums.shape.channels + channel);
  };
  Layers<Stored, kCount> layers{.scale = factor(Scale), .shift = factor(Shift)};
  for (int c = 0; c < kCount; ++c) layers.mean.at[c] = value_of<T>(sums.norm.mean, channel + c);
  if (job.kind != BatchNorm::Backward) {
    return for_each_cell<Stored, kCount, kPooled>(
        sums, spread, channel, [&](int64_t /*number*/, const auto& cell) {
          Pack y = layers.maxima(sums, cell).values;
          for (T& value : y.at) value = sums.norm.rectified ? formula::Relu::forward(value) : value;
          if (cell.has_output) write_pack<Stored>(job.out, cell.output, y);
        });
  }
  const Pack slope = factor(Slope);
  const Pack offset = factor(Offset);
  for_each_cell<Stored, kCount, kPooled>(sums, spread, channel, [&](int64_t /*number*/, const auto& cell) {
    layers.for_each_gradient(sums, cell, [&](int64_t at, Pack x, Pack g) {
      for (int c = 0; c < kCount; ++c)
        g.at[c] = slope.at[c] * (x.at[c] - layers.mean.at[c]) + offset.at[c] + layers.scale.at[c] * g.at[c];
      write_pack<Stored>(job.out, at, g);
    });
  });
}

Spread spread_of(const ChannelSums& job, int pack_size, bool pooled) {
  const Channels& shape = job.shape;
  const Normalisation& norm = job.norm;
  const unsigned width = shape.inner == 1 ? power_of_two(shape.channels / pack_size, 1, kWarp) : 1;
  if (!pooled) return {shape.outer * shape.inner, width};
  const int64_t down = blocks_for(norm.height, norm.pool);
  const int64_t across = blocks_for(norm.width, norm.pool);
  const int64_t cells = shape.outer / (norm.height * norm.width) * down * across;
  return {cells, width, down, across, norm.height / norm.pool, norm.width / norm.pool};
}

// Threads for about four pixels each.
Grid grid_of(const Channels& shape, int pack_size, unsigned width, int64_t layers) {
  return {blocks_for(shape.channels / pack_size, width),
          power_of_two(shape.outer * shape.inner * width / layers / 4, kWarp, kBlock), layers};
}

int64_t channels_in_a_run(const Channels& shape) { return shape.inner == 1 ? shape.channels : 1; }

}  // namespace

void launch_channel_sums(const ChannelSums& job) {
  const bool pooled = job.grad.data && job.norm.pool > 1;
  in_packs(job.input.dtype, channels_in_a_run(job.shape), {job.input, job.grad},
           [&]<class Stored, int kCount>() {
             const Spread spread = spread_of(job, kCount, pooled);
             launch(pooled ? channel_sums<Stored, kCount, true> : channel_sums<Stored, kCount, false>,
                    grid_of(job.shape, kCount, spread.width, job.pieces), job, spread);
           });
}

void launch_batch_norm(const BatchNorm& job) {
  const ChannelSums& sums = job.sums;
  if (job.kind != BatchNorm::Inference) launch_channel_sums(sums);
  const bool pooled = sums.norm.pool > 1;
  in_packs(job.out.dtype, channels_in_a_run(sums.shape), {sums.input, sums.grad, job.out},
           [&]<class Stored, int kCount>() {
             launch(find_factors<Widened<Stored>>,
                    {sums.shape.channels, power_of_two(sums.pieces / 2, kWarp, kBlock)}, job);
             const Spread spread = spread_of(sums, kCount, pooled);
             const int64_t layers = blocks_for(spread.cells * spread.width, pooled ? kBlock : 4 * kBlock);
             launch(pooled ? apply_factors<Stored, kCount, true> : apply_factors<Stored, kCount, false>,
                    grid_of(sums.shape, kCount, spread.width, std::min<int64_t>(layers, 65535)), job, spread);
           });
}

}  // namespace tenon::cuda
