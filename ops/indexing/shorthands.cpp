// The shorthands that read or write chosen elements.

#include <algorithm>

#include "few_elements.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

void check_positions(const Tensor& index, int64_t most_dims) {
  TENON_CHECK(index.dtype() == kInt64 && index.dim() <= most_dims,
              "the index must be int64 with at most {} dimensions, got {} of shape {}", most_dims,
              index.dtype(), index.sizes());
}

Tensor slices_named(const Tensor& self, int64_t dim, const Tensor& index) {
  check_positions(index, 1);
  const int64_t length = length_of(self, dim);
  return along_dim(self.new_zeros({length}, kBool).scatter(0, from_start(index.flatten(), length), true), dim,
                   self.dim());
}

// The index for a scatter that writes only those slices, where a mask would cost a pass over the whole
// tensor.
Tensor slices_to_fill(const Tensor& self, int64_t dim, const Tensor& index, bool once_each = false) {
  check_positions(index, 1);
  Tensor places = from_start(index, length_of(self, dim));
  if (once_each && has_values(places)) places = unique(places);
  const DimVector chosen = with_size(sizes_or_one(self), dim, places.numel());
  return along_dim(places, dim, std::ssize(chosen)).expand(chosen);
}

void check_masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  TENON_CHECK(mask.dtype() == kBool, "the mask must be a bool tensor, got {}", mask.dtype());
  check_same_dtype("self", self, "source", source);
}

Tensor first_of(const Tensor& source, int64_t count) {
  TENON_CHECK(count <= source.numel(), "the mask selects {} elements, but the source has only {}", count,
              source.numel());
  return source.is_contiguous() ? source.flatten().narrow(0, 0, count)
                                : gather_flat(source, arange(count, source.device()));
}

Tensor spread_index(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  check_positions(index, 1);
  DimVector sizes = self.sizes();
  if (self.dim() > 0) sizes[wrap_dim(dim, self.dim())] = index.numel();
  const bool fits = source.sizes() == sizes || (source.numel() == 1 && self.dim() + source.dim() == 1);
  TENON_CHECK(fits && length_of(source, dim) == index.numel(),
              "with {} indices into a tensor of shape {}, the source must have shape {}, got {}",
              index.numel(), self.sizes(), sizes, source.sizes());
  return along_dim(index, dim, source.dim()).expand(source.sizes());
}

}  // namespace

Tensor Tensor::take(const Tensor& index) const {
  return named("take", [&] {
    check_positions(index, index.dim());
    return gather_flat(*this, from_start(index, numel()));
  });
}

Tensor Tensor::index_fill(int64_t dim, const Tensor& index, const Scalar& value) const {
  return named("index_fill", [&] { return masked_fill(slices_named(*this, dim, index), value); });
}
Tensor Tensor::index_fill(int64_t dim, const Tensor& index, const Tensor& value) const {
  return named("index_fill", [&] { return masked_fill(slices_named(*this, dim, index), value); });
}
Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, const Scalar& value) const {
  return named("index_fill_",
               [&]() -> Tensor& { return scatter_(dim, slices_to_fill(*this, dim, index), value); });
}
Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, const Tensor& value) const {
  return named("index_fill_", [&]() -> Tensor& {
    check_fill_value(value, dtype());
    // A slice that is named twice must count once in the value's gradient.
    const Tensor places = slices_to_fill(*this, dim, index, value.requires_grad());
    return scatter_(dim, places, value.to(options(), false, true).expand_as(places));
  });
}

Tensor Tensor::index_copy(int64_t dim, const Tensor& index, const Tensor& source) const {
  return named("index_copy", [&] { return scatter(dim, spread_index(*this, dim, index, source), source); });
}
Tensor& Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const {
  return named("index_copy_",
               [&]() -> Tensor& { return scatter_(dim, spread_index(*this, dim, index, source), source); });
}

Tensor Tensor::argwhere() const { return nonzero(); }

Tensor Tensor::masked_scatter(const Tensor& mask, const Tensor& source) const {
  return named("masked_scatter", [&] {
    check_masked_scatter(*this, mask, source);
    const DimVector both = broadcast_shapes(sizes(), mask.sizes());
    const Tensor places =
        has_values(mask) ? mask.expand(both).reshape({-1}).nonzero().view({-1}) : mask.new_empty({0}, kInt64);
    return expand(both).reshape({-1}).scatter(0, places, first_of(source, places.numel())).view(both);
  });
}

Tensor& Tensor::masked_scatter_(const Tensor& mask, const Tensor& source) const {
  return named("masked_scatter_", [&]() -> Tensor& {
    check_masked_scatter(*this, mask, source);
    if (has_values(mask) && detail::broadcasts_to(mask.sizes(), sizes())) {
      const int64_t count = mask.sum().item<int64_t>() * (numel() / std::max<int64_t>(mask.numel(), 1));
      // Indexing takes several numbers for each element that it writes.
      if (count < numel() / 16) return index_put_({mask.expand(sizes())}, first_of(source, count));
    }
    return overwrite("masked_scatter_", *this,
                     [&](const Tensor& old) { return old.masked_scatter(mask, source); });
  });
}

Tensor& Tensor::fill_diagonal_(const Scalar& fill_value, bool wrap) const {
  named("fill_diagonal_", [&] {
    TENON_CHECK(dim() == 2 || (dim() > 2 && std::ranges::count(sizes(), size(0)) == dim()),
                "needs a matrix, or a tensor with more dimensions that all have the same size, got shape {}",
                sizes());
    // With `wrap`, a tall matrix's diagonal starts again after each square and one more row.
    const int64_t period = size(1) + 1;
    const int64_t blocks = wrap ? size(0) / period : 0;
    if (blocks > 0)
      slice(0, 0, blocks * period).unflatten(0, {blocks, period}).diagonal(0, 1, 2).fill_(fill_value);
    Tensor line = slice(0, blocks * period);
    while (line.dim() > 1) line = line.diagonal();
    line.fill_(fill_value);
  });
  return self();
}

}  // namespace tenon
