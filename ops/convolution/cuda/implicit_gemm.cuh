// The main loop of the tiled convolutions. Tiles of both factors stream through a ring in shared memory, two
// steps ahead of the arithmetic, which is a parameter.
#pragma once

#include "launchers.h"
#include "ops/pointwise/formulas.h"
#include "ops/toolkit/cuda/tensor_core.cuh"

namespace tenon::cuda::convolution {

inline constexpr unsigned kThreads = 128;
inline constexpr unsigned kStages = 3;

/// kExtent rows or columns by 64 bytes of depth, in shared memory. Its lines run the way that the factor does
/// in global memory: along the depth, or across it if kTransposed.
template <class T, unsigned kOuterSize, bool kAcross>
struct Tile {
  using Stored = T;
  static constexpr unsigned kExtent = kOuterSize;
  static constexpr bool kTransposed = kAcross;
  static constexpr unsigned kChunk = 16 / sizeof(T);
  static constexpr unsigned kDepth = 4 * kChunk;
  static constexpr unsigned kSize = kExtent * kDepth;

  // Chunks are permuted within each line, so that the same chunk of eight lines in a row meets every bank
  // once. CUDA cores read a transposed tile along one line, which needs no such help.
  __device__ static unsigned offset(unsigned outer, unsigned depth) {
    constexpr unsigned kLine = kTransposed ? kExtent : kDepth;
    const unsigned line = kTransposed ? depth : outer;
    const unsigned along = kTransposed ? outer : depth;
    const unsigned mask = line / 2 % 4 + (kLine > kDepth ? line % 2 * 4 : 0);
    return line * kLine + (kTransposed && sizeof(T) > 2 ? along : along ^ (mask * kChunk));
  }
};

/// A thread's share in filling a factor's tiles: a few outer indices, which it looks up once, at one depth.
/// An unaligned factor goes element by element, at a chunk of depths.
template <class Tile, bool kPadded>
class Loader {
 public:
  using Stored = typename Tile::Stored;

  __device__ Loader(const Product& job, const Factor& factor, uint32_t group, uint32_t first_outer)
      : job_(job),
        factor_(factor),
        data_(static_cast<const Stored*>(factor.data) + group * factor.group_step),
        outer_count_(factor.outer.count - first_outer) {
    TENON_UNROLLED
    for (unsigned i = 0; i < kCount; ++i)
      places_[i] = factor.outer[first_outer + outer(i, Tile::kTransposed && factor.aligned)];
  }

  __device__ void start(Stored* tile, uint32_t first_depth, uint32_t end_depth) const {
    if (factor_.aligned) {
      const unsigned depth = Tile::kTransposed ? threadIdx.x / kPerLine : threadIdx.x % 4 * Tile::kChunk;
      return visit(tile, Tile::kTransposed, first_depth, depth, end_depth,
                   [](Stored* to, const Stored* from, bool present) { start_copy(to, from, present); });
    }
    for (unsigned i = 0; i < Tile::kChunk; ++i) {
      visit(tile, false, first_depth, threadIdx.x % 4 * Tile::kChunk + i, end_depth,
            [](Stored* to, const Stored* from, bool present) { *to = present ? *from : Stored(0.0F); });
    }
  }

 private:
  static constexpr unsigned kCount = Tile::kSize / Tile::kChunk / kThreads;
  static constexpr unsigned kPerLine = kThreads / Tile::kDepth;

  __device__ static unsigned outer(unsigned i, bool in_chunks) {
    return in_chunks ? (threadIdx.x % kPerLine + i * kPerLine) * Tile::kChunk
                     : threadIdx.x / 4 + i * (kThreads / 4);
  }

  template <class Copy>
  __device__ void visit(Stored* tile, bool in_chunks, uint32_t first_depth, unsigned depth,
                        uint32_t end_depth, Copy copy) const {
    const Place move = factor_.depth[first_depth + depth];
    TENON_UNROLLED
    for (unsigned i = 0; i < kCount; ++i) {
      const Place place = places_[i].moved(move);
      const bool present = first_depth + depth < end_depth && outer(i, in_chunks) < outer_count_ &&
                           (!kPadded || job_.is_inside(place));
      copy(tile + Tile::offset(outer(i, in_chunks), depth), data_ + (present ? place.offset : 0), present);
    }
  }

  const Product& job_;
  const Factor& factor_;
  const Stored* data_;
  uint32_t outer_count_;
  Place places_[kCount];
};

template <Pass kPass, class Stored, class Sums>
__device__ void write_tile(const Product& job, const Sums& sums, uint32_t group, uint32_t first_row,
                           uint32_t first_column) {
  using T = Widened<Stored>;
  using Out = std::conditional_t<kPass == Pass::WeightGrad, T, Stored>;
  using Run = Items<Out, Sums::kRun>;
  const int64_t group_start = int64_t{group} * job.columns();
  T bias[Sums::kColumns] = {};
  if (kPass == Pass::Forward && job.bias) {
    TENON_UNROLLED
    for (unsigned j = 0; j < Sums::kColumns; ++j) {
      const uint32_t column = std::min(first_column + Sums::column(j), job.columns() - 1);
      bias[j] = converted<T>(static_cast<const Stored*>(job.bias)[group_start + column]);
    }
  }
  Out* const out = static_cast<Out*>(job.out) + job.all_columns() * job.rows() * blockIdx.y + group_start;
  const bool in_runs =
      job.columns() % Sums::kRun == 0 && reinterpret_cast<uintptr_t>(job.out) % sizeof(Run) == 0;
  TENON_UNROLLED
  for (unsigned i = 0; i < Sums::kRows; ++i) {
    if (first_row + Sums::row(i) >= job.rows()) continue;
    Out* const row = out + job.out_rows[first_row + Sums::row(i)].offset;
    TENON_UNROLLED
    for (unsigned j = 0; j < Sums::kColumns; j += Sums::kRun) {
      const uint32_t column = first_column + Sums::column(j);
      Run run;
      TENON_UNROLLED
      for (unsigned k = 0; k < Sums::kRun; ++k) {
        T value = sums.at(i, j + k);
        if (kPass == Pass::Forward) value += bias[j + k];
        if (kPass == Pass::Forward && job.rectified) value = formula::Relu::forward(value);
        run.at[k] = converted<Out>(value);
        if (!in_runs && column + k < job.columns()) row[column + k] = run.at[k];
      }
      if (in_runs && column < job.columns()) *reinterpret_cast<Run*>(row + column) = run;
    }
  }
}

/// Sums<Left, Right> holds a thread's kRows by kColumns of the result: `at(i, j)` is in the tile's `row(i)`
/// and `column(j)`, and each kRun columns are neighbours. `add` multiplies two tiles into it.
template <template <class, class> class Sums, class Stored, unsigned kColumns, Pass kPass>
__global__ void __launch_bounds__(kThreads) multiply_tiles(const __grid_constant__ Product job) {
  using Left = Tile<Stored, kTileRows, kPass == Pass::WeightGrad>;
  using Right = Tile<Stored, kColumns, kPass != Pass::Forward>;
  constexpr size_t kStageSize = Left::kSize + Right::kSize;
  TENON_SHARED(Stored, ring, kStages * kStageSize);

  // Blocks that run together share their rows, which are the larger factor.
  const uint32_t column_tiles = (job.columns() + kColumns - 1) / kColumns;
  const uint32_t first_column = blockIdx.x % column_tiles * kColumns;
  const uint32_t group = blockIdx.x / column_tiles % job.groups;
  const uint32_t first_row = blockIdx.x / column_tiles / job.groups * kTileRows;
  const uint32_t begin = blockIdx.y * job.piece_length;
  const uint32_t end = std::min(job.depth(), begin + job.piece_length);
  const uint32_t steps = (end - begin + Left::kDepth - 1) / Left::kDepth;

  const Loader<Left, true> left(job, job.left, group, first_row);
  const Loader<Right, false> right(job, job.right, group, first_column);
  Sums<Left, Right> sums;
  for (uint32_t step = 0; step < steps + kStages - 1; ++step) {
    // After this the oldest tiles have arrived, and nobody still reads the stage that is filled next.
    wait_for_copies<kStages - 2>();
    __syncthreads();
    if (step < steps) {
      Stored* const newest = ring + step % kStages * kStageSize;
      left.start(newest, begin + step * Left::kDepth, end);
      right.start(newest + Left::kSize, begin + step * Left::kDepth, end);
    }
    close_copy_group();
    const Stored* const oldest = ring + (step + 1) % kStages * kStageSize;
    if (step >= kStages - 1) sums.add(oldest, oldest + Left::kSize);
  }
  write_tile<kPass, Stored>(job, sums, group, first_row, first_column);
}

template <template <class, class> class Sums, class Stored, unsigned kColumns>
void launch_tiles(const Product& job) {
  constexpr std::array kByPass = {multiply_tiles<Sums, Stored, kColumns, Pass::Forward>,
                                  multiply_tiles<Sums, Stored, kColumns, Pass::InputGrad>,
                                  multiply_tiles<Sums, Stored, kColumns, Pass::WeightGrad>};
  const int64_t tiles = blocks_for(job.rows(), kTileRows) * blocks_for(job.columns(), kColumns) * job.groups;
  launch(kByPass[static_cast<size_t>(job.pass)], {tiles, kThreads, job.pieces}, job);
}

}  // namespace tenon::cuda::convolution
