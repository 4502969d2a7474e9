// Copies that gain from wide registers: transposing, and writing past the cache.

#include <algorithm>
#include <cstring>

#include "simd.h"
#include "strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/simd_copies.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Each of these transposes kRows by kColumns floats.
struct Single {
  static constexpr int64_t kRows = 1;
  static constexpr int64_t kColumns = 1;
  static HWY_INLINE void turn(float* to, int64_t /*to_stride*/, const float* from, int64_t /*from_stride*/) {
    *to = *from;
  }
};

// Four floats are one register on every CPU, even where Highway's fallback has a single lane.
struct Quads {
  static constexpr int64_t kRows = 4;
  static constexpr int64_t kColumns = 4;
  static HWY_INLINE void turn(float* to, int64_t to_stride, const float* from, int64_t from_stride) {
    using Quad = float __attribute__((vector_size(16)));
    Quad rows[4];
    for (int r = 0; r < 4; ++r) std::memcpy(&rows[r], from + r * from_stride, sizeof(Quad));
    const Quad left_top = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
    const Quad right_top = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
    const Quad left_bottom = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
    const Quad right_bottom = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
    const Quad columns[4] = {__builtin_shufflevector(left_top, left_bottom, 0, 1, 4, 5),
                             __builtin_shufflevector(left_top, left_bottom, 2, 3, 6, 7),
                             __builtin_shufflevector(right_top, right_bottom, 0, 1, 4, 5),
                             __builtin_shufflevector(right_top, right_bottom, 2, 3, 6, 7)};
    for (int c = 0; c < 4; ++c) std::memcpy(to + c * to_stride, &columns[c], sizeof(Quad));
  }
};

#if HWY_TARGET == HWY_AVX3
// Parting the even elements from the odd turns the bits of their positions by one, and four turns swap the
// row with the column.
struct Widest {
  static constexpr int64_t kRows = 16;
  static constexpr int64_t kColumns = 16;
  static HWY_INLINE void turn(float* to, int64_t to_stride, const float* from, int64_t from_stride) {
    const hn::ScalableTag<float> tag;
    hn::Vec<decltype(tag)> stages[5][16];
    HWY_UNROLL(16)
    for (int r = 0; r < 16; ++r, from += from_stride) stages[0][r] = hn::LoadU(tag, from);
    HWY_UNROLL(32)
    for (int64_t i = 0; i < 32; ++i) {
      const auto* pair = &stages[i / 8][i % 8 * 2];
      stages[i / 8 + 1][i % 8] = hn::ConcatEven(tag, pair[1], pair[0]);
      stages[i / 8 + 1][i % 8 + 8] = hn::ConcatOdd(tag, pair[1], pair[0]);
    }
    HWY_UNROLL(16)
    for (int c = 0; c < 16; ++c, to += to_stride) hn::StoreU(stages[4][c], tag, to);
  }
};
#elif HWY_TARGET == HWY_AVX2
// Two blocks of four side by side, which the loads bring together: shuffles across halves are slow.
struct Widest {
  static constexpr int64_t kRows = 8;
  static constexpr int64_t kColumns = 4;
  static HWY_INLINE void turn(float* to, int64_t to_stride, const float* from, int64_t from_stride) {
    const hn::ScalableTag<float> tag;
    const hn::Half<decltype(tag)> half;
    const hn::Repartition<double, decltype(tag)> pairs;
    hn::Vec<decltype(tag)> rows[4];
    HWY_UNROLL(4)
    for (int r = 0; r < 4; ++r, from += from_stride)
      rows[r] = hn::Combine(tag, hn::LoadU(half, from + 4 * from_stride), hn::LoadU(half, from));
    const auto store_two = [&](float* column, auto top, auto bottom) HWY_ATTR {
      const auto a = hn::BitCast(pairs, top);
      const auto b = hn::BitCast(pairs, bottom);
      hn::StoreU(hn::BitCast(tag, hn::InterleaveLower(pairs, a, b)), tag, column);
      hn::StoreU(hn::BitCast(tag, hn::InterleaveUpper(pairs, a, b)), tag, column + to_stride);
    };
    store_two(to, hn::InterleaveLower(tag, rows[0], rows[1]), hn::InterleaveLower(tag, rows[2], rows[3]));
    store_two(to + 2 * to_stride, hn::InterleaveUpper(tag, rows[0], rows[1]),
              hn::InterleaveUpper(tag, rows[2], rows[3]));
  }
};
#else
using Widest = Quads;
#endif

// False if the block is smaller than a piece. The last pieces start early, and write some values again.
template <class Piece>
HWY_INLINE bool turn_pieces(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                            int64_t rows, int64_t columns) {
  if (rows < Piece::kRows || columns < Piece::kColumns) return false;
  for (int64_t row = 0; row < rows; row += Piece::kRows) {
    const int64_t r = std::min(row, rows - Piece::kRows);
    for (int64_t column = 0; column < columns; column += Piece::kColumns) {
      const int64_t c = std::min(column, columns - Piece::kColumns);
      Piece::turn(to + c * to_stride + r, to_stride, from + r * from_stride + c, from_stride);
    }
  }
  return true;
}

}  // namespace

void turn_block(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows,
                int64_t columns) {
  if (turn_pieces<Widest>(to, to_stride, from, from_stride, rows, columns)) return;
  if (turn_pieces<Quads>(to, to_stride, from, from_stride, rows, columns)) return;
  turn_pieces<Single>(to, to_stride, from, from_stride, rows, columns);
}

void stream_lines(uint8_t* to, const uint8_t* from, int64_t size_bytes) {
  const hn::ScalableTag<uint8_t> tag;
  if (hn::MaxLanes(tag) == 1) return static_cast<void>(std::memcpy(to, from, size_bytes));
  for (int64_t i = 0; i < size_bytes; i += static_cast<int64_t>(hn::MaxLanes(tag)))
    hn::Stream(hn::LoadU(tag, from + i), tag, to + i);
}

}  // namespace tenon::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::detail {
namespace {

HWY_EXPORT(turn_block);
HWY_EXPORT(stream_lines);

}  // namespace

void transpose_block(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows,
                     int64_t columns) {
  HWY_DYNAMIC_DISPATCH(turn_block)(to, to_stride, from, from_stride, rows, columns);
}

void copy_bytes(void* to, const void* from, int64_t size_bytes, bool streamed) {
  if (!streamed || !covers_whole_lines(to, size_bytes))
    return static_cast<void>(std::memcpy(to, from, size_bytes));
  HWY_DYNAMIC_DISPATCH(stream_lines)(static_cast<uint8_t*>(to), static_cast<const uint8_t*>(from),
                                     size_bytes);
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace tenon::detail
#endif
