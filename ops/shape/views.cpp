// The view operators. A view has no kernel: its shape rule is all there is to it.

#include <algorithm>

#include "autograd/src/graph/view_gradient.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "view_sizes.h"

namespace tenon {
namespace {

constinit Op<Tensor(const Tensor&, IntArrayRef)> permute_op;
constinit Op<Tensor(const Tensor&, int64_t, int64_t)> select_op;
constinit Op<Tensor(const Tensor&, int64_t, int64_t, int64_t, int64_t)> slice_op;
constinit Op<std::vector<Tensor>(const Tensor&, IntArrayRef, int64_t)> split_op;

TensorSpec whole(const Tensor& self) {
  return {.sizes = self.sizes(),
          .dtype = self.dtype(),
          .strides = self.strides(),
          .storage_offset = self.storage_offset()};
}

TensorSpec view_shape(const Tensor& self, IntArrayRef sizes) {
  TensorSpec spec = whole(self);
  spec.sizes = infer_sizes(sizes, self.sizes());
  std::optional<DimVector> strides = detail::view_strides(self, spec.sizes);
  TENON_CHECK(
      strides,
      "shape {} with strides {} cannot be viewed as {}; use reshape or flatten, which copy when they must",
      self.sizes(), self.strides(), sizes);
  spec.strides = *std::move(strides);
  return spec;
}

TensorSpec permute_shape(const Tensor& self, IntArrayRef dims) {
  TENON_CHECK(std::ssize(dims) == self.dim(), "the permutation {} does not list each dimension of shape {}",
              dims, self.sizes());
  dim_mask(dims, self.dim());
  TensorSpec spec = whole(self);
  for (size_t d = 0; d < dims.size(); ++d) {
    spec.sizes[d] = self.size(dims[d]);
    spec.strides[d] = self.stride(dims[d]);
  }
  return spec;
}

TensorSpec expand_shape(const Tensor& self, IntArrayRef sizes) {
  TensorSpec spec = whole(self);
  spec.sizes = sizes;
  for (int64_t back = 1; back <= std::min(self.dim(), std::ssize(sizes)); ++back) {
    int64_t& size = spec.sizes[sizes.size() - back];
    if (size == -1) size = self.size(-back);
  }
  TENON_CHECK(detail::broadcasts_to(self.sizes(), spec.sizes),
              "shape {} cannot expand to {}: only a dimension of size 1 can change", self.sizes(), sizes);
  spec.strides = detail::broadcast_strides(self, spec.sizes);
  return spec;
}

TensorSpec select_shape(const Tensor& self, int64_t dim, int64_t index) {
  dim = existing_dim(self, dim);
  const int64_t size = self.size(dim);
  TENON_CHECK(index >= -size && index < size, "index {} is out of range for dimension {} of shape {}", index,
              dim, self.sizes());
  TensorSpec spec = whole(self);
  spec.storage_offset += (index < 0 ? index + size : index) * self.stride(dim);
  spec.sizes.erase(dim);
  spec.strides.erase(dim);
  return spec;
}

TensorSpec slice_shape(const Tensor& self, int64_t dim, int64_t start, int64_t end, int64_t step) {
  dim = existing_dim(self, dim);
  TENON_CHECK(step > 0, "the step must be positive, got {}", step);
  const int64_t size = self.size(dim);
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  end = std::clamp(end < 0 ? end + size : end, start, size);
  TensorSpec spec = whole(self);
  spec.storage_offset += start * self.stride(dim);
  spec.sizes[dim] = end == start ? 0 : (end - start - 1) / step + 1;
  spec.strides[dim] *= std::min(step, size + 1);
  return spec;
}

std::vector<TensorSpec> split_shape(const Tensor& self, IntArrayRef sizes, int64_t dim) {
  dim = existing_dim(self, dim);
  std::vector<TensorSpec> specs;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > self.size(dim) - start) break;
    specs.push_back(slice_shape(self, dim, start, start + size, 1));
    start += size;
  }
  TENON_CHECK(
      specs.size() == sizes.size() && start == self.size(dim),
      "the split sizes {} must not be negative and must add up to the size of dimension {} of shape {}",
      sizes, dim, self.sizes());
  return specs;
}

Tensor undo_permute(const Tensor& permuted, IntArrayRef dims) {
  DimVector inverse(dims);
  for (int64_t d = 0; d < permuted.dim(); ++d) inverse[wrap_dim(dims[d], permuted.dim())] = d;
  return permuted.permute(inverse);
}

// The pieces' gradients are joined in the input's order in memory. So if that was a permuted view, as the
// heads of attention are, the way back through `permute` and `view` needs no second copy.
Backward split_gradient(Recorder& /*recorder*/, const Tensor& self, IntArrayRef sizes, int64_t dim) {
  DimVector order;  // outermost first, or empty if there is nothing to reorder
  dim = existing_dim(self, dim);
  if (!self.is_contiguous()) {
    order = detail::memory_order(self.sizes(), DimVector(self.strides()));
    std::ranges::reverse(order);
    dim = std::ranges::find(order, dim) - order.begin();
  }
  return [count = sizes.size(), dim, order](BackwardPass& pass) {
    std::vector<Tensor> pieces(count);
    for (size_t i = 0; i < count; ++i) pieces[i] = order.empty() ? pass.grad(i) : pass.grad(i).permute(order);
    const Tensor joined = cat(pieces, dim);
    pass.set(0, order.empty() ? joined : joined.movedim(identity_order(joined.dim()), order));
  };
}

}  // namespace

void declare_views() {
  const OpTraits traits = {.view = true};
  op::view.declare({
      .name = "tenon::view",
      .arguments = {"self", "size"},
      .traits = traits,
      .shape = view_shape,
      .gradient =
          [](const auto&...) {
            return detail::ReshapeGradient{
                [](const Tensor& t, IntArrayRef sizes) { return t.reshape(sizes); }};
          },
  });
  permute_op.declare({
      .name = "tenon::permute",
      .arguments = {"self", "dims"},
      .traits = traits,
      .shape = permute_shape,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*self*/, IntArrayRef dims) {
            return detail::ViewGradient{
                dims, [](const Tensor& t, IntArrayRef order) { return t.permute(order); }, undo_permute};
          },
  });
  op::expand.declare({
      .name = "tenon::expand",
      .arguments = {"self", "size"},
      .traits = traits,
      .shape = expand_shape,
      .gradient = [](const auto&...) { return [](BackwardPass& pass) { pass.set(0, pass.grad()); }; },
  });
  select_op.declare({
      .name = "tenon::select",
      .arguments = {"self", "dim", "index"},
      .traits = traits,
      .shape = select_shape,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*self*/, int64_t dim, int64_t index) {
            return detail::ViewGradient{
                {dim, index}, [](const Tensor& t, IntArrayRef at) { return t.select(at[0], at[1]); }};
          },
  });
  slice_op.declare({
      .name = "tenon::slice",
      .arguments = {"self", "dim", "start", "end", "step"},
      .traits = traits,
      .shape = slice_shape,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*self*/, int64_t dim, int64_t start, int64_t end,
             int64_t step) {
            return detail::ViewGradient{{dim, start, end, step}, [](const Tensor& t, IntArrayRef at) {
                                          return t.slice(at[0], at[1], at[2], at[3]);
                                        }};
          },
  });
  split_op.declare({
      .name = "tenon::split_with_sizes",
      .arguments = {"self", "split_sizes", "dim"},
      .traits = traits,
      .shape = split_shape,
      .gradient = split_gradient,
  });
}

Tensor Tensor::view(IntArrayRef size) const { return op::view(*this, size); }
Tensor Tensor::expand(IntArrayRef size, bool /*implicit*/) const { return op::expand(*this, size); }
Tensor Tensor::permute(IntArrayRef dims) const { return permute_op(*this, dims); }
Tensor Tensor::select(int64_t dim, int64_t index) const { return select_op(*this, dim, index); }

Tensor Tensor::slice(int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end,
                     int64_t step) const {
  return slice_op(*this, dim, start.value_or(0), end.value_or(INT64_MAX), step);
}

std::vector<Tensor> Tensor::split_with_sizes(IntArrayRef split_sizes, int64_t dim) const {
  return split_op(*this, split_sizes, dim);
}

}  // namespace tenon
