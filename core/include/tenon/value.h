#pragma once

#include <any>
#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// A value of any type: an argument of an operator called by name, or an entry of a Function's saved_data.
/// `{}` and `std::nullopt` mean absent.
class Value {
 public:
  Value() = default;
  Value(std::nullopt_t /*absent*/) {}
  /// Numbers are held as a Scalar, text as a std::string, and lists as a std::vector of their own.
  /// Anything else, such as a dtype or an options struct, is held as it is.
  template <class T>
    requires(!std::same_as<T, Value>)
  Value(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      held_ = Scalar(value);
    } else if constexpr (std::derived_from<T, Tensor>) {
      held_ = Tensor(value);
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      held_ = std::string(value);
    } else if constexpr (std::derived_from<T, IntArrayRef> || std::same_as<T, DimVector> ||
                         std::same_as<T, TensorList>) {
      held_ = std::vector(value.begin(), value.end());
    } else {
      held_ = value;
    }
  }

  /// Whether it holds anything, nothing, or a tensor.
  bool has_value() const { return held_.has_value(); }
  bool isNone() const { return !has_value(); }
  bool isTensor() const { return get_if<Tensor>() != nullptr; }

  /// The held T, or null if it holds something else.
  template <class T>
  const T* get_if() const {
    return std::any_cast<T>(&held_);
  }

  /// Each of these returns the held value, and throws if that has another type.
  const Scalar& toScalar() const { return get<Scalar>("a number"); }
  double toDouble() const { return toScalar().toDouble(); }
  int64_t toInt() const { return toScalar().toLong(); }
  bool toBool() const { return toScalar().toBool(); }
  const Tensor& toTensor() const { return get<Tensor>("a tensor"); }
  std::vector<Tensor> toTensorVector() const { return get<std::vector<Tensor>>("a list of tensors"); }
  std::vector<int64_t> toIntVector() const { return get<std::vector<int64_t>>("a list of int64_t"); }
  const std::string& toStringRef() const { return get<std::string>("text"); }
  std::vector<double> toDoubleVector() const { return get<std::vector<double>>("a list of double"); }
  Dtype toScalarType() const { return get<Dtype>("a dtype"); }
  Device toDevice() const { return get<Device>("a device"); }
  template <class T>
  T to() const {
    if constexpr (std::is_arithmetic_v<T>) {
      return toScalar().to<T>();
    } else {
      return get<T>("another type");
    }
  }

 private:
  template <class T>
  const T& get(const char* expected) const {
    TENON_CHECK(get_if<T>(), "Value: asked for {}, but it holds {}", expected,
                has_value() ? "something else" : "nothing");
    return *get_if<T>();
  }

  std::any held_;
};

}  // namespace tenon
