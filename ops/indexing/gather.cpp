// Reading and adding at the positions that an index tensor names. The kernels check each index.

#include "few_elements.h"
#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

constinit Op<Tensor(const Tensor&, int64_t, const Tensor&, const Tensor&, const Scalar&)> index_add_op;
constinit op::BinaryWith<int64_t> take_along_dim_op;
constinit op::UnaryWith<int64_t> one_hot_op;

void check_index_dtype(const Tensor& index) {
  TENON_CHECK(index.dtype() == kInt64 || index.dtype() == kInt32, "the index must be int64 or int32, got {}",
              index.dtype());
}

// `index` must lie within `tensor`, except along `free_dim`.
void check_index_within(const Tensor& index, const char* name, const Tensor& tensor, int64_t free_dim) {
  if (index.numel() == 0) return;
  check_index_dtype(index);
  const IntArrayRef sizes = sizes_or_one(index);
  const IntArrayRef limits = sizes_or_one(tensor);
  bool fits = sizes.size() == limits.size();
  for (int64_t d = 0; fits && d < std::ssize(sizes); ++d) fits = d == free_dim || sizes[d] <= limits[d];
  TENON_CHECK(fits,
              "an index of shape {} must have the rank of '{}', of shape {}, and its sizes must be within "
              "that shape, except in the indexed dimension of 'self'",
              index.sizes(), name, tensor.sizes());
}

// The dispatcher would copy all of a target whose memory a source shares. Two dense ones are left for it to
// refuse.
Tensor apart_from(const Tensor& target, const Tensor& source) {
  const bool copies = target.defined() && source.defined() && detail::ranges_intersect(target, source) &&
                      !(detail::is_dense(target) && detail::is_dense(source));
  return copies ? source.clone() : source;
}

Tensor source_gradient(const Tensor& grad, int64_t dim, const Tensor& index, IntArrayRef sizes) {
  Tensor gathered = grad.gather(dim, index);
  if (gathered.sizes() == sizes) return gathered;
  // Elements of src beyond the index's shape were never read.
  Tensor gradient = grad.new_zeros(sizes);
  Tensor read = gradient;
  for (int64_t d = 0; d < std::min(read.dim(), gathered.dim()); ++d)
    read = read.slice(d, 0, gathered.size(d));
  if (gathered.numel() > 0) read.copy_(read.dim() == 0 ? gathered.reshape({}) : gathered);
  return gradient;
}

template <bool kOverwrites>
Backward scatter_gradient(Recorder& recorder, const Tensor& /*self*/, int64_t dim, const Tensor& index,
                          const Tensor& /*src*/) {
  return [dim, index = kOverwrites ? recorder.save(index) : recorder.save_for(2, index)](BackwardPass& pass) {
    if (pass.needs(2)) pass.set(2, source_gradient(pass.grad(), dim, pass[index], pass.input_sizes(2)));
    if (!pass.needs(0)) return;
    if (!kOverwrites) return pass.set(0, pass.grad());
    pass.set(0, pass.owns_grad() ? pass.grad().scatter_(dim, pass[index], 0)
                                 : pass.grad().scatter(dim, pass[index], 0));
  };
}

TensorSpec index_select_shape(const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self.dim());
  check_index_dtype(index);
  TENON_CHECK(index.dim() <= 1, "the index must be a vector, got shape {}", index.sizes());
  TENON_CHECK(self.dim() > 0 || index.numel() == 1,
              "a tensor with 0 dimensions takes exactly one index, got {} indices", index.numel());
  TensorSpec spec{.sizes = self.sizes(), .dtype = self.dtype()};
  if (self.dim() > 0) spec.sizes[dim] = index.numel();
  return spec;
}

// The index of index_select in the form that gather takes.
Tensor index_along(const Tensor& index, int64_t dim, IntArrayRef sizes) {
  return along_dim(index, dim, std::ssize(sizes)).expand(sizes);
}

// The index and the source of index_add in the form that scatter_add takes.
std::pair<Tensor, Tensor> as_scatter(const Tensor& self, int64_t dim, const Tensor& index,
                                     const Tensor& source, const Scalar& alpha) {
  check_same_dtype("self", self, "source", source);
  check_sizes("source", source, index_select_shape(self, dim, index).sizes);
  return {index_along(index, dim, source.sizes()),
          alpha.toDouble() == 1 ? source : source * number_in(source.dtype(), alpha)};
}

Tensor take_along_dim_reference(const Tensor& self, const Tensor& indices, int64_t dim) {
  TENON_CHECK(indices.dtype() == kInt64, "the indices must be int64, got {}", indices.dtype());
  TENON_CHECK(self.dim() == indices.dim() && self.dim() > 0,
              "needs two tensors with the same number of dimensions, at least one, got shapes {} and {}",
              self.sizes(), indices.sizes());
  dim = wrap_dim(dim, self.dim());
  const DimVector others =
      broadcast_shapes(with_size(self.sizes(), dim, 1), with_size(indices.sizes(), dim, 1));
  const DimVector sizes = with_size(others, dim, -1);
  return self.expand(sizes).gather(dim, from_start(indices, self.size(dim)).expand(sizes));
}

TensorSpec one_hot_shape(const Tensor& self, int64_t num_classes) {
  TENON_CHECK(self.dtype() == kInt64, "the class indices must be int64, got {}", self.dtype());
  TENON_CHECK(num_classes > 0, "num_classes must be at least 1, got {}", num_classes);
  return {.sizes = joined(self.sizes(), num_classes), .dtype = kInt64};
}

Tensor one_hot_reference(const Tensor& self, int64_t num_classes) {
  return self.new_zeros(one_hot_shape(self, num_classes).sizes).scatter_(-1, self.unsqueeze(-1), 1);
}

}  // namespace

TensorSpec scatter_shape(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  check_same_dtype("self", self, "src", src);
  check_index_within(index, "self", self, wrap_dim(dim, self.dim()));
  check_index_within(index, "src", src, -1);
  return {.sizes = self.sizes(), .dtype = self.dtype()};
}

void declare_gather() {
  op::gather.declare({
      .name = "tenon::gather",
      .arguments = {"self", "dim", "index"},
      .shape =
          [](const Tensor& self, int64_t dim, const Tensor& index) {
            check_index_within(index, "self", self, wrap_dim(dim, self.dim()));
            return TensorSpec{.sizes = index.sizes(), .dtype = self.dtype()};
          },
      .gradient =
          [](Recorder& recorder, const Tensor& /*self*/, int64_t dim, const Tensor& index) {
            return [dim, index = recorder.save(index)](BackwardPass& pass) {
              pass.running_sum(0).scatter_add_(dim, pass[index], pass.grad());
            };
          },
  });

  op::scatter.declare({
      .name = "tenon::scatter",
      .arguments = {"self", "dim", "index", "src"},
      .traits = {.updates = true},
      .shape = scatter_shape,
      .gradient = scatter_gradient<true>,
  });
  op::scatter_add.declare({
      .name = "tenon::scatter_add",
      .arguments = {"self", "dim", "index", "src"},
      .traits = {.updates = true, .autocast = AutocastClass::Widest},
      .shape = scatter_shape,
      .gradient = scatter_gradient<false>,
  });

  op::index_select.declare({
      .name = "tenon::index_select",
      .arguments = {"self", "dim", "index"},
      .shape = index_select_shape,
      .reference =
          [](const Tensor& self, int64_t dim, const Tensor& index) {
            return self.gather(dim, index_along(index, dim, index_select_shape(self, dim, index).sizes));
          },
      .gradient =
          [](Recorder& recorder, const Tensor& /*self*/, int64_t dim, const Tensor& index) {
            return [dim, index = recorder.save(index)](BackwardPass& pass) {
              pass.running_sum(0).index_add_(dim, pass[index], pass.grad());
            };
          },
  });

  declare_composed(
      index_add_op, "tenon::index_add", {"self", "dim", "index", "source", "alpha"},
      [](const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha) {
        const auto [positions, addends] = as_scatter(self, dim, index, source, alpha);
        return self.scatter_add(dim, positions, addends);
      });
  declare_composed(take_along_dim_op, "tenon::take_along_dim", {"self", "indices", "dim"},
                   take_along_dim_reference);
  declare_not_differentiable(one_hot_op, "tenon::one_hot", {"self", "num_classes"}, one_hot_shape,
                             one_hot_reference);
}

Tensor Tensor::gather(int64_t dim, const Tensor& index, bool sparse_grad) const {
  TENON_CHECK(!sparse_grad, "gather: Tenon has no sparse gradients; set sparse_grad to false");
  return op::gather(*this, dim, index);
}

Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Tensor& src) const {
  return op::scatter(*this, dim, index, src);
}

Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Scalar& value) const {
  return scatter(dim, index, new_full({}, value).expand_as(index));
}

Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Tensor& src) const {
  return in_place(op::scatter, *this, dim, index, apart_from(*this, src));
}

Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Scalar& value) const {
  return scatter_(dim, index, new_full({}, value).expand_as(index));
}

Tensor Tensor::scatter_add(int64_t dim, const Tensor& index, const Tensor& src) const {
  return op::scatter_add(*this, dim, index, src);
}

Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& src) const {
  return in_place(op::scatter_add, *this, dim, index, apart_from(*this, src));
}

Tensor Tensor::index_select(int64_t dim, const Tensor& index) const {
  return op::index_select(*this, dim, index);
}

Tensor Tensor::index_add(int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha) const {
  return index_add_op(*this, dim, index, source, alpha);
}

Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                           const Scalar& alpha) const {
  return named("index_add_", [&]() -> Tensor& {
    const auto [positions, addends] = as_scatter(*this, dim, index, source, alpha);
    return scatter_add_(dim, positions, addends);
  });
}

Tensor Tensor::take_along_dim(const Tensor& indices, std::optional<int64_t> dim) const {
  if (dim) return take_along_dim_op(*this, indices, *dim);
  return named("take_along_dim", [&] {
    if (indices.numel() > 0) check_index_dtype(indices);
    return gather_flat(*this, indices.flatten().to(kInt64));
  });
}

Tensor one_hot(const Tensor& self, int64_t num_classes) {
  if (num_classes == -1) num_classes = named("one_hot", [&] { return self.max().item<int64_t>() + 1; });
  return one_hot_op(self, num_classes);
}

}  // namespace tenon
