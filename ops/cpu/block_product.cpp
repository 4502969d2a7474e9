#include "block_product.h"

#include "simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "block_product.cpp"
#include <hwy/foreach_target.h>

#include "pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// Rows [row, end) of kWidth vectors of columns, kRows at a time.
template <int kRows, int kWidth>
HWY_NOINLINE void multiply_tiles(const BlockProduct& product, int64_t row, int64_t end, int64_t column) {
  const int64_t row_step = product.transposed ? 1 : product.a.pitch;
  const int64_t depth_step = product.transposed ? product.a.pitch : 1;
  const int64_t b_pitch = product.b.pitch;
  const int64_t c_pitch = product.c.pitch;
  for (; row < end; row += kRows) {
    Pack sums[kRows][kWidth];
    const auto each = [&](const auto& body) HWY_ATTR {
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        HWY_UNROLL(2)
        for (int v = 0; v < kWidth; ++v) body(r, v, sums[r][v]);
      }
    };
    each([](int /*r*/, int /*v*/, Pack& sum) HWY_ATTR { sum = Pack(0); });
    const float* a = product.a.data + row * row_step;
    const float* b = product.b.data + column;
    HWY_UNROLL(2)
    for (int64_t left = product.depth; left > 0; --left, a += depth_step, b += b_pitch) {
      each([&](int r, int v, Pack& sum)
               HWY_ATTR { sum = fma(Pack(a[r * row_step]), load(b + v * kLanes), sum); });
    }
    float* c = product.c[row] + column;
    if (product.accumulate) {
      each([&](int r, int v, Pack& sum) HWY_ATTR { sum = sum + load(c + r * c_pitch + v * kLanes); });
    }
    each([&](int r, int v, Pack sum) HWY_ATTR { store(c + r * c_pitch + v * kLanes, sum); });
  }
}

// Six rows fill the registers, and four still keep the multipliers busy. So an even count of rows is made of
// those two, and only what is left goes row by row.
template <int kWidth>
HWY_INLINE void multiply_columns(const BlockProduct& product, int64_t column) {
  const int64_t rows = product.rows;
  const int64_t sixes = rows / 6 * 6 - (rows > 6 && rows % 6 / 2 == 1 ? 6 : 0);
  const int64_t fours = sixes + (rows - sixes) / 4 * 4;
  if (sixes > 0) multiply_tiles<6, kWidth>(product, 0, sixes, column);
  if (fours > sixes) multiply_tiles<4, kWidth>(product, sixes, fours, column);
  if (rows > fours) multiply_tiles<1, kWidth>(product, fours, rows, column);
}

}  // namespace

void multiply_block(const BlockProduct& product) {
  int64_t column = 0;
  for (; column + kLanes < product.columns; column += 2 * kLanes) multiply_columns<2>(product, column);
  if (column < product.columns) multiply_columns<1>(product, column);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(multiply_block);

}  // namespace

void multiply(const BlockProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_block)(product); }

}  // namespace tenon::cpu
#endif
