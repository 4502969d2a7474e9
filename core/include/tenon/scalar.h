#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <utility>

#include "tenon/dtype.h"
#include "tenon/error.h"

namespace tenon {

/// A C++ number passed to or from an operator. It remembers whether it is a bool, an
/// integer or floating point.
class Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  template <std::integral T>
  constexpr Scalar(T value) : integer_(value), type_(std::same_as<T, bool> ? kBool : kInt64) {
    TENON_CHECK(std::is_signed_v<T> || integer_ >= 0, "the value {} does not fit in int64",
                static_cast<double>(value));
  }
  template <std::floating_point T>
  constexpr Scalar(T value) : real_(value), type_(kFloat64) {}
  constexpr Scalar(Half value) : Scalar(static_cast<float>(value)) {}
  constexpr Scalar(BFloat16 value) : Scalar(static_cast<float>(value)) {}

  /// `type` returns kBool, kInt64 or kFloat64. `isIntegral` counts a bool only if `include_bool` is true.
  constexpr Dtype type() const { return type_; }
  constexpr bool isFloatingPoint() const { return type_ == kFloat64; }
  constexpr bool isBoolean() const { return type_ == kBool; }
  constexpr bool isIntegral(bool include_bool) const {
    return type_ == kInt64 || (include_bool && isBoolean());
  }

  /// Returns the value as a T. Throws if the value is outside T's range.
  template <class T>
  T to() const {
    if constexpr (requires { detail::DtypeOf<T>::value; }) {
      check_fits(dtype_of<T>);
    } else if constexpr (std::is_integral_v<T>) {
      TENON_CHECK(std::in_range<decltype(+T())>(toLong()) &&
                      static_cast<int64_t>(static_cast<T>(toLong())) == toLong(),
                  "the value {} does not fit in the integer type asked for", *this);
      return static_cast<T>(toLong());
    }
    return isFloatingPoint() ? static_cast<T>(real_) : static_cast<T>(integer_);
  }
  /// `toDouble` and `toBool` never throw. The other conversions call `to<T>()`, and so check the range.
  constexpr double toDouble() const { return isFloatingPoint() ? real_ : static_cast<double>(integer_); }
  constexpr bool toBool() const { return toDouble() != 0; }
  float toFloat() const { return to<float>(); }
  int64_t toLong() const { return to<int64_t>(); }
  int32_t toInt() const { return to<int32_t>(); }

  /// Throws if the value is outside the range of `dtype`.
  void check_fits(Dtype dtype) const;

 private:
  int64_t integer_ = 0;
  double real_ = 0;
  Dtype type_;
};

/// Negates the value and keeps its type. Throws for a bool.
Scalar operator-(const Scalar& value);
/// Formats the value as a plain number, or as `true` or `false`.
std::string to_string(const Scalar& value);
std::ostream& operator<<(std::ostream& out, const Scalar& value);

}  // namespace tenon
