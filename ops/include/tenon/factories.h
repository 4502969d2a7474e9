// Making tensors. Unless the options say otherwise they are float32 and on the CPU.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

namespace detail {

/// What tensor() takes: a number, a vector or array of numbers, or nested braces of either.
class TensorData {
 public:
  TensorData() : sizes_{0} {}
  template <class T>
    requires std::is_convertible_v<T, Scalar>
  TensorData(T number) : values_{Scalar(number)}, dtype_(default_dtype<T>()) {}
  template <class Range>
    requires std::is_convertible_v<typename Range::value_type, Scalar>
  TensorData(const Range& numbers)
      : sizes_{static_cast<int64_t>(numbers.size())}, dtype_(default_dtype<typename Range::value_type>()) {
    values_.reserve(numbers.size());
    for (const typename Range::value_type number : numbers) values_.emplace_back(number);
  }
  TensorData(std::initializer_list<TensorData> rows);

  Tensor to_tensor(const TensorOptions& options) const;

 private:
  template <class T>
  static constexpr Dtype default_dtype() {
    if constexpr (std::is_floating_point_v<T>) {
      return kFloat32;
    } else if constexpr (requires { DtypeOf<T>::value; } && !std::is_same_v<T, int32_t>) {
      return dtype_of<T>;
    } else {
      return kInt64;
    }
  }

  DimVector sizes_;
  std::vector<Scalar> values_;
  Dtype dtype_ = kFloat32;
};

}  // namespace detail

/// A copy of `data`. Floating-point numbers give float32, and `int` gives int64.
Tensor tensor(const detail::TensorData& data, const TensorOptions& options = {});
/// A tensor without dimensions.
Tensor scalar_tensor(const Scalar& value, const TensorOptions& options = {});

/// A tensor over the caller's memory, which must outlive it. `deleter` runs when the last view is gone.
Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, std::function<void(void*)> deleter,
                 const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, std::function<void(void*)> deleter,
                 const TensorOptions& options = {});

/// Uninitialised.
Tensor empty(IntArrayRef size, const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});
Tensor empty_strided(IntArrayRef size, IntArrayRef stride, const TensorOptions& options = {});
/// Contiguous, unless the options name another memory format.
Tensor zeros(IntArrayRef size, const TensorOptions& options = {});
Tensor ones(IntArrayRef size, const TensorOptions& options = {});
/// The dtype defaults to that of `value`'s kind: bool, int64 or float32.
Tensor full(IntArrayRef size, const Scalar& value, const TensorOptions& options = {});

/// With the shape of `self`, and by default its dtype, device and memory order.
Tensor empty_like(const Tensor& self, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = {});
Tensor zeros_like(const Tensor& self, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = {});
Tensor ones_like(const Tensor& self, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = {});
Tensor full_like(const Tensor& self, const Scalar& value, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = {});

/// start, start + step, ... up to but without `end`; int64 if all three are integers.
Tensor arange(const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, const TensorOptions& options = {});
/// `steps` evenly spaced values from `start` to `end`, both included.
Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps, const TensorOptions& options = {});
/// The same between tensors without dimensions.
Tensor linspace(const Tensor& start, const Tensor& end, int64_t steps, const TensorOptions& options = {});
Tensor linspace(const Tensor& start, const Scalar& end, int64_t steps, const TensorOptions& options = {});
Tensor linspace(const Scalar& start, const Tensor& end, int64_t steps, const TensorOptions& options = {});
/// `base` to the power of each value of that `linspace`.
Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps, double base = 10,
                const TensorOptions& options = {});

/// [n,n] or [n,m], with ones on the main diagonal and zeros elsewhere.
Tensor eye(int64_t n, const TensorOptions& options = {});
Tensor eye(int64_t n, int64_t m, const TensorOptions& options = {});

}  // namespace tenon
