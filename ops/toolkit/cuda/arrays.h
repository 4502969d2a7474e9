// Tensors as kernels see them: pointers, dtypes and strides, passed by value.
//
// A family's launchers.h is the border between the two compilers. Its .cpp files turn tensors into the plain
// structs there, and its .cu files, which know nothing of tensors, launch kernels on them. No size is 0.
#pragma once

#include <array>
#include <cstdint>

#include "divisor.h"
#include "tenon/dtype.h"

// An array stays in a GPU's registers only if every loop that indexes it is unrolled.
#ifdef __CUDA_ARCH__
#define TENON_UNROLLED _Pragma("unroll")
#define TENON_NOT_UNROLLED _Pragma("unroll 1")
#else
#define TENON_UNROLLED
#define TENON_NOT_UNROLLED
#endif

namespace tenon::cuda {

/// A kernel converts as it loads and stores, so one instance serves many dtypes. Null stands for absent.
struct Array {
  void* data = nullptr;
  Dtype dtype = kFloat32;
};

using Offsets = std::array<int64_t, 4>;

/// Where up to four operands hold element i of a shape. Dimensions run from the innermost.
struct Walk {
  static constexpr int kMaxRank = 16;

  int64_t count = 1;
  int rank = 0;
  int64_t sizes[kMaxRank] = {};
  Offsets strides[kMaxRank] = {};
  /// The sizes again, for a count below 2^31.
  Divisor divisors[kMaxRank] = {};

  void add_outer_dimension(int64_t size, const Offsets& steps) {
    count *= size;
    sizes[rank] = size;
    divisors[rank] = Divisor(static_cast<uint32_t>(size <= INT32_MAX ? size : 1));
    strides[rank++] = steps;
  }

  TENON_HD Offsets operator[](int64_t i) const {
    Offsets offsets = {};
    const auto add = [&](int d, auto position) {
      for (size_t k = 0; k < offsets.size(); ++k) offsets[k] += position * strides[d][k];
    };
    // A GPU has no instruction that divides, so 64 bits take several times as long as a Divisor.
    if (count <= INT32_MAX) {
      auto rest = static_cast<uint32_t>(i);
      TENON_NOT_UNROLLED
      for (int d = 0; d < rank; ++d) add(d, divisors[d].take_remainder(rest));
    } else {
      TENON_NOT_UNROLLED
      for (int d = 0; d < rank; i /= sizes[d++]) add(d, i % sizes[d]);
    }
    return offsets;
  }
};

/// A shape as lines along one dimension: element j of line i is at `starts[i][k] + j * steps[k]`.
struct Lines {
  Walk starts;
  int64_t length = 0;
  Offsets steps = {};

  /// Whether the lines are very short, or else many and side by side in the first operand.
  bool suit_a_thread_each() const {
    return length <= 8 || (starts.strides[0][0] == 1 && starts.count >= 16 * length);
  }
};

}  // namespace tenon::cuda
