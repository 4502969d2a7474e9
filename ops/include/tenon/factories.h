// Functions that create tensors. Unless the options say otherwise, a new tensor is float32 and on the CPU.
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

/// Creates a tensor from a copy of `data`. By default, floating-point numbers give float32
/// and `int` gives int64.
Tensor tensor(const detail::TensorData& data, const TensorOptions& options = {});
/// Creates a 0-dimensional tensor.
Tensor scalar_tensor(const Scalar& value, const TensorOptions& options = {});

/// Creates a tensor that uses the caller's memory without copying it. The memory must outlive the tensor and
/// its views. `deleter` is called when the last of them is destroyed.
Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, std::function<void(void*)> deleter,
                 const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, std::function<void(void*)> deleter,
                 const TensorOptions& options = {});

/// Create a tensor whose elements are uninitialised.
Tensor empty(IntArrayRef size, const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});
Tensor empty_strided(IntArrayRef size, IntArrayRef stride, const TensorOptions& options = {});
/// Create a tensor of zeros or ones. It is contiguous, unless the options give another memory format.
Tensor zeros(IntArrayRef size, const TensorOptions& options = {});
Tensor ones(IntArrayRef size, const TensorOptions& options = {});
/// Creates a tensor filled with `value`. The dtype defaults to bool, int64 or float32, according
/// to the type of `value`.
Tensor full(IntArrayRef size, const Scalar& value, const TensorOptions& options = {});

/// Create a tensor with the shape of `self`, and by default also with its dtype, device and memory order.
Tensor empty_like(const Tensor& self, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = {});
Tensor zeros_like(const Tensor& self, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = {});
Tensor ones_like(const Tensor& self, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = {});
Tensor full_like(const Tensor& self, const Scalar& value, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = {});

/// Returns the vector start, start + step, ... up to but excluding `end`. The dtype defaults to int64 if all
/// three arguments are integers.
Tensor arange(const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, const TensorOptions& options = {});
/// Returns a vector of `steps` evenly spaced values from `start` to `end`, both included.
Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps, const TensorOptions& options = {});
/// These overloads take `start` or `end` as a 0-dimensional tensor.
Tensor linspace(const Tensor& start, const Tensor& end, int64_t steps, const TensorOptions& options = {});
Tensor linspace(const Tensor& start, const Scalar& end, int64_t steps, const TensorOptions& options = {});
Tensor linspace(const Scalar& start, const Tensor& end, int64_t steps, const TensorOptions& options = {});
/// Returns `base` raised to each value of `linspace(start, end, steps)`.
Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps, double base = 10,
                const TensorOptions& options = {});

/// Returns an [n,n] or [n,m] matrix with ones on the main diagonal and zeros elsewhere.
Tensor eye(int64_t n, const TensorOptions& options = {});
Tensor eye(int64_t n, int64_t m, const TensorOptions& options = {});

}  // namespace tenon
