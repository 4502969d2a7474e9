// The SIMD loops of the norms over channels. Per-channel arrays start at channel 0 of the block's slab.
#pragma once

#include "channel_blocks.h"

namespace tenon::cpu {

/// `(x - mean) * scale + shift`, and if `rectified` the ReLU of that.
struct Normalisation {
  const float* mean;
  const float* scale;
  const float* shift;
  bool rectified;
};

void normalise(const ChannelBlock& block, float* y, const float* x, const Normalisation& norm);

/// For each channel of the block, the sums of `x - centre` and of its square.
void sum_deviations(const ChannelBlock& block, float* first, float* second, const float* x,
                    const float* centre);

// In these two, `dy` counts as 0 where the ReLU gave 0.

/// The sums of `dy` and of `dy * (x - mean)`.
void sum_gradients(const ChannelBlock& block, float* first, float* second, const float* x, const float* dy,
                   const Normalisation& norm);
/// `dx = dy * scale - (x - mean) * slope - offset`
void input_gradient(const ChannelBlock& block, float* dx, const float* dy, const float* x,
                    const Normalisation& norm, const float* slope, const float* offset);

/// `size` rows of a channels-last image, which make one row of max pooling's square windows. Columns beyond
/// the last whole window belong to none.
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
