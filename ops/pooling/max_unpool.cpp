// Unpooling puts maxima back at their positions.

#include <algorithm>

#include "ops/support/rules.h"
#include "ops/support/volume_window.h"
#include "tenon/spatial.h"

namespace tenon {
namespace {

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
