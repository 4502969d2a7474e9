#pragma once

#include <tenon/tensor.h>

#include <cstdint>
#include <iterator>
#include <utility>

/// One weight of filter `k`, at row `r` and column `s`, for input channel `c`.
struct FilterElement {
  int64_t k, r, s, c;
  float& value;
};

/// The elements of a convolution's [K,C,R,S] weight in KRSC order, which is the order of nn::Conv2d's memory.
/// It follows the strides, so a slice of the filters or another layout works too.
class FilterElements {
 public:
  class Iterator {
   public:
    using value_type = FilterElement;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(const tenon::TensorAccessor<float, 4>& weight) : weight_(weight) {}

    FilterElement operator*() const { return {k_, r_, s_, c_, weight_[k_][c_][r_][s_]}; }
    Iterator& operator++() {
      const auto wraps = [](int64_t& index, int64_t size) { return (index = (index + 1) % size) == 0; };
      if (wraps(c_, weight_.size(1)) && wraps(s_, weight_.size(3)) && wraps(r_, weight_.size(2))) ++k_;
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const {
      return k_ == weight_.size(0) || c_ == weight_.size(1) || r_ == weight_.size(2) || s_ == weight_.size(3);
    }

   private:
    tenon::TensorAccessor<float, 4> weight_;
    int64_t k_ = 0, r_ = 0, s_ = 0, c_ = 0;
  };

  /// The weight must be float32 and on the CPU.
  explicit FilterElements(tenon::Tensor weight) : weight_(std::move(weight)) {}

  Iterator begin() const { return Iterator(weight_.accessor<float, 4>()); }
  std::default_sentinel_t end() const { return {}; }

 private:
  tenon::Tensor weight_;
};
