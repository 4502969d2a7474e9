// Softmax and its logarithm, with a block for each line. The later passes over a line hit the cache.

#include "device.cuh"
#include "launchers.h"

namespace tenon::cuda {
namespace {

template <class Stored>
struct Line {
  Stored* first;
  int64_t step;

  __device__ Line(Array array, const Lines& lines, const Offsets& at, int operand)
      : first(static_cast<Stored*>(array.data) + at[operand]), step(lines.steps[operand]) {}
  __device__ Widened<Stored> operator[](int64_t j) const {
    return converted<Widened<Stored>>(first[j * step]);
  }
  __device__ void set(int64_t j, Widened<Stored> value) const { first[j * step] = converted<Stored>(value); }
};

template <class Stored>
__global__ void __launch_bounds__(kBlock) forward(const __grid_constant__ Softmax job) {
  using T = Widened<Stored>;
  const Offsets at = job.lines.starts[blockIdx.x];
  const Line<Stored> out(job.out, job.lines, at, 0);
  const Line<Stored> x(job.input, job.lines, at, 1);
  // exp overflows above about 88.7 in float32, so the maximum is moved to 0. A NaN spreads through the sum.
  T largest = -INFINITY;
  for (int64_t j = threadIdx.x; j < job.lines.length; j += blockDim.x) largest = std::fmax(largest, x[j]);
  largest = block_reduce(largest, [](T a, T b) { return std::fmax(a, b); });
  T total = 0;
  for (int64_t j = threadIdx.x; j < job.lines.length; j += blockDim.x) total += std::exp(x[j] - largest);
  total = block_sum(total);
  const T log_total = std::log(total);
  const T scale = 1 / total;
  for (int64_t j = threadIdx.x; j < job.lines.length; j += blockDim.x) {
    out.set(j, job.logarithmic ? x[j] - largest - log_total : std::exp(x[j] - largest) * scale);
  }
}

template <class Stored>
__global__ void __launch_bounds__(kBlock) backward(const __grid_constant__ Softmax job) {
  using T = Widened<Stored>;
  const Offsets at = job.lines.starts[blockIdx.x];
  const Line<Stored> out(job.out, job.lines, at, 0);
  const Line<Stored> dy(job.input, job.lines, at, 1);
  const Line<Stored> y(job.output, job.lines, at, 2);
  T total = 0;
  for (int64_t j = threadIdx.x; j < job.lines.length; j += blockDim.x)
    total += job.logarithmic ? dy[j] : dy[j] * y[j];
  total = block_sum(total);
  for (int64_t j = threadIdx.x; j < job.lines.length; j += blockDim.x) {
    out.set(j, job.logarithmic ? dy[j] - std::exp(y[j]) * total : (dy[j] - total) * y[j]);
  }
}

}  // namespace

void launch_softmax(const Softmax& job) {
  const Grid grid{job.lines.starts.count, power_of_two(job.lines.length / 4, kWarp, kBlock)};
  in_stored(job.out.dtype,
            [&]<class Stored>() { launch(job.output.data ? backward<Stored> : forward<Stored>, grid, job); });
}

}  // namespace tenon::cuda
