// Pooling of volumes. Maxima and averages over a box are separable, so each slice is pooled as an image, and
// then the depth.

#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/volume_window.h"
#include "tenon/spatial.h"
#include "tenon/volumes.h"

namespace tenon {
namespace {

// [N x C, D, H, W], in which the slices of a channel are the channels of an image.
Tensor slices_of(const Tensor& volumes) { return volumes.flatten(0, 1).contiguous(); }

// The same memory as channels-last images [N x C, H x W, D, 1], whose rows run along the depth.
Tensor depth_as_rows(const Tensor& slices) { return slices.flatten(2).unsqueeze(2).permute({0, 3, 1, 2}); }

// The inverse of both, for a result of that shape.
Tensor as_volumes(const Tensor& rows, IntArrayRef sizes) {
  return rows.permute({0, 2, 3, 1}).contiguous().view(sizes);
}

// The maxima of `input` and their positions, both with the spatial sizes `size`. `pixels` holds the positions
// within the slices, and `along_depth` is the result of pooling the depth.
op::TensorPair with_positions(const Tensor& input, IntArrayRef size, const Tensor& pixels,
                              const op::TensorPair& along_depth) {
  const auto& [maxima, depths] = along_depth;
  const Tensor pixel = depth_as_rows(pixels).gather(2, depths.clamp_min(0));
  const Tensor positions =
      pixel.add(depths, input.size(-2) * input.size(-1)).masked_fill(minimum(pixel, depths) < 0, -1);
  const DimVector sizes = joined(input.sizes().slice(0, input.dim() - 3), size);
  return {as_volumes(maxima, sizes), as_volumes(positions, sizes)};
}

Tensor average_over(const Tensor& images, const Window& window, bool count_include_pad,
                    std::optional<int64_t> divisor) {
  const auto& [rows, columns, ceil_mode] = window;
  return avg_pool2d(images, {rows.taps, columns.taps}, {rows.stride, columns.stride},
                    {rows.padding, columns.padding}, ceil_mode, count_include_pad, divisor);
}

}  // namespace

Tensor max_pool3d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  IntArrayRef dilation, bool ceil_mode) {
  return on_volumes("max_pool3d", self, [&](const Tensor& volumes) {
    const VolumeWindow window = VolumeWindow::for_pooling(kernel_size, stride, padding, dilation, ceil_mode);
    const DimVector sizes = window.output_sizes(volumes.sizes());
    const Tensor slices = std::get<0>(op::max_pool2d(slices_of(volumes), window.slice));
    return as_volumes(std::get<0>(op::max_pool2d(depth_as_rows(slices), window.depth)), sizes);
  });
}

op::TensorPair max_pool3d_with_indices(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride,
                                       IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  return named("max_pool3d_with_indices", [&] {
    check_spatial(self, 3);
    const Tensor volumes = self.dim() == 5 ? self : self.unsqueeze(0);
    const VolumeWindow window = VolumeWindow::for_pooling(kernel_size, stride, padding, dilation, ceil_mode);
    const DimVector sizes = window.output_sizes(volumes.sizes());
    const auto [slices, pixels] = op::max_pool2d_with_indices(slices_of(volumes), window.slice);
    return with_positions(self, IntArrayRef(sizes).slice(2), pixels,
                          op::max_pool2d_with_indices(depth_as_rows(slices), window.depth));
  });
}

op::TensorPair adaptive_max_pool3d(const Tensor& self, IntArrayRef output_size) {
  return named("adaptive_max_pool3d", [&] {
    check_spatial(self, 3);
    check_only_batch_empty(self);
    const DimVector size = per_axis("output size", output_size, 3);
    const auto [slices, pixels] =
        op::adaptive_max_pool2d(slices_of(self.dim() == 5 ? self : self.unsqueeze(0)), {size[1], size[2]});
    return with_positions(self, size, pixels, op::adaptive_max_pool2d(depth_as_rows(slices), {size[0], 1}));
  });
}

Tensor avg_pool3d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor_override) {
  return on_volumes("avg_pool3d", self, [&](const Tensor& volumes) {
    const VolumeWindow window = VolumeWindow::for_pooling(kernel_size, stride, padding, 1, ceil_mode);
    const DimVector sizes = window.output_sizes(volumes.sizes());
    for (int64_t axis = 0; axis < 3; ++axis) {
      TENON_CHECK(volumes.size(2 + axis) >= window.kernel_size()[axis],
                  "an input of shape {} is smaller than the kernel size {}", self.sizes(), kernel_size);
    }
    const auto average = [&](const Tensor& x, std::optional<int64_t> divisor) {
      const Tensor slices = average_over(slices_of(x), window.slice, count_include_pad,
                                         divisor ? std::optional<int64_t>(1) : std::nullopt);
      return as_volumes(average_over(depth_as_rows(slices), window.depth, count_include_pad, divisor),
                        with_size(with_size(sizes, 0, x.size(0)), 1, x.size(1)));
    };
    if (self.is_floating_point() || divisor_override)
      return average(widen(volumes), divisor_override).to(self.dtype());
    // Integers must be truncated only once, so their sums are divided at the end.
    const Tensor ones = self.new_ones(joined({1, 1}, volumes.sizes().slice(2)), kFloat64);
    const Tensor counts = (average(ones, 1) / average(ones, std::nullopt)).round().to(kInt64);
    return average(volumes, 1).div(counts, "trunc");
  });
}

Tensor adaptive_avg_pool3d(const Tensor& self, IntArrayRef output_size) {
  return on_volumes("adaptive_avg_pool3d", self, [&](const Tensor& volumes) {
    check_floating("self", self);
    const DimVector size = per_axis("output size", output_size, 3);
    check_only_batch_empty(self);
    if (IntArrayRef(size) == IntArrayRef{1, 1, 1}) return volumes.mean({2, 3, 4}, true);
    const Tensor slices = adaptive_avg_pool2d(slices_of(widen(volumes)), {size[1], size[2]});
    const Tensor rows = adaptive_avg_pool2d(depth_as_rows(slices), {size[0], 1});
    return as_volumes(rows, joined(volumes.sizes().slice(0, 2), size)).to(self.dtype());
  });
}

}  // namespace tenon
