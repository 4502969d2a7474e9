// The general view, through which autograd rebuilds any other, and the views that borrow its gradient.

#include <algorithm>

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

using detail::Layout;

constinit Op<Tensor(const Tensor&, IntArrayRef, IntArrayRef, int64_t)> as_strided_op;
constinit op::UnaryWith<int64_t, int64_t, int64_t> diagonal_op, unfold_op;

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

Layout diagonal_of(Layout layout, int64_t offset, int64_t dim1, int64_t dim2) {
  const int64_t rank = std::ssize(layout.sizes);
  dim1 = wrap_dim(dim1, rank);
  dim2 = wrap_dim(dim2, rank);
  TENON_CHECK(dim1 != dim2, "needs two different dimensions, got {} twice", dim1);
  offset = std::clamp(offset, -layout.sizes[dim1], layout.sizes[dim2]);
  const int64_t first_row = std::max<int64_t>(-offset, 0);
  const int64_t first_column = std::max<int64_t>(offset, 0);
  const int64_t length = std::min(layout.sizes[dim1] - first_row, layout.sizes[dim2] - first_column);
  if (length > 0) layout.offset += first_row * layout.strides[dim1] + first_column * layout.strides[dim2];
  layout.sizes.push_back(length);
  layout.strides.push_back(layout.strides[dim1] + layout.strides[dim2]);
  for (const int64_t dim : {std::max(dim1, dim2), std::min(dim1, dim2)}) {
    layout.sizes.erase(dim);
    layout.strides.erase(dim);
  }
  return layout;
}

Layout windows_of(Layout layout, int64_t dim, int64_t size, int64_t step) {
  const bool has_dims = !layout.sizes.empty();
  dim = wrap_dim(dim, std::ssize(layout.sizes));
  const int64_t length = has_dims ? layout.sizes[dim] : 1;
  TENON_CHECK(size >= 0 && size <= length, "a window of {} does not fit in dimension {} of shape {}", size,
              dim, layout.sizes);
  TENON_CHECK(step > 0, "the step must be positive, got {}", step);
  layout.sizes.push_back(size);
  layout.strides.push_back(has_dims ? layout.strides[dim] : 1);
  if (!has_dims) return layout;
  layout.sizes[dim] = (length - size) / step + 1;
  layout.strides[dim] *= std::min(step, length + 1);
  return layout;
}

template <auto kViewOf>
void declare_by_layout(op::UnaryWith<int64_t, int64_t, int64_t>& handle, const char* name,
                       const std::vector<std::string>& arguments) {
  handle.declare({
      .name = name,
      .arguments = arguments,
      .traits = {.view = true},
      .shape =
          [](const Tensor& self, auto... numbers) {
            const Layout view = kViewOf(self.impl().layout, numbers...);
            return TensorSpec{.sizes = view.sizes,
                              .dtype = self.dtype(),
                              .strides = view.strides,
                              .storage_offset = view.offset};
          },
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& self, auto... numbers) {
            const Layout input{self.sizes(), detail::contiguous_strides(self.sizes())};
            return [input, view = kViewOf(input, numbers...)](BackwardPass& pass) {
              give_view_gradient(pass, input, view);
            };
          },
  });
}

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

// Whether `view` is a small part of an `input` that has neither gaps nor overlaps.
bool is_small_part(const Layout& view, const Layout& input) {
  const int64_t whole = detail::checked_numel(input.sizes);
  const int64_t part = detail::checked_numel(view.sizes);
  return part > 0 && part <= whole / 2 && detail::checked_extent(input.sizes, input.strides) == whole &&
         !detail::may_overlap_itself(input.sizes, input.strides) && view.offset >= input.offset &&
         view.offset + detail::checked_extent(view.sizes, view.strides) <= input.offset + whole;
}

// Whether the two see the same elements, each once. The views of a transform's shadows mostly do.
bool is_rearrangement(const Layout& view, const Layout& input) {
  const int64_t count = detail::checked_numel(input.sizes);
  const auto fills_range = [&](const Layout& layout) {
    return detail::checked_numel(layout.sizes) == count &&
           detail::checked_extent(layout.sizes, layout.strides) == count &&
           !detail::may_overlap_itself(layout.sizes, layout.strides);
  };
  return count > 0 && view.offset == input.offset && fills_range(input) && fills_range(view);
}

}  // namespace

void give_view_gradient(BackwardPass& pass, const Layout& input, const Layout& view) {
  if (is_rearrangement(view, input)) {
    Tensor gradient = pass.grad();
    if (!detail::same_strides(view.sizes, view.strides, gradient.strides()))
      gradient = empty_strided(view.sizes, view.strides, gradient.options()).copy_(gradient);
    return pass.set(0, gradient.as_strided(input.sizes, input.strides));
  }
  if (!is_small_part(view, input)) return pass.set(0, as_strided_gradient(pass.grad(), input, view));
  const Tensor sum = pass.running_sum(0);
  if (detail::same_strides(input.sizes, input.strides, sum.strides())) {
    add_through(sum, pass.grad(),
                {view.sizes, view.strides, view.offset - input.offset + sum.storage_offset()});
  } else {
    sum.add_(as_strided_gradient(pass.grad(), input, view));
  }
}

void declare_as_strided() {
  declare_by_layout<diagonal_of>(diagonal_op, "tenon::diagonal", {"self", "offset", "dim1", "dim2"});
  declare_by_layout<windows_of>(unfold_op, "tenon::unfold", {"self", "dimension", "size", "step"});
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
              give_view_gradient(pass, input, view);
            };
          },
  });
}

Tensor Tensor::as_strided(IntArrayRef size, IntArrayRef stride, std::optional<int64_t> storage_offset) const {
  return as_strided_op(*this, size, stride, storage_offset.value_or(this->storage_offset()));
}

Tensor Tensor::diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  return diagonal_op(*this, offset, dim1, dim2);
}
Tensor Tensor::unfold(int64_t dimension, int64_t size, int64_t step) const {
  return unfold_op(*this, dimension, size, step);
}

}  // namespace tenon
