// im2col and col2im. Both are linear, and each is the other's gradient.

#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/transform_rules.h"
#include "tenon/spatial.h"

namespace tenon {
namespace {

// [N, C, taps, H', W']
DimVector patch_sizes(IntArrayRef image_sizes, const Window& window) {
  const DimVector out = window.output_sizes(image_sizes);
  return {out[0], out[1], window.taps(), out[2], out[3]};
}

void check_patch_dtype(const Tensor& self) {
  if (self.dtype() != kBool) check_floating("self", self);
}

}  // namespace

void declare_patches() {
  op::im2col.declare({
      .name = "tenon::im2col",
      .arguments = {"images", "window"},
      .shape =
          [](const Tensor& images, const Window& window) {
            return TensorSpec{.sizes = patch_sizes(images.sizes(), window), .dtype = images.dtype()};
          },
      .reference =
          [](const Tensor& images, const Window& window) {
            Tensor patches = images.new_empty(patch_sizes(images.sizes(), window));
            if (window.rows.padding > 0 || window.columns.padding > 0) patches.zero_();
            for_each_tap(window, images, [&](int64_t tap, const Tensor& inputs, const RegionOf& outputs) {
              outputs(patches.select(2, tap)).copy_(inputs);
            });
            return patches;
          },
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*images*/, const Window& window) {
            return [window](BackwardPass& pass) {
              pass.set(0, op::col2im(pass.grad(), pass.input_sizes(0), window));
            };
          },
  });
  op::col2im.declare({
      .name = "tenon::col2im",
      .arguments = {"patches", "image_size", "window"},
      .shape =
          [](const Tensor& patches, IntArrayRef image_sizes, const Window& window) {
            check_sizes("patches", patches, patch_sizes(image_sizes, window));
            return TensorSpec{.sizes = image_sizes, .dtype = patches.dtype()};
          },
      .reference =
          [](const Tensor& patches, IntArrayRef image_sizes, const Window& window) {
            const Tensor sums = patches.new_zeros(image_sizes, detail::widened(patches.dtype()));
            for_each_tap(window, sums, [&](int64_t tap, const Tensor& inputs, const RegionOf& outputs) {
              inputs.add_(outputs(patches.select(2, tap)));
            });
            return sums.to(patches.dtype());
          },
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*patches*/, IntArrayRef /*image_sizes*/,
             const Window& window) {
            return [window](BackwardPass& pass) { pass.set(0, op::im2col(pass.grad(), window)); };
          },
  });
  op::im2col.add_batch_rule(kItemByItem<op::im2col>).add_tangent_rule(kLinear<op::im2col>);
  op::col2im.add_tangent_rule(kLinear<op::col2im>);
}

Tensor im2col(const Tensor& self, IntArrayRef kernel_size, IntArrayRef dilation, IntArrayRef padding,
              IntArrayRef stride) {
  return on_images("im2col", self, [&](const Tensor& images) {
    check_patch_dtype(self);
    return op::im2col(images, Window::from(kernel_size, stride, padding, dilation)).flatten(3).flatten(1, 2);
  });
}

Tensor col2im(const Tensor& self, IntArrayRef output_size, IntArrayRef kernel_size, IntArrayRef dilation,
              IntArrayRef padding, IntArrayRef stride) {
  return named("col2im", [&] {
    check_patch_dtype(self);
    const Window window = Window::from(kernel_size, stride, padding, dilation);
    TENON_CHECK(
        (self.dim() == 2 || self.dim() == 3) && self.size(-2) % window.taps() == 0,
        "the input must be [N, C * {}, windows] or [C * {}, windows] for the kernel size {}, got shape {}",
        window.taps(), window.taps(), kernel_size, self.sizes());
    const DimVector image_sizes = joined({self.dim() == 3 ? self.size(0) : 1, self.size(-2) / window.taps()},
                                         per_axis("output size", output_size, 2));
    const DimVector sizes = patch_sizes(image_sizes, window);
    TENON_CHECK(self.size(-1) == detail::checked_numel({sizes[3], sizes[4]}),
                "images of size {} hold {}x{} windows, but an input of shape {} has {} columns", output_size,
                sizes[3], sizes[4], self.sizes(), self.size(-1));
    const Tensor images = op::col2im(self.reshape(sizes), image_sizes, window);
    return self.dim() == 3 ? images : images.squeeze(0);
  });
}

}  // namespace tenon
