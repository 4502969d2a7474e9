// Finding and counting values.

#include <cmath>

#include "ops.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

constinit op::Binary isin_op;
constinit op::UnaryWith<const OptionalTensor&, int64_t> bincount_op;
constinit Op<op::TensorTriple(const Tensor&)> unique_rows_op;

TensorSpec searchsorted_shape(const Tensor& sequence, const Tensor& values, bool /*right*/) {
  check_same_dtype("sorted_sequence", sequence, "self", values);
  TENON_CHECK(sequence.dtype() != kBool, "this operator is not defined for bools");
  TENON_CHECK(sequence.dim() == 1 || (sequence.dim() > 1 && sequence.dim() == values.dim() &&
                                      sequence.sizes().slice(0, sequence.dim() - 1) ==
                                          values.sizes().slice(0, values.dim() - 1)),
              "the sorted sequence must be a vector, or match the shape of the values in all but the last "
              "dimension, got shapes {} and {}",
              sequence.sizes(), values.sizes());
  return {.sizes = values.sizes(), .dtype = kInt64};
}

// A binary search of all the values at once. It halves as the kernel does, so that they agree around NaN.
Tensor searchsorted_reference(const Tensor& sequence, const Tensor& values, bool right) {
  const Tensor wanted = sequence.dim() == 1 ? values.flatten() : values;
  Tensor low = wanted.new_zeros(wanted.sizes(), kInt64);
  Tensor high = low + sequence.size(-1);
  for (int64_t left = sequence.size(-1); left > 0; left /= 2) {
    const Tensor middle = (low + high).floor_divide(2);
    const Tensor probe = sequence.gather(-1, middle.clamp_max(sequence.size(-1) - 1));
    const Tensor goes_before = (right ? probe > wanted : probe >= wanted) | (low == high);
    low = where(goes_before, low, middle + 1);
    high = where(goes_before, middle, high);
  }
  return low.view(values.sizes());
}

TensorSpec isin_shape(const Tensor& elements, const Tensor& test_elements) {
  TENON_CHECK(elements.dtype() != kBool && test_elements.dtype() != kBool,
              "this operator is not defined for bools");
  return {.sizes = elements.sizes(), .dtype = kBool};
}

Tensor isin_reference(const Tensor& elements, const Tensor& test_elements) {
  const Dtype dtype = promote_types(elements.dtype(), test_elements.dtype());
  if (test_elements.numel() == 0) return elements.new_zeros(elements.sizes(), kBool);
  const Tensor wanted = elements.to(dtype);
  const Tensor sorted = std::get<0>(test_elements.to(dtype).flatten().sort());
  // NaN would mislead the search, though it equals nothing.
  const Tensor places = op::searchsorted(sorted.nan_to_num(HUGE_VAL, HUGE_VAL, -HUGE_VAL), wanted, false);
  return sorted.index_select(0, places.flatten().clamp_max_(sorted.numel() - 1)).view(wanted.sizes()) ==
         wanted;
}

Dtype count_dtype(const OptionalTensor& weights) {
  if (!weights.defined()) return kInt64;
  return weights.dtype() == kFloat32 ? kFloat32 : kFloat64;
}

TensorSpec bincount_shape(const Tensor& self, const OptionalTensor& weights, int64_t minlength) {
  TENON_CHECK(self.dim() == 1 && !self.is_floating_point() && self.dtype() != kBool,
              "needs a vector of integers, got {} of shape {}", self.dtype(), self.sizes());
  check_sizes("weights", weights, self.sizes());
  TENON_CHECK(minlength >= 0, "minlength must not be negative, got {}", minlength);
  return {.sizes = {0}, .dtype = count_dtype(weights)};
}

Tensor bincount_reference(const Tensor& self, const OptionalTensor& weights, int64_t minlength) {
  if (self.numel() == 0) return self.new_zeros({minlength}, kInt64);
  TENON_CHECK(self.min().item<int64_t>() >= 0, "the values must not be negative, got {}", self.min().item());
  const Tensor counts =
      self.new_zeros({std::max(minlength, self.max().item<int64_t>() + 1)}, count_dtype(weights));
  return counts.scatter_add_(0, self.to(kInt64),
                             weights.defined() ? weights.to(counts) : counts.new_ones({}).expand_as(self));
}

std::array<TensorSpec, 3> unique_rows_shape(const Tensor& rows) {
  TENON_CHECK(rows.dim() == 2, "needs a matrix, got shape {}", rows.sizes());
  const TensorSpec indices{.sizes = {0}, .dtype = kInt64};
  return {indices, indices, indices};
}

// Of a matrix: where each distinct row first occurs, in sorted order; which of those each row is; their
// counts.
op::TensorTriple unique_rows_reference(const Tensor& rows) {
  const int64_t count = rows.size(0);
  Tensor order = arange(count, rows.device());
  if (count == 0) return {order, order.clone(), order.clone()};
  // Stable sorts from the last column to the first give the dictionary's order.
  for (int64_t column = rows.size(1); column-- > 0;) {
    const Tensor keys = rows.select(1, column);
    order = column + 1 == rows.size(1) ? keys.argsort()
                                       : order.index_select(0, keys.index_select(0, order).argsort());
  }
  const Tensor sorted = rows.index_select(0, order);
  const Tensor is_new =
      constant_pad_nd((sorted.slice(0, 1) != sorted.slice(0, 0, -1)).any(1).to(kBool), {1, 0}, true);
  const Tensor starts = is_new.nonzero().flatten();
  return {order.index_select(0, starts), order.scatter(0, order, is_new.cumsum(0) - 1),
          constant_pad_nd(starts, {-1, 1}, count) - starts};
}

}  // namespace

void declare_search() {
  declare_not_differentiable(op::searchsorted, "tenon::searchsorted", {"sorted_sequence", "self", "right"},
                             searchsorted_shape, searchsorted_reference);
  declare_not_differentiable(isin_op, "tenon::isin", {"elements", "test_elements"}, isin_shape,
                             isin_reference);
  declare_not_differentiable(bincount_op, "tenon::bincount", {"self", "weights", "minlength"}, bincount_shape,
                             bincount_reference, {.data_dependent_shape = true});
  declare_not_differentiable(unique_rows_op, "tenon::unique_rows", {"rows"}, unique_rows_shape,
                             unique_rows_reference, {.data_dependent_shape = true});
}

Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& self, bool out_int32, bool right,
                    std::optional<std::string_view> side, const OptionalTensor& sorter) {
  return named("searchsorted", [&] {
    const NoGradGuard no_grad;
    TENON_CHECK(!side || side == "right" || (side == "left" && !right),
                R"(the side must be "right", or "left" if `right` is false, got "{}")", *side);
    check_sizes("sorter", sorter, sorted_sequence.sizes());
    TENON_CHECK(!sorter.defined() || sorter.dtype() == kInt64, "the sorter must be int64, got {}",
                sorter.dtype());
    const Tensor sequence = sorter.defined() ? sorted_sequence.gather(-1, sorter) : sorted_sequence;
    const Dtype dtype = result_type(sequence, self);
    const Tensor values = self.impl().is_wrapped_number ? self.to(sequence.device(), dtype) : self.to(dtype);
    return op::searchsorted(sequence.to(dtype), values, right || side == "right")
        .to(out_int32 ? kInt32 : kInt64);
  });
}

Tensor searchsorted(const Tensor& sorted_sequence, const Scalar& self, bool out_int32, bool right,
                    std::optional<std::string_view> side, const OptionalTensor& sorter) {
  return searchsorted(sorted_sequence, wrap_number(self), out_int32, right, side, sorter);
}

Tensor isin(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/, bool invert) {
  const Tensor found = isin_op(elements, test_elements);
  return invert ? found.logical_not() : found;
}

Tensor isin(const Tensor& elements, const Scalar& test_element, bool /*assume_unique*/, bool invert) {
  TENON_CHECK(elements.dtype() != kBool && !test_element.isBoolean(),
              "isin: this operator is not defined for bools");
  return invert ? elements != test_element : elements == test_element;
}

Tensor isin(const Scalar& element, const Tensor& test_elements, bool assume_unique, bool invert) {
  // As in PyTorch, the number takes the dtype of fewer than ten elements, and promotes that of more.
  if (test_elements.numel() < 10) {
    const Tensor found = isin(test_elements, element, assume_unique).any();
    return invert ? found.logical_not() : found;
  }
  return isin(scalar_tensor(element, test_elements.options().dtype(element.type())), test_elements,
              assume_unique, invert);
}

Tensor Tensor::bincount() const { return bincount({}); }
Tensor Tensor::bincount(const OptionalTensor& weights, int64_t minlength) const {
  if (!weights.defined() || !weights.requires_grad()) return bincount_op(*this, weights, minlength);
  // An operator whose shape depends on the data records no gradient, but the pieces of this one do.
  return named("bincount", [&] {
    bincount_shape(*this, weights, minlength);
    return bincount_reference(*this, weights, minlength);
  });
}

Tensor unique(const Tensor& input) { return std::get<0>(unique(input, {})); }

std::tuple<Tensor, Tensor, Tensor> unique(const Tensor& input, const UniqueOptions& options) {
  return named("unique", [&] {
    const Tensor slices = options.dim ? input : input.flatten();
    const int64_t dim = options.dim.value_or(0);
    TENON_CHECK(slices.size(dim) == 0 || slices.numel() > 0,
                "cannot compare the slices of shape {} along dimension {}, because the slices are empty",
                input.sizes(), dim);
    const auto [firsts, inverse, counts] = unique_rows_op(slices.movedim(dim, 0).unsqueeze(-1).flatten(1));
    const Tensor places = options.dim ? inverse : inverse.view(input.sizes());
    return std::tuple(slices.index_select(dim, firsts), options.return_inverse ? places : Tensor(),
                      options.return_counts ? counts : Tensor());
  });
}

}  // namespace tenon
