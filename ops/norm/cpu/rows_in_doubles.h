// Layer and RMS normalisation of one row whose squares leave float32's range. Such rows are rare, so this is
// plain.
#pragma once

#include <cmath>
#include <cstdint>

namespace tenon::cpu {

/// Whether float32 has measured a row's mean square well, and can go on with it.
inline bool is_safe_in_floats(double mean_square, double eps) {
  return mean_square < HUGE_VAL && mean_square + eps > 0x1p-100;
}

class RowInDoubles {
 public:
  /// `weight` may be null.
  RowInDoubles(const float* x, const float* weight, int64_t width, double eps, bool centred)
      : x_(x), weight_(weight), width_(width), centred_(centred) {
    if (centred) centre_ = mean_of([&](int64_t i) { return x[i]; });
    inverse_deviation_ =
        1 / std::sqrt(mean_of([&](int64_t i) { return (x[i] - centre_) * (x[i] - centre_); }) + eps);
  }

  void normalise(float* y, const float* bias) const {
    for (int64_t i = 0; i < width_; ++i)
      y[i] = static_cast<float>(weighted(normalised(i), i) + (bias ? bias[i] : 0));
  }

  /// Adds the weight's gradient and then the bias's to `parameter_sums` [2, width], unless that is null.
  void differentiate(float* dx, float* parameter_sums, const float* dy) const {
    const double shift = centred_ ? mean_of([&](int64_t i) { return weighted(dy[i], i); }) : 0;
    const double slope = mean_of([&](int64_t i) { return weighted(dy[i], i) * normalised(i); });
    for (int64_t i = 0; i < width_; ++i) {
      dx[i] = static_cast<float>((weighted(dy[i], i) - shift - normalised(i) * slope) * inverse_deviation_);
      if (!parameter_sums) continue;
      parameter_sums[i] += static_cast<float>(dy[i] * normalised(i));
      parameter_sums[width_ + i] += dy[i];
    }
  }

 private:
  template <class Term>
  double mean_of(const Term& term) const {
    double total = 0;
    for (int64_t i = 0; i < width_; ++i) total += term(i);
    return total / static_cast<double>(width_);
  }
  double normalised(int64_t i) const { return (x_[i] - centre_) * inverse_deviation_; }
  double weighted(double value, int64_t i) const { return weight_ ? value * weight_[i] : value; }

  const float* x_;
  const float* weight_;
  int64_t width_;
  bool centred_;
  double centre_ = 0;
  double inverse_deviation_;
};

}  // namespace tenon::cpu
