// Blocks that change their dtype, or the order of their axes, in registers.

#include <algorithm>
#include <cstring>

#include "simd.h"
#include "strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/copy_matrix.cpp"
#include <hwy/foreach_target.h>

#include "pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// Each piece transposes kRows by kColumns elements.
template <class To, class From>
struct Single {
  static constexpr int64_t kRows = 1;
  static constexpr int64_t kColumns = 1;
  static HWY_INLINE void turn(To* to, int64_t /*to_step*/, const From* from, int64_t /*from_step*/) {
    if constexpr (std::is_same_v<To, From>) {
      std::memcpy(to, from, sizeof(To));
    } else {
      *to = *from;
    }
  }
};

// Four floats are one register on every CPU, even where Highway's fallback has a single lane.
struct Quads {
  static constexpr int64_t kRows = 4;
  static constexpr int64_t kColumns = 4;
  static HWY_INLINE void turn(float* to, int64_t to_step, const float* from, int64_t from_step) {
    using Quad = float __attribute__((vector_size(16)));
    Quad rows[4];
    for (int r = 0; r < 4; ++r) std::memcpy(&rows[r], from + r * from_step, sizeof(Quad));
    const Quad left_top = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
    const Quad right_top = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
    const Quad left_bottom = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
    const Quad right_bottom = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
    const Quad columns[4] = {__builtin_shufflevector(left_top, left_bottom, 0, 1, 4, 5),
                             __builtin_shufflevector(left_top, left_bottom, 2, 3, 6, 7),
                             __builtin_shufflevector(right_top, right_bottom, 0, 1, 4, 5),
                             __builtin_shufflevector(right_top, right_bottom, 2, 3, 6, 7)};
    for (int c = 0; c < 4; ++c) std::memcpy(to + c * to_step, &columns[c], sizeof(Quad));
  }
};

#if HWY_TARGET != HWY_SCALAR
// As many rows as a pack has lanes. Parting the even elements from the odd rotates the bits of their
// positions by one, and enough rotations swap the row with the column.
template <class To, class From, class P = PackFor<From>>
struct Square {
  static constexpr int64_t kRows = P::kLanes;
  static constexpr int64_t kColumns = P::kLanes;

  template <class Read, class Write>
  static HWY_INLINE void turn_with(const Read& read, const Write& write) {
    constexpr int64_t kStages = std::countr_zero(uint64_t{kRows});
    constexpr int64_t kPairs = kRows / 2;
    P stages[kStages + 1][kRows];
    HWY_UNROLL(16)
    for (int64_t r = 0; r < kRows; ++r) stages[0][r] = read(r);
    HWY_UNROLL(32)
    for (int64_t i = 0; i < kStages * kPairs; ++i) {
      const P* pair = &stages[i / kPairs][i % kPairs * 2];
      P* next = &stages[i / kPairs + 1][i % kPairs];
      next[0] = hn::ConcatEven(typename P::Tag(), pair[1].raw, pair[0].raw);
      next[kPairs] = hn::ConcatOdd(typename P::Tag(), pair[1].raw, pair[0].raw);
    }
    HWY_UNROLL(16)
    for (int64_t c = 0; c < kRows; ++c) write(c, stages[kStages][c]);
  }

  static HWY_INLINE void turn(To* to, int64_t to_step, const From* from, int64_t from_step) {
    turn_with([=](int64_t r) HWY_ATTR { return load(from + r * from_step); },
              [=](int64_t c, P values) HWY_ATTR { store(to + c * to_step, values); });
  }

  static HWY_INLINE void turn_part(To* to, int64_t to_step, const From* from, int64_t from_step, int64_t rows,
                                   int64_t columns) {
    turn_with(
        [=](int64_t r)
            HWY_ATTR { return r < rows ? PartialPack<P>{0, columns}.load(from + r * from_step) : P(0); },
        [=](int64_t c, P values) HWY_ATTR {
          if (c < columns) PartialPack<P>{0, rows}.store(to + c * to_step, values);
        });
  }
};
#endif

#if HWY_TARGET == HWY_AVX2
// Two blocks of four side by side, which the loads bring together: shuffles across halves are slow.
template <class To, class From>
struct Halves {
  static constexpr int64_t kRows = 8;
  static constexpr int64_t kColumns = 4;
  static HWY_INLINE void turn(To* to, int64_t to_step, const From* from, int64_t from_step) {
    const Floats tag;
    const hn::Half<Floats> half;
    const hn::Repartition<double, Floats> pairs;
    hn::Vec<Floats> rows[4];
    HWY_UNROLL(4)
    for (int r = 0; r < 4; ++r, from += from_step)
      rows[r] = hn::Combine(tag, load_lanes(half, from + 4 * from_step), load_lanes(half, from));
    const auto store_two = [&](To* column, auto top, auto bottom) HWY_ATTR {
      const auto a = hn::BitCast(pairs, top);
      const auto b = hn::BitCast(pairs, bottom);
      store_lanes(tag, column, hn::BitCast(tag, hn::InterleaveLower(pairs, a, b)));
      store_lanes(tag, column + to_step, hn::BitCast(tag, hn::InterleaveUpper(pairs, a, b)));
    };
    store_two(to, hn::InterleaveLower(tag, rows[0], rows[1]), hn::InterleaveLower(tag, rows[2], rows[3]));
    store_two(to + 2 * to_step, hn::InterleaveUpper(tag, rows[0], rows[1]),
              hn::InterleaveUpper(tag, rows[2], rows[3]));
  }
};
template <class To, class From>
using Widest = std::conditional_t<sizeof(From) == 8, Square<To, From>, Halves<To, From>>;
#elif HWY_TARGET == HWY_SCALAR
template <class To, class From>
using Widest = std::conditional_t<sizeof(To) == 4 && sizeof(From) == 4, Quads, Single<To, From>>;
#else
template <class To, class From>
using Widest = Square<To, From>;
#endif

// False if the block is smaller than a piece. The last pieces start early, and write some values again.
template <class Piece, class To, class From>
HWY_INLINE bool turn_pieces(To* to, int64_t to_step, const From* from, int64_t from_step, int64_t rows,
                            int64_t columns) {
  if (rows < Piece::kRows || columns < Piece::kColumns) return false;
  for (int64_t row = 0; row < rows; row += Piece::kRows) {
    const int64_t r = std::min(row, rows - Piece::kRows);
    for (int64_t column = 0; column < columns; column += Piece::kColumns) {
      const int64_t c = std::min(column, columns - Piece::kColumns);
      Piece::turn(to + c * to_step + r, to_step, from + r * from_step + c, from_step);
    }
  }
  return true;
}

// `to[c * to_step + r] = from[r * from_step + c]`
template <class To, class From>
HWY_NOINLINE void turn_block(To* to, int64_t to_step, const From* from, int64_t from_step, int64_t rows,
                             int64_t columns) {
  if (turn_pieces<Widest<To, From>>(to, to_step, from, from_step, rows, columns)) return;
#if HWY_TARGET == HWY_AVX3
  constexpr int64_t kSide = Square<To, From>::kRows;
  if (std::min(rows, kSide) * std::min(columns, kSide) >= 2 * kSide) {
    for (int64_t r = 0; r < rows; r += kSide) {
      for (int64_t c = 0; c < columns; c += kSide) {
        Square<To, From>::turn_part(to + c * to_step + r, to_step, from + r * from_step + c, from_step,
                                    std::min(kSide, rows - r), std::min(kSide, columns - c));
      }
    }
    return;
  }
#endif
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>) {
    if (turn_pieces<Quads>(to, to_step, from, from_step, rows, columns)) return;
  }
  turn_pieces<Single<To, From>>(to, to_step, from, from_step, rows, columns);
}

// `to` has contiguous rows, and `from` contiguous rows or columns, or one column that is repeated.
template <class To, class From = To>
bool move_block(const detail::MatrixRef& to, const detail::MatrixRef& from, int64_t rows, int64_t columns) {
  auto* out = reinterpret_cast<To*>(to.data);
  const auto* in = reinterpret_cast<const From*>(from.data);
  const int64_t out_step = to.row_step;
  const int64_t in_step = from.row_step;
  if (from.column_step == 0) {
    using P = PackFor<From>;
    for (int64_t r = 0; r < rows; ++r, out += out_step, in += in_step) {
      const P value = hn::Set(typename P::Tag(), hn::GetLane(load_lanes(hn::CappedTag<Wide<From>, 1>(), in)));
      for_each_pack<P>(columns, [=](auto at) HWY_ATTR { at.store(out, value); });
    }
    return true;
  }
  if (from.column_step != 1) {
    turn_block(out, out_step, in, from.column_step, columns, rows);
    return true;
  }
  // Values of one dtype need no widening, and so fill whole registers.
  constexpr bool kIsRaw = std::is_same_v<To, Bits16>;
  using P = std::conditional_t<kIsRaw, PackOf<uint16_t>, PackFor<From>>;
  using Out = std::conditional_t<kIsRaw, uint16_t, To>;
  using In = std::conditional_t<kIsRaw, uint16_t, From>;
  for (int64_t r = 0; r < rows; ++r, out += out_step, in += in_step) {
    for_each_pack<P>(columns, [=](auto at) HWY_ATTR {
      at.store(reinterpret_cast<Out*>(out), at.load(reinterpret_cast<const In*>(in)));
    });
  }
  return true;
}

}  // namespace

// False if the dtypes have no loop here.
bool move_in_registers(const detail::MatrixRef& to, const detail::MatrixRef& from, int64_t rows,
                       int64_t columns) {
  if (to.dtype == from.dtype) {
    const int64_t size = element_size(to.dtype);
    if (size == 4) return move_block<float>(to, from, rows, columns);
    if (size == 2) return move_block<Bits16>(to, from, rows, columns);
    return size == 8 && move_block<double>(to, from, rows, columns);
  }
  if (to.dtype == kFloat32 && from.dtype == kBFloat16)
    return move_block<float, BFloat16>(to, from, rows, columns);
  if (to.dtype == kFloat32 && from.dtype == kFloat16) return move_block<float, Half>(to, from, rows, columns);
  if (from.dtype != kFloat32) return false;
  if (to.dtype == kBFloat16) return move_block<BFloat16, float>(to, from, rows, columns);
  return to.dtype == kFloat16 && move_block<Half, float>(to, from, rows, columns);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(move_in_registers);

void copy_block(detail::MatrixRef to, detail::MatrixRef from, int64_t rows, int64_t columns) {
  if (rows > 1 && (columns == 1 || (to.row_step == 1 && to.column_step != 1))) {
    to = to.transposed();
    from = from.transposed();
    std::swap(rows, columns);
  }
  if (to.row_step == columns * to.column_step && from.row_step == columns * from.column_step)
    columns *= std::exchange(rows, 1);
  // Every second element of a row is picked faster than two rows are transposed.
  const bool suits = rows > (from.column_step == 2 ? 2 : 1) && to.column_step == 1 &&
                     (from.column_step == 0 || from.column_step == 1 || from.row_step == 1);
  if (suits && HWY_DYNAMIC_DISPATCH(move_in_registers)(to, from, rows, columns)) return;
  const detail::ConvertRun convert = detail::converter(to.dtype, from.dtype);
  if (columns < 8 && rows > columns) {
    for (int64_t c = 0; c < columns; ++c)
      convert(to.from(0, c).data, to.row_step, from.from(0, c).data, from.row_step, rows);
    return;
  }
  for (int64_t r = 0; r < rows; ++r)
    convert(to.from(r).data, to.column_step, from.from(r).data, from.column_step, columns);
}

}  // namespace
}  // namespace tenon::cpu

void tenon::detail::copy_matrix(MatrixRef to, MatrixRef from, int64_t rows, int64_t columns) {
  if (rows > 0 && columns > 0) cpu::copy_block(to, from, rows, columns);
}
#endif
