// Max pooling with uneven strides, which differ from channel to channel.

#include <algorithm>

#include "ops/support/rules.h"
#include "ops/support/volume_window.h"
#include "tenon/spatial.h"

namespace tenon {
namespace {

// Where the windows of fractional pooling start along one axis, as [N, C, count]. `phases` is [N,C,1].
Tensor fractional_starts(const Tensor& phases, int64_t last_start, int64_t count) {
  const double stride =
      static_cast<double>(last_start) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  const Tensor steps = arange(count, phases.options());
  const Tensor starts = ((steps + phases) * stride).to(kInt64) - (phases * stride).to(kInt64);
  return starts.clamp_max(last_start).masked_fill(steps == count - 1, last_start);
}

op::TensorPair fractional_max_pool(const char* name, const Tensor& self, IntArrayRef kernel_size,
                                   IntArrayRef output_size, const Tensor& samples, int64_t axes) try {
  check_spatial(self, axes);
  check_floating("self", self);
  check_same_dtype("self", self, "random_samples", samples);
  const Tensor batch = self.dim() == axes + 2 ? self : self.unsqueeze(0);
  check_sizes("random_samples", samples, joined(batch.sizes().slice(0, 2), axes));
  const Tensor phases = widen(samples.detach());
  TENON_CHECK(holds_everywhere(logical_and(phases >= 0, phases <= 1)),
              "the random samples must be from 0 to 1");
  const DimVector size = per_axis("output size", output_size, axes);
  // Every window is pooled, and each channel then picks its own.
  const auto [maxima, indices] =
      (axes == 2 ? max_pool2d_with_indices : max_pool3d_with_indices)(batch, kernel_size, 1, 0, 1, false);
  Tensor picks = phases.new_zeros({1, 1, 1}, kInt64);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t windows = maxima.size(2 + axis);
    // For volumes, PyTorch demands one window to spare.
    const int64_t most = axes == 2 ? windows : windows - 1;
    TENON_CHECK(
        size[axis] >= 0 && size[axis] <= most,
        "an input of shape {} and the kernel size {} can give at most {} outputs in spatial dimension {}, "
        "got the output size {}",
        self.sizes(), kernel_size, most, axis, output_size);
    const Tensor starts =
        fractional_starts(phases.narrow(2, axes == 2 ? 1 - axis : axis, 1), windows - 1, size[axis]);
    picks = (picks.unsqueeze(3) * windows + starts.unsqueeze(2)).flatten(2);
  }
  const DimVector sizes = joined(self.sizes().slice(0, self.dim() - axes), size);
  return {maxima.flatten(2).gather(2, picks).view(sizes), indices.flatten(2).gather(2, picks).view(sizes)};
} catch (...) {
  detail::rethrow_in(name);
}

}  // namespace

op::TensorPair fractional_max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef output_size,
                                     const Tensor& random_samples) {
  return fractional_max_pool("fractional_max_pool2d", self, kernel_size, output_size, random_samples, 2);
}

op::TensorPair fractional_max_pool3d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef output_size,
                                     const Tensor& random_samples) {
  return fractional_max_pool("fractional_max_pool3d", self, kernel_size, output_size, random_samples, 3);
}

}  // namespace tenon
