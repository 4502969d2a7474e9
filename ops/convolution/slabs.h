// A convolution of volumes as a convolution of images. Each slice of the output is one image, and the input
// slices under the depth's taps are stacked as its channels. A slab is a part of the output that is computed
// this way in one call.
#pragma once

#include "ops/support/volume_window.h"

namespace tenon {

struct Slab {
  Span samples;
  /// Along the depth of the output.
  Span slices;

  static Slab all_of(IntArrayRef output_sizes) { return {{0, output_sizes[0]}, {0, output_sizes[2]}}; }
};

/// Each of these writes or adds the share of one slab. The other tensors are whole.
void convolve_slab(const Tensor& output, Slab slab, const Tensor& input, const Tensor& weight,
                   const OptionalTensor& bias, const VolumeWindow& window, int64_t groups);
void add_input_grad_of_slab(const Tensor& input_grad, Slab slab, const Tensor& grad, const Tensor& weight,
                            const VolumeWindow& window, int64_t groups);
Tensor weight_grad_of_slab(Slab slab, const Tensor& grad, const Tensor& input, const VolumeWindow& window,
                           int64_t groups);

}  // namespace tenon
