// Lays out the right side of a product as panels of words.

#include "core/src/cpu/simd.h"
#include "tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/toolkit/cpu/gemm/packing.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

using Words = PackOf<uint32_t>;

// The word of each column of a group of rows. The rows from `present` on count as zeros.
template <class T, class At>
HWY_INLINE Words grouped(At at, const T* first, int64_t row_step, int64_t present) {
  constexpr int64_t kGroup = sizeof(uint32_t) / sizeof(T);
  auto words = at.load(first).raw;
  HWY_UNROLL(4)
  for (int64_t i = 1; i < kGroup; ++i) {
    if (i < present)
      words = hn::Or(words, hn::ShiftLeftSame(at.load(first + i * row_step).raw, i * 32 / kGroup));
  }
  return words;
}

// For a matrix whose rows are contiguous. It fills whole vectors.
template <class T>
void group_rows(uint32_t* panel, int64_t width, const T* b, int64_t row_step, int64_t depth,
                int64_t columns) {
  constexpr int64_t kGroup = sizeof(uint32_t) / sizeof(T);
  for (int64_t k = 0; k < depth; k += kGroup, panel += width, b += kGroup * row_step) {
    for_each_pack<Words>(
        columns, [=](auto at) HWY_ATTR { store(panel + at.index, grouped(at, b, row_step, depth - k)); });
  }
}

void pair_up(uint32_t* words, const uint16_t* first, const uint16_t* second, int64_t count) {
  for_each_pack<Words>(count, [=](auto at) HWY_ATTR {
    const auto high = second ? hn::ShiftLeft<16>(at.load(second).raw) : Words(0).raw;
    at.store(words, hn::Or(at.load(first).raw, high));
  });
}

// Whole panels from contiguous rows, a few rows at a time: the reads run along memory, and each panel gets
// whole lines. T is a floating-point type, or an unsigned one whose values go in groups.
template <class T>
void copy_to_panels(char* panels, const char* first, int64_t row_step, int64_t depth, int64_t width,
                    int64_t count) {
  constexpr bool kGroups = std::is_integral_v<T>;
  using P = std::conditional_t<kGroups, Words, PackFor<T>>;
  constexpr int64_t kValueBytes = sizeof(T);
  constexpr int64_t kGroup = kGroups ? 4 / kValueBytes : 1;
  constexpr int64_t kWordsAtOnce = 4;
  const int64_t words = ceil_div(depth, kGroup);
  for (int64_t top = 0; top < words; top += kWordsAtOnce) {
    for (int64_t panel = 0; panel < count; ++panel) {
      for (int64_t word = top; word < std::min(top + kWordsAtOnce, words); ++word) {
        const T* from = reinterpret_cast<const T*>(first) + word * kGroup * row_step + panel * width;
        auto* to = reinterpret_cast<typename P::Value*>(panels) + (panel * words + word) * width;
        for (int64_t i = 0; i < kGroup; ++i)
          __builtin_prefetch(from + (2 * kWordsAtOnce * kGroup + i) * row_step);
        for (int64_t j = 0; j < width; j += P::kLanes) {
          if constexpr (kGroups) {
            store(to + j, grouped(WholePack<Words>{j}, from, row_step, depth - word * kGroup));
          } else {
            store(to + j, load(from + j));
          }
        }
      }
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(pair_up);

void pack_groups(const TileKernels& kernels, char* panel, int64_t width, const MatrixRef& b, int64_t depth,
                 int64_t columns) {
  auto* words = reinterpret_cast<uint32_t*>(panel);
  if (b.column_step == 1 && kernels.group == 2) {
    return TENON_FOR_TARGET(group_rows<uint16_t>)(words, width, reinterpret_cast<const uint16_t*>(b.data),
                                                  b.row_step, depth, columns);
  }
  if (b.column_step == 1) {
    return TENON_FOR_TARGET(group_rows<uint8_t>)(words, width, reinterpret_cast<const uint8_t*>(b.data),
                                                 b.row_step, depth, columns);
  }
  // Where k runs along memory, the groups are already words.
  const bool has_words = b.row_step == 1 && b.column_step % kernels.group == 0 &&
                         reinterpret_cast<uintptr_t>(b.data) % sizeof(uint32_t) == 0;
  if (has_words && depth % kernels.group == 0) {
    return copy_matrix({panel, kInt32, width}, {b.data, kInt32, 1, b.column_step / kernels.group},
                       depth / kernels.group, columns);
  }
  const MatrixRef rows{scratch_bytes(depth * columns * element_size(b.dtype), Scratch::Rounded), b.dtype,
                       columns};
  copy_matrix(rows, b, depth, columns);
  pack_groups(kernels, panel, width, rows, depth, columns);
}

}  // namespace

void pack_panel(const TileKernels& kernels, void* panel, int64_t width, const MatrixRef& b, int64_t depth,
                int64_t columns) {
  char* bytes = static_cast<char*>(panel);
  if (columns < kernels.padded(columns))
    std::memset(bytes, 0, kernels.words(depth) * width * kernels.word_bytes);
  if (kernels.group > 1) return pack_groups(kernels, bytes, width, b, depth, columns);
  copy_matrix({bytes, kernels.factor, width}, b, depth, columns);
}

void pack_panels(const TileKernels& kernels, char* panels, const MatrixRef& b, int64_t depth,
                 int64_t columns) {
  const int64_t width = kernels.panel_width;
  const bool has_loop = kernels.group > 1 || is_floating_point(b.dtype);
  const int64_t whole = b.column_step == 1 && has_loop ? columns / width : 0;
  if (whole > 0) {
    const auto copy =
        kernels.group == 4 ? TENON_FOR_TARGET(copy_to_panels<uint8_t>)
        : kernels.group == 2
            ? TENON_FOR_TARGET(copy_to_panels<uint16_t>)
            : visit_floating(b.dtype, []<class T>() { return TENON_FOR_TARGET(copy_to_panels<T>); });
    copy(panels, b.data, b.row_step, depth, width, whole);
  }
  for (int64_t first = whole * width; first < columns; first += width) {
    const int64_t count = std::min(width, columns - first);
    pack_panel(kernels, panels + first * kernels.words(depth) * kernels.word_bytes, kernels.padded(count),
               b.from(0, first), depth, count);
  }
}

void interleave(void* words, const void* first, const void* second, int64_t count) {
  HWY_DYNAMIC_DISPATCH(pair_up)(static_cast<uint32_t*>(words), static_cast<const uint16_t*>(first),
                                static_cast<const uint16_t*>(second), count);
}

}  // namespace tenon::cpu
#endif
