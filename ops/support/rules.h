// Pieces that many shape rules, references and gradients share.
#pragma once

#include "core/src/tensor/layout.h"
#include "core/src/tensor/promotion.h"
#include "core/src/tensor/visit_dtype.h"
#include "handles.h"

namespace tenon {

using detail::wrap_dim;
using detail::wrap_number;

/// The operands' broadcast shape, in their memory order.
TensorSpec pointwise_spec(ArrayRef<const Tensor*> operands, Dtype dtype);

TensorSpec spec_in_format(IntArrayRef sizes, Dtype dtype, MemoryFormat format);

/// The dtype of an operator that turns integers into real numbers.
inline Dtype real_dtype(Dtype dtype) { return is_floating_point(dtype) ? dtype : kFloat32; }

/// 16-bit floats as float32, in which references accumulate; any other tensor as it is.
Tensor widen(const Tensor& tensor);

/// `number` as an integer or bool tensor of `dtype` would hold it; for a floating-point dtype, unrounded.
/// Throws if it is out of range.
Scalar number_in(Dtype dtype, const Scalar& number);

// Each passes an undefined tensor, which stands for an absent one.
void check_floating(const char* name, const Tensor& tensor);
void check_same_dtype(const char* name, const Tensor& tensor, const char* other_name, const Tensor& other);
void check_sizes(const char* name, const Tensor& tensor, IntArrayRef expected);

/// For each dimension, whether `dims` lists it; an empty list means all. Throws on a repeat.
detail::SmallVector<bool, 8> dim_mask(IntArrayRef dims, int64_t rank);

/// `sizes` with each listed dimension dropped or, with `keepdim`, set to 1.
DimVector reduced_sizes(IntArrayRef sizes, IntArrayRef dims, bool keepdim);

/// Runs a function that is no operator itself, and opens its errors with `name` as the dispatcher would.
template <class Body>
decltype(auto) named(const char* name, const Body& body) {
  try {
    return body();
  } catch (...) {
    detail::rethrow_in(name);
  }
}

/// Declares an operator that is differentiated through its reference, such as a fused backward.
template <class Handle>
void declare_through_reference(Handle& handle, const std::string& name,
                               const std::vector<std::string>& arguments,
                               decltype(Handle::Declaration::shape) shape,
                               decltype(Handle::Declaration::reference) reference,
                               const OpTraits& traits = {}) {
  handle.declare({.name = name,
                  .arguments = arguments,
                  .traits = traits,
                  .shape = shape,
                  .reference = reference,
                  .gradient = kThroughReference});
}

/// Declares an operator whose outputs never require a gradient. A primitive's reference is null.
template <class Handle>
void declare_not_differentiable(Handle& handle, const std::string& name,
                                const std::vector<std::string>& arguments,
                                decltype(Handle::Declaration::shape) shape,
                                decltype(Handle::Declaration::reference) reference,
                                const OpTraits& traits = {}) {
  handle.declare({.name = name,
                  .arguments = arguments,
                  .traits = traits,
                  .shape = shape,
                  .reference = reference,
                  .gradient = kNotDifferentiable});
}

/// Declares an operator that is nothing but its reference, which also checks the arguments.
template <class Handle>
void declare_composed(Handle& handle, const char* name, std::initializer_list<const char*> arguments,
                      decltype(Handle::Declaration::reference) reference,
                      AutocastClass autocast = AutocastClass::Unchanged) {
  declare_through_reference(handle, name, {arguments.begin(), arguments.end()}, {}, reference,
                            {.autocast = autocast});
}

/// The body of an in-place function: the operator's result goes over `self`.
template <class Handle, class... Rest>
Tensor& in_place(const Handle& handle, const Tensor& self, const Rest&... rest) {
  handle.in_place(self, rest...);
  return const_cast<Tensor&>(self);
}

/// The same for any function of the old values. Its result must have the shape of `self`, and no higher kind.
Tensor& overwrite(const char* name, const Tensor& self, const std::function<Tensor(const Tensor&)>& function);

/// For a `self` whose new values hang on `source` only in steps: gives `source` a gradient of 0, as in
/// PyTorch.
Tensor& with_zero_slope(Tensor& self, const Tensor& source);

inline DimVector joined(IntArrayRef first, IntArrayRef second) {
  DimVector sizes = first;
  sizes.append(second);
  return sizes;
}

/// `sizes` with another size in dimension `dim`, which the caller has checked. An empty list stays empty.
inline DimVector with_size(IntArrayRef sizes, int64_t dim, int64_t size) {
  DimVector result = sizes;
  if (!sizes.empty()) result[dim < 0 ? dim + std::ssize(sizes) : dim] = size;
  return result;
}

/// The sizes in front of a tensor's matrices.
inline IntArrayRef batch_of(const Tensor& tensor) { return tensor.sizes().slice(0, tensor.dim() - 2); }

// These two treat a tensor without dimensions as one of shape [1].
inline IntArrayRef sizes_or_one(const Tensor& tensor) {
  static constexpr int64_t kOne = 1;
  return tensor.dim() == 0 ? IntArrayRef(kOne) : tensor.sizes();
}
inline DimVector strides_or_zero(const Tensor& tensor) {
  return tensor.dim() == 0 ? DimVector{0} : DimVector(tensor.strides());
}

/// `indices` with the negative ones counted from the end of `length`.
inline Tensor from_start(const Tensor& indices, int64_t length) {
  return where(indices < 0, indices + length, indices);
}

/// The elements of `values` along `dim`, in a shape that broadcasts to any of that `rank`.
Tensor along_dim(const Tensor& values, int64_t dim, int64_t rank);

/// The values that `indices`, which have size 1 along `dim`, pick from `self`, together with those indices.
inline op::TensorPair values_and_indices(const Tensor& self, int64_t dim, const Tensor& indices,
                                         bool keepdim) {
  const Tensor values = self.gather(dim, indices);
  return keepdim ? std::tuple(values, indices) : std::tuple(values.squeeze(dim), indices.squeeze(dim));
}

/// The size of a dimension; 1 for a tensor that has none.
int64_t length_of(const Tensor& tensor, int64_t dim);

/// Whether the elements can be read: false on kMeta, where checks of values are skipped.
bool has_values(const Tensor& tensor);

/// Whether `item()` gives all that there is to the tensor: one value, with no derivative and no batch.
bool is_plain_number(const Tensor& tensor);

/// Whether every element is true, or none can be read.
bool holds_everywhere(const Tensor& condition);

}  // namespace tenon
