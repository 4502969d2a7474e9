// The SIMD loops of the norms over channels. Tensors have the block's dtype. Per-channel arrays have the
// dtype that it is computed in, and start at channel 0 of the block's slab.
#pragma once

#include "channel_blocks.h"

namespace tenon::cpu {

/// `(x - mean) * scale + shift`, and if `rectified` the ReLU of that.
struct Normalisation {
  const void* mean;
  const void* scale;
  const void* shift;
  bool rectified;
};

void normalise(const ChannelBlock& block, void* y, const void* x, const Normalisation& norm);

/// For each channel of the block, a centre that is near its mean, and the sums of `x - centre` and of its
/// square.
void sum_deviations(const ChannelBlock& block, void* centre, void* first, void* second, const void* x);

// In these two, `dy` counts as 0 where the ReLU gave 0.

/// The sums of `dy` and of `dy * (x - mean)`.
void sum_gradients(const ChannelBlock& block, void* first, void* second, const void* x, const void* dy,
                   const Normalisation& norm);
/// `dx = dy * scale - (x - mean) * slope - offset`
void input_gradient(const ChannelBlock& block, void* dx, const void* dy, const void* x,
                    const Normalisation& norm, const void* slope, const void* offset);

/// `size` rows of a channels-last float32 image, which make one row of max pooling's square windows. Columns
/// beyond the last whole window belong to none.
struct PoolingRow {
  int64_t size;
  int64_t width;
  int64_t channels;
};

/// Of each window of `x`, the first value whose normalisation is the largest, or the last for which it is
/// NaN.
void pick_winners(const PoolingRow& row, float* winners, const float* x, const Normalisation& norm);
/// input_gradient within the windows, where `dy` has one value a window, for its winner.
void pooled_input_gradient(const PoolingRow& row, float* dx, const float* dy, const float* x,
                           const Normalisation& norm, const float* slope, const float* offset);

}  // namespace tenon::cpu
