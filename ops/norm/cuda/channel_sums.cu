// Sums by channel. A thread sums in the widened dtype, and the threads' sums are combined in doubles. For the
// moments, each thread sums the distances from its own first element, so one pass loses no digits.

#include "channel_cells.cuh"

namespace tenon::cuda {
namespace {

using namespace by_channel;

template <class Stored, int kCount, class Does>
__device__ void add_cells(double (&sums)[3][kCount], const ChannelSums& job, Spread spread, int64_t channel) {
  using T = Widened<Stored>;
  Layers<Stored, kCount, Does> layers;
  // Without a gradient, the thread's own first element stands in for the mean.
  if (!Does::kBackward) {
    const int64_t first = std::min(spread.first_cell(), spread.cells - 1);
    layers.mean = converted_items<T>(
        fetch_cell<Stored, kCount, Does>(job, spread, job.shape.start_of(channel), first).first_input);
  }
  for (int c = 0; c < kCount && Does::kBackward; ++c) {
    const int64_t own_channel = spread.channel_of(channel, c);
    layers.mean.at[c] = value_of<T>(job.norm.mean, own_channel);
    if (!Does::kRectified) continue;
    layers.scale.at[c] = scale_of<T>(job.norm, own_channel);
    layers.shift.at[c] = value_of<T>(job.norm.bias, own_channel);
  }
  T own[3][kCount] = {};
  int count = 0;
  for_each_cell<Stored, kCount, Does>(job, spread, channel, [&](int64_t number, const auto& cell) {
    const T* row = Does::kByRows ? static_cast<const T*>(job.row_statistics.data) + 3 * number : nullptr;
    ++count;
    layers.for_each_gradient(job, cell, [&](int64_t /*offset*/, Items<T, kCount> x, Items<T, kCount> grad) {
      for (int c = 0; c < kCount; ++c) {
        const T d = Does::kByRows ? (x.at[c] - row[0] - row[1]) * row[2] : x.at[c] - layers.mean.at[c];
        const T g = Does::kBackward ? grad.at[c] : d;
        own[0][c] += g;
        own[1][c] += g * d;
        // The moments need no third sum, so it holds the squares again, for when they overflow.
        own[2][c] += Does::kBackward ? d : d * kShrinking<T> * (d * kShrinking<T>);
      }
    });
  });
  for (int c = 0; c < kCount; ++c) {
    for (int k = 0; k < 3; ++k) sums[k][c] = own[k][c];
    if (Does::kBackward) continue;
    if (std::isinf(own[1][c])) sums[1][c] = sums[2][c] / kShrinking<T> / kShrinking<T>;
    const double moved =
        static_cast<double>(layers.mean.at[c]) -
        read_pack<Stored, 1>(job.input, spread.channel_of(job.shape.start_of(channel), c)).at[0];
    sums[1][c] += moved * (2 * sums[0][c] + moved * count);
    sums[0][c] += moved * count;
  }
}

template <class Stored, int kCount, class Does>
__global__ void __launch_bounds__(kBlock, kResidentBlocks)
    channel_sums(const __grid_constant__ ChannelSums job, Spread spread) {
  const int64_t channel = spread.first_channel(kCount);
  const bool exists = channel < job.shape.channels;
  double sums[3][kCount] = {};
  if (exists) add_cells<Stored, kCount, Does>(sums, job, spread, channel);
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
  for (int k = 0; k < 3; ++k) {
    double* const out = job.sums + (3 * int64_t{blockIdx.y} + k) * job.shape.channels + channel;
    for (int c = 1; c < kCount; ++c) spread.packs_channels ? out[c] = sums[k][c] : sums[k][0] += sums[k][c];
    out[0] = sums[k][0];
  }
}

}  // namespace

void launch_channel_sums(const ChannelSums& job) {
  in_packs(job.input.dtype, run_of(job.shape), {job.input, job.grad}, [&]<class Stored, int kCount>() {
    const auto launch_for = [&]<class Does>() {
      const Spread spread = spread_of(job, kCount, Does::kPooled);
      launch(channel_sums<Stored, kCount, Does>, grid_of(job.shape, kCount, spread, job.pieces), job, spread);
    };
    if (!job.grad.data) return launch_for.template operator()<Work<false>>();
    if (job.row_statistics.data) return launch_for.template operator()<Work<true, false, false, true>>();
    with_layers<true>(job.norm, launch_for);
  });
}

}  // namespace tenon::cuda
