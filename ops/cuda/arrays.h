// Tensors as kernels see them: pointers, dtypes and strides, passed by value.
#pragma once

#include <array>
#include <cstdint>

#include "host_device.h"
#include "tenon/dtype.h"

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

  TENON_HD Offsets operator[](int64_t i) const {
    Offsets offsets = {};
    for (int d = 0; d < rank; ++d) {
      int64_t rest = 0;
      // A GPU divides 32 bits several times faster than 64.
      if (d + 1 < rank)
        rest =
            count <= UINT32_MAX ? static_cast<uint32_t>(i) / static_cast<uint32_t>(sizes[d]) : i / sizes[d];
      for (size_t k = 0; k < offsets.size(); ++k) offsets[k] += (i - rest * sizes[d]) * strides[d][k];
      i = rest;
    }
    return offsets;
  }
};

/// A shape as lines along one dimension: element j of line i is at `starts[i][k] + j * steps[k]`.
struct Lines {
  Walk starts;
  int64_t length = 0;
  Offsets steps = {};
};

}  // namespace tenon::cuda
