// The two products of attention, on tensor cores.
//
// Each warp owns 16 rows of one matrix, and its block streams tiles of two others through shared memory.
// Either product leaves its result as C does in Note [Fragments], so the rest of a kernel is the same for
// every dtype.
#pragma once

#include "ops/toolkit/cuda/matrix.h"
#include "ops/toolkit/cuda/panel_product.cuh"

namespace tenon::cuda {

inline constexpr int kWarpRows = 16;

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
    const int first_column = patch.column_of(0, 0);
    TENON_UNROLLED
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + patch.row_of(2 * half);
      if (row >= rows) return;
      Stored* const to = data + row * step + first_column;
      const auto pair = [&](int n) {
        return converted_items<Stored>(Items<float, 2>{{patch.at[n][2 * half], patch.at[n][2 * half + 1]}});
      };
      if (width % 2 == 0) {
        TENON_UNROLLED
        for (int n = 0; n < kColumns / 8; ++n) {
          if (8 * n < width - first_column) *reinterpret_cast<Items<Stored, 2>*>(to + 8 * n) = pair(n);
        }
      } else {
        TENON_UNROLLED
        for (int j = 0; j < kColumns / 4; ++j) {
          if (j / 2 * 8 + j % 2 < width - first_column) to[j / 2 * 8 + j % 2] = pair(j / 2).at[j % 2];
        }
      }
    }
  }
};

/// Rows of a head in shared memory, filled up with zeros to kWidth. 16-bit ones are panels, side by side.
template <class Stored, int kWidth>
struct Tile {
  static constexpr bool kInPanels = sizeof(Stored) == 2;
  static constexpr int kLine = 16 / sizeof(Stored);
  /// The host does not know the GPU's instructions, so it makes room for the most rows that any GPU takes.
  static constexpr int kMostRows = kInPanels ? kPanelSide : std::min(32, 2048 / kWidth);
  /// A warp that multiplies by itself needs registers for the tile too, so it takes fewer wide rows.
  static constexpr int kRows = kInPanels && !kHasWarpGroupProducts ? kPanelElements / kWidth : kMostRows;
  /// With an extra line, eight rows of floats lie in different banks.
  static constexpr int kPitch = kInPanels ? kWidth : kWidth + kLine;
  static constexpr int kElements = kMostRows * kPitch;
  /// A block has two stages of two tiles.
  static constexpr int kBytesOfFour = sizeof(Stored) * kElements * 4;

  Stored* data;

  template <int kThreads = kWarpGroup>
  __device__ __forceinline__ void start_loading(const Head<Stored>& head, int first_row) const {
    constexpr int kLines = kWidth / kLine;
    constexpr int kRowsAtOnce = kThreads / kLines;
    // Rows that are a multiple of eight apart are laid out alike.
    static_assert(!kInPanels || kRowsAtOnce % 8 == 0);
    const int row = static_cast<int>(threadIdx.x / kLines);
    const int column = static_cast<int>(threadIdx.x % kLines) * kLine;
    const int rows_left = column < head.width ? head.rows - first_row - row : 0;
    const Stored* from = head.data + (first_row + row) * head.step + column;
    TENON_UNROLLED
    for (int done = 0; done < kRows; done += kRowsAtOnce, from += kRowsAtOnce * head.step) {
      start_copy(at(row, column) + done * (kInPanels ? kPanelSide : kPitch),
                 done < rows_left ? from : head.data, done < rows_left);
    }
  }
  __device__ Stored* at(int row, int column) const {
    if (kInPanels) return panel(column / kPanelSide) + place_in_panel(row, column % kPanelSide);
    return data + (row * kPitch + column);
  }
  __device__ Stored* panel(int number) const { return data + number * kPanelElements; }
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
    publish_panels();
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
    TENON_UNROLLED
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + Patch<kWidth>::row_of(2 * half);
      const int width = row < head.rows ? head.width : 0;  // a multiple of 8
      const Stored* from = head.data + row * head.step + Patch<kWidth>::column_of(0, 0);
      TENON_UNROLLED
      for (int n = 0; n < kWidth / 8; ++n)
        fragments_[n / 2][n % 2 * 2 + half] =
            8 * n < width ? *reinterpret_cast<const uint32_t*>(from + 8 * n) : 0;
    }
  }

  /// The dot product of each with each of the tile's rows.
  __device__ __forceinline__ auto dots_with(Tile<Stored, kWidth> tile) const {
    Patch<tile.kRows> dots;
    TENON_UNROLLED
    for (int panel = 0; panel < kWidth / kPanelSide; ++panel)
      multiply_panel<Along::Rows, tile.kRows>(dots.at, fragments_ + 4 * panel, tile.panel(panel), panel > 0);
    return dots;
  }

 private:
  uint32_t fragments_[kWidth / 16][4];
};

/// Floats as sums of two parts that each fit in TF32. Three products of the parts then have nearly all the
/// precision of one product of the floats, and on tensor cores they are still faster.
template <int kCount>
struct Split {
  float high[kCount];
  float low[kCount];

  __device__ __forceinline__ void set(int i, float value) {
    high[i] = nearest_tf32(value);
    low[i] = value - high[i];
  }
};

/// The low part of an infinity is NaN, so a product of the high parts that is not finite stands alone.
__device__ inline float joined(float large, float small) {
  return std::isfinite(large) ? large + small : large;
}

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
    using Dots = Patch<Tile<float, kWidth>::kRows>;
    // The two small products have sums of their own, so a score has the same bits whichever side a warp owns.
    Dots dots;
    Dots of_own_low;
    Dots of_other_low;
    const int lane = lane_number();
    // The order along a dot product is free. Of each 32 columns a lane takes eight neighbours, four at a
    // time.
    TENON_NOT_UNROLLED
    for (int turn = 0; turn / 2 * 32 + turn % 2 * 4 < width_; ++turn) {
      const int column = turn / 2 * 32 + lane % 4 * 8 + turn % 2 * 4;
      Split<4> own[2];
      for (int half = 0; half < 2; ++half) {
        const Four values = column < width_ ? *reinterpret_cast<const Four*>(rows_[half] + column) : Four{};
        for (int j = 0; j < 4; ++j) own[j / 2].set(j % 2 * 2 + half, values.at[j]);
      }
      TENON_UNROLLED
      for (int n = 0; n < tile.kRows / 8; ++n) {
        const Four values = *reinterpret_cast<const Four*>(tile.at(8 * n + lane / 4, column));
        for (int k = 0; k < 2; ++k) {
          Split<2> other;
          for (int j = 0; j < 2; ++j) other.set(j, values.at[2 * k + j]);
          multiply_in_tf32(dots.at[n], own[k].high, other.high);
          multiply_in_tf32(of_own_low.at[n], own[k].low, other.high);
          multiply_in_tf32(of_other_low.at[n], own[k].high, other.low);
        }
      }
    }
    dots.for_each([&](int n, int i) {
      dots.at[n][i] = joined(dots.at[n][i], of_own_low.at[n][i] + of_other_low.at[n][i]);
    });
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
  uint32_t fragments[kRows / 16][4];
  weights.for_each([&](int n, int i) {
    if (i % 2 == 0)
      fragments[n / 2][n % 2 * 2 + i / 2] = rounded_pair<Stored>(weights.at[n][i], weights.at[n][i | 1]);
  });
  TENON_UNROLLED
  for (int panel = 0; panel < kWidth / kPanelSide; ++panel)
    multiply_panel<Along::Columns, kRows>(sums.at + 8 * panel, fragments, tile.panel(panel), true);
}

template <int kWidth, int kRows>
__device__ __forceinline__ void add_weighted_rows(Patch<kWidth>& sums, const Patch<kRows>& weights,
                                                  Tile<float, kWidth> tile) {
  // A lane's two neighbouring weights stand for positions t and t + 4 along the sum.
  Split<4> own[kRows / 8];
  weights.for_each([&](int k, int i) { own[k].set(i % 2 * 2 + i / 2, weights.at[k][i]); });
  const float* first = tile.at(weights.column_of(0, 0), lane_number() / 4);
  TENON_UNROLLED
  for (int n = 0; n < kWidth / 8; ++n) {
    // Tensor cores round toward zero, which would shrink a long sum. So each tile starts from 0.
    float large[4] = {};
    float small[4] = {};
    TENON_UNROLLED
    for (int k = 0; k < kRows / 8; ++k) {
      Split<2> other;
      for (int j = 0; j < 2; ++j) other.set(j, first[(8 * k + j) * tile.kPitch + 8 * n]);
      multiply_in_tf32(small, own[k].low, other.high);
      multiply_in_tf32(large, own[k].high, other.high);
      multiply_in_tf32(small, own[k].high, other.low);
    }
    for (int i = 0; i < 4; ++i) sums.at[n][i] += joined(large[i], small[i]);
  }
}

}  // namespace tenon::cuda
