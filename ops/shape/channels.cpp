// The layers that treat whole channels alike: shuffling them, and dropping them from sequences and volumes.

#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/volume_window.h"
#include "tenon/spatial.h"
#include "tenon/volumes.h"

namespace tenon {
namespace {

constinit op::UnaryWith<int64_t> channel_shuffle_op;

TensorSpec shuffle_shape(const Tensor& self, int64_t groups) {
  TENON_CHECK(self.dim() > 2, "the input must be [N,C,...] with a spatial dimension, got shape {}",
              self.sizes());
  TENON_CHECK(groups > 0 && self.size(1) % groups == 0,
              "the {} channels of shape {} do not divide into {} groups", self.size(1), self.sizes(), groups);
  return spec_in_format(self.sizes(), self.dtype(), self.suggest_memory_format());
}

Tensor shuffle_reference(const Tensor& self, int64_t groups) {
  const int64_t group_size = self.size(1) / groups;
  const auto interleaved = [&](const Tensor& tensor, int64_t dim) {
    return tensor.unflatten(dim, {groups, group_size})
        .transpose(dim, dim + 1)
        .clone(MemoryFormat::Contiguous)
        .flatten(dim, dim + 1);
  };
  if (self.suggest_memory_format() == MemoryFormat::Contiguous) return interleaved(self, 1);
  const Tensor order = interleaved(arange(self.size(1), self.device()), 0);
  return self.permute({0, 2, 3, 1}).index_select(3, order).permute({0, 3, 1, 2});
}

}  // namespace

void declare_channel_shuffle() {
  channel_shuffle_op.declare({
      .name = "tenon::channel_shuffle",
      .arguments = {"self", "groups"},
      .shape = shuffle_shape,
      .reference = shuffle_reference,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& self, int64_t groups) {
            // The inverse is a shuffle in which the number of groups and their size change places.
            return [inverse = std::max<int64_t>(self.size(1) / groups, 1)](BackwardPass& pass) {
              pass.set(0, channel_shuffle_op(pass.grad(), inverse));
            };
          },
  });
}

Tensor channel_shuffle(const Tensor& self, int64_t groups) {
  const Tensor shuffled = channel_shuffle_op(self, groups);
  // As in PyTorch, an empty result is a view.
  return self.numel() == 0 ? self.view(self.sizes()) : shuffled;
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
