#include "strided_loop.h"

#include "core/src/tensor/layout.h"

namespace tenon::detail {

StridedLoop::StridedLoop(IntArrayRef sizes, ArrayRef<DimVector> operand_strides) {
  for (const int64_t d : memory_order(sizes, operand_strides)) {
    if (sizes[d] == 1) continue;
    numel_ *= sizes[d];
    Dim dim{sizes[d], {}};
    bool continues_previous = !dims_.empty();
    for (size_t i = 0; i < operand_strides.size(); ++i) {
      dim.strides[i] = operand_strides[i][d];
      continues_previous =
          continues_previous && dim.strides[i] == dims_.back().strides[i] * dims_.back().size;
    }
    if (continues_previous) {
      dims_.back().size *= dim.size;
    } else {
      dims_.push_back(dim);
    }
  }
  if (dims_.empty()) dims_.push_back({1, {}});
}

StridedLoop::Dim StridedLoop::extract(size_t dim) {
  const Dim extracted = dims_[dim];
  dims_.erase(dim);
  numel_ /= extracted.size;
  if (dims_.empty()) dims_.push_back({1, {}});
  return extracted;
}

}  // namespace tenon::detail
