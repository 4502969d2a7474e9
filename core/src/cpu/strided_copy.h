#pragma once

#include "tenon/tensor.h"

namespace tenon::detail {

/// Converts `count` elements. Steps count elements.
using ConvertRun = void (*)(void* to, int64_t to_step, const void* from, int64_t from_step, int64_t count);
ConvertRun converter(Dtype to, Dtype from);

/// Between non-empty CPU tensors of one shape, with any strides and dtypes.
void strided_copy(const Tensor& destination, const Tensor& source);

/// A matrix of any dtype, where it lies. Steps count elements.
struct MatrixRef {
  char* data;
  Dtype dtype;
  int64_t row_step;
  int64_t column_step = 1;

  /// The part from that row and column on.
  MatrixRef from(int64_t row, int64_t column = 0) const {
    return {data + (row * row_step + column * column_step) * element_size(dtype), dtype, row_step,
            column_step};
  }
  MatrixRef transposed() const { return {data, dtype, column_step, row_step}; }
};

template <class T>
MatrixRef matrix_at(const T* first, int64_t row_step, int64_t column_step = 1) {
  return {reinterpret_cast<char*>(const_cast<T*>(first)), dtype_of<T>, row_step, column_step};
}

/// Converts and, if need be, transposes a block that is small enough to stay in the cache.
void copy_matrix(MatrixRef to, MatrixRef from, int64_t rows, int64_t columns);

/// `to[c * to_stride + r] = from[r * from_stride + c]`
inline void transpose_block(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                            int64_t rows, int64_t columns) {
  copy_matrix(matrix_at(to, 1, to_stride), matrix_at(from, from_stride), rows, columns);
}

/// Streamed writes bypass the cache. That spares reading the lines that they replace, and suits a result too
/// large to stay there. A task that streams ends with finish_streaming.
inline constexpr int64_t kStreamedBytes = int64_t{16} << 20;
inline bool outgrows_cache(const Tensor& tensor) { return tensor.nbytes() >= kStreamedBytes; }
void finish_streaming();

/// Streaming part of a line is slower than not streaming.
inline bool covers_whole_lines(const void* first, int64_t size_bytes) {
  constexpr int64_t kLineBytes = 64;
  return (reinterpret_cast<uintptr_t>(first) | static_cast<uintptr_t>(size_bytes)) % kLineBytes == 0;
}

/// memcpy, which streams if it is asked to and the run covers whole lines.
void copy_bytes(void* to, const void* from, int64_t size_bytes, bool streamed);

}  // namespace tenon::detail
