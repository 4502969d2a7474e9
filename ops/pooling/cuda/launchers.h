// The launch structs of pooling. No size is 0.
#pragma once

#include "ops/toolkit/cuda/arrays.h"

namespace tenon::cuda {

/// Contiguous [count, height, width, channels].
struct PixelArray {
  Array array;
  int64_t count;
  int64_t height;
  int64_t width;
  int64_t channels;

  TENON_HD int64_t size() const { return count * height * width * channels; }
};

/// The backward reads `pooled` and `winners`, and writes `images`.
struct MaxPool {
  struct Axis {
    int64_t taps;
    int64_t stride;
    int64_t padding;
    int64_t dilation;
  };

  PixelArray images;
  PixelArray pooled;
  Array winners;
  Axis rows;
  Axis columns;
};
void launch_max_pool(const MaxPool& job);
void launch_max_pool_backward(const MaxPool& job);

/// Applies a sparse linear map along each axis. The output may have another dtype than the input.
struct Resampling {
  /// The table starts with an entry for each output row, for each output column, and one more. Their indices
  /// bound the runs of terms that follow, whose indices are positions in the input.
  struct Entry {
    int64_t index;
    double weight;
  };
  static constexpr size_t kShortTable = 240;

  PixelArray out;
  PixelArray input;
  /// A thread adds its terms in one chain, which in floats loses digits as it grows.
  bool sums_in_doubles;
  /// Null if the table travels with the launch, which spares an upload.
  const Entry* long_table = nullptr;
  Entry short_table[kShortTable] = {};
};
void launch_resampling(const Resampling& job);

}  // namespace tenon::cuda
