#pragma once

#include "tenon/tensor.h"

namespace tenon::detail {

/// Converts `count` elements. Steps count elements.
using ConvertRun = void (*)(void* to, int64_t to_step, const void* from, int64_t from_step, int64_t count);
ConvertRun converter(Dtype to, Dtype from);

/// The pairs that have SIMD loops.
void convert_contiguous(float* to, const Half* from, int64_t count);
void convert_contiguous(Half* to, const float* from, int64_t count);
void convert_contiguous(float* to, const BFloat16* from, int64_t count);
void convert_contiguous(BFloat16* to, const float* from, int64_t count);

/// Between non-empty CPU tensors of one shape, with any strides and dtypes.
void strided_copy(const Tensor& destination, const Tensor& source);

/// `to[c * to_stride + r] = from[r * from_stride + c]`, for a block small enough to stay in cache.
void transpose_block(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows,
                     int64_t columns);

/// Streamed writes bypass the cache. That spares reading the lines that they replace, and suits a result too
/// large to stay there. A task that streams ends with finish_streaming.
inline bool outgrows_cache(const Tensor& tensor) { return tensor.nbytes() >= int64_t{16} << 20; }
void finish_streaming();

/// Streaming part of a line is slower than not streaming.
inline bool covers_whole_lines(const void* first, int64_t size_bytes) {
  constexpr int64_t kLineBytes = 64;
  return (reinterpret_cast<uintptr_t>(first) | static_cast<uintptr_t>(size_bytes)) % kLineBytes == 0;
}

/// memcpy, which streams if it is asked to and the run covers whole lines.
void copy_bytes(void* to, const void* from, int64_t size_bytes, bool streamed);

}  // namespace tenon::detail
