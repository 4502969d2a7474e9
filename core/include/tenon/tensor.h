#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "tenon/accessor.h"
#include "tenon/array_ref.h"
#include "tenon/detail/pointwise_list.h"
#include "tenon/detail/tensor_impl.h"
#include "tenon/generator.h"
#include "tenon/scalar.h"
#include "tenon/tensor_options.h"

namespace tenon {

class OptionalTensor;
class Tensor;
using TensorList = ArrayRef<Tensor>;

namespace autograd {
/// Describes the recorded operator call that produced a tensor; see Tensor::grad_fn.
class Node {
 public:
  explicit Node(std::string name) : name_(std::move(name)) {}
  const std::string& name() const { return name_; }

 private:
  std::string name_;
};
}  // namespace autograd

namespace detail {
using NestedIntegers = std::initializer_list<std::initializer_list<int64_t>>;
}

namespace indexing {
class TensorIndex;
}

/// A handle to a strided view of shared memory. Copying the handle copies no elements, and `const` is
/// shallow: a const Tensor cannot be pointed elsewhere, but its elements can be written.
class Tensor {
 public:
  /// An undefined tensor.
  Tensor() = default;
  explicit Tensor(detail::Ref<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  /// Assigning to a variable points it at another tensor.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  /// Assigning to a temporary, as in `t[i] = v`, writes the elements.
  Tensor& operator=(const Tensor& values) &&;
  Tensor& operator=(const Scalar& value) &&;

  /// False for a default-constructed or reset handle. Asking an undefined tensor for its shape,
  /// dtype or device throws.
  bool defined() const { return static_cast<bool>(impl_); }
  /// Makes this handle undefined.
  void reset() { impl_ = {}; }
  /// Whether both handles point at the same tensor.
  bool is_same(const Tensor& other) const { return impl_.get() == other.impl_.get(); }
  /// Whether both tensors are views of the same memory.
  bool is_alias_of(const Tensor& other) const { return impl().storage.get() == other.impl().storage.get(); }

  /// Return the sizes, the strides and the offset. The lists refer to the tensor's own data, strides and
  /// offset count elements, and `dim` may be negative.
  IntArrayRef sizes() const { return impl().layout.sizes; }
  IntArrayRef strides() const { return impl().layout.strides; }
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t storage_offset() const { return impl().layout.offset; }
  int64_t dim() const { return static_cast<int64_t>(impl().layout.sizes.size()); }
  int64_t ndimension() const { return dim(); }
  /// Returns the number of elements, which is 0 for an undefined tensor.
  int64_t numel() const { return impl_ ? impl_->numel : 0; }
  /// Whether the elements are stored without gaps, in row-major order or in the order of `format`.
  bool is_contiguous() const { return impl().is_contiguous; }
  bool is_contiguous(MemoryFormat format) const;
  /// Returns ChannelsLast if the strides are in channels-last order, and otherwise Contiguous.
  MemoryFormat suggest_memory_format() const;

  /// Return the type and the size of the elements. `nbytes` counts this view's elements,
  /// not its whole storage.
  Dtype dtype() const { return impl().dtype; }
  Dtype scalar_type() const { return dtype(); }
  int64_t element_size() const { return tenon::element_size(dtype()); }
  int64_t itemsize() const { return element_size(); }
  int64_t nbytes() const { return numel() * element_size(); }
  bool is_floating_point() const { return tenon::is_floating_point(dtype()); }
  /// Returns the device. It has an index if and only if devices of its type are numbered, as GPUs are.
  Device device() const { return impl().storage->device(); }
  bool is_cpu() const { return device().is_cpu(); }
  bool is_cuda() const { return device().is_cuda(); }
  bool is_meta() const { return device().is_meta(); }
  /// This tensor's dtype and device.
  TensorOptions options() const { return TensorOptions(dtype()).device(device()); }

  /// Returns the value of a one-element tensor, which may be on any device.
  Scalar item() const;
  template <class T>
  T item() const {
    static_assert(std::is_convertible_v<T, Scalar>,
                  "item<T>() takes a number type, such as float or int64_t");
    if constexpr (std::is_convertible_v<T, Scalar>) return item().to<T>();
  }

  /// Returns the address of the first element. Autograd cannot detect a write through this pointer.
  void* data_ptr() const;
  /// Returns the address of the first element as a T*. Throws unless the elements are of type T.
  template <class T>
  T* data_ptr() const {
    return static_cast<T*>(checked_data_ptr(dtype_of<T>));
  }
  template <class T>
  const T* const_data_ptr() const {
    return data_ptr<T>();
  }
  template <class T>
  T* mutable_data_ptr() const {
    return data_ptr<T>();
  }
  /// Returns an accessor for `a[i][j]` indexing. Throws unless this is a CPU tensor of T with N dimensions.
  template <class T, size_t N>
  TensorAccessor<T, N> accessor() const& {
    check_accessor(dtype_of<T>, N);
    return {data_ptr<T>(), sizes().data(), strides().data()};
  }
  template <class T, size_t N>
  TensorAccessor<T, N> accessor() && = delete;

#include "tenon/detail/methods_autograd.inc"
#include "tenon/detail/methods_copy.inc"
#include "tenon/detail/methods_order.inc"
#include "tenon/detail/methods_pointwise.inc"
#include "tenon/detail/methods_products.inc"
#include "tenon/detail/methods_reduce.inc"
#include "tenon/detail/methods_shorthands.inc"
#include "tenon/detail/methods_views.inc"

  /// For Tenon's own use.
  detail::TensorImpl& impl() const {
    if (!impl_) [[unlikely]] {
      fail_undefined();
    }
    return *impl_;
  }

 private:
  [[noreturn]] static void fail_undefined();
  void* checked_data_ptr(Dtype expected) const;
  void check_accessor(Dtype expected, int64_t rank) const;
  // In-place methods are const, like the handle, and return the handle for chaining.
  Tensor& self() const { return const_cast<Tensor&>(*this); }

  detail::Ref<detail::TensorImpl> impl_;
};

/// A tensor argument that may be absent. `{}`, `std::nullopt` and an undefined Tensor all mean absent.
class OptionalTensor : public Tensor {
 public:
  OptionalTensor() = default;
  OptionalTensor(std::nullopt_t /*absent*/) {}
  OptionalTensor(Tensor tensor) : Tensor(std::move(tensor)) {}
  template <std::derived_from<Tensor> T>
  OptionalTensor(const std::optional<T>& tensor) : Tensor(tensor ? Tensor(*tensor) : Tensor()) {}
};

/// Returns the dtype of a pointwise operator's result. Tensors with dimensions have priority over
/// 0-dimensional tensors, which have priority over C++ numbers. An operand of lower priority affects the
/// result only if its dtype category (bool < integer < floating point) is higher.
Dtype result_type(const Tensor& a, const Tensor& b);
Dtype result_type(const Tensor& a, const Scalar& b);

/// The shape to which both shapes broadcast. Throws if there is none.
DimVector broadcast_shapes(IntArrayRef a, IntArrayRef b);

/// Formats the elements in nested brackets, followed by the shape, dtype and device. A tensor with over
/// 1,000 elements is abbreviated. Floating-point values get four decimals, unless the stream's
/// precision has been changed.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace tenon
