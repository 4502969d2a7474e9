#include "tenon/assembling.h"

#include "ops/support/rules.h"

namespace tenon {
namespace {

// Splits along `dim`, except that hsplit takes a vector along its only dimension.
template <class Cuts>
std::vector<Tensor> split_along(const char* name, const Tensor& self, Cuts cuts, int64_t dim,
                                int64_t least_rank) {
  return named(name, [&] {
    TENON_CHECK(self.dim() >= least_rank, "needs at least {} dimensions, got shape {}", least_rank,
                self.sizes());
    dim = std::min(dim, self.dim() - 1);
    if constexpr (std::is_integral_v<Cuts>) {
      TENON_CHECK(cuts > 0 && self.size(dim) % cuts == 0,
                  "cannot split a length of {} into {} equal sections", self.size(dim), cuts);
    }
    return self.tensor_split(cuts, dim);
  });
}

template <class View>
Tensor with_part_replaced(const char* name, const Tensor& self, const Tensor& src, const View& part_of) {
  return named(name, [&] {
    Tensor result = self.clone();
    const Tensor part = part_of(result);
    check_sizes("src", src, part.sizes());
    part.copy_(src);
    return result;
  });
}

Tensor places_in(const Tensor& mask, const TensorOptions& options) {
  const Dtype dtype = options.has_dtype() ? options.dtype() : kInt64;
  TENON_CHECK(dtype == kInt64 || dtype == kInt32, "the dtype must be int64 or int32, got {}", dtype);
  return mask.nonzero().t().contiguous().to(options.device(), dtype);
}

}  // namespace

Tensor atleast_3d(const Tensor& self) { return self.dim() >= 3 ? self : atleast_2d(self).unsqueeze(2); }

Tensor dstack(TensorList tensors) {
  std::vector<Tensor> parts;
  for (const Tensor& tensor : tensors) parts.push_back(atleast_3d(tensor));
  return named("dstack", [&] { return cat(parts, 2); });
}

std::vector<Tensor> vsplit(const Tensor& self, int64_t sections) {
  return split_along("vsplit", self, sections, 0, 2);
}
std::vector<Tensor> vsplit(const Tensor& self, IntArrayRef indices) {
  return split_along("vsplit", self, indices, 0, 2);
}
std::vector<Tensor> hsplit(const Tensor& self, int64_t sections) {
  return split_along("hsplit", self, sections, 1, 1);
}
std::vector<Tensor> hsplit(const Tensor& self, IntArrayRef indices) {
  return split_along("hsplit", self, indices, 1, 1);
}
std::vector<Tensor> dsplit(const Tensor& self, int64_t sections) {
  return split_along("dsplit", self, sections, 2, 3);
}
std::vector<Tensor> dsplit(const Tensor& self, IntArrayRef indices) {
  return split_along("dsplit", self, indices, 2, 3);
}

Tensor block_diag(TensorList tensors) {
  TENON_CHECK(!tensors.empty(), "block_diag: needs at least one tensor");
  std::vector<Tensor> blocks;
  std::array<int64_t, 2> sides = {};
  Dtype dtype = kBool;
  for (const Tensor& tensor : tensors) {
    TENON_CHECK(tensor.dim() <= 2, "block_diag: each tensor must have at most 2 dimensions, got shape {}",
                tensor.sizes());
    const Tensor& block = blocks.emplace_back(atleast_2d(tensor));
    sides = {sides[0] + block.size(0), sides[1] + block.size(1)};
    dtype = promote_types(dtype, block.dtype());
  }
  Tensor result = zeros(sides, tensors[0].options().dtype(dtype));
  Tensor rest = result;
  for (const Tensor& block : blocks) {
    rest.narrow(0, 0, block.size(0)).narrow(1, 0, block.size(1)).copy_(block);
    rest = rest.slice(0, block.size(0)).slice(1, block.size(1));
  }
  return result;
}

Tensor diagflat(const Tensor& self, int64_t offset) { return self.flatten().diag(offset); }

Tensor select_scatter(const Tensor& self, const Tensor& src, int64_t dim, int64_t index) {
  return with_part_replaced("select_scatter", self, src,
                            [&](const Tensor& all) { return all.select(dim, index); });
}

Tensor slice_scatter(const Tensor& self, const Tensor& src, int64_t dim, std::optional<int64_t> start,
                     std::optional<int64_t> end, int64_t step) {
  return with_part_replaced("slice_scatter", self, src,
                            [&](const Tensor& all) { return all.slice(dim, start, end, step); });
}

Tensor diagonal_scatter(const Tensor& self, const Tensor& src, int64_t offset, int64_t dim1, int64_t dim2) {
  return with_part_replaced("diagonal_scatter", self, src,
                            [&](const Tensor& all) { return all.diagonal(offset, dim1, dim2); });
}

Tensor cartesian_prod(TensorList tensors) {
  return named("cartesian_prod", [&] {
    for (const Tensor& tensor : tensors)
      TENON_CHECK(tensor.dim() == 1, "needs vectors, got shape {}", tensor.sizes());
    return tensors.size() == 1 ? tensors[0] : stack(meshgrid(tensors), -1).flatten(0, -2);
  });
}

// Each round extends every choice so far by each element that may follow its last one.
Tensor combinations(const Tensor& self, int64_t r, bool with_replacement) {
  TENON_CHECK(self.dim() == 1 && r >= 0,
              "combinations: needs a vector and an r of at least 0, got shape {} and {}", self.sizes(), r);
  if (r == 0) return self.new_empty({0});
  const Tensor places = arange(self.size(0), self.options().dtype(kInt64));
  Tensor chosen = places.unsqueeze(1);
  for (int64_t count = 1; count < r; ++count) {
    const Tensor pairs = (places >= chosen.slice(1, -1) + (with_replacement ? 0 : 1)).nonzero();
    chosen = cat({chosen.index_select(0, pairs.select(1, 0)), pairs.slice(1, 1)}, 1);
  }
  return self.index_select(0, chosen.flatten()).view(chosen.sizes());
}

Tensor tril_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return named("tril_indices", [&] { return places_in(ones({row, col}, kBool).tril(offset), options); });
}

Tensor triu_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return named("triu_indices", [&] { return places_in(ones({row, col}, kBool).triu(offset), options); });
}

std::tuple<Tensor, Tensor, Tensor> unique_consecutive(const Tensor& self, bool return_inverse,
                                                      bool return_counts, std::optional<int64_t> dim) {
  return named("unique_consecutive", [&] {
    const Tensor items = dim ? self.movedim(*dim, 0) : self.flatten();
    const int64_t count = items.size(0);
    const Tensor differences = items.slice(0, 1) != items.slice(0, 0, -1);
    const Tensor starts_run = cat({differences.new_ones({std::min<int64_t>(count, 1)}),
                                   items.dim() > 1 ? differences.flatten(1).any(1) : differences});
    const Tensor starts = starts_run.nonzero().flatten();
    const Tensor values = items.index_select(0, starts);
    const Tensor runs = return_inverse ? starts_run.cumsum(0) - 1 : starts.new_empty({0});
    return std::tuple(
        dim ? values.movedim(0, *dim) : values, return_inverse && !dim ? runs.view(self.sizes()) : runs,
        return_counts ? diff(starts, 1, 0, {}, starts.new_full({1}, count)) : starts.new_empty({0}));
  });
}

}  // namespace tenon
