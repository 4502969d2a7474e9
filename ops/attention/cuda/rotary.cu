// The rotary embedding: a table of one head's size from float64 angles, then one pass in the order of memory.

#include "launchers.h"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

constexpr int kPositionsPerThread = 16;

// Many cards are slow in float64, so it serves only to bring each angle within half a turn of 0, and a thread
// finds its pair's frequency once for several positions.
__global__ void fill_table(const __grid_constant__ RotaryTable job) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const int64_t first = thread_number() / job.pairs * kPositionsPerThread;
  const int64_t pair = thread_number() % job.pairs;
  const double turns_per_position =
      std::pow(job.base, static_cast<double>(-pair) / static_cast<double>(job.pairs)) / kTurn;
  for (int64_t position = first; position < std::min(first + kPositionsPerThread, job.positions);
       ++position) {
    const double turns = static_cast<double>(job.offset + position) * turns_per_position;
    const auto angle = static_cast<float>((turns - std::nearbyint(turns)) * kTurn);
    float* cosine = job.out + 2 * position * job.pairs + pair;
    cosine[0] = std::cos(angle);
    cosine[job.pairs] = std::sin(angle);
  }
}

// A thread turns the pairs that fill two chunks: neighbours, or one from each half of the row.
template <class Stored, bool kInterleaved>
__global__ void __launch_bounds__(kBlock)
    turn(const __grid_constant__ Rotation job, int64_t threads_per_row) {
  constexpr int kChunk = Row<Stored>::kChunk;
  using Values = Row<Stored>::Values;
  const int64_t row = thread_number() / threads_per_row;
  if (row >= job.rows.count) return;
  const int64_t pair = (thread_number() - row * threads_per_row) * kChunk;
  const Offsets at = job.rows[row];
  const auto part = [&](Array array, int64_t start, int which) {
    Stored* data = static_cast<Stored*>(array.data) + start;
    return kInterleaved ? Row<Stored>(data, 2 * job.pairs) : Row<Stored>(data + which * job.pairs, job.pairs);
  };
  const auto first = [&](int which) { return kInterleaved ? 2 * pair + int64_t{which} * kChunk : pair; };
  const Chunk chunks[] = {part(job.input, at[1], 0).chunk_at(first(0)),
                          part(job.input, at[1], 1).chunk_at(first(1))};
  Values x[] = {Row<Stored>::values_of(chunks[0]), Row<Stored>::values_of(chunks[1])};
  const auto from_table = [&](int which) {
    const Row<float> angles(job.table + at[2] + which * job.pairs, job.pairs);
    Chunk parts[kChunk / angles.kChunk];
    TENON_UNROLLED
    for (int i = 0; i < kChunk / angles.kChunk; ++i)
      parts[i] = angles.chunk_at(pair + int64_t{i} * angles.kChunk);
    return same_bits<Values>(parts);
  };
  const Values cosines = from_table(0);
  const Values sines = from_table(1);
  TENON_UNROLLED
  for (int i = 0; i < kChunk; ++i) {
    float& a = kInterleaved ? x[2 * i / kChunk].at[2 * i % kChunk] : x[0].at[i];
    float& b = kInterleaved ? x[2 * i / kChunk].at[2 * i % kChunk + 1] : x[1].at[i];
    const float sine = job.inverse ? -sines.at[i] : sines.at[i];
    const float turned = a * cosines.at[i] - b * sine;
    b = b * cosines.at[i] + a * sine;
    a = turned;
  }
  part(job.out, at[0], 0).set_values(first(0), x[0]);
  part(job.out, at[0], 1).set_values(first(1), x[1]);
}

}  // namespace

void launch_rotary_table(const RotaryTable& job) {
  launch(fill_table, grid_for(blocks_for(job.positions, kPositionsPerThread) * job.pairs), job);
}

void launch_rotation(const Rotation& job) {
  in_stored_below_double(job.out.dtype, [&]<class Stored>() {
    const int64_t threads = blocks_for(job.pairs, Row<Stored>::kChunk);
    launch(job.interleaved ? turn<Stored, true> : turn<Stored, false>, grid_for(job.rows.count * threads),
           job, threads);
  });
}

}  // namespace tenon::cuda
