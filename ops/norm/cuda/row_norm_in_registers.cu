// Layer norm and RMS norm for aligned rows that fit in a block's registers, so that memory is read once. In
// the backward a block takes many rows, and sums their gradients for the weight and the bias on the way.

#include "launchers.h"
#include "ops/toolkit/cuda/packs.cuh"

namespace tenon::cuda {
namespace {

constexpr int kFours = 3;  // for each thread
constexpr int kMostThreads = 704;

using Four = Items<float, 4>;

// This thread's elements of a row. Those beyond its end are 0.
struct Share {
  Four fours[kFours] = {};

  // Calls `body(k, column)` for the fours that lie within the row.
  template <class Body>
  __device__ __forceinline__ static void for_each_four(const RowNorm& job, const Body& body) {
    TENON_UNROLLED
    for (int k = 0; k < kFours; ++k) {
      const int column = static_cast<int>(4 * (k * blockDim.x + threadIdx.x));
      if (column < job.length) body(k, column);
    }
  }
  template <class Body>
  __device__ __forceinline__ static void for_each(const RowNorm& job, const Body& body) {
    for_each_four(job, [&](int k, int /*column*/) {
      TENON_UNROLLED
      for (int i = 0; i < 4; ++i) body(4 * k + i);
    });
  }

  template <class Stored>
  __device__ __forceinline__ static Share of(const RowNorm& job, Array array, int64_t row) {
    Items<Stored, 4> loaded[kFours] = {};
    for_each_four(
        job, [&](int k, int column) { loaded[k] = pack_at<Stored, 4>(array, row * job.length + column); });
    Share share;
    for (int k = 0; k < kFours; ++k) share.fours[k] = converted_items<float>(loaded[k]);
    return share;
  }
  template <class Stored>
  __device__ __forceinline__ void write(const RowNorm& job, Array array, int64_t row) const {
    for_each_four(job,
                  [&](int k, int column) { write_pack<Stored>(array, row * job.length + column, fours[k]); });
  }

  __device__ __forceinline__ float& operator[](int j) { return fours[j / 4].at[j % 4]; }
};

// Takes a first estimate of the mean from `x`. What is left of the mean is then small, so the variance can
// come from the same pass that finds it.
__device__ __forceinline__ void centre_roughly(const RowNorm& job, Share& x) {
  if (!job.centred) return;
  float total = 0;
  Share::for_each(job, [&](int j) { total += x[j]; });
  const float rough = block_sum(total) / static_cast<float>(job.length);
  Share::for_each(job, [&](int j) { x[j] -= rough; });
}

// From the sums of a row and of its squares, to its mean and its inverse deviation.
__device__ __forceinline__ Items<float, 2> statistics_of(const RowNorm& job, Share& x, float sum,
                                                         float squares) {
  const float mean = job.centred ? sum / static_cast<float>(job.length) : 0;
  // The whole block has the same sums, so all of it takes this branch or none.
  if (std::isinf(squares)) {
    float shrunk = 0;
    Share::for_each(job, [&](int j) {
      const float deviation = (x[j] - mean) * kShrinking<float>;
      shrunk += deviation * deviation;
    });
    return {{mean, kShrinking<float> / std::sqrt(block_sum(shrunk) / static_cast<float>(job.length))}};
  }
  const float variance = squares / static_cast<float>(job.length) - mean * mean;
  return {{mean, 1 / std::sqrt((variance < 0 ? 0 : variance) + static_cast<float>(job.eps))}};
}

template <class Stored>
__global__ void __launch_bounds__(kMostThreads) normalise_row(const __grid_constant__ RowNorm job) {
  Share x = Share::of<Stored>(job, job.input, blockIdx.x);
  centre_roughly(job, x);
  Items<float, 2> sums = {};
  Share::for_each(job, [&](int j) {
    sums.at[0] += x[j];
    sums.at[1] += x[j] * x[j];
  });
  sums = block_sums(sums);
  const Items<float, 2> statistics = statistics_of(job, x, sums.at[0], sums.at[1]);
  Share::for_each_four(job, [&](int k, int column) {
    const Four weight = job.weight.data ? pack_at<float, 4>(job.weight, column) : Four{{1, 1, 1, 1}};
    const Four bias = job.bias.data ? pack_at<float, 4>(job.bias, column) : Four{};
    for (int i = 0; i < 4; ++i)
      x[4 * k + i] = (x[4 * k + i] - statistics.at[0]) * statistics.at[1] * weight.at[i] + bias.at[i];
  });
  x.write<Stored>(job, job.out, blockIdx.x);
}

template <class Stored>
__global__ void __launch_bounds__(kMostThreads) differentiate_rows(const __grid_constant__ RowNorm job) {
  const auto length = static_cast<float>(job.length);
  Share weight_grad;
  Share bias_grad;
  for (int64_t row = blockIdx.x; row < job.rows; row += gridDim.x) {
    Share x = Share::of<Stored>(job, job.input, row);
    Share grad = Share::of<Stored>(job, job.grad, row);
    centre_roughly(job, x);
    const auto weight_at = [&](int column) {
      return job.weight.data ? pack_at<float, 4>(job.weight, column) : Four{{1, 1, 1, 1}};
    };
    Four sums = {};
    Share::for_each_four(job, [&](int k, int column) {
      const Four weight = weight_at(column);
      for (int i = 0, j = 4 * k; i < 4; ++i, ++j) {
        sums.at[0] += x[j];
        sums.at[1] += x[j] * x[j];
        sums.at[2] += grad[j] * weight.at[i];
        sums.at[3] += grad[j] * weight.at[i] * x[j];
      }
    });
    sums = block_sums(sums);
    const Items<float, 2> statistics = statistics_of(job, x, sums.at[0], sums.at[1]);
    const float mean = statistics.at[0];
    const float scale = statistics.at[1];
    const float shift = job.centred ? sums.at[2] / length : 0;
    const float projection = (job.centred ? sums.at[3] - mean * sums.at[2] : sums.at[3]) * scale / length;
    Share::for_each_four(job, [&](int k, int column) {
      const Four weight = weight_at(column);
      for (int i = 0, j = 4 * k; i < 4; ++i, ++j) {
        const float normalised = (x[j] - mean) * scale;
        weight_grad[j] += grad[j] * normalised;
        bias_grad[j] += grad[j];
        x[j] = (grad[j] * weight.at[i] - shift - normalised * projection) * scale;
      }
    });
    x.write<Stored>(job, job.out, row);
  }
  if (!job.partial_gradients.data) return;
  weight_grad.write<float>(job, job.partial_gradients, 2 * int64_t{blockIdx.x});
  bias_grad.write<float>(job, job.partial_gradients, 2 * int64_t{blockIdx.x} + 1);
}

}  // namespace

bool fits_in_registers(const RowNorm& job) {
  const auto is_aligned = [](Array array) { return reinterpret_cast<uintptr_t>(array.data) % 16 == 0; };
  return job.input.dtype != kFloat64 && job.length % 4 == 0 && job.length <= 4 * kFours * kMostThreads &&
         std::ranges::all_of(std::array{job.out, job.input, job.grad, job.weight, job.bias}, is_aligned);
}

void launch_row_norm_in_registers(const RowNorm& job) {
  const int threads = kWarp * static_cast<int>(blocks_for(job.length, 4 * kFours * kWarp));
  in_stored_below_double(job.input.dtype, [&]<class Stored>() {
    launch(job.grad.data ? differentiate_rows<Stored> : normalise_row<Stored>,
           {job.partial_gradients.data ? job.pieces : job.rows, threads}, job);
  });
}

}  // namespace tenon::cuda
