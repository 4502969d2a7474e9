#include "tenon/nn/reshaping.h"

#include "layer_support.h"

namespace tenon::nn {
namespace {

template <class T>
std::string per_axis_text(const PerAxis<T>& values) {
  if (values.empty()) return "None";
  return values.size() == 1 ? text(values[0]) : text(ArrayRef<T>(values));
}

}  // namespace

Tensor Flatten::operator()(const Tensor& input) const { return reported(input.flatten(start_dim, end_dim)); }
std::string Flatten::extra_repr() const { return message("start_dim={}, end_dim={}", {start_dim, end_dim}); }

Tensor Unflatten::operator()(const Tensor& input) const {
  return reported(input.unflatten(dim, unflattened_size));
}
std::string Unflatten::extra_repr() const {
  return message("dim={}, unflattened_size={}", {dim, text(unflattened_size)});
}

Tensor PixelShuffle::operator()(const Tensor& input) const {
  return reported(pixel_shuffle(input, upscale_factor));
}
std::string PixelShuffle::extra_repr() const { return "upscale_factor=" + text(upscale_factor); }

Tensor PixelUnshuffle::operator()(const Tensor& input) const {
  return reported(pixel_unshuffle(input, downscale_factor));
}
std::string PixelUnshuffle::extra_repr() const { return "downscale_factor=" + text(downscale_factor); }

Tensor Upsample::operator()(const Tensor& input) const {
  return reported(interpolate(input, {size, scale_factor, mode, align_corners, recompute_scale_factor}));
}

std::string Upsample::extra_repr() const {
  if (scale_factor.empty()) return message("size={}, mode='{}'", {per_axis_text(size), mode});
  return message("scale_factor={}, mode='{}'", {per_axis_text(scale_factor), mode});
}

UpsamplingNearest2d::UpsamplingNearest2d(const Upsampling2dOptions& options)
    : Upsample(UpsampleOptions{options.size, options.scale_factor}) {}

UpsamplingBilinear2d::UpsamplingBilinear2d(const Upsampling2dOptions& options)
    : Upsample(UpsampleOptions{options.size, options.scale_factor, "bilinear", true}) {}

Tensor PadBase::operator()(const Tensor& input) const { return reported(pad(input, padding, mode_, value)); }

std::string PadBase::extra_repr() const {
  return value ? message("padding={}, value={}", {text(padding), text(*value)}) : text(padding);
}

}  // namespace tenon::nn
