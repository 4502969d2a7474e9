#pragma once

#include <cstddef>
#include <cstdint>

#include "tenon/array_ref.h"

namespace tenon {

/// Gives unchecked element access, `a[i][j]`, to a CPU tensor of N dimensions. The accessor must
/// not outlive the tensor.
template <class T, size_t N>
class TensorAccessor {
 public:
  TensorAccessor(T* data, const int64_t* sizes, const int64_t* strides)
      : data_(data), sizes_(sizes), strides_(strides) {}

  /// Returns element `i` if N is 1, and otherwise an accessor to slice `i` of the first dimension.
  decltype(auto) operator[](int64_t i) const {
    if constexpr (N == 1) {
      return data_[i * strides_[0]];
    } else {
      return TensorAccessor<T, N - 1>(data_ + i * strides_[0], sizes_ + 1, strides_ + 1);
    }
  }

  /// Return the address of the first element, the sizes and the strides. `dim` must not be negative.
  T* data() const { return data_; }
  int64_t size(int64_t dim) const { return sizes_[dim]; }
  int64_t stride(int64_t dim) const { return strides_[dim]; }
  IntArrayRef sizes() const { return {sizes_, N}; }
  IntArrayRef strides() const { return {strides_, N}; }

 private:
  T* data_;
  const int64_t* sizes_;
  const int64_t* strides_;
};

}  // namespace tenon
