#include "rules.h"

namespace tenon {
namespace {

std::vector<Tensor> with_rank(TensorList tensors, int64_t least) {
  std::vector<Tensor> raised = tensors.vec();
  for (Tensor& tensor : raised) {
    while (tensor.dim() < least) tensor = tensor.unsqueeze(0);
  }
  return raised;
}

void check_positions(const Tensor& index, int64_t most_dims) {
  TENON_CHECK(index.dtype() == kInt64 && index.dim() <= most_dims,
              "the index must be int64 with at most {} dimensions, got {} of shape {}", most_dims,
              index.dtype(), index.sizes());
}

// Negative ones count from the end.
Tensor from_start(const Tensor& index, int64_t length) { return where(index < 0, index + length, index); }

// `values` along `dim`, in a shape that broadcasts to `self`.
Tensor along(const Tensor& values, const Tensor& self, int64_t dim) {
  DimVector sizes(self.dim(), 1);
  if (self.dim() > 0) sizes[wrap_dim(dim, self.dim())] = values.numel();
  return values.reshape(sizes);
}

Tensor slices_named(const Tensor& self, int64_t dim, const Tensor& index) {
  check_positions(index, 1);
  const int64_t length = length_of(self, dim);
  return along(self.new_zeros({length}, kBool).scatter(0, from_start(index.flatten(), length), true), self,
               dim);
}

Tensor spread_index(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  check_positions(index, 1);
  DimVector sizes = self.sizes();
  if (self.dim() > 0) sizes[wrap_dim(dim, self.dim())] = index.numel();
  const bool fits = source.sizes() == sizes || (source.numel() == 1 && self.dim() + source.dim() == 1);
  TENON_CHECK(fits && length_of(source, dim) == index.numel(),
              "{} indices into shape {} take a source of shape {}, got {}", index.numel(), self.sizes(),
              sizes, source.sizes());
  return along(index, source, dim).expand(source.sizes());
}

}  // namespace

Tensor Tensor::broadcast_to(IntArrayRef size) const { return expand(size); }
Tensor Tensor::swapaxes(int64_t axis0, int64_t axis1) const { return transpose(axis0, axis1); }
Tensor concat(TensorList tensors, int64_t dim) { return cat(tensors, dim); }

Tensor vstack(TensorList tensors) {
  return named("vstack", [&] { return cat(with_rank(tensors, 2)); });
}

Tensor hstack(TensorList tensors) {
  return named("hstack",
               [&] { return cat(with_rank(tensors, 1), !tensors.empty() && tensors[0].dim() > 1 ? 1 : 0); });
}

Tensor Tensor::tile(IntArrayRef dims) const {
  DimVector repeats(std::max<int64_t>(dim() - std::ssize(dims), 0), 1);
  repeats.append(dims);
  return named("tile", [&] { return repeat(repeats); });
}

std::vector<Tensor> meshgrid(TensorList tensors, std::string_view indexing) {
  return named("meshgrid", [&] {
    TENON_CHECK(indexing == "ij" || indexing == "xy", R"(the indexing must be "ij" or "xy", got "{}")",
                indexing);
    TENON_CHECK(!tensors.empty(), "needs at least one tensor");
    const auto axis_of = [&](size_t i) {
      return indexing == "xy" && tensors.size() > 1 && i < 2 ? 1 - i : i;
    };
    DimVector sizes(tensors.size(), 0);
    for (size_t i = 0; i < tensors.size(); ++i) {
      TENON_CHECK(tensors[i].dim() <= 1 && tensors[i].dtype() == tensors[0].dtype() &&
                      tensors[i].device() == tensors[0].device(),
                  "needs vectors of one dtype and device, got {} {} on {}", tensors[i].dtype(),
                  tensors[i].sizes(), tensors[i].device());
      sizes[axis_of(i)] = tensors[i].numel();
    }
    std::vector<Tensor> grids;
    for (size_t i = 0; i < tensors.size(); ++i) {
      DimVector line(tensors.size(), 1);
      line[axis_of(i)] = tensors[i].numel();
      grids.push_back(tensors[i].view(line).expand(sizes));
    }
    return grids;
  });
}

Tensor Tensor::diag(int64_t diagonal) const {
  return named("diag", [&] {
    TENON_CHECK(dim() == 1 || dim() == 2, "needs a vector or a matrix, got shape {}", sizes());
    if (dim() == 2) return this->diagonal(diagonal).clone(MemoryFormat::Contiguous);
    TENON_CHECK(diagonal > INT32_MIN && diagonal < INT32_MAX, "diagonal {} is out of range", diagonal);
    const int64_t side = numel() + std::abs(diagonal);
    Tensor matrix = new_zeros({side, side});
    matrix.diagonal(diagonal).copy_(*this);
    return matrix;
  });
}

Tensor Tensor::trace() const {
  TENON_CHECK(dim() == 2, "trace: needs a matrix, got shape {}", sizes());
  return diagonal().sum();
}

Tensor Tensor::mv(const Tensor& vec) const {
  return named("mv", [&] {
    TENON_CHECK(dim() == 2 && vec.dim() == 1, "needs a matrix and a vector, got shapes {} and {}", sizes(),
                vec.sizes());
    return matmul(vec);
  });
}

Tensor Tensor::take(const Tensor& index) const {
  return named("take", [&] {
    check_positions(index, index.dim());
    return flatten().index_select(0, from_start(index.flatten(), numel())).view(index.sizes());
  });
}

Tensor Tensor::count_nonzero(IntArrayRef dim) const {
  return named("count_nonzero", [&] { return to(kBool).sum(dim); });
}
Tensor Tensor::count_nonzero(std::optional<int64_t> dim) const {
  return count_nonzero(dim ? IntArrayRef(*dim) : IntArrayRef());
}

Tensor diff(const Tensor& self, int64_t n, int64_t dim, const OptionalTensor& prepend,
            const OptionalTensor& append) {
  return named("diff", [&] {
    TENON_CHECK(self.dim() > 0 && n >= 0, "needs a dimension and an order of at least 0, got shape {} and {}",
                self.sizes(), n);
    std::vector<Tensor> parts = {prepend, self, append};
    std::erase_if(parts, [&](const Tensor& part) { return !part.defined(); });
    Tensor result = n > 0 && parts.size() > 1 ? cat(parts, dim) : self;
    for (int64_t left = std::min(n, result.size(dim)); left > 0; --left) {
      const Tensor later = result.slice(dim, 1);
      const Tensor earlier = result.slice(dim, 0, -1);
      result = result.dtype() == kBool ? later != earlier : later - earlier;
    }
    return result.is_same(self) ? self.clone() : result;
  });
}
Tensor Tensor::diff(int64_t n, int64_t dim) const { return tenon::diff(*this, n, dim); }
Tensor Tensor::diff(int64_t n, int64_t dim, const OptionalTensor& prepend) const {
  return tenon::diff(*this, n, dim, prepend);
}
Tensor Tensor::diff(int64_t n, int64_t dim, const OptionalTensor& prepend,
                    const OptionalTensor& append) const {
  return tenon::diff(*this, n, dim, prepend, append);
}

Tensor Tensor::index_fill(int64_t dim, const Tensor& index, const Scalar& value) const {
  return named("index_fill", [&] { return masked_fill(slices_named(*this, dim, index), value); });
}
Tensor Tensor::index_fill(int64_t dim, const Tensor& index, const Tensor& value) const {
  return named("index_fill", [&] { return masked_fill(slices_named(*this, dim, index), value); });
}
Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, const Scalar& value) const {
  return named("index_fill_",
               [&]() -> Tensor& { return masked_fill_(slices_named(*this, dim, index), value); });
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

}  // namespace tenon
