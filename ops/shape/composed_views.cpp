// The views that only work out the arguments of a view operator.

#include <utility>
#include <vector>

#include "view_sizes.h"

namespace tenon {
namespace {

// `sizes` with `count` dimensions from `first` on replaced.
DimVector splice(IntArrayRef sizes, int64_t first, int64_t count, IntArrayRef replacement) {
  DimVector result(sizes.slice(0, first));
  result.append(replacement);
  result.append(sizes.slice(first + count));
  return result;
}

}  // namespace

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
    TENON_CHECK(!sizes.empty(), "needs at least one size to split the dimension into, got an empty list");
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

Tensor Tensor::expand_as(const Tensor& other) const { return expand(other.sizes()); }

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
    TENON_CHECK(source.size() == destination.size(),
                "source and destination must list the same number of dimensions, got {} and {}", source,
                destination);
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

Tensor Tensor::operator[](int64_t index) const { return select(0, index); }

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  const int64_t available = size(named("narrow", [&] { return existing_dim(*this, dim); }));
  const int64_t first = start < 0 ? start + available : start;
  TENON_CHECK(first >= 0 && length >= 0 && length <= available - first,
              "narrow: {} elements starting at index {} do not fit in dimension {} of shape {}", length,
              start, dim, sizes());
  return slice(dim, first, first + length);
}

Tensor Tensor::narrow(int64_t dim, const Tensor& start, int64_t length) const {
  TENON_CHECK(start.dim() == 0 && start.item().isIntegral(false),
              "narrow: the start must be a 0-dimensional integer tensor, got {} of shape {}", start.dtype(),
              start.sizes());
  return narrow(dim, start.item<int64_t>(), length);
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
