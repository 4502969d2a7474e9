// The forms of max pooling that also give the positions of the maxima.

#include <algorithm>

#include "core/src/device/capture.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/volume_window.h"
#include "tenon/spatial.h"

namespace tenon {
namespace {

std::array<TensorSpec, 2> maxima_and_positions(const Tensor& images, IntArrayRef sizes) {
  TENON_CHECK(images.dtype() != kBool, "this operator is not defined for bools");
  const MemoryFormat format = images.suggest_memory_format();
  return {spec_in_format(sizes, images.dtype(), format), spec_in_format(sizes, kInt64, format)};
}

std::array<TensorSpec, 2> adaptive_shape(const Tensor& images, IntArrayRef size) {
  check_floating("self", images);
  TENON_CHECK(images.dim() == 4 && images.size(2) > 0 && images.size(3) > 0,
              "needs images [N,C,H,W] whose height and width are not 0, got shape {}", images.sizes());
  TENON_CHECK(
      size.size() == 2 && std::ranges::min(size) >= 0 && std::ranges::max(size) <= AxisMap::kLargestOutput,
      "needs two output sizes from 0 to {}, got {}", AxisMap::kLargestOutput, size);
  return maxima_and_positions(images, joined(images.sizes().slice(0, 2), size));
}

op::TensorPair regular_reference(const Tensor& images, const Window& window) {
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

// A copy has the windows side by side, for regular pooling. A short window repeats its last input, which
// changes neither its maximum nor the position of that.
op::TensorPair adaptive_reference(const Tensor& images, IntArrayRef size) {
  const DimVector sizes = adaptive_shape(images, size)[0].sizes;
  if (detail::checked_numel(sizes) == 0)
    return {images.flatten().narrow(0, 0, 0).clone().view(sizes), images.new_empty(sizes, kInt64)};
  Tensor windows = images;
  Tensor origins = arange(images.size(2) * images.size(3), images.device()).view(images.sizes().slice(2));
  DimVector taps = {1, 1};
  for (const int64_t axis : {0, 1}) {
    const auto window = [&](int64_t output) {
      return adaptive_window(images.size(2 + axis), size[axis], output);
    };
    for (int64_t output = 0; output < size[axis]; ++output)
      taps[axis] = std::max(taps[axis], window(output).size());
    std::vector<int64_t> inputs(size[axis] * taps[axis]);
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      const Span span = window(i / taps[axis]);
      inputs[i] = std::min(span.begin + i % taps[axis], span.end - 1);
    }
    const Tensor table = detail::upload_constant(tensor(inputs, kInt64), images.device());
    windows = windows.index_select(2 + axis, table);
    origins = origins.index_select(axis, table);
  }
  const auto [maxima, positions] = op::max_pool2d_with_indices(windows, Window::from(taps, taps, 0, 1));
  return {maxima, origins.take(positions)};
}

// If `may_miss`, a position can be -1.
Backward gradient_by_positions(Recorder& recorder, const Tensor& images, bool may_miss) {
  return [saved = recorder.save_output(1), format = images.suggest_memory_format(),
          may_miss](BackwardPass& pass) {
    const IntArrayRef sizes = pass.input_sizes(0);
    Tensor grad = widen(pass.without_curvature(pass.grad())).flatten(2);
    Tensor positions = pass[saved].flatten(2);
    if (may_miss) {
      grad = grad.masked_fill(positions < 0, 0);
      positions = positions.clamp_min(0);
    }
    const int64_t pixels = sizes[2] * sizes[3];
    const Tensor dx =
        format == MemoryFormat::ChannelsLast
            ? grad.new_zeros({sizes[0], pixels, sizes[1]}).scatter_add_(1, positions.mT(), grad.mT()).mT()
            : grad.new_zeros({sizes[0], sizes[1], pixels}).scatter_add_(2, positions, grad);
    pass.set(0, dx.unflatten(2, sizes.slice(2)).to(pass.grad().dtype()));
  };
}

// Applies `batched`, which takes [N,C,H,W], to that or to a single image.
op::TensorPair pool_images(const char* name, const Tensor& self,
                           const std::function<op::TensorPair(const Tensor&)>& batched) try {
  check_spatial(self, 2);
  if (self.dim() == 4) return batched(self);
  const auto [maxima, positions] = batched(self.unsqueeze(0));
  return {maxima.squeeze(0), positions.squeeze(0)};
} catch (...) {
  detail::rethrow_in(name);
}

// Applies `pool`, which takes images, to sequences as images of one row.
op::TensorPair pool_sequences(const char* name, const Tensor& self,
                              const std::function<op::TensorPair(const Tensor&)>& pool) try {
  check_spatial(self, 1);
  const auto [maxima, positions] = pool(self.unsqueeze(-2));
  return {maxima.squeeze(-2).contiguous(), positions.squeeze(-2).contiguous()};
} catch (...) {
  detail::rethrow_in(name);
}

}  // namespace

void declare_max_positions() {
  op::max_pool2d_with_indices.declare({
      .name = "tenon::max_pool2d_with_indices",
      .arguments = {"input", "window"},
      .shape =
          [](const Tensor& images, const Window& window) {
            return maxima_and_positions(images, window.output_sizes(images.sizes()));
          },
      .reference = regular_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& images, const Window& window) {
            return gradient_by_positions(recorder, images,
                                         window.rows.dilation > 1 || window.columns.dilation > 1);
          },
  });
  op::adaptive_max_pool2d.declare({
      .name = "tenon::adaptive_max_pool2d",
      .arguments = {"input", "output_size"},
      .shape = adaptive_shape,
      .reference = adaptive_reference,
      .gradient = [](Recorder& recorder, const Tensor& images,
                     IntArrayRef /*size*/) { return gradient_by_positions(recorder, images, false); },
  });
}

op::TensorPair max_pool2d_with_indices(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride,
                                       IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  return pool_images("max_pool2d_with_indices", self, [&](const Tensor& images) {
    return op::max_pool2d_with_indices(
        images, Window::for_pooling(kernel_size, stride, padding, dilation, ceil_mode));
  });
}

op::TensorPair max_pool1d_with_indices(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride,
                                       IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  return pool_sequences("max_pool1d_with_indices", self, [&](const Tensor& images) {
    return max_pool2d_with_indices(images, with_rows(1, "kernel size", kernel_size),
                                   with_rows(1, "stride", stride), with_rows(0, "padding", padding),
                                   with_rows(1, "dilation", dilation), ceil_mode);
  });
}

op::TensorPair adaptive_max_pool2d(const Tensor& self, IntArrayRef output_size) {
  return pool_images("adaptive_max_pool2d", self, [&](const Tensor& images) {
    check_only_batch_empty(self);
    return op::adaptive_max_pool2d(images, per_axis("output size", output_size, 2));
  });
}

op::TensorPair adaptive_max_pool1d(const Tensor& self, IntArrayRef output_size) {
  return pool_sequences("adaptive_max_pool1d", self, [&](const Tensor& images) {
    return adaptive_max_pool2d(images, with_rows(1, "output size", output_size));
  });
}

}  // namespace tenon
