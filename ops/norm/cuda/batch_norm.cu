// Batch norm and group norm: one pass gathers the sums by channel, one small kernel turns them into factors
// for each channel, and one pass applies those.

#include "channel_cells.cuh"

namespace tenon::cuda {
namespace {

using namespace by_channel;

// The output is Scale * (input - mean) + Shift. The input's gradient is Scale * g + Slope * (input - mean) +
// Offset.
enum Factor : uint8_t { Scale, Shift, Slope, Offset };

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
    // An infinite variance would turn every output into the bias, with no sign that anything is amiss.
    set(norm.variance, std::isinf(static_cast<T>(variance)) ? NAN : variance < 0 ? 0.0 : variance);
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

// A block for each group of each sample, in which each thread takes some of the channels.
template <class T>
__global__ void __launch_bounds__(kBlock, 1) find_group_factors(const __grid_constant__ BatchNorm job) {
  const Channels& shape = job.sums.shape;
  const Normalisation& norm = job.sums.norm;
  const int64_t first = blockIdx.x * job.group_size;
  const auto pixels = static_cast<double>(shape.outer * shape.inner);
  const double count = pixels * static_cast<double>(job.group_size);
  const auto set = [](Array array, int64_t place, double value) {
    static_cast<T*>(array.data)[place] = static_cast<T>(value);
  };
  const auto set_factor = [&](Factor which, int64_t channel, double value) {
    set(job.factors, which * shape.channels + channel, value);
  };
  const auto total_of = [&](int k, int64_t channel) {
    double total = 0;
    for (int64_t piece = 0; piece < job.sums.pieces; ++piece)
      total += job.sums.sums[(3 * piece + k) * shape.channels + channel];
    return total;
  };
  const auto parameter = [&](Array array, int64_t channel, T absent) -> double {
    return value_of<T>(array, channel % (shape.channels / shape.samples), absent);
  };
  const auto mean_of = [&](const auto& term) {
    double sum = 0;
    for (int64_t channel = first + threadIdx.x; channel < first + job.group_size; channel += blockDim.x)
      sum += term(channel);
    return block_sum(sum) / count;
  };

  if (job.kind == BatchNorm::Training) {
    // Each channel's sums are of the distances from its own first element.
    const auto origin_of = [&](int64_t channel) {
      return load<double>(job.sums.input, shape.start_of(channel));
    };
    const double shift =
        mean_of([&](int64_t c) { return total_of(0, c) + (origin_of(c) - origin_of(first)) * pixels; });
    const double variance = mean_of([&](int64_t c) {
      const double moved = origin_of(c) - origin_of(first) - shift;
      return total_of(1, c) + moved * (2 * total_of(0, c) + moved * pixels);
    });
    const double mean = origin_of(first) + shift;
    // As in batch norm, a variance beyond the dtype's range must not pass for a constant group.
    const double kept_variance = std::isinf(static_cast<T>(variance)) ? NAN : variance < 0 ? 0.0 : variance;
    if (threadIdx.x == 0) set(job.group_mean, blockIdx.x, mean);
    if (threadIdx.x == 0) set(job.group_variance, blockIdx.x, kept_variance);
    for (int64_t c = first + threadIdx.x; c < first + job.group_size; c += blockDim.x) {
      const double scale = parameter(norm.weight, c, 1) / std::sqrt(kept_variance + norm.eps);
      set(norm.mean, c, mean);
      set_factor(Scale, c, scale);
      set_factor(Shift, c, parameter(norm.bias, c, 0) - scale * (mean - static_cast<T>(mean)));
    }
    return;
  }
  const double inverse_deviation = 1 / std::sqrt(value_of<T>(job.group_variance, blockIdx.x) + norm.eps);
  const double lost = mean_of([&](int64_t c) { return total_of(2, c); });
  const auto product_sum_of = [&](int64_t c) { return total_of(1, c) - lost * total_of(0, c); };
  const double slope = -inverse_deviation * inverse_deviation * inverse_deviation *
                       mean_of([&](int64_t c) { return parameter(norm.weight, c, 1) * product_sum_of(c); });
  const double offset =
      -inverse_deviation * mean_of([&](int64_t c) { return parameter(norm.weight, c, 1) * total_of(0, c); });
  for (int64_t c = first + threadIdx.x; c < first + job.group_size; c += blockDim.x) {
    set(job.weight_grad, c, product_sum_of(c) * inverse_deviation);
    set(job.bias_grad, c, total_of(0, c));
    set_factor(Scale, c, parameter(norm.weight, c, 1) * inverse_deviation);
    set_factor(Shift, c, 0);
    set_factor(Slope, c, slope);
    set_factor(Offset, c, offset - slope * lost);
  }
}

template <class Stored, int kCount, class Does>
__global__ void __launch_bounds__(kBlock, kResidentBlocks)
    apply_factors(const __grid_constant__ BatchNorm job, Spread spread) {
  using T = Widened<Stored>;
  using Pack = Items<T, kCount>;
  const ChannelSums& sums = job.sums;
  const int64_t channel = spread.first_channel(kCount);
  if (channel >= sums.shape.channels) return;
  const auto factor = [&](Factor which) {
    const int64_t offset = which * sums.shape.channels + channel;
    if (spread.packs_channels) return read_pack<T, kCount>(job.factors, offset);
    Pack repeated;
    for (T& value : repeated.at) value = value_of<T>(job.factors, offset);
    return repeated;
  };
  Layers<Stored, kCount, Does> layers{.scale = factor(Scale), .shift = factor(Shift)};
  for (int c = 0; c < kCount; ++c)
    layers.mean.at[c] = value_of<T>(sums.norm.mean, spread.channel_of(channel, c));
  if constexpr (!Does::kBackward) {
    for_each_cell<Stored, kCount, Does>(sums, spread, channel, [&](int64_t /*number*/, const auto& cell) {
      Pack y = layers.maxima(sums, cell).values;
      for (T& value : y.at) value = Does::kRectified ? formula::Relu::forward(value) : value;
      if (cell.has_output) write_pack<Stored>(job.out, cell.output, y);
    });
  } else {
    const Pack slope = factor(Slope);
    const Pack offset = factor(Offset);
    for_each_cell<Stored, kCount, Does>(sums, spread, channel, [&](int64_t /*number*/, const auto& cell) {
      layers.for_each_gradient(sums, cell, [&](int64_t at, Pack x, Pack g) {
        for (int c = 0; c < kCount; ++c)
          g.at[c] = slope.at[c] * (x.at[c] - layers.mean.at[c]) + offset.at[c] + layers.scale.at[c] * g.at[c];
        write_pack<Stored>(job.out, at, g);
      });
    });
  }
}

}  // namespace

void launch_batch_norm(const BatchNorm& job) {
  const ChannelSums& sums = job.sums;
  if (job.kind != BatchNorm::Inference) launch_channel_sums(sums);
  in_packs(
      job.out.dtype, run_of(sums.shape), {sums.input, sums.grad, job.out}, [&]<class Stored, int kCount>() {
        if (job.group_size > 0) {
          launch(find_group_factors<Widened<Stored>>,
                 {sums.shape.channels / job.group_size, power_of_two(job.group_size, kWarp, kBlock)}, job);
        } else {
          launch(find_factors<Widened<Stored>>,
                 {sums.shape.channels, power_of_two(sums.pieces / 2, kWarp, kBlock)}, job);
        }
        const auto launch_for = [&]<class Does>() {
          const Spread spread = spread_of(sums, kCount, Does::kPooled);
          const int64_t layers = blocks_for(spread.cells * spread.width, Does::kPooled ? kBlock : 4 * kBlock);
          launch(apply_factors<Stored, kCount, Does>,
                 grid_of(sums.shape, kCount, spread, std::min<int64_t>(layers, 65535)), job, spread);
        };
        job.kind == BatchNorm::Backward ? with_layers<true>(sums.norm, launch_for)
                                        : with_layers<false>(sums.norm, launch_for);
      });
}

}  // namespace tenon::cuda
