#pragma once

#include <concepts>
#include <string>

#include "tenon/nn/module.h"
#include "tenon/nn/sizes.h"

namespace tenon::nn {

/// `groups` must divide both numbers of channels, and the padding "same" needs a stride of 1.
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

/// What Conv1d and Conv2d share. Weight and bias start uniform within 1 / sqrt(fan in) of 0.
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
  // The compiler shows the line of a deleted function, so this one says what is wrong.
  ConvBase(int64_t, int64_t, Size<N>, std::integral auto, auto...) = delete;  // name them: {.stride = 2}
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

/// Over [N,C,L] or [C,L].
struct Conv1d : ConvBase<1> {
  using ConvBase::ConvBase;
};

/// Over [N,C,H,W] or [C,H,W]. Its weight lies in memory as KRSC. Its output is laid out as its input is, or
/// always channels-last after `to(MemoryFormat::ChannelsLast)`, which is faster.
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
  /// As in PyTorch, only "zeros".
  std::string padding_mode = "zeros";
};

/// Its weight and its output are laid out as Conv2d's are.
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
  /// `output_size`, if given, decides the output padding. It is {rows, columns}, or a whole shape.
  Tensor operator()(const Tensor& input, IntArrayRef output_size = {}) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
