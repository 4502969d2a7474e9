// Batches of images as the convolution and pooling kernels see them. The kernels compute on channels-last
// rows. A task that meets another layout or dtype converts just the rows that it needs, within its cache.
#pragma once

#include <functional>

#include "kernel_support.h"
#include "ops/support/window.h"

namespace tenon::cpu {

struct Images {
  /// `tensor` is [N,C,H,W], is contiguous or channels-last, and must outlive this.
  explicit Images(const Tensor& tensor)
      : bytes(elements<char>(tensor)),
        dtype(tensor.dtype()),
        planar(!tensor.is_contiguous(MemoryFormat::ChannelsLast)),
        count(tensor.size(0)),
        channels(tensor.size(1)),
        height(tensor.size(2)),
        width(tensor.size(3)) {}

  /// In channels-last order. Rows count on from one image to the next.
  int64_t offset(int64_t image, int64_t row, int64_t column) const {
    return ((image * height + row) * width + column) * channels;
  }

  /// The pixels from that one to the end of its image, as [pixel][channel].
  MatrixRef pixels(int64_t image, int64_t row, int64_t column) const {
    const int64_t size = element_size(dtype);
    if (!planar) return {bytes + (offset(image, row, column) - origin) * size, dtype, channels};
    return {bytes + (offset(image, 0, 0) + row * width + column) * size, dtype, 1, height * width};
  }

  bool is_channels_last_in(Dtype wanted) const { return !planar && dtype == wanted; }

  /// For channels-last images of T.
  template <class T = float>
  T* pixel(int64_t image, int64_t row, int64_t column) const {
    return reinterpret_cast<T*>(bytes) + (offset(image, row, column) - origin);
  }

  char* bytes;
  Dtype dtype;
  /// NCHW, where each channel is a plane of its own.
  bool planar;
  int64_t count;
  int64_t channels;
  int64_t height;
  int64_t width;
  /// The offset of the first value that `bytes` holds, in a copy of some rows.
  int64_t origin = 0;
};

/// `tensor` if Images can describe it, and else a copy.
inline Tensor dense_images(const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : staged(tensor, tensor.suggest_memory_format(), tensor.dtype());
}

/// A tensor on the memory of the images.
Tensor as_tensor(const Images& images);

/// Those rows as channels-last images of that dtype: `images` itself if it is that, and else working memory,
/// which holds no values yet.
Images room_for_rows(const Images& images, Span rows, Dtype dtype, Scratch use = Scratch::Outputs);

/// The same, with the rows' values.
Images read_rows(const Images& images, Span rows, Dtype dtype, Scratch use = Scratch::Inputs);

/// Sees, and may change, each finished part of a result while that is in the cache. The part is channels-last
/// and has the result's dtype.
using RowsDone = std::function<void(const Images& part, Span rows, Span channels)>;

/// Completes those rows and channels of `images` from what room_for_rows gave.
void write_rows(const Images& images, const Images& room, Span rows, Span channels,
                const RowsDone& done = {});

}  // namespace tenon::cpu
