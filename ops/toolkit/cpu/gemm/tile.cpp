#include "tile.h"

#include <utility>

#include "core/src/cpu/simd.h"
#include "core/src/cpu/strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/toolkit/cpu/gemm/tile.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The largest tiles that spill no register: 6x2 vectors of 16, and of 32, 6x4 on AVX-512 and 5x4 on NEON.
constexpr int kVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM ? 4 : 2;
constexpr int kWideRows = HWY_ARCH_ARM ? 5 : 6;

// For a tile that ends inside a vector. It is rare, so all instances share this code.
HWY_NOINLINE void store_ragged(const Tile& tile, const float* sums, int rows, int64_t width) {
  for (int r = 0; r < rows; ++r) {
    float* c = tile.c[r] + tile.column;
    for (int64_t j = 0; j < tile.columns; ++j) {
      float value = sums[r * width + j];
      if (tile.accumulate) value += c[j];
      c[j] = tile.bias ? value + tile.bias[tile.column + j] : value;
    }
  }
}

template <int kRows, int kWidth>
void multiply(const Tile& tile) {
  Pack sums[kRows][kWidth];
  const float* a[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    a[r] = tile.a[r];
    HWY_UNROLL(4)
    for (int v = 0; v < kWidth; ++v) sums[r][v] = Pack(0);
  }

  const float* b = tile.b;
  const int64_t a_step = tile.a_step;
  for (int64_t s = 0; s < tile.segment_count; ++s) {
    int64_t at = tile.segments[s];
    const float* const end = b + tile.segment_length * kWidth * kLanes;
    HWY_UNROLL(2)
    do {
      Pack row[kWidth];
      HWY_UNROLL(4)
      for (int v = 0; v < kWidth; ++v) row[v] = load(b + v * kLanes);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Pack factor(a[r][at]);
        HWY_UNROLL(4)
        for (int v = 0; v < kWidth; ++v) sums[r][v] = fma(factor, row[v], sums[r][v]);
      }
      // For an A that is read across its rows. Narrower tiles have no slot to spare.
      if (kLanes * kWidth > 32) __builtin_prefetch(a[kRows - 1] + 16 * a_step + at);
      at += a_step;
      b += kWidth * kLanes;
    } while (b != end);
  }

  const auto each = [&](const auto& body) HWY_ATTR {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(4)
      for (int v = 0; v < kWidth; ++v) body(r, v * kLanes, sums[r][v]);
    }
  };
  if (tile.columns != kWidth * kLanes) {
    float spilled[kRows][kWidth * kLanes];
    each([&](int r, int64_t j, Pack sum) HWY_ATTR { store(spilled[r] + j, sum); });
    return store_ragged(tile, spilled[0], kRows, kWidth * kLanes);
  }
  const int64_t column = tile.column;
  if (tile.accumulate) {
    each([&](int r, int64_t j, Pack& sum) HWY_ATTR { sum = sum + load(tile.c[r] + column + j); });
  }
  if (tile.bias) {
    each([&](int /*r*/, int64_t j, Pack& sum) HWY_ATTR { sum = sum + load(tile.bias + column + j); });
  }
  each([&](int r, int64_t j, Pack sum) HWY_ATTR { store(tile.c[r] + column + j, sum); });
}

template <int kRows, int kWidth>
constexpr auto instance() -> void (*)(const Tile&) {
  if constexpr (kWidth == 1 || (kWidth <= kVectors && kRows <= kWideRows)) {
    return multiply<kRows, kWidth>;
  } else {
    return nullptr;
  }
}

template <int... kIndices>
constexpr TileKernels all_instances(std::integer_sequence<int, kIndices...> /*rows*/) {
  return {kLanes,
          kVectors * kLanes,
          kWideRows,
          {{instance<kIndices + 1, 1>()...},
           {instance<kIndices + 1, 2>()...},
           {instance<kIndices + 1, 3>()...},
           {instance<kIndices + 1, 4>()...}}};
}

}  // namespace

const TileKernels* target_kernels() {
  static constexpr TileKernels kKernels = all_instances(std::make_integer_sequence<int, kMaxTileRows>());
  return &kKernels;
}

void copy_rows(float* panel, int64_t width, const float* b, int64_t depth_step, int64_t depth,
               int64_t columns) {
  for (int64_t k = 0; k < depth; ++k, panel += width, b += depth_step) {
    for_each_pack(columns, [&](auto at) HWY_ATTR { store(panel + at.index, at.load(b)); });
  }
}

// A few whole rows at a time: the reads run along memory, and each panel gets whole lines.
void copy_to_panels(float* panels, const float* b, int64_t depth_step, int64_t depth, int64_t count) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kRowsAtOnce = 4;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t end = std::min(first + kRowsAtOnce, depth);
    for (int64_t panel = 0; panel < count; ++panel) {
      for (int64_t k = first; k < end; ++k) {
        const float* from = b + k * depth_step + panel * kWidth;
        __builtin_prefetch(from + 2 * kRowsAtOnce * depth_step);
        HWY_UNROLL(4)
        for (int64_t j = 0; j < kWidth; j += kLanes)
          store(panels + (panel * depth + k) * kWidth + j, load(from + j));
      }
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(target_kernels);
HWY_EXPORT(copy_rows);
HWY_EXPORT(copy_to_panels);

}  // namespace

const TileKernels& tile_kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

void pack_panel(float* panel, int64_t width, const float* b, int64_t depth_step, int64_t column_step,
                int64_t depth, int64_t columns) {
  if (column_step == 1) return HWY_DYNAMIC_DISPATCH(copy_rows)(panel, width, b, depth_step, depth, columns);
  if (columns < width) std::fill_n(panel, depth * width, 0.0F);
  if (depth_step == 1) return detail::transpose_block(panel, width, b, column_step, columns, depth);
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t j = 0; j < columns; ++j) panel[k * width + j] = b[k * depth_step + j * column_step];
  }
}

void pack_panels(const TileKernels& kernels, float* panels, const float* b, int64_t depth_step,
                 int64_t column_step, int64_t depth, int64_t columns) {
  const int64_t whole = column_step == 1 ? columns / kernels.panel_width : 0;
  if (whole > 0) HWY_DYNAMIC_DISPATCH(copy_to_panels)(panels, b, depth_step, depth, whole);
  for (int64_t first = whole * kernels.panel_width; first < columns; first += kernels.panel_width) {
    const int64_t count = std::min(kernels.panel_width, columns - first);
    pack_panel(panels + first * depth, kernels.padded(count), b + first * column_step, depth_step,
               column_step, depth, count);
  }
}

}  // namespace tenon::cpu
#endif
