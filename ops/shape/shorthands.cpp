// The shorthands that reshape, join, split or multiply.

#include <algorithm>
#include <utility>

#include "ops/support/rules.h"

namespace tenon {
namespace {

Tensor with_rank(Tensor tensor, int64_t least) {
  while (tensor.dim() < least) tensor = tensor.unsqueeze(0);
  return tensor;
}

template <class Change>
std::vector<Tensor> each_changed(TensorList tensors, const Change& change) {
  std::vector<Tensor> changed = tensors.vec();
  for (Tensor& tensor : changed) tensor = change(tensor);
  return changed;
}

// The dimensions that `dims` does not list.
DimVector other_dims(IntArrayRef dims, int64_t rank) {
  const auto listed = dim_mask(dims, rank);
  DimVector others;
  for (int64_t d = 0; d < rank; ++d) {
    if (dims.empty() || !listed[d]) others.push_back(d);
  }
  return others;
}

}  // namespace

Tensor Tensor::broadcast_to(IntArrayRef size) const { return expand(size); }
Tensor Tensor::swapaxes(int64_t axis0, int64_t axis1) const { return transpose(axis0, axis1); }
Tensor Tensor::moveaxis(int64_t source, int64_t destination) const { return movedim(source, destination); }
Tensor Tensor::moveaxis(IntArrayRef source, IntArrayRef destination) const {
  return movedim(source, destination);
}
Tensor Tensor::ravel() const { return contiguous().view({-1}); }
Tensor atleast_1d(const Tensor& self) { return with_rank(self, 1); }
Tensor atleast_2d(const Tensor& self) { return with_rank(self, 2); }
Tensor concat(TensorList tensors, int64_t dim) { return cat(tensors, dim); }

std::vector<Tensor> broadcast_tensors(TensorList tensors) {
  return named("broadcast_tensors", [&] {
    DimVector sizes;
    for (const Tensor& tensor : tensors) sizes = broadcast_shapes(sizes, tensor.sizes());
    return each_changed(tensors, [&](const Tensor& tensor) { return tensor.expand(sizes); });
  });
}

Tensor vstack(TensorList tensors) {
  return named("vstack", [&] { return cat(each_changed(tensors, atleast_2d)); });
}

Tensor hstack(TensorList tensors) {
  return named("hstack", [&] {
    return cat(each_changed(tensors, atleast_1d), !tensors.empty() && tensors[0].dim() > 1 ? 1 : 0);
  });
}

Tensor column_stack(TensorList tensors) {
  const auto as_columns = [](const Tensor& t) { return t.dim() > 1 ? t : t.reshape({t.numel(), 1}); };
  return named("column_stack", [&] { return cat(each_changed(tensors, as_columns), 1); });
}

std::vector<Tensor> Tensor::tensor_split(IntArrayRef indices, int64_t dim) const {
  return named("tensor_split", [&] {
    std::vector<Tensor> pieces;
    int64_t start = 0;
    for (const int64_t end : indices) pieces.push_back(slice(dim, std::exchange(start, end), end));
    pieces.push_back(slice(dim, start));
    return pieces;
  });
}

std::vector<Tensor> Tensor::tensor_split(int64_t sections, int64_t dim) const {
  return named("tensor_split", [&] {
    TENON_CHECK(sections > 0, "the number of sections must be positive, got {}", sections);
    std::vector<int64_t> ends(sections - 1);
    for (int64_t i = 1; i < sections; ++i)
      ends[i - 1] = i * (size(dim) / sections) + std::min(i, size(dim) % sections);
    return tensor_split(ends, dim);
  });
}

Tensor Tensor::fliplr() const {
  TENON_CHECK(dim() >= 2, "fliplr: needs at least two dimensions, got shape {}", sizes());
  return flip(1);
}

Tensor Tensor::flipud() const {
  TENON_CHECK(dim() >= 1, "flipud: needs at least one dimension");
  return flip(0);
}

Tensor Tensor::rot90(int64_t k, IntArrayRef dims) const {
  return named("rot90", [&] {
    TENON_CHECK(dims.size() == 2 && wrap_dim(dims[0], dim()) != wrap_dim(dims[1], dim()),
                "needs two different dimensions of shape {}, got {}", sizes(), dims);
    const int64_t turns = k & 3;
    if (turns % 2 == 0) return turns == 0 ? clone(MemoryFormat::Contiguous) : flip(dims);
    return flip(dims[turns == 1 ? 1 : 0]).transpose_(dims[0], dims[1]);
  });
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
                  "the tensors must be vectors that share one dtype and device, got {} of shape {} on {}",
                  tensors[i].dtype(), tensors[i].sizes(), tensors[i].device());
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

Tensor Tensor::diag_embed(int64_t offset, int64_t dim1, int64_t dim2) const {
  return named("diag_embed", [&] {
    TENON_CHECK(offset > INT32_MIN && offset < INT32_MAX,
                "the diagonal offset {} is out of range; its magnitude must be below 2^31 - 1", offset);
    const int64_t side = size(-1) + std::abs(offset);
    const auto [first, second] =
        std::pair<int64_t, int64_t>(std::minmax(wrap_dim(dim1, dim() + 1), wrap_dim(dim2, dim() + 1)));
    TENON_CHECK(first != second, "needs two different dimensions, got {} twice", first);
    DimVector shape = sizes().slice(0, dim() - 1);
    shape.insert(first, side);
    shape.insert(second, side);
    Tensor matrices = new_zeros(shape);
    matrices.diagonal(offset, dim1, dim2).copy_(*this);
    return matrices;
  });
}

Tensor Tensor::diag(int64_t diagonal) const {
  return named("diag", [&] {
    TENON_CHECK(dim() == 1 || dim() == 2, "needs a vector or a matrix, got shape {}", sizes());
    return dim() == 1 ? diag_embed(diagonal) : this->diagonal(diagonal).clone(MemoryFormat::Contiguous);
  });
}

Tensor Tensor::trace() const {
  TENON_CHECK(dim() == 2, "trace: needs a matrix, got shape {}", sizes());
  TENON_CHECK(dtype() != kBool, "trace: this operator is not defined for bools");
  return diagonal().sum();
}

Tensor Tensor::mv(const Tensor& vec) const {
  return named("mv", [&] {
    TENON_CHECK(dim() == 2 && vec.dim() == 1, "needs a matrix and a vector, got shapes {} and {}", sizes(),
                vec.sizes());
    return matmul(vec);
  });
}

Tensor Tensor::kron(const Tensor& other) const {
  return named("kron", [&] {
    const Tensor a = with_rank(*this, other.dim());
    const Tensor b = with_rank(other, dim());
    DimVector coarse;
    DimVector fine;
    DimVector merged;
    for (int64_t d = 0; d < a.dim(); ++d) {
      coarse.append({a.size(d), 1});
      fine.append({1, b.size(d)});
      merged.push_back(detail::checked_numel({a.size(d), b.size(d)}));
    }
    return (a.view(coarse) * b.view(fine)).reshape(merged);
  });
}

Tensor tensordot(const Tensor& self, const Tensor& other, IntArrayRef dims_self, IntArrayRef dims_other) {
  return named("tensordot", [&] {
    TENON_CHECK(dims_self.size() == dims_other.size(),
                "both tensors must have the same number of dimensions to contract, got {} and {}", dims_self,
                dims_other);
    Tensor a = self;
    Tensor b = other;
    for (size_t i = 0; i < dims_self.size(); ++i) {
      const int64_t left = a.size(dims_self[i]);
      const int64_t right = b.size(dims_other[i]);
      TENON_CHECK(left == right || left == 1 || right == 1,
                  "the contracted dimensions {} of shape {} do not match dimensions {} of shape {} in size",
                  dims_self, self.sizes(), dims_other, other.sizes());
      if (left != right && right == 1) a = a.sum(dims_self[i], true, a.dtype());
      if (left != right && left == 1) b = b.sum(dims_other[i], true, b.dtype());
    }
    const DimVector free_a = other_dims(dims_self, a.dim());
    const DimVector free_b = other_dims(dims_other, b.dim());
    a = a.permute(joined(free_a, dims_self));
    b = b.permute(joined(dims_other, free_b));
    const IntArrayRef rows = a.sizes().slice(0, free_a.size());
    const IntArrayRef columns = b.sizes().slice(dims_other.size());
    const int64_t inner = detail::checked_numel(a.sizes().slice(free_a.size()));
    return mm(a.reshape({detail::checked_numel(rows), inner}),
              b.reshape({inner, detail::checked_numel(columns)}))
        .view(joined(rows, columns));
  });
}

}  // namespace tenon
