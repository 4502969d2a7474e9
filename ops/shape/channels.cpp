// The layers that treat whole channels alike: shuffling them, and dropping them from sequences and volumes.

#include "ops/support/rules.h"
#include "ops/support/volume_window.h"
#include "tenon/spatial.h"
#include "tenon/volumes.h"

namespace tenon {

Tensor channel_shuffle(const Tensor& self, int64_t groups) {
  TENON_CHECK(self.dim() > 2,
              "channel_shuffle: the input must be [N,C,...] with a spatial dimension, got shape {}",
              self.sizes());
  TENON_CHECK(groups > 0 && self.size(1) % groups == 0,
              "channel_shuffle: the {} channels of shape {} do not divide into {} groups", self.size(1),
              self.sizes(), groups);
  if (self.numel() == 0) return self.view(self.sizes());
  const int64_t group_size = self.size(1) / groups;
  const Tensor interleaved = self.unflatten(1, {groups, group_size}).transpose(1, 2);
  if (self.suggest_memory_format() == MemoryFormat::Contiguous)
    return interleaved.clone(MemoryFormat::Contiguous).flatten(1, 2);
  return interleaved.permute({0, 3, 4, 1, 2})
      .clone(MemoryFormat::Contiguous)
      .flatten(3)
      .permute({0, 3, 1, 2});
}

Tensor dropout1d(const Tensor& input, const Dropout1dFuncOptions& options) {
  return named("dropout1d", [&] {
    check_spatial(input, 1);
    return input.dim() == 3 ? dropout2d(input, options) : dropout2d(input.unsqueeze(0), options).squeeze(0);
  });
}

Tensor dropout3d(const Tensor& input, const Dropout3dFuncOptions& options) {
  return on_volumes("dropout3d", input, [&](const Tensor& volumes) { return dropout2d(volumes, options); });
}

}  // namespace tenon
