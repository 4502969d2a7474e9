// Sums, products and extremes over any dimensions, with any strides. Some threads of a block share each
// output, and meet in a tree whose shape depends on the sizes alone.

#include "launchers.h"
#include "ops/toolkit/cuda/fours.cuh"
#include "ops/toolkit/cuda/packs.cuh"

namespace tenon::cuda {
namespace {

// On one multiprocessor. Left to itself, the compiler spills registers to fit more.
[[maybe_unused]] constexpr int kResidentBlocks = 4;

template <class T, bool kMultiplies>
struct Total {
  T value;

  __device__ static Total nothing() { return {kMultiplies ? 1 : 0}; }
  __device__ void take_next(T element, int64_t /*position*/, const Reduction& job) { take({element}, job); }
  __device__ void take(Total other, const Reduction& /*job*/) {
    value = kMultiplies ? value * other.value : value + other.value;
  }
  __device__ void write(const Reduction& job, int64_t offset, int64_t /*input_offset*/) const {
    store(job.values, offset, value);
  }
};

// A double holds the square of any float.
struct Squares : Total<double, false> {
  __device__ static Squares nothing() { return {}; }
  __device__ void take_next(double element, int64_t /*position*/, const Reduction& /*job*/) {
    value += element * element;
  }
};

// The first element's squared distance from the mean is at most the sum of all those squares, so centring
// afterwards cancels few of a double's digits.
struct Moments {
  double squares;
  double sum;
  float origin;

  __device__ static Moments nothing() { return {}; }
  __device__ void take_next(double element, int64_t /*position*/, const Reduction& /*job*/) {
    const double distance = element - origin;
    squares += distance * distance;
    sum += distance;
  }
  __device__ void take(Moments other, const Reduction& /*job*/) {
    squares += other.squares;
    sum += other.sum;
  }
  __device__ void write(const Reduction& job, int64_t offset, int64_t /*input_offset*/) const {
    store(job.values, offset, squares);
    store(job.values, offset + job.kept.count * job.pieces, sum);
  }
};

// NaN beats every number, and among equals the lowest position wins.
template <class T>
struct Extreme {
  T value;
  int64_t position;

  __device__ static Extreme nothing() { return {0, -1}; }
  // An element that comes after all that were taken so far loses a tie.
  __device__ void take_next(T element, int64_t at, const Reduction& job) {
    const bool loses = job.kind == Reduction::Maximum ? element <= value : element >= value;
    if (position < 0 || (!loses && value == value))
      *this = {element, at};  // NOLINT(misc-redundant-expression)
  }
  __device__ void take(Extreme other, const Reduction& job) {
    const bool is_nan = value != value;                    // NOLINT(misc-redundant-expression)
    const bool other_is_nan = other.value != other.value;  // NOLINT(misc-redundant-expression)
    const bool ties = other.value == value || (is_nan && other_is_nan);
    const bool beats =
        other_is_nan || (job.kind == Reduction::Maximum ? other.value > value : other.value < value);
    if (other.position >= 0 && (position < 0 || (ties ? other.position < position : beats))) *this = other;
  }
  __device__ void write(const Reduction& job, int64_t offset, int64_t input_offset) const {
    if (job.values.data) store(job.values, offset, value);
    if (job.positions)
      job.positions[offset] = job.input_positions ? job.input_positions[input_offset + position] : position;
  }
};

// What a thread loads at once: one element, four that go into one output, or one for each of four outputs.
enum class Access : uint8_t { Single, FourTerms, FourOutputs };

// Takes four elements from each of the positions `i`, `i + step` and so on. Memory is kept busy only if a
// thread has several loads under way.
template <class Stored, int kBytesInFlight, class Result, int kOutputs, class OffsetOf>
__device__ void take_fours(Result (&results)[kOutputs], const Reduction& job, int64_t i, int64_t end,
                           int step, const OffsetOf& offset_of) {
  const auto take = [&]<int kLoads>() {
    Items<Stored, 4> loaded[kLoads];
    TENON_UNROLLED
    for (int k = 0; k < kLoads; ++k)
      loaded[k] = pack_at<Stored, 4>(job.input, offset_of(i + k * int64_t{step}));
    TENON_UNROLLED
    for (int k = 0; k < kLoads; ++k) {
      for (int c = 0; c < 4; ++c)
        results[c % kOutputs].take_next(converted<float>(loaded[k].at[c]),
                                        i + k * int64_t{step} + c / kOutputs, job);
    }
  };
  constexpr int kMostLoads = kBytesInFlight / sizeof(Items<Stored, 4>);
  TENON_NOT_UNROLLED
  for (; i + (kMostLoads - 1) * int64_t{step} < end; i += kMostLoads * int64_t{step})
    take.template operator()<kMostLoads>();
  TENON_NOT_UNROLLED
  for (; i < end; i += step) take.template operator()<1>();
}

// Takes every `sharing`-th load of a piece, from number `share` on.
template <class T, Access kAccess, class Result, int kOutputs>
__device__ void take_share(Result (&results)[kOutputs], const Reduction& job, int64_t start, int share,
                           int sharing) {
  constexpr int kTerms = kAccess == Access::FourTerms ? 4 : 1;
  const int64_t first = blockIdx.y * job.piece_length + int64_t{share} * kTerms;
  const int64_t end = std::min(job.reduced.count, (blockIdx.y + 1) * job.piece_length);
  const auto take_with = [&]<int kBytesInFlight>(const auto& offset_of) {
    const int step = sharing * kTerms;
    if constexpr (kAccess == Access::Single) {
      for (int64_t i = first; i < end; i += step)
        results[0].take_next(load<T>(job.input, offset_of(i)), i, job);
    } else if (job.input.dtype == kFloat32) {
      take_fours<float, kBytesInFlight>(results, job, first, end, step, offset_of);
    } else if (job.input.dtype == kFloat16) {
      take_fours<__half, kBytesInFlight>(results, job, first, end, step, offset_of);
    } else {
      take_fours<__nv_bfloat16, kBytesInFlight>(results, job, first, end, step, offset_of);
    }
  };
  // Several dimensions, or the positions of extremes, leave fewer registers for loads.
  if (job.reduced.rank > 1)
    return take_with.template operator()<16>([&](int64_t i) { return start + job.reduced[i][0]; });
  constexpr int kBytes = sizeof(Result) > sizeof(T) ? 32 : 64;
  take_with.template operator()<kBytes>([&](int64_t i) { return start + i * job.reduced.strides[0][0]; });
}

// `sharing` threads work on the same outputs. They are neighbours if `adjacent`, and else a row of threads
// apart.
template <class T, class Result, Access kAccess>
__global__ void __launch_bounds__(kBlock,
                                  std::is_same_v<Result, Moments> ? kResidentBlocks - 1 : kResidentBlocks)
    reduce(const __grid_constant__ Reduction job, int sharing, bool adjacent) {
  constexpr int kOutputs = kAccess == Access::FourOutputs ? 4 : 1;
  const int thread = static_cast<int>(threadIdx.x);
  const int teams = static_cast<int>(blockDim.x) / sharing;
  const int share = adjacent ? thread % sharing : thread / teams;
  const int64_t output =
      kOutputs * (int64_t{blockIdx.x} * teams + (adjacent ? thread / sharing : thread % teams));
  const bool exists = output < job.kept.count;
  const Offsets at = job.kept[exists ? output : 0];

  Result results[kOutputs];
  for (Result& result : results) result = Result::nothing();
  if constexpr (std::is_same_v<Result, Moments>) {
    for (int c = 0; c < kOutputs; ++c) results[c].origin = load<float>(job.input, at[0] + c);
  }
  if (exists) take_share<T, kAccess>(results, job, at[0], share, sharing);
  TENON_SHARED(Result, shown, size_t{kOutputs} * kBlock);
  for (int distance = sharing / 2; distance > 0; distance /= 2) {
    for (int c = 0; c < kOutputs && share >= distance && share < 2 * distance; ++c)
      shown[c * kBlock + thread] = results[c];
    __syncthreads();
    for (int c = 0; c < kOutputs && share < distance; ++c)
      results[c].take(shown[c * kBlock + thread + (adjacent ? distance : distance * teams)], job);
  }
  for (int c = 0; c < kOutputs && exists && share == 0; ++c)
    results[c].write(job, at[1] + c * job.kept.strides[0][1] + blockIdx.y, at[0] + c);
}

// Whether the input is contiguous in fours along one walk, and the other moves it by whole fours.
bool comes_in_fours(const Reduction& job, const Walk& along, const Walk& across) {
  for (int d = 0; d < across.rank; ++d) {
    if (across.sizes[d] > 1 && across.strides[d][0] % 4 != 0) return false;
  }
  return is_floating_point(job.input.dtype) && holds_fours(job.input) && along.count % 4 == 0 &&
         walks_in_fours(along, 0);
}

template <class T, Access kAccess>
void launch_with(const Reduction& job, bool adjacent) {
  const int64_t teams = kAccess == Access::FourOutputs ? job.kept.count / 4 : job.kept.count;
  const int most = adjacent ? kBlock : kBlock / power_of_two(teams, 1, kWarp);
  const int sharing =
      power_of_two(blocks_for(job.piece_length, kAccess == Access::FourTerms ? 64 : 8), 1, most);
  const int threads = power_of_two(teams * sharing, kWarp, kBlock);
  auto* kernel = reduce<T, Extreme<T>, kAccess>;
  if (job.kind == Reduction::Sum) kernel = reduce<T, Total<T, false>, kAccess>;
  if (job.kind == Reduction::Product) kernel = reduce<T, Total<T, true>, kAccess>;
  if constexpr (std::is_same_v<T, float>) {
    if (job.kind == Reduction::SumOfSquares) kernel = reduce<T, Squares, kAccess>;
    if (job.kind == Reduction::Moments) kernel = reduce<T, Moments, kAccess>;
  }
  launch(kernel, {blocks_for(teams, threads / sharing), threads, job.pieces}, job, sharing, adjacent);
}

__global__ void finish_spreads(const __grid_constant__ Spreads job) {
  const int64_t i = thread_number();
  if (i >= job.count) return;
  const double squares = job.squares[i] - (job.sums ? job.sums[i] * (job.sums[i] / job.terms) : 0);
  const double mean_square = (squares < 0 ? 0 : squares) / job.divisor;
  store(job.out, i, job.root ? std::sqrt(mean_square) : mean_square);
}

}  // namespace

void launch_spreads(const Spreads& job) { launch(finish_spreads, grid_for(job.count), job); }

void launch_reduction(const Reduction& job) {
  // Neighbouring threads read neighbouring memory.
  const bool adjacent = job.kept.count == 1 || job.reduced.strides[0][0] < job.kept.strides[0][0];
  if (comes_in_fours(job, job.reduced, job.kept)) return launch_with<float, Access::FourTerms>(job, true);
  if (comes_in_fours(job, job.kept, job.reduced)) return launch_with<float, Access::FourOutputs>(job, false);
  in_widened(job.input.dtype, [&]<class T>() { launch_with<T, Access::Single>(job, adjacent); });
}

}  // namespace tenon::cuda
