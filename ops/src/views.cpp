// The view operators. A view has no kernel: its shape rule is all there is to it.

#include <algorithm>

#include "rules.h"

namespace tenon {
namespace {

constinit Op<Tensor(const Tensor&, IntArrayRef)> view_op, permute_op, expand_op;
constinit Op<Tensor(const Tensor&, int64_t, int64_t)> select_op;
constinit Op<Tensor(const Tensor&, int64_t, int64_t, int64_t, int64_t)> slice_op;
constinit Op<std::vector<Tensor>(const Tensor&, IntArrayRef, int64_t)> split_op;

TensorSpec whole(const Tensor& self) {
  return {.sizes = self.sizes(),
          .dtype = self.dtype(),
          .strides = self.strides(),
          .storage_offset = self.storage_offset()};
}

int64_t existing_dim(const Tensor& self, int64_t dim) {
  TENON_CHECK(self.dim() > 0, "needs a tensor with at least one dimension");
  return wrap_dim(dim, self.dim());
}

// `sizes` with its -1, if it has one, worked out from the number of elements in `from`.
DimVector infer_sizes(IntArrayRef sizes, IntArrayRef from) {
  DimVector result(sizes);
  int64_t* unknown = std::find(result.begin(), result.end(), -1);
  TENON_CHECK(std::count(unknown, result.end(), -1) <= 1, "only one size can be -1, got {}", sizes);
  const int64_t numel = detail::checked_numel(from);
  if (unknown != result.end()) {
    *unknown = 1;
    const int64_t known = detail::checked_numel(result);
    TENON_CHECK(known != 0 || numel != 0, "the -1 in {} could be any size, since there are no elements",
                sizes);
    *unknown = known == 0 ? 0 : numel / known;
  }
  TENON_CHECK(detail::checked_numel(result) == numel, "shape {} does not fit the {} elements of shape {}",
              sizes, numel, from);
  return result;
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
  TENON_CHECK(std::ssize(dims) == self.dim(), "{} does not list each dimension of shape {}", dims,
              self.sizes());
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
  TENON_CHECK(specs.size() == sizes.size() && start == self.size(dim),
              "the sizes {} do not add up to dimension {} of shape {}", sizes, dim, self.sizes());
  return specs;
}

// The gradient of a view that `pick` takes: zero outside it.
template <class Pick>
Backward embedded(Pick pick) {
  return [pick](BackwardPass& pass) {
    Tensor whole_gradient = pass.grad().new_zeros(pass.input_sizes(0));
    pick(whole_gradient).copy_(pass.grad());
    pass.set(0, std::move(whole_gradient));
  };
}

DimVector identity_order(int64_t rank) {
  DimVector order;
  for (int64_t d = 0; d < rank; ++d) order.push_back(d);
  return order;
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

// `sizes` with `count` dimensions from `first` on replaced.
DimVector splice(IntArrayRef sizes, int64_t first, int64_t count, IntArrayRef replacement) {
  DimVector result(sizes.slice(0, first));
  result.append(replacement);
  result.append(sizes.slice(first + count));
  return result;
}

}  // namespace

void declare_views() {
  const OpTraits traits = {.view = true};
  view_op.declare({
      .name = "tenon::view",
      .arguments = {"self", "size"},
      .traits = traits,
      .shape = view_shape,
      .gradient =
          [](const auto&...) {
            return [](BackwardPass& pass) { pass.set(0, pass.grad().reshape(pass.input_sizes(0))); };
          },
  });
  permute_op.declare({
      .name = "tenon::permute",
      .arguments = {"self", "dims"},
      .traits = traits,
      .shape = permute_shape,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& self, IntArrayRef dims) {
            DimVector inverse(dims);
            for (int64_t d = 0; d < self.dim(); ++d) inverse[wrap_dim(dims[d], self.dim())] = d;
            return [inverse](BackwardPass& pass) { pass.set(0, pass.grad().permute(inverse)); };
          },
  });
  expand_op.declare({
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
            return embedded([=](const Tensor& t) { return t.select(dim, index); });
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
            return embedded([=](const Tensor& t) { return t.slice(dim, start, end, step); });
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

Tensor Tensor::view(IntArrayRef size) const { return view_op(*this, size); }
Tensor Tensor::view_as(const Tensor& other) const { return view(other.sizes()); }
Tensor Tensor::reshape_as(const Tensor& other) const { return reshape(other.sizes()); }

Tensor Tensor::reshape(IntArrayRef shape) const {
  const DimVector target = named("reshape", [&] { return infer_sizes(shape, sizes()); });
  return detail::view_strides(*this, target) ? view(target) : contiguous().view(target);
}

Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  const int64_t first = wrap_dim(start_dim, dim(), "flatten");
  const int64_t count = wrap_dim(end_dim, dim(), "flatten") - first + 1;
  TENON_CHECK(count > 0, "flatten: start_dim {} comes after end_dim {} in shape {}", start_dim, end_dim,
              sizes());
  if (dim() == 0) return view({1});
  if (count == 1) return *this;
  return reshape(splice(sizes(), first, count, detail::checked_numel(sizes().slice(first, count))));
}

Tensor Tensor::unflatten(int64_t dim, IntArrayRef sizes) const {
  return named("unflatten", [&] {
    TENON_CHECK(!sizes.empty(), "needs at least one size");
    const int64_t d = existing_dim(*this, dim);
    return view(splice(this->sizes(), d, 1, infer_sizes(sizes, size(d))));
  });
}

Tensor Tensor::squeeze() const { return squeeze(identity_order(dim())); }
Tensor Tensor::squeeze(int64_t dim) const { return squeeze(IntArrayRef(dim)); }

Tensor Tensor::squeeze(IntArrayRef dim) const {
  const auto listed = named("squeeze", [&] { return dim_mask(dim, this->dim()); });
  DimVector kept;
  for (int64_t d = 0; d < this->dim(); ++d) {
    if (dim.empty() || !listed[d] || size(d) != 1) kept.push_back(size(d));
  }
  return view(kept);
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  return view(splice(sizes(), wrap_dim(dim, this->dim() + 1, "unsqueeze"), 0, 1));
}

Tensor Tensor::expand(IntArrayRef size, bool /*implicit*/) const { return expand_op(*this, size); }
Tensor Tensor::expand_as(const Tensor& other) const { return expand(other.sizes()); }
Tensor Tensor::permute(IntArrayRef dims) const { return permute_op(*this, dims); }

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  const int64_t a = wrap_dim(dim0, dim(), "transpose");
  const int64_t b = wrap_dim(dim1, dim(), "transpose");
  DimVector order = identity_order(dim());
  if (a != b) std::swap(order[a], order[b]);
  return permute(order);
}

Tensor Tensor::movedim(int64_t source, int64_t destination) const {
  return movedim(IntArrayRef(source), IntArrayRef(destination));
}

Tensor Tensor::movedim(IntArrayRef source, IntArrayRef destination) const {
  return named("movedim", [&] {
    TENON_CHECK(source.size() == destination.size(), "needs a destination for each source, got {} and {}",
                source, destination);
    const auto moved = dim_mask(source, dim());
    const auto taken = dim_mask(destination, dim());
    DimVector order = identity_order(dim());
    if (dim() == 0 || source.empty()) return permute(order);
    for (size_t i = 0; i < source.size(); ++i) order[wrap_dim(destination[i], dim())] = source[i];
    for (int64_t from = 0, to = 0; from < dim(); ++from) {
      if (moved[from]) continue;
      while (taken[to]) ++to;
      order[to++] = from;
    }
    return permute(order);
  });
}

Tensor Tensor::t() const {
  TENON_CHECK(dim() <= 2, "t: needs at most 2 dimensions, got shape {}; use transpose or mT", sizes());
  return transpose(0, -1);
}

Tensor Tensor::mT() const {
  TENON_CHECK(dim() != 1, "mT: needs a matrix or a batch of them, got shape {}", sizes());
  return transpose(dim() == 0 ? 0 : -2, -1);
}

Tensor Tensor::select(int64_t dim, int64_t index) const { return select_op(*this, dim, index); }
Tensor Tensor::operator[](int64_t index) const { return select(0, index); }

Tensor Tensor::slice(int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end,
                     int64_t step) const {
  return slice_op(*this, dim, start.value_or(0), end.value_or(INT64_MAX), step);
}

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  const int64_t available = size(named("narrow", [&] { return existing_dim(*this, dim); }));
  const int64_t first = start < 0 ? start + available : start;
  TENON_CHECK(first >= 0 && length >= 0 && length <= available - first,
              "narrow: {} elements from {} on do not fit in dimension {} of shape {}", length, start, dim,
              sizes());
  return slice(dim, first, first + length);
}

Tensor Tensor::narrow(int64_t dim, const Tensor& start, int64_t length) const {
  TENON_CHECK(start.dim() == 0 && start.item().isIntegral(false),
              "narrow: the start must be an integer without dimensions, got {} of shape {}", start.dtype(),
              start.sizes());
  return narrow(dim, start.item<int64_t>(), length);
}

std::vector<Tensor> Tensor::split_with_sizes(IntArrayRef split_sizes, int64_t dim) const {
  return split_op(*this, split_sizes, dim);
}

std::vector<Tensor> Tensor::split(IntArrayRef split_sizes, int64_t dim) const {
  return split_with_sizes(split_sizes, dim);
}

std::vector<Tensor> Tensor::split(int64_t split_size, int64_t dim) const {
  const int64_t total = size(named("split", [&] { return existing_dim(*this, dim); }));
  TENON_CHECK(split_size > 0 || (split_size == 0 && total == 0), "split: the size must be positive, got {}",
              split_size);
  std::vector<int64_t> pieces(total == 0 ? 1 : (total - 1) / split_size + 1, split_size);
  pieces.back() = total - (std::ssize(pieces) - 1) * split_size;
  return split_with_sizes(pieces, dim);
}

std::vector<Tensor> Tensor::chunk(int64_t chunks, int64_t dim) const {
  return named("chunk", [&] {
    TENON_CHECK(chunks > 0, "the number of chunks must be positive, got {}", chunks);
    const int64_t total = size(existing_dim(*this, dim));
    return total == 0 ? split_with_sizes(std::vector<int64_t>(chunks, 0), dim)
                      : split((total - 1) / chunks + 1, dim);
  });
}

std::vector<Tensor> Tensor::unbind(int64_t dim) const {
  const int64_t count = size(named("unbind", [&] { return existing_dim(*this, dim); }));
  std::vector<Tensor> pieces = split_with_sizes(std::vector<int64_t>(count, 1), dim);
  for (Tensor& piece : pieces) piece = piece.squeeze(dim);
  return pieces;
}

}  // namespace tenon
