// The PTX instructions behind products on tensor cores, which need sm_80. The emulator has a twin of each.
//
// Note [Fragments]: a warp holds a matrix in its registers, two 16-bit values to each. With g = lane / 4 and
// t = 2 * (lane % 4), a lane has these elements, each pair being that position and the next along k or n:
//   A [16 m][16 k]: (g, t), (g + 8, t), (g, t + 8), (g + 8, t + 8)
//   B [16 k][8 n]:  (t, g), (t + 8, g)
//   C [16 m][8 n]:  (g, t), (g + 8, t), as four floats
#pragma once

#include "device.cuh"

#ifdef __CUDACC__
namespace tenon::cuda {

/// C += A B, where Stored is __half or __nv_bfloat16. Every lane of the warp must come.
template <class Stored>
__device__ inline void multiply_fragments(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define TENON_MMA(type)                                                     \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<Stored, __half>) {
    TENON_MMA("f16");
  } else {
    TENON_MMA("bf16");
  }
#undef TENON_MMA
}

__device__ inline float nearest_tf32(float value) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
}

/// C += A B in TF32, which ignores the last 13 bits of each float. With t = lane % 4, a lane has (g, t), (g +
/// 8, t), (g, t + 4) and (g + 8, t + 4) of A [16 m][8 k], and (t, g) and (t + 4, g) of B [8 k][8 n].
__device__ inline void multiply_in_tf32(float (&c)[4], const float (&a)[4], const float (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
        "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
}

/// Loads four 8x8 matrices from shared memory. Lane 8i + r passes row r of matrix i, aligned to 16 bytes.
/// `to[i]` gets elements (g, t) and (g, t + 1) of matrix i, or of its transpose.
template <bool kTransposed>
__device__ inline void load_fragments(uint32_t (&to)[4], const void* row) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
#define TENON_LDMATRIX(option)                                                           \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                      \
               : "r"(address)                                                            \
               : "memory")
  if constexpr (kTransposed) {
    TENON_LDMATRIX(".trans");
  } else {
    TENON_LDMATRIX("");
  }
#undef TENON_LDMATRIX
}

/// Starts to copy 16 aligned bytes to shared memory, or zeros unless `present`.
__device__ inline void start_copy(void* shared, const void* global, bool present) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(address), "l"(global), "r"(present ? 16 : 0)
               : "memory");
}

/// The copies that this thread has started since the last call become a group.
__device__ inline void close_copy_group() { asm volatile("cp.async.commit_group;" : : : "memory"); }

/// Waits for all of this thread's groups but the newest kPending. Other threads need a barrier after that.
template <int kPending>
__device__ inline void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
}

}  // namespace tenon::cuda
#else
#include "emulated_tensor_core.h"
#endif
