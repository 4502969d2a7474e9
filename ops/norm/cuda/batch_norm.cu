// Batch norm: one pass gathers the sums by channel, one small kernel turns them into factors for each
// channel, and one pass applies those.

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

template <class Stored, int kCount, class Does>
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
  Layers<Stored, kCount, Does> layers{.scale = factor(Scale), .shift = factor(Shift)};
  for (int c = 0; c < kCount; ++c) layers.mean.at[c] = value_of<T>(sums.norm.mean, channel + c);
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
      job.out.dtype, channels_in_a_run(sums.shape), {sums.input, sums.grad, job.out},
      [&]<class Stored, int kCount>() {
        launch(find_factors<Widened<Stored>>,
               {sums.shape.channels, power_of_two(sums.pieces / 2, kWarp, kBlock)}, job);
        const auto launch_for = [&]<class Does>() {
          const Spread spread = spread_of(sums, kCount, Does::kPooled);
          const int64_t layers = blocks_for(spread.cells * spread.width, Does::kPooled ? kBlock : 4 * kBlock);
          launch(apply_factors<Stored, kCount, Does>,
                 grid_of(sums.shape, kCount, spread.width, std::min<int64_t>(layers, 65535)), job, spread);
        };
        job.kind == BatchNorm::Backward ? with_layers<true>(sums.norm, launch_for)
                                        : with_layers<false>(sums.norm, launch_for);
      });
}

}  // namespace tenon::cuda
