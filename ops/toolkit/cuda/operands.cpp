#include "operands.h"

#include "core/src/cpu/strided_loop.h"

namespace tenon::cuda {

Array array_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  TENON_CHECK(tensor.is_cuda() && tensor.device().index() == current_device(),
              "a kernel on cuda:{} was handed a tensor on {}", current_device(), tensor.device());
  return {tensor.data_ptr(), tensor.dtype()};
}

Walk walk_of(IntArrayRef sizes, ArrayRef<DimVector> operand_strides) {
  const detail::StridedLoop loop(sizes, operand_strides);
  TENON_CHECK(loop.dims().size() <= Walk::kMaxRank,
              "CUDA kernels take at most {} dimensions after merging those that are contiguous with each "
              "other, got shape {}; use fewer dimensions or contiguous tensors",
              Walk::kMaxRank, sizes);
  Walk walk;
  for (const detail::StridedLoop::Dim& dim : loop.dims()) walk.add_outer_dimension(dim.size, dim.strides);
  return walk;
}

Lines lines_of(IntArrayRef sizes, int64_t dim, TensorList operands) {
  dim = wrap_dim(dim, std::ssize(sizes));
  DimVector others = sizes.empty() ? DimVector{1} : DimVector(sizes);
  Lines lines{.starts = {}, .length = std::exchange(others[dim], 1)};
  detail::SmallVector<DimVector, 4> strides;
  for (const Tensor& operand : operands) {
    strides.push_back(strides_or_zero(operand));
    lines.steps[strides.size() - 1] = strides.back()[dim];
  }
  lines.starts = walk_of(others, strides);
  return lines;
}

}  // namespace tenon::cuda
