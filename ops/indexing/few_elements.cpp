#include "few_elements.h"

#include "core/src/tensor/raw_tensor.h"
#include "ops/ordering/ops.h"
#include "ops/support/rules.h"

namespace tenon {

Tensor without_repeats(Tensor index, int64_t dim) {
  for (int64_t d = 0; d < index.dim(); ++d) {
    if (d != wrap_dim(dim, index.dim()) && index.stride(d) == 0) index = index.narrow(d, 0, 1);
  }
  return index;
}

bool reaches_few(const Tensor& index, const Tensor& self, int64_t dim) {
  // Sorting an index costs about as much as passing over 64 elements.
  return index.dim() > 0 && index.numel() > 0 && index.numel() < self.numel() / 8 &&
         without_repeats(index, dim).numel() < self.numel() / 64;
}

Excerpt::Excerpt(const Tensor& index, int64_t dim) {
  const Tensor lines = without_repeats(index, dim).to(kInt64).movedim(dim, -1);
  const Tensor sorted = std::get<0>(lines.sort(-1));
  places = sorted.movedim(-1, dim).expand_as(index);
  slots = (op::searchsorted(sorted, lines, true) - 1).movedim(-1, dim).expand_as(index);
}

void check_fill_value(const Tensor& value, Dtype dtype) {
  TENON_CHECK(value.dim() == 0, "the value must be a 0-dimensional tensor, got shape {}", value.sizes());
  if (value.is_cpu() && !detail::is_placeholder(value)) value.item().check_fits(dtype);
}

Tensor gather_flat(const Tensor& self, const Tensor& positions) {
  const Tensor listed = positions.flatten();
  if (listed.numel() == 0 || listed.numel() >= self.numel() / 16 ||
      detail::view_strides(self, self.numel())) {
    return self.flatten().index_select(0, listed).view(positions.sizes());
  }
  // Flattening would copy the whole tensor, so each position becomes an index for each dimension.
  TENON_CHECK(holds_everywhere((listed >= 0) & (listed < self.numel())),
              "an index is out of range for the {} elements of shape {}", self.numel(), self.sizes());
  std::vector<indexing::TensorIndex> indices;
  indices.reserve(self.dim());
  const DimVector steps = detail::contiguous_strides(self.sizes());
  for (int64_t d = 0; d < self.dim(); ++d) indices.emplace_back(listed.floor_divide(steps[d]) % self.size(d));
  return self.index(indices).view(positions.sizes());
}

}  // namespace tenon
