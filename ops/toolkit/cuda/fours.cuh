// Four neighbouring elements of float32, a 16-bit float, uint8 or bool, with the dtype chosen at run time.
//
// A GPU's memory is kept busy only if each thread has several loads under way. So loading is apart from
// converting, which would wait for the load.
#pragma once

#include "warp.cuh"

namespace tenon::cuda {

using Four = Items<float, 4>;

constexpr bool is_byte(Dtype dtype) { return dtype == kBool || dtype == kUInt8; }

/// Whether the array has one of those dtypes, and starts at a multiple of four elements.
inline bool holds_fours(Array array) {
  const Dtype dtype = array.dtype;
  return (dtype == kFloat32 || dtype == kBFloat16 || dtype == kFloat16 || is_byte(dtype)) &&
         reinterpret_cast<uintptr_t>(array.data) % (4 * element_size(dtype)) == 0;
}

/// Whether an operand of a walk is contiguous in runs that each start at a multiple of four elements.
inline bool walks_in_fours(const Walk& walk, int operand) {
  for (int d = 1; d < walk.rank; ++d) {
    if (walk.strides[d][operand] % 4 != 0) return false;
  }
  return walk.strides[0][operand] == 1 && (walk.rank == 1 || walk.sizes[0] % 4 == 0);
}

/// The bits of four elements, as they were loaded.
struct FourBits {
  uint4 bits = {};

  __device__ static FourBits at(Array from, int64_t offset) {
    if (from.dtype == kFloat32)
      return {*reinterpret_cast<const uint4*>(static_cast<float*>(from.data) + offset)};
    if (is_byte(from.dtype))
      return {{*reinterpret_cast<const uint32_t*>(static_cast<uint8_t*>(from.data) + offset), 0, 0, 0}};
    const auto words = *reinterpret_cast<const uint2*>(static_cast<uint16_t*>(from.data) + offset);
    return {{words.x, words.y, 0, 0}};
  }

  /// Loads only the first of the four.
  __device__ static FourBits one_at(Array from, int64_t offset) {
    if (from.dtype == kFloat32) return {{static_cast<const uint32_t*>(from.data)[offset], 0, 0, 0}};
    if (is_byte(from.dtype)) return {{static_cast<const uint8_t*>(from.data)[offset], 0, 0, 0}};
    return {{static_cast<const uint16_t*>(from.data)[offset], 0, 0, 0}};
  }

  __device__ Four values(Dtype dtype) const {
    if (dtype == kFloat32) return same_bits<Four>(bits);
    if (dtype == kBFloat16)
      return same_bits<Four>(uint4{bits.x << 16, bits.x & 0xFFFF0000, bits.y << 16, bits.y & 0xFFFF0000});
    if (dtype == kFloat16) return converted_items<float>(same_bits<Items<__half, 4>>(uint2{bits.x, bits.y}));
    return converted_items<float>(same_bits<Items<uint8_t, 4>>(bits.x));
  }
};

template <class Stored>
__device__ void store_four_as(Array to, int64_t offset, Four values) {
  *reinterpret_cast<Items<Stored, 4>*>(static_cast<Stored*>(to.data) + offset) =
      converted_items<Stored>(values);
}

__device__ inline void store_four(Array to, int64_t offset, Four values) {
  if (to.dtype == kFloat32) return store_four_as<float>(to, offset, values);
  if (to.dtype == kBFloat16) return store_four_as<__nv_bfloat16>(to, offset, values);
  if (to.dtype == kFloat16) return store_four_as<__half>(to, offset, values);
  to.dtype == kBool ? store_four_as<bool>(to, offset, values) : store_four_as<uint8_t>(to, offset, values);
}

}  // namespace tenon::cuda
