#include "fuse_layout.h"

#include <algorithm>

#include "core/src/tensor/layout.h"

namespace tenon::cuda {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kWarp = 32;

DimVector merge_dims(IntArrayRef sizes, IntArrayRef order, std::vector<PassOperand>& operands) {
  DimVector merged;
  DimVector innermost;  // of the dimensions in each merged one
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t d = order.empty() ? static_cast<int64_t>(sizes.size() - 1 - i) : order[i];
    if (sizes[d] == 1) continue;
    const auto goes_on_evenly = [&](const PassOperand& operand) {
      return operand.strides[d] == operand.strides[innermost.back()] * merged.back();
    };
    if (!merged.empty() && std::ranges::all_of(operands, goes_on_evenly)) {
      merged.back() *= sizes[d];
    } else {
      merged.push_back(sizes[d]);
      innermost.push_back(d);
    }
  }
  for (PassOperand& operand : operands) {
    DimVector strides;
    for (const int64_t d : innermost) strides.push_back(operand.strides[d]);
    // A single element passes for a short run, and so needs no kernel of its own.
    operand.strides = merged.empty() ? DimVector{1} : strides;
  }
  return merged.empty() ? DimVector{1} : merged;
}

// 128 bits of the narrowest dtype. Only a lone run may have a ragged end, or the next would be misaligned.
int width_for(IntArrayRef sizes, const std::vector<PassOperand>& operands) {
  int64_t narrowest = sizeof(double);
  for (const PassOperand& operand : operands) {
    if (operand.strides[0] != 0) narrowest = std::min(narrowest, operand.tensor.element_size());
  }
  int64_t width = kVectorBytes / std::max<int64_t>(narrowest, 2);
  while (sizes.size() > 1 && sizes[0] % width != 0) width /= 2;
  return static_cast<int>(width);
}

PassOperand::Access access_of(const PassOperand& operand, int width) {
  if (operand.strides[0] == 0) return PassOperand::Repeated;
  const int64_t element_bytes = operand.tensor.element_size();
  const int64_t alignment = std::min(kVectorBytes, width * element_bytes);
  bool packed = width == 1 || (operand.strides[0] == 1 &&
                               reinterpret_cast<intptr_t>(operand.tensor.data_ptr()) % alignment == 0);
  for (size_t d = 1; d < operand.strides.size(); ++d) {
    packed = packed && operand.strides[d] * element_bytes % alignment == 0;
  }
  return packed ? PassOperand::Packed : PassOperand::Strided;
}

// The outermost of the dimensions that the most sums reduce. Sizes have no say, so they change no kernel.
int stepped_dim_for(int rank, const std::vector<PassOperand>& operands) {
  int best = PassLayout::kNoDim;
  int64_t most = 1;
  for (int d = 0; d < rank; ++d) {
    const int64_t sums = std::ranges::count_if(operands, [&](const PassOperand& operand) {
      return operand.role == PassOperand::Summed && operand.strides[d] == 0;
    });
    if (sums < most) continue;
    best = d;
    most = sums;
  }
  return best;
}

}  // namespace

PassLayout lay_out(IntArrayRef sizes, IntArrayRef order, std::vector<PassOperand>& operands) {
  PassLayout layout{.sizes = merge_dims(sizes, order, operands)};
  const int rank = static_cast<int>(layout.sizes.size());
  layout.width = width_for(layout.sizes, operands);
  layout.stepped_dim = stepped_dim_for(rank, operands);
  for (PassOperand& operand : operands) operand.access = access_of(operand, layout.width);

  // More steps leave fewer partial sums, but also fewer threads to fill the GPU.
  const int64_t steps = std::clamp<int64_t>(detail::checked_numel(sizes) >> 20, 4, 32);
  for (int d = 0; d < rank; ++d) {
    const int64_t groups = layout.groups_along(d);
    // A whole warp still reads neighbours.
    const int64_t fewest = d == 0 ? std::min(groups, kWarp) : 1;
    layout.threads_along.push_back(d == layout.stepped_dim ? std::max(detail::ceil_div(groups, steps), fewest)
                                                           : groups);
  }
  return layout;
}

DimVector partial_sizes(const PassLayout& layout, const PassOperand& sum) {
  DimVector sizes = layout.sizes;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sum.strides[d] == 0) sizes[d] = layout.threads_along[d];
  }
  return sizes;
}

}  // namespace tenon::cuda
