#include "volume_window.h"

#include "core/src/tensor/layout.h"

namespace tenon {

VolumeWindow VolumeWindow::from(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                                IntArrayRef dilation) {
  const DimVector taps = per_axis("kernel size", kernel_size, 3);
  const DimVector steps = per_axis("stride", stride, 3);
  const DimVector margins = per_axis("padding", padding, 3);
  const DimVector gaps = per_axis("dilation", dilation, 3);
  return {
      Window::from({taps[0], 1}, {steps[0], 1}, {margins[0], 0}, {gaps[0], 1}),
      Window::from({taps[1], taps[2]}, {steps[1], steps[2]}, {margins[1], margins[2]}, {gaps[1], gaps[2]})};
}

VolumeWindow VolumeWindow::for_pooling(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                                       IntArrayRef dilation, bool ceil_mode) {
  VolumeWindow window = from(kernel_size, stride.empty() ? kernel_size : stride, padding, dilation);
  for (const WindowAxis& axis : {window.depth.rows, window.slice.rows, window.slice.columns}) {
    TENON_CHECK(axis.padding <= axis.taps / 2, "the padding {} must be at most half the kernel size {}",
                padding, kernel_size);
  }
  window.depth.ceil_mode = window.slice.ceil_mode = ceil_mode;
  return window;
}

DimVector VolumeWindow::output_sizes(IntArrayRef input_sizes) const {
  TENON_CHECK(input_sizes.size() == 5 && input_sizes[1] > 0 && input_sizes[2] > 0 && input_sizes[3] > 0 &&
                  input_sizes[4] > 0,
              "needs volumes [N,C,D,H,W] in which only N may be 0, got shape {}", input_sizes);
  size_t dim = 2;
  for (const WindowAxis& axis : {depth.rows, slice.rows, slice.columns}) {
    TENON_CHECK(input_sizes[dim] + 2 * axis.padding + (slice.ceil_mode ? axis.stride - 1 : 0) >= axis.reach(),
                "a window that spans {} does not fit in dimension {} of volumes of shape {} with padding {}",
                axis.reach(), dim, input_sizes, axis.padding);
    ++dim;
  }
  const DimVector of_slice = slice.output_sizes({1, 1, input_sizes[3], input_sizes[4]});
  return {input_sizes[0], input_sizes[1], depth.output_sizes({1, 1, input_sizes[2], 1})[2], of_slice[2],
          of_slice[3]};
}

DimVector per_axis(const char* name, IntArrayRef values, int64_t axes) {
  TENON_CHECK(values.size() == 1 || std::ssize(values) == axes,
              "the {} must be one number, or one for each of the {} spatial dimensions, got {}", name, axes,
              values);
  DimVector each = values;
  while (std::ssize(each) < axes) each.push_back(values[0]);
  return each;
}

void check_spatial(const Tensor& input, int64_t axes) {
  static constexpr const char* kNames[] = {"L", "H,W", "D,H,W"};
  TENON_CHECK(input.dim() == axes + 1 || input.dim() == axes + 2,
              "the input must be [N,C,{}] or [C,{}], got shape {}", kNames[axes - 1], kNames[axes - 1],
              input.sizes());
}

void check_only_batch_empty(const Tensor& input) {
  TENON_CHECK(detail::checked_numel(input.sizes().slice(1)) > 0,
              "the input is empty, but only the batch dimension may have size 0, got shape {}",
              input.sizes());
}

Tensor on_volumes(const char* name, const Tensor& input,
                  const std::function<Tensor(const Tensor&)>& batched) try {
  check_spatial(input, 3);
  return input.dim() == 5 ? batched(input) : batched(input.unsqueeze(0)).squeeze(0);
} catch (...) {
  detail::rethrow_in(name);
}

}  // namespace tenon
