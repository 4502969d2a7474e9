#pragma once

#include <any>
#include <concepts>
#include <string>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// One argument of an operator that is called by name. `{}` and `std::nullopt` mean absent.
class Value {
 public:
  Value() = default;
  Value(std::nullopt_t /*absent*/) {}
  Value(Tensor tensor);
  Value(std::vector<Tensor> tensors);
  Value(std::vector<int64_t> integers);
  Value(Scalar number);
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) : Value(Scalar(number)) {}
  /// Anything else, such as a dtype or an options struct. The operator must take exactly this type.
  template <class T>
    requires(!std::is_arithmetic_v<T> && !std::derived_from<T, Tensor> && !std::same_as<T, Value>)
  Value(T opaque) : held_(std::move(opaque)) {}

  bool has_value() const { return held_.has_value(); }

  /// The held T, or null if it holds something else. Every number is held as a Scalar.
  template <class T>
  const T* get_if() const {
    return std::any_cast<T>(&held_);
  }

 private:
  std::any held_;
};

}  // namespace tenon
