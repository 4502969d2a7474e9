// The sliding window that convolution and pooling share.
#pragma once

#include <functional>

#include "tenon/tensor.h"

namespace tenon {

/// A run of positions.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  Span shifted(int64_t by) const { return {begin + by, end + by}; }
};

/// A window along one axis. Tap t of output o reads input `o * stride - padding + t * dilation`.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  int64_t input_of(int64_t output, int64_t tap) const { return output * stride - padding + tap * dilation; }
  int64_t reach() const { return (taps - 1) * dilation + 1; }
  /// The taps of `output` that fall inside the input.
  Span taps_inside(int64_t output, int64_t input_size) const;
  /// The outputs whose `tap` falls inside the input.
  Span outputs_inside(int64_t tap, int64_t input_size, int64_t output_size) const;
};

struct Window {
  WindowAxis rows = {};
  WindowAxis columns = {};
  /// Keep a last window that only partly fits.
  bool ceil_mode = false;

  /// From arguments that each hold one number, or one for rows and one for columns.
  static Window from(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation);
  /// The same, with the rules of pooling: the stride defaults to the kernel's size.
  static Window for_pooling(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                            IntArrayRef dilation, bool ceil_mode);

  int64_t taps() const { return rows.taps * columns.taps; }
  /// The output's shape for an input of shape [N,C,H,W]. Throws if the window is ill-formed or does not fit.
  DimVector output_sizes(IntArrayRef input_sizes) const;
};

/// For references. Calls `body(tap, inputs, outputs)` for each tap, in row-major order, with views of the
/// input elements that it reads and of the matching elements of any output-shaped tensor.
using RegionOf = std::function<Tensor(const Tensor&)>;
void for_each_tap(
    const Window& window, const Tensor& input,
    const std::function<void(int64_t tap, const Tensor& inputs, const RegionOf& outputs)>& body);

/// Applies `batched`, which takes [N,C,H,W], to that or to a single image [C,H,W].
Tensor on_images(const char* name, const Tensor& input, const std::function<Tensor(const Tensor&)>& batched);

/// Applies `batched` to sequences [N,C,L] or [C,L] as images of one row. The result is contiguous.
Tensor on_sequences(const char* name, const Tensor& input,
                    const std::function<Tensor(const Tensor&)>& batched);

/// A size for sequences as one for images, with `rows` in front. An empty list stays empty.
DimVector with_rows(int64_t rows, const char* name, IntArrayRef size);

}  // namespace tenon
