#include "block_product.h"

#include "core/src/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/toolkit/cpu/gemm/block_product.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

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
    if (product.ahead) product.ahead->advance(kLanes * kWidth * kRows);
    Pack sums[kRows][kWidth];
    const auto each = [&](const auto& body) HWY_ATTR {
      HWY_UNROLL(8)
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

// Six rows fill 16 registers, and four still keep the multipliers busy. So an even count of rows is made of
// those two, and only what is left goes row by row. With 32 registers, eight rows go first.
template <int kWidth>
HWY_INLINE void multiply_columns(const BlockProduct& product, int64_t column) {
  int64_t row = 0;
  const auto take = [&]<int kRows>(int64_t count) HWY_ATTR {
    if (count > 0) multiply_tiles<kRows, kWidth>(product, row, row + count, column);
    row += count;
  };
  // Whole tiles, but one fewer if that would leave two or three rows.
  const auto whole = [&](int64_t height) {
    const int64_t left = product.rows - row;
    return left / height * height - (left > height && left % height / 2 == 1 ? height : 0);
  };
  if constexpr (kLanes > 8) take.template operator()<8>(whole(8));
  take.template operator()<6>(whole(6));
  take.template operator()<4>((product.rows - row) / 4 * 4);
  take.template operator()<1>(product.rows - row);
}

}  // namespace

void multiply_all_columns(const BlockProduct& product) {
  int64_t column = 0;
  for (; column + kLanes < product.columns; column += 2 * kLanes) multiply_columns<2>(product, column);
  if (column < product.columns) multiply_columns<1>(product, column);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(multiply_all_columns);

}  // namespace

void multiply(const BlockProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_all_columns)(product); }

}  // namespace tenon::cpu
#endif
