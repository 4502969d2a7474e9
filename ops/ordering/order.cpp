// Sorting. The operators give indices; gather turns those into values with a gradient.

#include "ops.h"
#include "ops/support/transform_rules.h"

namespace tenon {
namespace {

TensorSpec sorted_indices_shape(const Tensor& self, int64_t k, int64_t dim, bool /*descending*/) {
  TENON_CHECK(k >= 0 && k <= length_of(self, dim), "k = {} is out of range for dimension {} of shape {}", k,
              dim, self.sizes());
  return {.sizes = with_size(self.sizes(), dim, k), .dtype = kInt64};
}

std::tuple<Tensor, Tensor> first_in_order(const char* name, const Tensor& self, std::optional<int64_t> k,
                                          int64_t dim, bool descending) {
  return named(name, [&] {
    const Tensor indices = op::sorted_indices(self, k.value_or(length_of(self, dim)), dim, descending);
    return std::tuple(self.gather(dim, indices), indices);
  });
}

TensorSpec nonzero_shape(const Tensor& self) { return {.sizes = {0, self.dim()}, .dtype = kInt64}; }

Tensor nonzero_reference(const Tensor& self) {
  const Tensor flags = self.to(kBool).reshape({-1});
  const Tensor positions = op::sorted_indices(flags, flags.sum().item<int64_t>(), 0, true);
  Tensor indices = positions.new_empty({positions.numel(), self.dim()});
  for (int64_t d = 0; d < self.dim(); ++d) {
    const Tensor along = along_dim(arange(self.size(d), self.device()), d, self.dim());
    indices.select(1, d).copy_(along.expand_as(self).reshape({-1}).index_select(0, positions));
  }
  return indices;
}

}  // namespace

void declare_order() {
  declare_not_differentiable(op::sorted_indices, "tenon::sorted_indices", {"self", "k", "dim", "descending"},
                             sorted_indices_shape, nullptr);
  declare_not_differentiable(op::nonzero, "tenon::nonzero", {"self"}, nonzero_shape, nonzero_reference,
                             {.data_dependent_shape = true});
  op::sorted_indices.add_batch_rule(
      [](const Batch& batch, const Tensor& self, int64_t k, int64_t dim, bool descending) {
        return op::sorted_indices(stacked_vectors(batch, self), k, behind_batch(dim), descending);
      });
}

std::tuple<Tensor, Tensor> Tensor::sort(int64_t dim, bool descending) const {
  return first_in_order("sort", *this, {}, dim, descending);
}

std::tuple<Tensor, Tensor> Tensor::sort(std::optional<bool> /*stable*/, int64_t dim, bool descending) const {
  return sort(dim, descending);
}

Tensor Tensor::argsort(int64_t dim, bool descending) const {
  return named("argsort", [&] { return op::sorted_indices(*this, length_of(*this, dim), dim, descending); });
}

std::tuple<Tensor, Tensor> Tensor::topk(int64_t k, int64_t dim, bool largest, bool /*sorted*/) const {
  TENON_CHECK(dtype() != kBool, "topk: this operator is not defined for bools");
  return first_in_order("topk", *this, k, dim, largest);
}

Tensor Tensor::nonzero() const { return op::nonzero(*this); }

}  // namespace tenon
