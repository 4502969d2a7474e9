// Helpers for the operators that slide a window over volumes.
#pragma once

#include "window.h"

namespace tenon {

/// A window over volumes, as two windows over images.
struct VolumeWindow {
  /// Its rows run along the depth, and it is one column wide.
  Window depth;
  /// The window within each slice of the volume.
  Window slice;

  /// From arguments that each hold one number or three.
  static VolumeWindow from(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                           IntArrayRef dilation);
  /// The same, with the rules of pooling: the stride defaults to the kernel's size.
  static VolumeWindow for_pooling(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                                  IntArrayRef dilation, bool ceil_mode);

  DimVector kernel_size() const { return {depth.rows.taps, slice.rows.taps, slice.columns.taps}; }
  /// The output's shape for an input of shape [N,C,D,H,W]. Throws if the window does not fit.
  DimVector output_sizes(IntArrayRef input_sizes) const;
};

/// One number for each of `axes` axes, from an argument that holds that many or a single one.
DimVector per_axis(const char* name, IntArrayRef values, int64_t axes);

/// Throws unless `input` is [N,C,...] or [C,...] with that many spatial dimensions.
void check_spatial(const Tensor& input, int64_t axes);

/// Throws if any dimension but the first has size 0.
void check_only_batch_empty(const Tensor& input);

/// Applies `batched`, which takes [N,C,D,H,W], to that or to a single volume [C,D,H,W].
Tensor on_volumes(const char* name, const Tensor& input, const std::function<Tensor(const Tensor&)>& batched);

}  // namespace tenon
