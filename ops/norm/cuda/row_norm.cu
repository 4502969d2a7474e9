// Layer norm and RMS norm for rows of any length and alignment, with a block for each. The backward finds the
// row's statistics again.

#include "launchers.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda {
namespace {

template <class Stored>
__global__ void __launch_bounds__(kBlock, 1) row_norm(const __grid_constant__ RowNorm job) {
  using T = Widened<Stored>;
  const int64_t start = blockIdx.x * job.length;
  const auto read = [&](Array array, int64_t j) {
    return converted<T>(static_cast<const Stored*>(array.data)[start + j]);
  };
  const auto mean_of = [&](const auto& term) {
    T total = 0;
    for (int64_t j = threadIdx.x; j < job.length; j += blockDim.x) total += term(j);
    return block_sum(total) / static_cast<T>(job.length);
  };
  // Centring twice removes the rounding of the first mean, which would swamp a small spread.
  const T rough = job.centred ? mean_of([&](int64_t j) { return read(job.input, j); }) : 0;
  const T fine = job.centred ? mean_of([&](int64_t j) { return read(job.input, j) - rough; }) : 0;
  const auto centred = [&](int64_t j) { return read(job.input, j) - rough - fine; };
  const auto mean_square_in = [&](T unit) {
    return mean_of([&](int64_t j) { return centred(j) * unit * (centred(j) * unit); });
  };
  const T mean_square = mean_square_in(1);
  const T scale = std::isinf(mean_square) ? kShrinking<T> / std::sqrt(mean_square_in(kShrinking<T>))
                                          : 1 / std::sqrt(mean_square + static_cast<T>(job.eps));
  if (job.statistics.data && threadIdx.x == 0) {
    T* statistics = static_cast<T*>(job.statistics.data) + 3 * int64_t{blockIdx.x};
    statistics[0] = rough;
    statistics[1] = fine;
    statistics[2] = scale;
  }

  const T* weight = static_cast<const T*>(job.weight.data);
  const T* bias = static_cast<const T*>(job.bias.data);
  Stored* out = static_cast<Stored*>(job.out.data) + start;
  if (!job.grad.data) {
    for (int64_t j = threadIdx.x; j < job.length; j += blockDim.x) {
      out[j] = converted<Stored>(centred(j) * scale * (weight ? weight[j] : 1) + (bias ? bias[j] : 0));
    }
    return;
  }
  const auto weighted = [&](int64_t j) { return read(job.grad, j) * (weight ? weight[j] : 1); };
  const T shift = job.centred ? mean_of(weighted) : 0;
  const T projection = mean_of([&](int64_t j) { return weighted(j) * (centred(j) * scale); });
  for (int64_t j = threadIdx.x; j < job.length; j += blockDim.x) {
    out[j] = converted<Stored>((weighted(j) - shift - centred(j) * scale * projection) * scale);
  }
}

}  // namespace

void launch_row_norm(const RowNorm& job) {
  const Grid grid{job.rows, power_of_two(job.length / 8, kWarp, kBlock)};
  in_stored(job.input.dtype, [&]<class Stored>() { launch(row_norm<Stored>, grid, job); });
}

}  // namespace tenon::cuda
