// Softmax and its logarithm, in two passes over each line. The second pass hits the cache.

#include "launchers.h"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

constexpr int kMostThreads = 512;

// Who works on a line, and how. Each way has neighbouring threads read neighbouring memory where they can.
enum class Way : uint8_t { BlockInChunks, Block, Thread };

template <class Stored, Way kWay>
class Line {
 public:
  using T = Widened<Stored>;
  static constexpr int kCount = kWay == Way::BlockInChunks ? Row<Stored>::kChunk : 1;
  using Values = Items<T, kCount>;

  __device__ static int64_t number() { return kWay == Way::Thread ? thread_number() : blockIdx.x; }

  __device__ Line(Array array, const Lines& lines, const Offsets& at, int operand)
      : row_(static_cast<Stored*>(array.data) + at[operand], lines.length), step_(lines.steps[operand]) {}

  // Calls `body(first)` for this thread's runs of kCount elements.
  template <class Body>
  __device__ void for_runs(const Body& body) const {
    const int64_t step = kWay == Way::Thread ? 1 : blockDim.x * kCount;
    for (int64_t first = kWay == Way::Thread ? 0 : threadIdx.x * kCount; first < row_.width; first += step)
      body(first);
  }

  __device__ Values at(int64_t first, T beyond_end = 0) const {
    if constexpr (kWay == Way::BlockInChunks) {
      Values values = row_.values_at(first);
      if (row_.holds(first, kCount)) return values;
      for (int i = 0; i < kCount; ++i) values.at[i] = row_.holds(first + i) ? values.at[i] : beyond_end;
      return values;
    } else {
      return {{converted<T>(row_.data[first * step_])}};
    }
  }

  __device__ void set(int64_t first, const Values& values) const {
    if constexpr (kWay == Way::BlockInChunks) {
      row_.set_values(first, values);
    } else {
      row_.data[first * step_] = converted<Stored>(values.at[0]);
    }
  }

  // Over the threads of the line.
  __device__ static T sum(T value) { return kWay == Way::Thread ? value : block_sum(value); }
  __device__ static T largest(T value) {
    return kWay == Way::Thread ? value : block_reduce(value, [](T a, T b) { return std::fmax(a, b); });
  }

 private:
  Row<Stored> row_;
  int64_t step_;
};

template <class Stored, Way kWay>
__global__ void __launch_bounds__(kMostThreads) forward(const __grid_constant__ Softmax job) {
  using T = Widened<Stored>;
  using Operand = Line<Stored, kWay>;
  if (Operand::number() >= job.lines.starts.count) return;
  const Offsets at = job.lines.starts[Operand::number()];
  const Operand out(job.out, job.lines, at, 0);
  const Operand x(job.input, job.lines, at, 1);
  // exp overflows above about 88.7 in float32, so the largest value so far is moved to 0, and the sum is
  // scaled down whenever that rises. A NaN spreads through the sum.
  T own_largest = -INFINITY;
  T total = 0;
  x.for_runs([&](int64_t first) {
    const auto values = x.at(first, -INFINITY);
    const T before = own_largest;
    for (const T value : values.at) own_largest = std::fmax(own_largest, value);
    const T shift = own_largest == -INFINITY ? 0 : own_largest;
    if (own_largest > before) total *= std::exp(before - shift);
    for (const T value : values.at) total += std::exp(value - shift);
  });
  const T largest = Operand::largest(own_largest);
  total = Operand::sum(total * std::exp(own_largest - largest));
  const T log_total = std::log(total);
  const T scale = 1 / total;
  x.for_runs([&](int64_t first) {
    auto values = x.at(first);
    for (T& value : values.at)
      value = job.logarithmic ? value - largest - log_total : std::exp(value - largest) * scale;
    out.set(first, values);
  });
}

template <class Stored, Way kWay>
__global__ void __launch_bounds__(kMostThreads) backward(const __grid_constant__ Softmax job) {
  using T = Widened<Stored>;
  using Operand = Line<Stored, kWay>;
  if (Operand::number() >= job.lines.starts.count) return;
  const Offsets at = job.lines.starts[Operand::number()];
  const Operand out(job.out, job.lines, at, 0);
  const Operand grad(job.input, job.lines, at, 1);
  const Operand output(job.output, job.lines, at, 2);
  T total = 0;
  out.for_runs([&](int64_t first) {
    const auto dy = grad.at(first);
    const auto y = job.logarithmic ? dy : output.at(first);
    for (int i = 0; i < Operand::kCount; ++i) total += job.logarithmic ? dy.at[i] : dy.at[i] * y.at[i];
  });
  total = Operand::sum(total);
  out.for_runs([&](int64_t first) {
    auto dy = grad.at(first);
    const auto y = output.at(first);
    for (int i = 0; i < Operand::kCount; ++i)
      dy.at[i] = job.logarithmic ? dy.at[i] - std::exp(y.at[i]) * total : (dy.at[i] - total) * y.at[i];
    out.set(first, dy);
  });
}

template <class Stored, Way kWay>
void launch_with(const Softmax& job) {
  const int64_t lines = job.lines.starts.count;
  const int threads = power_of_two(job.lines.length / Line<Stored, kWay>::kCount / 4, kWarp, kMostThreads);
  launch(job.output.data ? backward<Stored, kWay> : forward<Stored, kWay>,
         kWay == Way::Thread ? grid_for(lines) : Grid{lines, threads}, job);
}

}  // namespace

void launch_softmax(const Softmax& job) {
  const Lines& lines = job.lines;
  const bool contiguous =
      lines.steps[0] == 1 && lines.steps[1] == 1 && (!job.output.data || lines.steps[2] == 1);
  in_stored(job.out.dtype, [&]<class Stored>() {
    if (lines.suit_a_thread_each()) return launch_with<Stored, Way::Thread>(job);
    contiguous ? launch_with<Stored, Way::BlockInChunks>(job) : launch_with<Stored, Way::Block>(job);
  });
}

}  // namespace tenon::cuda
