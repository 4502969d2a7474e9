// The modules for volumes, which are [N,C,D,H,W] or [C,D,H,W]. Their options mean what they do for images.
#pragma once

#include <optional>
#include <string>

#include "tenon/nn/convolution.h"
#include "tenon/nn/dropout.h"
#include "tenon/nn/norms.h"
#include "tenon/nn/pooling.h"

namespace tenon::nn {

using Size3d = Size<3>;
using Conv3dOptions = ConvOptions<3>;
using MaxPool3dOptions = MaxPoolOptions<3>;

/// Convolves [N, in_channels, D, H, W] into [N, out_channels, D', H', W'].
struct Conv3d : ConvBase<3> {
  using ConvBase::ConvBase;
};

/// Takes the maximum of each window.
struct MaxPool3d : MaxPoolBase<3> {
  using MaxPoolBase::MaxPoolBase;
};

struct AvgPool3dOptions {
  Stride<3> stride = std::nullopt;
  Size3d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override = {};
};

/// Averages each window.
struct AvgPool3d : Module {
  Size3d kernel_size;
  Size3d stride;
  Size3d padding;
  bool ceil_mode;
  bool count_include_pad;
  std::optional<int64_t> divisor_override;

  explicit AvgPool3d(Size3d kernel_size, const AvgPool3dOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Averages over windows that are chosen so that the output's depth, height and width are `output_size`.
struct AdaptiveAvgPool3d : Module {
  Size3d output_size;

  explicit AdaptiveAvgPool3d(Size3d output_size) : output_size(output_size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Batch normalisation of an input [N,C,D,H,W].
struct BatchNorm3d : BatchNormBase {
  using BatchNormBase::BatchNormBase;
  Tensor operator()(const Tensor& input) const;
};

/// Normalises each channel of each volume by its own statistics.
struct InstanceNorm3d : InstanceNormBase {
  using InstanceNormBase::InstanceNormBase;
  Tensor operator()(const Tensor& input) const { return normalise(input, 3); }
};

/// Like Dropout, but zeroes whole channels.
struct Dropout3d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const;
};

}  // namespace tenon::nn
