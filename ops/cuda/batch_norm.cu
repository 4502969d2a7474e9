// Sums by channel, and batch norm on them: one pass gathers the sums, one small kernel turns them into three
// factors for each channel, and one pass applies those. Sums are doubles, so one pass loses no digits.

#include "device.cuh"
#include "launchers.h"

namespace tenon::cuda {
namespace {

template <class Stored>
__device__ Widened<Stored> read(Array array, int64_t offset) {
  return converted<Widened<Stored>>(static_cast<const Stored*>(array.data)[offset]);
}

// A block takes `width` channels side by side: several where they are innermost in memory, else one.
template <class Stored>
__global__ void __launch_bounds__(kBlock)
    channel_sums(const __grid_constant__ ChannelSums job, unsigned width) {
  using T = Widened<Stored>;
  const Channels& shape = job.shape;
  const int64_t channel = int64_t{blockIdx.x} * width + threadIdx.x % width;
  const bool exists = channel < shape.channels;
  const int64_t count = shape.outer * shape.inner;
  const int64_t piece_length = blocks_for(count, job.pieces);
  const int64_t end = exists ? std::min(count, (blockIdx.y + 1) * piece_length) : 0;
  T centre = 0;
  if (exists)
    centre =
        job.centres.data ? read<T>(job.centres, channel) : read<Stored>(job.input, channel * shape.inner);

  double sum = 0;
  double product_sum = 0;
  double deviation_sum = 0;
  for (int64_t i = blockIdx.y * piece_length + threadIdx.x / width; i < end; i += blockDim.x / width) {
    const int64_t outer = shape.inner == 1 ? i : i / shape.inner;
    const int64_t offset = (outer * shape.channels + channel) * shape.inner + (i - outer * shape.inner);
    double d = static_cast<double>(read<Stored>(job.input, offset)) - centre;
    if (job.row_statistics.data) {
      const T* row = static_cast<const T*>(job.row_statistics.data) + 3 * outer;
      d = (read<Stored>(job.input, offset) - row[0] - row[1]) * row[2];
    }
    const double g = job.grad.data ? read<Stored>(job.grad, offset) : d;
    sum += g;
    product_sum += g * d;
    deviation_sum += d;
  }
  double sums[] = {sum, product_sum, deviation_sum};
  TENON_SHARED(double, shared, 3 * kBlock);
  for (unsigned distance = blockDim.x / 2; distance >= width; distance /= 2) {
    for (int k = 0; k < 3 && threadIdx.x >= distance && threadIdx.x < 2 * distance; ++k)
      shared[k * kBlock + threadIdx.x] = sums[k];
    __syncthreads();
    for (int k = 0; k < 3 && threadIdx.x < distance; ++k)
      sums[k] += shared[k * kBlock + threadIdx.x + distance];
  }
  for (int k = 0; k < 3 && exists && threadIdx.x < width; ++k)
    job.sums[(3 * int64_t{blockIdx.y} + k) * shape.channels + channel] = sums[k];
}

// The output is factors[0] * (input - mean) + factors[1] + factors[2] * grad.
__global__ void find_factors(const __grid_constant__ BatchNorm job) {
  const Channels& shape = job.sums.shape;
  const int64_t channel = thread_number();
  if (channel >= shape.channels) return;
  const auto total = [&](int k) {
    double sum = 0;
    for (int64_t piece = 0; piece < job.sums.pieces; ++piece)
      sum += job.sums.sums[(3 * piece + k) * shape.channels + channel];
    return sum;
  };
  const auto count = static_cast<double>(shape.outer * shape.inner);
  const double sum = total(0);
  // What the mean loses in being stored. It matters where the mean dwarfs the spread.
  double lost = job.kind == BatchNorm::Backward ? total(2) / count : 0;
  const double product_sum = total(1) - lost * sum;
  if (job.kind == BatchNorm::Training) {
    const double mean = load<double>(job.sums.input, channel * shape.inner) + sum / count;
    const double variance = product_sum / count - (sum / count) * (sum / count);
    store(job.mean, channel, mean);
    store(job.variance, channel, variance < 0 ? 0.0 : variance);
    lost = mean - load<double>(job.mean, channel);
  }
  const double inverse_deviation = 1 / std::sqrt(load<double>(job.variance, channel) + job.eps);
  const double scale = inverse_deviation * (job.weight.data ? load<double>(job.weight, channel) : 1);
  if (job.kind != BatchNorm::Backward) {
    const double bias = job.bias.data ? load<double>(job.bias, channel) : 0;
    store(job.factors, channel, scale);
    return store(job.factors, shape.channels + channel, lost == 0 ? bias : bias - scale * lost);
  }
  const double slope = -scale * inverse_deviation * inverse_deviation * product_sum / count;
  store(job.weight_grad, channel, product_sum * inverse_deviation);
  store(job.bias_grad, channel, sum);
  store(job.factors, channel, slope);
  store(job.factors, shape.channels + channel, -scale * sum / count - slope * lost);
  store(job.factors, 2 * shape.channels + channel, scale);
}

template <class Stored>
__global__ void apply_factors(const __grid_constant__ BatchNorm job) {
  using T = Widened<Stored>;
  const Channels& shape = job.sums.shape;
  const int64_t i = thread_number();
  if (i >= shape.outer * shape.channels * shape.inner) return;
  const int64_t channel = (shape.inner == 1 ? i : i / shape.inner) % shape.channels;
  T value = read<T>(job.factors, channel) * (read<Stored>(job.sums.input, i) - read<T>(job.mean, channel)) +
            read<T>(job.factors, shape.channels + channel);
  if (job.kind == BatchNorm::Backward)
    value += read<T>(job.factors, 2 * shape.channels + channel) * read<Stored>(job.sums.grad, i);
  static_cast<Stored*>(job.out.data)[i] = converted<Stored>(value);
}

}  // namespace

void launch_channel_sums(const ChannelSums& job) {
  const Channels& shape = job.shape;
  const int width = shape.inner == 1 ? power_of_two(shape.channels, 1, kWarp) : 1;
  const Grid grid{blocks_for(shape.channels, width),
                  power_of_two(shape.outer * shape.inner * width / job.pieces / 4, kWarp, kBlock),
                  job.pieces};
  in_stored(job.input.dtype, [&]<class Stored>() { launch(channel_sums<Stored>, grid, job, width); });
}

void launch_batch_norm(const BatchNorm& job) {
  const Channels& shape = job.sums.shape;
  if (job.kind != BatchNorm::Inference) launch_channel_sums(job.sums);
  launch(find_factors, grid_for(shape.channels), job);
  in_stored(job.out.dtype, [&]<class Stored>() {
    launch(apply_factors<Stored>, grid_for(shape.outer * shape.channels * shape.inner), job);
  });
}

}  // namespace tenon::cuda
