// The forms of max pooling that give the positions of the maxima, and unpooling, which takes them.

#include <algorithm>

#include "core/src/device/capture.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/volume_window.h"
#include "tenon/spatial.h"

namespace tenon {
namespace {

// The inputs of every window of adaptive pooling, one window after another. A window that is shorter than
// `taps` repeats its last input, which changes neither its maximum nor the position of that.
std::vector<int64_t> windows_in_a_row(int64_t input_size, int64_t output_size, int64_t& taps) {
  const AxisMap map = AxisMap::adaptive_average(input_size, output_size);
  taps = 1;
  for (const auto& terms : map.outputs) taps = std::max<int64_t>(taps, std::ssize(terms));
  std::vector<int64_t> inputs;
  for (const auto& terms : map.outputs) {
    for (int64_t tap = 0; tap < taps; ++tap)
      inputs.push_back(std::min(terms[0].input + tap, terms.back().input));
  }
  return inputs;
}

op::TensorPair adaptive_max_pool(const char* name, const Tensor& self, IntArrayRef output_size,
                                 int64_t axes) try {
  check_spatial(self, axes);
  check_floating("self", self);
  const DimVector size = per_axis("output size", output_size, axes);
  const IntArrayRef extent = self.sizes().slice(self.dim() - axes);
  check_only_batch_empty(self);
  TENON_CHECK(std::ranges::min(size) >= 0 && std::ranges::max(size) <= AxisMap::kLargestOutput,
              "an output size must be from 0 to {}, got {}", AxisMap::kLargestOutput, output_size);
  if (std::ranges::min(size) == 0 || self.numel() == 0) {
    const DimVector sizes = joined(self.sizes().slice(0, self.dim() - axes), size);
    return {self.flatten().narrow(0, 0, 0).clone().view(sizes), self.new_empty(sizes, kInt64)};
  }
  // Where the windows differ in size or overlap, a copy has them side by side, for plain pooling.
  Tensor windows = self;
  Tensor origins;
  DimVector taps = size;
  for (int64_t axis = 0; axis < axes; ++axis) {
    taps[axis] = extent[axis] / size[axis];
    if (extent[axis] % size[axis] == 0) continue;
    const Tensor inputs = detail::upload_constant(
        tensor(windows_in_a_row(extent[axis], size[axis], taps[axis]), kInt64), self.device());
    if (!origins.defined()) origins = arange(detail::checked_numel(extent), self.device()).view(extent);
    windows = windows.index_select(axis - axes, inputs);
    origins = origins.index_select(axis, inputs);
  }
  static constexpr std::array kPools = {max_pool1d_with_indices, max_pool2d_with_indices,
                                        max_pool3d_with_indices};
  const auto [maxima, indices] = kPools[axes - 1](windows, taps, {}, 0, 1, false);
  return {maxima, origins.defined() ? origins.take(indices) : indices};
} catch (...) {
  detail::rethrow_in(name);
}

Tensor max_unpool(const char* name, const Tensor& self, const Tensor& indices, IntArrayRef output_size,
                  int64_t axes) try {
  check_spatial(self, axes);
  check_floating("self", self);
  TENON_CHECK(indices.dtype() == kInt64, "the indices must be int64, got {}", indices.dtype());
  check_sizes("indices", indices, self.sizes());
  check_only_batch_empty(self);
  const DimVector size = per_axis("output size", output_size, axes);
  TENON_CHECK(std::ranges::min(size) >= 0, "an output size must not be negative, got {}", output_size);
  const IntArrayRef channels = self.sizes().slice(0, self.dim() - axes);
  const Tensor unpooled = self.new_zeros(joined(channels, detail::checked_numel(size)));
  return unpooled.scatter_(-1, indices.flatten(-axes), self.flatten(-axes)).view(joined(channels, size));
} catch (...) {
  detail::rethrow_in(name);
}

}  // namespace

op::TensorPair maxima_and_positions(const Tensor& images, const Window& window) {
  const auto [maxima, winners] = op::max_pool2d(images, window);
  const auto& [rows, columns, ceil_mode] = window;
  const int64_t width = images.size(3);
  const auto starts = [&](const WindowAxis& axis, int64_t dim) {
    return arange(-axis.padding, axis.input_of(maxima.size(dim), 0), axis.stride, images.device());
  };
  const Tensor taps = winners.contiguous(maxima.suggest_memory_format());
  // Tap t lies t / S rows and t % S columns from its window's corner, where S is the kernel's width.
  Tensor positions = (starts(rows, 2).unsqueeze(1) * width + starts(columns, 3)).add(taps, columns.dilation);
  if (rows.taps > 1) {
    positions.add_(taps.div(columns.taps, "trunc"), rows.dilation * width - columns.taps * columns.dilation);
  }
  if (rows.dilation > 1 || columns.dilation > 1) positions.masked_fill_(taps < 0, -1);
  return {maxima, positions};
}

op::TensorPair max_pool2d_with_indices(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride,
                                       IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  Tensor indices;
  const Tensor maxima = on_images("max_pool2d_with_indices", self, [&](const Tensor& images) {
    Tensor values;
    std::tie(values, indices) =
        maxima_and_positions(images, Window::for_pooling(kernel_size, stride, padding, dilation, ceil_mode));
    return values;
  });
  return {maxima, self.dim() == 4 ? indices : indices.squeeze(0)};
}

op::TensorPair max_pool1d_with_indices(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride,
                                       IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  return named("max_pool1d_with_indices", [&]() -> op::TensorPair {
    check_spatial(self, 1);
    const auto [maxima, indices] = max_pool2d_with_indices(
        self.unsqueeze(-2), with_rows(1, "kernel size", kernel_size), with_rows(1, "stride", stride),
        with_rows(0, "padding", padding), with_rows(1, "dilation", dilation), ceil_mode);
    return {maxima.squeeze(-2).contiguous(), indices.squeeze(-2).contiguous()};
  });
}

op::TensorPair adaptive_max_pool1d(const Tensor& self, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool1d", self, output_size, 1);
}

op::TensorPair adaptive_max_pool2d(const Tensor& self, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool2d", self, output_size, 2);
}

op::TensorPair adaptive_max_pool3d(const Tensor& self, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool3d", self, output_size, 3);
}

Tensor max_unpool1d(const Tensor& self, const Tensor& indices, IntArrayRef output_size) {
  return max_unpool("max_unpool1d", self, indices, output_size, 1);
}

Tensor max_unpool2d(const Tensor& self, const Tensor& indices, IntArrayRef output_size) {
  return max_unpool("max_unpool2d", self, indices, output_size, 2);
}

Tensor max_unpool3d(const Tensor& self, const Tensor& indices, IntArrayRef output_size, IntArrayRef stride,
                    IntArrayRef padding) {
  named("max_unpool3d", [&] { return VolumeWindow::from(1, stride, padding, 1); });
  return max_unpool("max_unpool3d", self, indices, output_size, 3);
}

}  // namespace tenon
