// Ranges and random numbers. Element i takes the same bits of a stream as on the CPU.

#include <numbers>

#include "core/src/random/philox.h"
#include "core/src/random/replayed_stream.h"
#include "launchers.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda {
namespace {

// The uniform values in [0, 1) of one block of the stream: a float takes one word and a double two.
template <class T>
__device__ Items<T, 16 / sizeof(T)> units_of(RandomStream stream, int64_t block) {
  const std::array<uint32_t, 4> words = detail::philox(stream, block);
  Items<T, 16 / sizeof(T)> units;
  for (size_t i = 0; i < 16 / sizeof(T); ++i) {
    if constexpr (std::is_same_v<T, float>) {
      units.at[i] = static_cast<float>(words[i] >> 8) * 0x1p-24F;
    } else {
      units.at[i] = static_cast<double>((uint64_t{words[2 * i]} << 32 | words[2 * i + 1]) >> 11) * 0x1p-53;
    }
  }
  return units;
}

template <class Stored>
__global__ void draw_reals(const __grid_constant__ Generation job) {
  using T = Widened<Stored>;
  constexpr int kCount = 16 / sizeof(T);
  const int64_t first = thread_number() * kCount;
  Items<T, kCount> values = units_of<T>(detail::resolved(job.stream), thread_number());
  const auto a = static_cast<T>(job.reals[0]);
  const auto b = static_cast<T>(job.reals[1]);
  for (int i = 0; job.kind == Generation::Normal && i < kCount; i += 2) {
    const T radius = b * std::sqrt(-2 * std::log(1 - values.at[i]));
    const T angle = 2 * std::numbers::pi_v<T> * values.at[i + 1];
    values.at[i] = radius * std::cos(angle) + a;
    values.at[i + 1] = radius * std::sin(angle) + a;
  }
  // Whole runs that are aligned take one load and one store.
  using Run = Items<Stored, kCount>;
  const Stored* input = static_cast<const Stored*>(job.input.data);
  Stored* out = static_cast<Stored*>(job.out.data);
  const bool whole =
      first + kCount <= job.count &&
      (reinterpret_cast<uintptr_t>(input) | reinterpret_cast<uintptr_t>(out)) % sizeof(Run) == 0;
  Run run = {};
  if (input && whole) run = *reinterpret_cast<const Run*>(input + first);
  TENON_UNROLLED
  for (int i = 0; i < kCount; ++i) {
    if (first + i >= job.count) return;
    T value = values.at[i];
    if (job.kind == Generation::Dropout) {
      value = converted<T>(whole ? run.at[i] : input[first + i]) * (value >= a ? b : 0);
    } else if (job.kind == Generation::Uniform) {
      // Rounding may reach the upper bound, which is outside the range.
      value = a + value * (b - a);
      if (!(converted<T>(converted<Stored>(value)) < converted<T>(converted<Stored>(b)))) value = a;
    }
    run.at[i] = converted<Stored>(value);
    if (!whole) out[first + i] = run.at[i];
  }
  if (whole) *reinterpret_cast<Run*>(out + first) = run;
}

__global__ void count_up_or_draw_integers(const __grid_constant__ Generation job) {
  const int64_t i = thread_number();
  if (i >= job.count) return;
  const auto a = static_cast<uint64_t>(job.integers[0]);
  const auto b = static_cast<uint64_t>(job.integers[1]);
  if (job.kind == Generation::Integers)
    return store(job.out, i,
                 static_cast<int64_t>(a + detail::random_bits(detail::resolved(job.stream), i) % (b - a)));
  if (is_floating_point(job.out.dtype))
    return store(job.out, i, job.reals[0] + static_cast<double>(i) * job.reals[1]);
  store(job.out, i, static_cast<int64_t>(a + i * b));
}

}  // namespace

void launch_generation(const Generation& job) {
  if (job.kind == Generation::Range || job.kind == Generation::Integers)
    return launch(count_up_or_draw_integers, grid_for(job.count), job);
  in_stored(job.out.dtype, [&]<class Stored>() {
    launch(draw_reals<Stored>, grid_for(blocks_for(job.count, 16 / sizeof(Widened<Stored>))), job);
  });
}

}  // namespace tenon::cuda
