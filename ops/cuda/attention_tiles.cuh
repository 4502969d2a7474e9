// The two products of attention, by tensor cores for 16-bit floats and by plain multiply-adds for float32.
//
// Each warp owns 16 rows of one matrix, and its block streams tiles of two others through shared memory.
// Either product leaves its result as C does in Note [Fragments], so the rest of a kernel is the same for
// every dtype.
#pragma once

#include "matrix.h"
#include "tensor_core.cuh"
#include "warp.cuh"

namespace tenon::cuda {

inline constexpr int kWarpRows = 16;
inline constexpr int kTileThreads = 128;
inline constexpr int kBlockRows = kTileThreads / kWarp * kWarpRows;

/// A warp's 16 rows of kColumns floats.
template <int kColumns>
struct Patch {
  float at[kColumns / 8][4] = {};

  __device__ static int row_of(int i) { return lane_number() / 4 + i / 2 * 8; }
  __device__ static int column_of(int n, int i) { return 8 * n + lane_number() % 4 * 2 + i % 2; }

  /// Calls `body(n, i)` for each of this lane's `at[n][i]`. Those with the same `i / 2` share a row.
  template <class Body>
  __device__ __forceinline__ static void for_each(const Body& body) {
    TENON_UNROLLED
    for (int n = 0; n < kColumns / 8; ++n) {
      TENON_UNROLLED
      for (int i = 0; i < 4; ++i) body(n, i);
    }
  }
};

/// One head's matrix.
template <class Stored>
struct Head {
  Stored* data;
  int64_t step;
  int rows;
  int width;

  __device__ Head(const Matrix& first_head, int64_t offset)
      : data(static_cast<Stored*>(first_head.array.data) + offset),
        step(first_head.step),
        rows(static_cast<int>(first_head.rows)),
        width(static_cast<int>(first_head.width)) {}

  /// Writes as much of a patch as fits.
  template <int kColumns>
  __device__ __forceinline__ void set(int first_row, const Patch<kColumns>& patch) const {
    patch.for_each([&](int n, int i) {
      const int row = first_row + patch.row_of(i);
      const int column = patch.column_of(n, i);
      if (row >= rows || column >= width) return;
      Stored* const to = data + row * step + column;
      if (width % 2 != 0) {
        *to = converted<Stored>(patch.at[n][i]);
      } else if (i % 2 == 0) {
        *reinterpret_cast<Items<Stored, 2>*>(to) =
            converted_items<Stored>(Items<float, 2>{{patch.at[n][i], patch.at[n][i | 1]}});
      }
    });
  }
};

/// Rows of a head in shared memory, filled up with zeros to kWidth.
template <class Stored, int kWidth>
struct Tile {
  static constexpr int kLine = 16 / sizeof(Stored);
  /// Four tiles fit in 48 KiB.
  static constexpr int kRows = 8192 / sizeof(Stored) / kWidth;
  /// With the extra line, eight rows lie in different banks.
  static constexpr int kPitch = kWidth + kLine;
  static constexpr int kElements = kRows * kPitch;
  static_assert(kRows % 16 == 0 && kBlockRows % kRows == 0);

  Stored* data;

  __device__ __forceinline__ void start_loading(const Head<Stored>& head, int first_row) const {
    constexpr int kLines = kWidth / kLine;
    const int column = static_cast<int>(threadIdx.x % kLines) * kLine;
    TENON_UNROLLED
    for (int pass = 0; pass < kRows * kLines / kTileThreads; ++pass) {
      const int row = static_cast<int>(threadIdx.x / kLines) + pass * (kTileThreads / kLines);
      const bool present = first_row + row < head.rows && column < head.width;
      start_copy(at(row, column), present ? head.data + (first_row + row) * head.step + column : head.data,
                 present);
    }
  }
  __device__ Stored* at(int row, int column) const { return data + (row * kPitch + column); }
};

/// Calls `work(first, stage)` for each tile once `start(first, stage)` has loaded it. The next loads
/// meanwhile, into the other of two stages.
template <int kRows, class Start, class Work>
__device__ __forceinline__ void stream_tiles(int begin, int end, const Start& start, const Work& work) {
  if (begin < end) start(begin, 0);
  TENON_NOT_UNROLLED
  for (int first = begin, stage = 0; first < end; first += kRows, stage ^= 1) {
    close_copy_group();
    wait_for_copies<0>();
    __syncthreads();  // this tile is whole, and every warp has done with the last
    if (first + kRows < end) start(first + kRows, stage ^ 1);
    work(first, stage);
  }
}

/// The rows that a warp owns. It keeps 16-bit ones in its registers.
template <class Stored, int kWidth>
class OwnRows {
 public:
  __device__ __forceinline__ OwnRows(const Head<Stored>& head, int first_row) {
    Patch<kWidth>::for_each([&](int n, int i) {
      if (i % 2 != 0) return;
      const int row = first_row + Patch<kWidth>::row_of(i);
      const int column = Patch<kWidth>::column_of(n, i);
      fragments_[n / 2][n % 2 * 2 + i / 2] =
          row < head.rows && column < head.width
              ? *reinterpret_cast<const uint32_t*>(head.data + row * head.step + column)
              : 0;
    });
  }

  /// The dot product of each with each of the tile's rows.
  __device__ __forceinline__ auto dots_with(Tile<Stored, kWidth> tile) const {
    Patch<Tile<Stored, kWidth>::kRows> dots;
    const int lane = lane_number();
    TENON_UNROLLED
    for (int k = 0; k < kWidth / 16; ++k) {
      TENON_UNROLLED
      for (int n = 0; n < tile.kRows / 8; n += 2) {
        uint32_t b[4];
        load_fragments<false>(b, tile.at(8 * n + lane / 16 * 8 + lane % 8, 16 * k + lane / 8 % 2 * 8));
        multiply_fragments<Stored>(dots.at[n], fragments_[k], b[0], b[1]);
        multiply_fragments<Stored>(dots.at[n + 1], fragments_[k], b[2], b[3]);
      }
    }
    return dots;
  }

 private:
  uint32_t fragments_[kWidth / 16][4];
};

/// Floats would not fit there, nor in shared memory, so they are read again from the first cache.
template <int kWidth>
class OwnRows<float, kWidth> {
 public:
  // The last row stands in for those after it, whose results nobody reads.
  __device__ OwnRows(const Head<float>& head, int first_row) : width_(head.width) {
    for (int half = 0; half < 2; ++half)
      rows_[half] =
          head.data + std::min(first_row + Patch<kWidth>::row_of(2 * half), head.rows - 1) * head.step;
  }

  __device__ __forceinline__ auto dots_with(Tile<float, kWidth> tile) const {
    using Four = Items<float, 4>;
    Patch<Tile<float, kWidth>::kRows> dots;
    TENON_NOT_UNROLLED
    for (int k = 0; k < width_; k += 4) {
      const Four own[] = {*reinterpret_cast<const Four*>(rows_[0] + k),
                          *reinterpret_cast<const Four*>(rows_[1] + k)};
      dots.for_each([&](int n, int i) {
        const Four other = *reinterpret_cast<const Four*>(tile.at(dots.column_of(n, i), k));
        for (int j = 0; j < 4; ++j) dots.at[n][i] = std::fma(own[i / 2].at[j], other.at[j], dots.at[n][i]);
      });
    }
    return dots;
  }

 private:
  const float* rows_[2];
  int width_;
};

template <class Stored>
__device__ uint32_t rounded_pair(float first, float second) {
  if constexpr (std::is_same_v<Stored, __half>) {
    return same_bits<uint32_t>(__floats2half2_rn(first, second));
  } else {
    return same_bits<uint32_t>(__floats2bfloat162_rn(first, second));
  }
}

/// sums += weights * tile. The weights are first rounded to the tile's dtype.
template <class Stored, int kWidth, int kRows>
__device__ __forceinline__ void add_weighted_rows(Patch<kWidth>& sums, const Patch<kRows>& weights,
                                                  Tile<Stored, kWidth> tile) {
  const int lane = lane_number();
  TENON_UNROLLED
  for (int k = 0; k < kRows / 16; ++k) {
    uint32_t a[4];
    TENON_UNROLLED
    for (int i = 0; i < 4; ++i)
      a[i] = rounded_pair<Stored>(weights.at[2 * k + i / 2][i % 2 * 2],
                                  weights.at[2 * k + i / 2][i % 2 * 2 + 1]);
    TENON_UNROLLED
    for (int n = 0; n < kWidth / 8; n += 2) {
      uint32_t b[4];
      load_fragments<true>(b, tile.at(16 * k + lane % 16, 8 * n + lane / 16 * 8));
      multiply_fragments<Stored>(sums.at[n], a, b[0], b[1]);
      multiply_fragments<Stored>(sums.at[n + 1], a, b[2], b[3]);
    }
  }
}

/// Four lanes share a row of the weights, and take turns to show theirs.
template <int kWidth, int kRows>
__device__ __forceinline__ void add_weighted_rows(Patch<kWidth>& sums, const Patch<kRows>& weights,
                                                  Tile<float, kWidth> tile) {
  TENON_NOT_UNROLLED
  for (int turn = 0; turn < 4; ++turn) {
    const int shown = lane_number() / 4 * 4 + turn;
    TENON_UNROLLED
    for (int k = 0; k < kRows / 4; ++k) {
      const float factors[] = {__shfl_sync(kEveryLane, weights.at[k / 2][k % 2], shown),
                               __shfl_sync(kEveryLane, weights.at[k / 2][k % 2 + 2], shown)};
      const float* row = tile.at(k / 2 * 8 + 2 * turn + k % 2, 0);
      sums.for_each([&](int n, int i) {
        const auto pair = *reinterpret_cast<const Items<float, 2>*>(row + sums.column_of(n, 0));
        sums.at[n][i] += factors[i / 2] * pair.at[i % 2];
      });
    }
  }
}

}  // namespace tenon::cuda
