#include "tile.h"

#include <atomic>
#include <utility>

#include "core/src/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/toolkit/cpu/gemm/tile.cpp"
#include <hwy/foreach_target.h>

#include "arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The largest tiles that spill no register: 6x2 vectors of 16, and of 32, 6x4 on AVX-512 and 5x4 on NEON.
constexpr int kVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM ? 4 : 2;
constexpr int kWideRows = HWY_ARCH_ARM ? 5 : 6;

// For a tile that ends inside a vector, or whose sums are converted. All instances share this code.
template <class Sum>
HWY_NOINLINE void finish_in_memory(const Tile& tile, Sum* sums, int rows, int64_t width) {
  const auto* bias = reinterpret_cast<const Sum*>(tile.bias);
  const int64_t column = tile.column;
  const auto finish_as = [&]<class T>(bool in_place) HWY_ATTR {
    for (int r = 0; r < rows; ++r) {
      Sum* row = sums + r * width;
      const auto* earlier = reinterpret_cast<const Sum*>(tile.earlier + r * tile.earlier_step);
      T* to = in_place ? reinterpret_cast<T*>(row) : reinterpret_cast<T*>(tile.c[r]) + column;
      for_each_pack<PackOf<Sum>>(tile.columns, [=](auto at) HWY_ATTR {
        PackOf<Sum> sum = load(row + at.index);
        if (earlier) sum = sum + at.load(earlier + column);
        at.store(to, bias ? sum + at.load(bias + column) : sum);
      });
    }
  };
  if constexpr (std::is_same_v<Sum, float>) {
    if (tile.c_dtype == kBFloat16) return finish_as.template operator()<BFloat16>(false);
    if (tile.c_dtype == kFloat16) return finish_as.template operator()<Half>(false);
  }
  finish_as.template operator()<Sum>(tile.c_dtype != dtype_of<Sum>);
  if (tile.c_dtype == dtype_of<Sum>) return;
  const detail::ConvertRun convert = detail::converter(tile.c_dtype, dtype_of<Sum>);
  for (int r = 0; r < rows; ++r)
    convert(tile.c[r] + column * element_size(tile.c_dtype), 1, sums + r * width, 1, tile.columns);
}

template <class Arithmetic, int kRows, int kWidth>
void multiply(const Tile& tile) {
  using Sum = typename Arithmetic::Sum;
  using P = PackOf<Sum>;
  P sums[kRows][kWidth];
  const auto each = [&](const auto& body) HWY_ATTR {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(4)
      for (int v = 0; v < kWidth; ++v) body(r, v * P::kLanes, sums[r][v]);
    }
  };
  const char* a[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    a[r] = tile.a[r];
    HWY_UNROLL(4)
    for (int v = 0; v < kWidth; ++v) sums[r][v] = P(0);
  }

  const auto* b = reinterpret_cast<const Sum*>(tile.b);
  const int64_t a_step = tile.a_step;
  for (int64_t s = 0; s < tile.segment_count; ++s) {
    int64_t at = tile.segments[s];
    const Sum* const end = b + tile.segment_length * kWidth * P::kLanes;
    HWY_UNROLL(2)
    do {
      P row[kWidth];
      HWY_UNROLL(4)
      for (int v = 0; v < kWidth; ++v) row[v] = load(b + v * P::kLanes);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const P factor = broadcast_word<Sum>(a[r] + at);
        HWY_UNROLL(4)
        for (int v = 0; v < kWidth; ++v) sums[r][v] = Arithmetic::multiply_add(factor, row[v], sums[r][v]);
      }
      // For an A that is read across its rows. Narrower tiles have no slot to spare.
      if (kLanes * kWidth > 32) __builtin_prefetch(a[kRows - 1] + 16 * a_step + at);
      at += a_step;
      b += kWidth * P::kLanes;
    } while (b != end);
  }

  constexpr bool kRounds = std::is_same_v<Arithmetic, InPairs>;
  const bool stores_directly = tile.c_dtype == dtype_of<Sum> || (kRounds && tile.c_dtype == kBFloat16);
  if (tile.columns != kWidth * P::kLanes || !stores_directly) {
    Sum spilled[kRows][kWidth * P::kLanes];
    each([&](int r, int64_t j, P sum) HWY_ATTR { store(spilled[r] + j, sum); });
    return finish_in_memory(tile, spilled[0], kRows, kWidth * P::kLanes);
  }
  const int64_t column = tile.column;
  if (tile.earlier) {
    each([&](int r, int64_t j, P& sum) HWY_ATTR {
      sum = sum + load(reinterpret_cast<const Sum*>(tile.earlier + r * tile.earlier_step) + column + j);
    });
  }
  if (const auto* bias = reinterpret_cast<const Sum*>(tile.bias))
    each([&](int /*r*/, int64_t j, P& sum) HWY_ATTR { sum = sum + load(bias + column + j); });
  if constexpr (kRounds) {
    if (tile.c_dtype == kBFloat16) {
      return each([&](int r, int64_t j, P sum) HWY_ATTR {
        InPairs::store_rounded(reinterpret_cast<BFloat16*>(tile.c[r]) + column + j, sum);
      });
    }
  }
  each([&](int r, int64_t j, P sum) HWY_ATTR { store(reinterpret_cast<Sum*>(tile.c[r]) + column + j, sum); });
}

template <class Arithmetic, int kRows, int kWidth>
constexpr auto instance() -> void (*)(const Tile&) {
  if constexpr (kWidth == 1 || (kWidth <= kVectors && kRows <= kWideRows)) {
    return multiply<Arithmetic, kRows, kWidth>;
  } else {
    return nullptr;
  }
}

template <class Arithmetic, int... kIndices>
constexpr TileKernels all_instances(std::integer_sequence<int, kIndices...> /*rows*/) {
  using Sum = typename Arithmetic::Sum;
  constexpr int64_t kFactorBytes = sizeof(typename Arithmetic::Factor);
  return {dtype_of<typename Arithmetic::Factor>,
          dtype_of<Sum>,
          sizeof(Sum),
          int64_t{sizeof(Sum)} / kFactorBytes,
          PackOf<Sum>::kLanes,
          kVectors * PackOf<Sum>::kLanes,
          kWideRows,
          {{instance<Arithmetic, kIndices + 1, 1>()...},
           {instance<Arithmetic, kIndices + 1, 2>()...},
           {instance<Arithmetic, kIndices + 1, 3>()...},
           {instance<Arithmetic, kIndices + 1, 4>()...}}};
}

template <class Arithmetic>
constexpr TileKernels kKernels = all_instances<Arithmetic>(std::make_integer_sequence<int, kMaxTileRows>());

}  // namespace

const TileKernels* target_kernels(Dtype dtype, bool forces_groups) {
#if HWY_TARGET == HWY_AVX3
  // Pairs double the peak on Zen 4 and 5. They are reported to halve it on Intel's Sapphire Rapids.
  const bool in_pairs = __builtin_cpu_supports("avx512bf16") && (forces_groups || __builtin_cpu_is("amd"));
  const bool in_quads = __builtin_cpu_supports("avx512vnni");
#else
  const bool in_pairs = forces_groups;
  const bool in_quads = forces_groups;
#endif
  if (dtype == kBFloat16 && in_pairs) return &kKernels<InPairs>;
  if (element_size(dtype) == 1 && in_quads) return &kKernels<InQuads>;
  if (dtype == kFloat64) return &kKernels<Singly<double>>;
  return is_floating_point(dtype) ? &kKernels<Singly<float>> : &kKernels<Singly<int64_t>>;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(target_kernels);

constinit std::atomic<bool> groups_forced = false;

}  // namespace

const TileKernels& tile_kernels(Dtype dtype) {
  return *HWY_DYNAMIC_DISPATCH(target_kernels)(dtype, groups_forced);
}

void set_groups_forced(bool forced) { groups_forced = forced; }

}  // namespace tenon::cpu
#endif
