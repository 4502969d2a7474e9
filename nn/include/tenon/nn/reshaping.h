// The modules that rearrange, pad or resample their input.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tenon/detail/configured.h"
#include "tenon/nn/sizes.h"
#include "tenon/resize.h"

namespace tenon::nn {

struct FlattenOptions {
  int64_t start_dim = 1;
  int64_t end_dim = -1;
};

/// Merges the dimensions from `start_dim` to `end_dim`. By default it merges all but the batch dimension.
struct Flatten : detail::Configured<FlattenOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Splits dimension `dim` into the sizes `unflattened_size`, one of which may be -1.
struct Unflatten : Module {
  int64_t dim;
  std::vector<int64_t> unflattened_size;

  Unflatten(int64_t dim, IntArrayRef unflattened_size) : dim(dim), unflattened_size(unflattened_size.vec()) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Rearranges [..., C * r * r, H, W] into [..., C, H * r, W * r], where r is `upscale_factor`.
struct PixelShuffle : Module {
  int64_t upscale_factor;

  explicit PixelShuffle(int64_t upscale_factor) : upscale_factor(upscale_factor) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// The inverse of PixelShuffle.
struct PixelUnshuffle : Module {
  int64_t downscale_factor;

  explicit PixelUnshuffle(int64_t downscale_factor) : downscale_factor(downscale_factor) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// See InterpolateOptions.
struct UpsampleOptions {
  PerAxis<int64_t> size = {};
  PerAxis<double> scale_factor = {};
  std::string mode = "nearest";
  std::optional<bool> align_corners = {};
  std::optional<bool> recompute_scale_factor = {};
};

/// Resamples all dimensions after the first two, as `interpolate` does. Despite its name,
/// it can also downsample.
struct Upsample : detail::Configured<UpsampleOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Give exactly one of `size` and `scale_factor`.
struct Upsampling2dOptions {
  PerAxis<int64_t> size = {};
  PerAxis<double> scale_factor = {};
};

/// Upsample in its default mode, "nearest".
struct UpsamplingNearest2d : Upsample {
  explicit UpsamplingNearest2d(const Upsampling2dOptions& options);
};

/// Upsample in the mode "bilinear", with `align_corners` set to true.
struct UpsamplingBilinear2d : Upsample {
  explicit UpsamplingBilinear2d(const Upsampling2dOptions& options);
};

/// The common base of the padding modules. `padding` holds a (before, after) pair for each padded axis,
/// starting from the last axis.
struct PadBase : Module {
  std::vector<int64_t> padding;
  /// The fill value, which only the ConstantPad modules set.
  std::optional<double> value;

  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;

 protected:
  PadBase(IntArrayRef padding, const char* mode, std::optional<double> value = {})
      : padding(padding.vec()), value(value), mode_(mode) {}

 private:
  const char* mode_;
};

// Defines ZeroPad1d, ReflectionPad2d, ConstantPad3d and so on. Each takes one amount for all sides, or a
// separate amount for each side.
#define TENON_PAD_MODULE(Name, axes, mode)                                             \
  struct Name##axes##d : PadBase {                                                     \
    explicit Name##axes##d(Size<size_t{2} * axes> padding) : PadBase(padding, mode) {} \
  };
#define TENON_PAD_MODULES(axes)                                        \
  TENON_PAD_MODULE(ZeroPad, axes, "constant")                          \
  TENON_PAD_MODULE(ReflectionPad, axes, "reflect")                     \
  TENON_PAD_MODULE(ReplicationPad, axes, "replicate")                  \
  TENON_PAD_MODULE(CircularPad, axes, "circular")                      \
  struct ConstantPad##axes##d : PadBase {                              \
    ConstantPad##axes##d(Size<size_t{2} * axes> padding, double value) \
        : PadBase(padding, "constant", value) {}                       \
  };
TENON_PAD_MODULES(1)
TENON_PAD_MODULES(2)
TENON_PAD_MODULES(3)
#undef TENON_PAD_MODULES
#undef TENON_PAD_MODULE

}  // namespace tenon::nn
