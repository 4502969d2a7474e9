#pragma once

#include <concepts>
#include <string>

#include "tenon/nn/module.h"
#include "tenon/nn/sizes.h"

namespace tenon::nn {

/// `groups` must divide both `in_channels` and `out_channels`. The padding "same" requires a stride of 1.
template <size_t N>
struct ConvOptions {
  Size<N> stride = 1;
  Padding<N> padding = 0;
  Size<N> dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  /// "zeros", "reflect", "replicate" or "circular".
  std::string padding_mode = "zeros";
};
using Conv1dOptions = ConvOptions<1>;
using Conv2dOptions = ConvOptions<2>;

/// The common base of Conv1d, Conv2d and Conv3d. Weight and bias are initialised uniformly within ±1 /
/// sqrt(fan in).
template <size_t N>
struct ConvBase : Module {
  int64_t in_channels;
  int64_t out_channels;
  Size<N> kernel_size;
  Size<N> stride;
  Padding<N> padding;
  Size<N> dilation;
  int64_t groups;
  std::string padding_mode;
  Parameter weight;  ///< [out_channels, in_channels / groups, kernel_size...]
  Parameter bias;
  TENON_FIELDS(weight, bias)

  ConvBase(int64_t in_channels, int64_t out_channels, Size<N> kernel_size,
           const ConvOptions<N>& options = {});
  // The compiler quotes the line of a deleted function, so the trailing comment tells the user what to do.
  ConvBase(int64_t, int64_t, Size<N>, std::integral auto, auto...) = delete;  // name them: {.stride = 2}
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

/// Convolves [N, in_channels, L] into [N, out_channels, L']. N may be omitted.
struct Conv1d : ConvBase<1> {
  using ConvBase::ConvBase;
};

/// Convolves [N, in_channels, H, W] into [N, out_channels, H', W']. N may be omitted. The weight is stored
/// channels-last (KRSC). The output has the input's memory format, except that after
/// `to(MemoryFormat::ChannelsLast)` it is always channels-last, which is faster.
struct Conv2d : ConvBase<2> {
  using ConvBase::ConvBase;
};

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  /// Rows and columns added at the end of the output.
  Size2d output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Size2d dilation = 1;
  /// Only "zeros" is supported, as in PyTorch.
  std::string padding_mode = "zeros";
};

/// A transposed convolution from [N, in_channels, H, W] to [N, out_channels, H', W']. The memory formats of
/// the weight and the output are the same as in Conv2d.
struct ConvTranspose2d : Module {
  int64_t in_channels;
  int64_t out_channels;
  Size2d kernel_size;
  Size2d stride;
  Size2d padding;
  Size2d output_padding;
  Size2d dilation;
  int64_t groups;
  Parameter weight;  ///< [in_channels, out_channels / groups, rows, columns]
  Parameter bias;
  TENON_FIELDS(weight, bias)

  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                  const ConvTranspose2dOptions& options = {});
  ConvTranspose2d(int64_t, int64_t, Size2d, std::integral auto, auto...) = delete;  // write {.stride = 2}
  /// If `output_size` is given, it determines the output padding. It is {rows, columns}, or
  /// the output's full shape.
  Tensor operator()(const Tensor& input, IntArrayRef output_size = {}) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
