// How the threads of a fused pass share its elements.
//
// Dimensions that every tensor crosses evenly are merged. The innermost, a run, is cut into groups of `width`
// neighbours, and a thread takes one group. In a pass with sums it takes several, far apart along the
// stepped dimension, and adds them up in registers. That leaves few partial sums, and needs no atomics.
#pragma once

#include <vector>

#include "tenon/tensor.h"

namespace tenon::cuda {

/// A tensor that a pass reads, writes or sums into.
struct PassOperand {
  enum Role : uint8_t { Read, Written, Summed };
  /// How a group lies in memory: side by side and aligned, all in one element, or otherwise.
  enum Access : uint8_t { Packed, Repeated, Strided };

  Role role;
  /// The instruction that loads it, or whose values go into it.
  int32_t instruction;
  Tensor tensor;
  /// In the shape of the pass at first; lay_out makes them those of the merged dimensions.
  DimVector strides;
  Access access = Strided;
};

struct PassLayout {
  static constexpr int kNoDim = -1;

  /// Innermost first, and at least one.
  DimVector sizes = {};
  int width = 1;
  int stepped_dim = kNoDim;
  DimVector threads_along = {};

  int64_t groups_along(int dim) const { return dim == 0 ? (sizes[0] + width - 1) / width : sizes[dim]; }
};

/// `order` is the pass's walking_order. The tensors that are written or summed into are dense in that order.
PassLayout lay_out(IntArrayRef sizes, IntArrayRef order, std::vector<PassOperand>& operands);

/// The sizes of a sum's partial sums, innermost first: one for each time that a thread stores some.
DimVector partial_sizes(const PassLayout& layout, const PassOperand& sum);

}  // namespace tenon::cuda
