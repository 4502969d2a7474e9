#include "tenon/scalar.h"

#include <cmath>
#include <limits>
#include <ostream>

#include "visit_dtype.h"

namespace tenon {

void Scalar::check_fits(Dtype dtype) const {
  const bool fits = detail::visit_dtype(dtype, [this]<class T>() {
    if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, double>) {
      return true;
    } else if constexpr (std::is_integral_v<T>) {
      constexpr int64_t kLow = std::numeric_limits<T>::lowest();  // NOLINT(bugprone-signed-char-misuse)
      constexpr int64_t kHigh = std::numeric_limits<T>::max();
      if (isFloatingPoint()) return real_ >= kLow && real_ <= static_cast<double>(kHigh) && real_ < 0x1p63;
      // As in PyTorch, a negative integer wraps around an unsigned type.
      return integer_ >= (std::is_unsigned_v<T> ? -kHigh : kLow) && integer_ <= kHigh;
    } else {
      double high = std::numeric_limits<float>::max();
      if (std::is_same_v<T, Half>) high = 65504;
      if (std::is_same_v<T, BFloat16>) high = 0x1.FEp127;
      return !std::isfinite(toDouble()) || std::abs(toDouble()) <= high;
    }
  });
  TENON_CHECK(fits, "the value {} does not fit in {}", *this, dtype);
}

Scalar operator-(const Scalar& value) {
  TENON_CHECK(!value.isBoolean(), "a bool cannot be negated");
  return value.isFloatingPoint() ? Scalar(-value.toDouble()) : Scalar(-value.toLong());
}

std::string to_string(const Scalar& value) {
  if (value.isBoolean()) return value.toBool() ? "true" : "false";
  return value.isFloatingPoint() ? detail::number_text(value.toDouble())
                                 : detail::number_text(value.toLong());
}

std::ostream& operator<<(std::ostream& out, const Scalar& value) { return out << to_string(value); }

}  // namespace tenon
