// The general view, through which autograd rebuilds any other.

#include <algorithm>

#include "rules.h"

namespace tenon {
namespace {

using detail::Layout;

constinit Op<Tensor(const Tensor&, IntArrayRef, IntArrayRef, int64_t)> as_strided_op;

// Adds `values` to the places in `memory` that `layout` names, however often it names each.
void add_through(const Tensor& memory, const Tensor& values, Layout layout) {
  if (!detail::may_overlap_itself(layout.sizes, layout.strides)) {
    memory.as_strided(layout.sizes, layout.strides, layout.offset).add_(values);
    return;
  }
  // Take out an expanded dimension with one sum, or else the shortest, slice by slice.
  const auto cost = [&](int64_t d) {
    if (layout.sizes[d] == 1) return INT64_MAX;
    return layout.strides[d] == 0 ? 0 : layout.sizes[d];
  };
  int64_t dim = 0;
  for (int64_t d = 1; d < values.dim(); ++d) {
    if (cost(d) < cost(dim)) dim = d;
  }
  const int64_t stride = layout.strides[dim];
  layout.sizes.erase(dim);
  layout.strides.erase(dim);
  if (stride == 0) return add_through(memory, values.sum(dim), layout);
  for (int64_t i = 0; i < values.size(dim); ++i, layout.offset += stride) {
    add_through(memory, values.select(dim, i), layout);
  }
}

}  // namespace

Tensor as_strided_gradient(const Tensor& gradient, const Layout& input, const Layout& view) {
  if (gradient.numel() == 0 || detail::checked_numel(input.sizes) == 0) {
    return gradient.new_zeros(input.sizes);
  }
  const int64_t begin = std::min(input.offset, view.offset);
  const int64_t end = std::max(input.offset + detail::checked_extent(input.sizes, input.strides),
                               view.offset + detail::checked_extent(view.sizes, view.strides));
  const auto spread = [&](const Tensor& values, const Layout& layout) {
    Tensor memory = gradient.new_zeros({end - begin});
    add_through(memory, values, {layout.sizes, layout.strides, layout.offset - begin});
    return memory;
  };
  Tensor memory = spread(gradient, view);
  // Input elements that share memory share its gradient equally.
  if (detail::may_overlap_itself(input.sizes, input.strides)) {
    memory = memory / spread(gradient.new_ones(input.sizes), input).clamp_min(1);
  }
  return memory.as_strided(input.sizes, input.strides, input.offset - begin);
}

void declare_as_strided() {
  as_strided_op.declare({
      .name = "tenon::as_strided",
      .arguments = {"self", "size", "stride", "storage_offset"},
      .traits = {.view = true},
      .shape =
          [](const Tensor& self, IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
            detail::checked_extent(sizes, strides);
            return TensorSpec{
                .sizes = sizes, .dtype = self.dtype(), .strides = strides, .storage_offset = offset};
          },
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& self, IntArrayRef sizes, IntArrayRef strides,
             int64_t offset) {
            return [input = self.impl().layout, view = Layout{sizes, strides, offset}](BackwardPass& pass) {
              pass.set(0, as_strided_gradient(pass.grad(), input, view));
            };
          },
  });
}

Tensor Tensor::as_strided(IntArrayRef size, IntArrayRef stride, std::optional<int64_t> storage_offset) const {
  return as_strided_op(*this, size, stride, storage_offset.value_or(this->storage_offset()));
}

}  // namespace tenon
