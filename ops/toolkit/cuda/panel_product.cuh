// The product of 16 rows in a warp's registers with a panel in shared memory, by the GPU's fastest
// instruction.
//
// Note [Panels]: a panel holds 64 by 64 16-bit floats, and starts at a multiple of 1,024 bytes. Each row is
// eight lines of 16 bytes, and line i of row r is stored in place i ^ (r % 8). So the same line of eight rows
// lies in different banks, and Hopper's wgmma can read the panel as it is: this is its 128-byte swizzle.
#pragma once

#include "tensor_core.cuh"
#include "warp.cuh"

namespace tenon::cuda {

inline constexpr int kPanelSide = 64;
inline constexpr int kPanelElements = kPanelSide * kPanelSide;
/// The four warps of this many threads must make the same products, since Hopper runs them as one.
inline constexpr int kWarpGroup = 128;

__device__ inline int place_in_panel(int row, int column) {
  return row * kPanelSide + (column ^ row % 8 * 8);
}

/// Whether each sum runs along a row of the panel, as in A B', or down a column, as in A B.
enum class Along : uint8_t { Rows, Columns };

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

inline constexpr bool kHasWarpGroupProducts = true;

/// Each thread calls this after its copies into a panel have arrived, and before the barrier.
__device__ inline void publish_panels() { asm volatile("fence.proxy.async.shared::cta;" : : : "memory"); }

/// Writes A times the panel's first kRows to `c`, or adds it if `accumulates`. `a` has the fragments along
/// the sum, and `c` those across it, as in Note [Fragments].
template <Along kAlong, int kRows, class Stored>
__device__ __forceinline__ void multiply_panel(float (*c)[4], const uint32_t (*a)[4], const Stored* panel,
                                               bool accumulates) {
  static_assert(kRows == kPanelSide);
  // A descriptor counts in lines. After the address come two strides, of which a panel uses only the one from
  // each eight rows to the next, and last the kind of swizzle.
  constexpr uint64_t kLayout = uint64_t{64} << 16 | uint64_t{64} << 32 | uint64_t{1} << 62;
  constexpr int kLinesPerStep = kAlong == Along::Rows ? 2 : 16 * 8;
  const uint64_t descriptor =
      kLayout | (static_cast<uint32_t>(__cvta_generic_to_shared(panel)) >> 4 & 0x3FFF);
#define TENON_FOUR(n) "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3])
#define TENON_FOUR_OF_A(k) "r"(a[k][0]), "r"(a[k][1]), "r"(a[k][2]), "r"(a[k][3])
#define TENON_STEP(type, a_and_descriptor, adds)                                                             \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                                                \
  " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27," \
  "%28,%29,%30,%31}, " a_and_descriptor ", " adds ", 1, 1, %53;\n"
  // It is one statement, so that the compiler puts nothing between the fence and the wait.
  // clang-format off
#define TENON_PRODUCT(type)                                                                                   \
  asm volatile("{\n.reg .pred adds;\nsetp.ne.b32 adds, %52, 0;\nwgmma.fence.sync.aligned;\n"                  \
               TENON_STEP(type, "{%32,%33,%34,%35}, %48", "adds")                                             \
               TENON_STEP(type, "{%36,%37,%38,%39}, %49", "1")                                                \
               TENON_STEP(type, "{%40,%41,%42,%43}, %50", "1")                                                \
               TENON_STEP(type, "{%44,%45,%46,%47}, %51", "1")                                                \
               "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n}"                        \
               : TENON_FOUR(0), TENON_FOUR(1), TENON_FOUR(2), TENON_FOUR(3), TENON_FOUR(4), TENON_FOUR(5),    \
                 TENON_FOUR(6), TENON_FOUR(7)                                                                 \
               : TENON_FOUR_OF_A(0), TENON_FOUR_OF_A(1), TENON_FOUR_OF_A(2), TENON_FOUR_OF_A(3),              \
                 "l"(descriptor), "l"(descriptor + kLinesPerStep), "l"(descriptor + 2 * kLinesPerStep),       \
                 "l"(descriptor + 3 * kLinesPerStep), "r"(int{accumulates}), "n"(int{kAlong == Along::Columns}) \
               : "memory")
  // clang-format on
  if constexpr (std::is_same_v<Stored, __half>) {
    TENON_PRODUCT("f16");
  } else {
    TENON_PRODUCT("bf16");
  }
#undef TENON_PRODUCT
#undef TENON_STEP
#undef TENON_FOUR_OF_A
#undef TENON_FOUR
}

#else

// Here each warp multiplies by itself.
inline constexpr bool kHasWarpGroupProducts = false;
__device__ inline void publish_panels() {}

template <Along kAlong, int kRows, class Stored>
__device__ __forceinline__ void multiply_panel(float (*c)[4], const uint32_t (*a)[4], const Stored* panel,
                                               bool accumulates) {
  const int lane = lane_number();
  TENON_UNROLLED
  for (int k = 0; k < (kAlong == Along::Rows ? kPanelSide : kRows) / 16; ++k) {
    TENON_UNROLLED
    for (int n = 0; n < (kAlong == Along::Rows ? kRows : kPanelSide) / 8; n += 2) {
      for (int i = 0; k == 0 && !accumulates && i < 4; ++i) c[n][i] = c[n + 1][i] = 0;
      const int place = kAlong == Along::Rows
                            ? place_in_panel(8 * n + lane / 16 * 8 + lane % 8, 16 * k + lane / 8 % 2 * 8)
                            : place_in_panel(16 * k + lane % 16, 8 * n + lane / 16 * 8);
      uint32_t b[4];
      load_fragments<kAlong == Along::Columns>(b, panel + place);
      multiply_fragments<Stored>(c[n], a[k], b[0], b[1]);
      multiply_fragments<Stored>(c[n + 1], a[k], b[2], b[3]);
    }
  }
}

#endif

}  // namespace tenon::cuda
