// The shorthands that read or write chosen elements.

#include <algorithm>

#include "rules.h"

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

Tensor spread_index(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  check_positions(index, 1);
  DimVector sizes = self.sizes();
  if (self.dim() > 0) sizes[wrap_dim(dim, self.dim())] = index.numel();
  const bool fits = source.sizes() == sizes || (source.numel() == 1 && self.dim() + source.dim() == 1);
  TENON_CHECK(fits && length_of(source, dim) == index.numel(),
              "{} indices into shape {} take a source of shape {}, got {}", index.numel(), self.sizes(),
              sizes, source.sizes());
  return along_dim(index, dim, source.dim()).expand(source.sizes());
}

}  // namespace

Tensor Tensor::take(const Tensor& index) const {
  return named("take", [&] {
    check_positions(index, index.dim());
    return flatten().index_select(0, from_start(index.flatten(), numel())).view(index.sizes());
  });
}

Tensor Tensor::index_fill(int64_t dim, const Tensor& index, const Scalar& value) const {
  return named("index_fill", [&] { return masked_fill(slices_named(*this, dim, index), value); });
}
Tensor Tensor::index_fill(int64_t dim, const Tensor& index, const Tensor& value) const {
  return named("index_fill", [&] { return masked_fill(slices_named(*this, dim, index), value); });
}
// It writes only those slices, where a mask would cost a pass over the whole tensor.
Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, const Scalar& value) const {
  return named("index_fill_", [&]() -> Tensor& {
    check_positions(index, 1);
    const Tensor places =
        along_dim(from_start(index, length_of(*this, dim)), dim, std::max<int64_t>(this->dim(), 1));
    DimVector chosen = sizes_or_one(*this);
    chosen[wrap_dim(dim, this->dim())] = index.numel();
    return scatter_(dim, places.expand(chosen), value);
  });
}
Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, const Tensor& value) const {
  return named("index_fill_",
               [&]() -> Tensor& { return masked_fill_(slices_named(*this, dim, index), value); });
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
    TENON_CHECK(mask.dtype() == kBool, "the mask must be a bool tensor, got {}", mask.dtype());
    check_same_dtype("self", *this, "source", source);
    const DimVector both = broadcast_shapes(sizes(), mask.sizes());
    const Tensor places =
        has_values(mask) ? mask.expand(both).reshape({-1}).nonzero().view({-1}) : mask.new_empty({0}, kInt64);
    TENON_CHECK(places.numel() <= source.numel(), "the mask picks {} elements, but the source has {}",
                places.numel(), source.numel());
    return expand(both).reshape({-1}).scatter(0, places, source.reshape({-1})).view(both);
  });
}

Tensor& Tensor::masked_scatter_(const Tensor& mask, const Tensor& source) const {
  return overwrite("masked_scatter_", *this,
                   [&](const Tensor& old) { return old.masked_scatter(mask, source); });
}

Tensor& Tensor::fill_diagonal_(const Scalar& fill_value, bool wrap) const {
  named("fill_diagonal_", [&] {
    TENON_CHECK(dim() == 2 || (dim() > 2 && std::ranges::count(sizes(), size(0)) == dim()),
                "needs a matrix, or more dimensions of one size, got shape {}", sizes());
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
