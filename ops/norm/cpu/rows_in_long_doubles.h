// Layer and RMS normalisation of one row whose squares leave the range of its sums. Such rows are rare, so
// this is plain. A long double holds the square of any double on x86 and on 64-bit Arm.
#pragma once

#include <cmath>

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// Whether sums in T have measured a row's mean square well, and can go on with it.
template <class T>
bool is_in_safe_range(double mean_square, double eps) {
  return mean_square < HUGE_VAL && mean_square + eps > (std::is_same_v<T, float> ? 0x1p-100 : 0x1p-900);
}

template <class T>
class RowInLongDoubles {
 public:
  /// `weight` may be null.
  RowInLongDoubles(const T* x, const Wide<T>* weight, int64_t width, double eps, bool centred)
      : x_(x), weight_(weight), width_(width), centred_(centred) {
    if (centred) centre_ = mean_of([&](int64_t i) { return Wide<T>{x[i]}; });
    inverse_deviation_ =
        1 / std::sqrt(mean_of([&](int64_t i) { return (x[i] - centre_) * (x[i] - centre_); }) + eps);
  }

  void normalise(T* y, const Wide<T>* bias) const {
    for (int64_t i = 0; i < width_; ++i)
      y[i] = static_cast<Wide<T>>(weighted(normalised(i), i) + (bias ? bias[i] : 0));
  }

  /// Adds the weight's gradient and then the bias's to `parameter_sums` [2, width], unless that is null.
  void differentiate(T* dx, Wide<T>* parameter_sums, const T* dy) const {
    const long double shift = centred_ ? mean_of([&](int64_t i) { return weighted(dy[i], i); }) : 0;
    const long double slope = mean_of([&](int64_t i) { return weighted(dy[i], i) * normalised(i); });
    for (int64_t i = 0; i < width_; ++i) {
      dx[i] = static_cast<Wide<T>>((weighted(dy[i], i) - shift - normalised(i) * slope) * inverse_deviation_);
      if (!parameter_sums) continue;
      parameter_sums[i] += static_cast<Wide<T>>(dy[i] * normalised(i));
      parameter_sums[width_ + i] += dy[i];
    }
  }

 private:
  template <class Term>
  long double mean_of(const Term& term) const {
    long double total = 0;
    for (int64_t i = 0; i < width_; ++i) total += term(i);
    return total / static_cast<long double>(width_);
  }
  long double normalised(int64_t i) const { return (x_[i] - centre_) * inverse_deviation_; }
  long double weighted(long double value, int64_t i) const { return weight_ ? value * weight_[i] : value; }

  const T* x_;
  const Wide<T>* weight_;
  int64_t width_;
  bool centred_;
  long double centre_ = 0;
  long double inverse_deviation_;
};

}  // namespace tenon::cpu
