// The less common modules for sequences, images and volumes. tenon/spatial.h describes what they compute.
#pragma once

#include <optional>
#include <string>
#include <tuple>

#include "tenon/nn/dropout.h"
#include "tenon/nn/sizes.h"
#include "tenon/spatial.h"

namespace tenon::nn {

template <size_t N>
struct ConvTransposeOptions {
  Size<N> stride = 1;
  Size<N> padding = 0;
  /// Elements added at the end of each axis of the output.
  Size<N> output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Size<N> dilation = 1;
  /// Only "zeros" is supported, as in PyTorch.
  std::string padding_mode = "zeros";
};
using ConvTranspose1dOptions = ConvTransposeOptions<1>;
using ConvTranspose3dOptions = ConvTransposeOptions<3>;

/// The common base of the transposed convolutions.
template <size_t N>
struct ConvTransposeBase : Module {
  int64_t in_channels;
  int64_t out_channels;
  Size<N> kernel_size;
  Size<N> stride;
  Size<N> padding;
  Size<N> output_padding;
  Size<N> dilation;
  int64_t groups;
  Parameter weight;  ///< [in_channels, out_channels / groups, kernel_size...]
  Parameter bias;
  TENON_FIELDS(weight, bias)

  ConvTransposeBase(int64_t in_channels, int64_t out_channels, Size<N> kernel_size,
                    const ConvTransposeOptions<N>& options = {});
  ConvTransposeBase(int64_t, int64_t, Size<N>, std::integral auto, auto...) = delete;  // write {.stride = 2}
  /// If `output_size` is given, it determines the output padding. It is the output's spatial sizes, or its
  /// full shape.
  Tensor operator()(const Tensor& input, IntArrayRef output_size = {}) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

/// A transposed convolution from [N, in_channels, L] to [N, out_channels, L']. N may be omitted.
struct ConvTranspose1d : ConvTransposeBase<1> {
  using ConvTransposeBase::ConvTransposeBase;
};

/// A transposed convolution from [N, in_channels, D, H, W] to [N, out_channels, D', H', W']. N may be
/// omitted.
struct ConvTranspose3d : ConvTransposeBase<3> {
  using ConvTransposeBase::ConvTransposeBase;
};

/// The common base of the adaptive max pooling modules.
template <size_t N>
struct AdaptiveMaxPoolBase : Module {
  Size<N> output_size;

  explicit AdaptiveMaxPoolBase(Size<N> output_size) : output_size(output_size) {}
  Tensor operator()(const Tensor& input) const;
  /// Returns the maxima and their positions.
  std::tuple<Tensor, Tensor> forward_with_indices(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// The stride defaults to the kernel's size.
template <size_t N>
struct MaxUnpoolOptions {
  Stride<N> stride = std::nullopt;
  Size<N> padding = 0;
};

/// The common base of the unpooling modules. Each takes the settings of the max pooling that it undoes.
template <size_t N>
struct MaxUnpoolBase : Module {
  Size<N> kernel_size;
  Size<N> stride;
  Size<N> padding;

  explicit MaxUnpoolBase(Size<N> kernel_size, const MaxUnpoolOptions<N>& options = {});
  /// Pooling maps several sizes to the same size, and `output_size` chooses among them. It is the output's
  /// spatial sizes, or its full shape.
  Tensor operator()(const Tensor& input, const Tensor& indices, IntArrayRef output_size = {}) const;
  std::string extra_repr() const override;
};

/// The stride defaults to the kernel's size.
template <size_t N>
struct LPPoolOptions {
  Stride<N> stride = std::nullopt;
  bool ceil_mode = false;
};

/// The common base of the Lp pooling modules.
template <size_t N>
struct LPPoolBase : Module {
  double norm_type;
  Size<N> kernel_size;
  Stride<N> stride;
  bool ceil_mode;

  LPPoolBase(double norm_type, Size<N> kernel_size, const LPPoolOptions<N>& options = {})
      : norm_type(norm_type),
        kernel_size(kernel_size),
        stride(options.stride),
        ceil_mode(options.ceil_mode) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Give exactly one of the two. A ratio is the output's share of the input's size, and lies between 0 and 1.
struct FractionalMaxPoolOptions {
  PerAxis<int64_t> output_size = {};
  PerAxis<double> output_ratio = {};
};

/// The common base of the fractional max pooling modules. Each call draws new strides, in evaluation too.
template <size_t N>
struct FractionalMaxPoolBase : detail::Configured<FractionalMaxPoolOptions> {
  Size<N> kernel_size;

  FractionalMaxPoolBase(Size<N> kernel_size, const FractionalMaxPoolOptions& options);
  Tensor operator()(const Tensor& input) const;
  /// Returns the maxima and their positions.
  std::tuple<Tensor, Tensor> forward_with_indices(const Tensor& input) const;
};

// Defines AdaptiveMaxPool1d, MaxUnpool2d, LPPool3d and so on.
#define TENON_POOL_MODULE(Name, axes)       \
  struct Name##axes##d : Name##Base<axes> { \
    using Name##Base::Name##Base;           \
  };
#define TENON_POOL_MODULES(axes)           \
  TENON_POOL_MODULE(AdaptiveMaxPool, axes) \
  TENON_POOL_MODULE(MaxUnpool, axes)       \
  TENON_POOL_MODULE(LPPool, axes)
TENON_POOL_MODULES(1)
TENON_POOL_MODULES(2)
TENON_POOL_MODULES(3)
TENON_POOL_MODULE(FractionalMaxPool, 2)
TENON_POOL_MODULE(FractionalMaxPool, 3)
#undef TENON_POOL_MODULES
#undef TENON_POOL_MODULE

struct FoldOptions {
  Size2d dilation = 1;
  Size2d padding = 0;
  Size2d stride = 1;
};
using UnfoldOptions = FoldOptions;

/// Copies each window of [N,C,H,W] into a column of [N, C * R * S, windows], as `im2col` does.
struct Unfold : detail::Configured<UnfoldOptions> {
  Size2d kernel_size;

  explicit Unfold(Size2d kernel_size, const UnfoldOptions& options = {})
      : Configured(options), kernel_size(kernel_size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Adds each column of [N, C * R * S, windows] to its window of [N,C,H,W], as `col2im` does.
struct Fold : detail::Configured<FoldOptions> {
  Size2d output_size;
  Size2d kernel_size;

  Fold(Size2d output_size, Size2d kernel_size, const FoldOptions& options = {})
      : Configured(options), output_size(output_size), kernel_size(kernel_size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

using LocalResponseNormOptions = LocalResponseNormFuncOptions;

/// Normalises [N,C,...] over `size` neighbouring channels.
struct LocalResponseNorm : detail::Configured<LocalResponseNormOptions> {
  int64_t size;

  explicit LocalResponseNorm(int64_t size, const LocalResponseNormOptions& options = {})
      : Configured(options), size(size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Splits the channels of [N,C,...] into `groups` groups, and interleaves those.
struct ChannelShuffle : Module {
  int64_t groups;

  explicit ChannelShuffle(int64_t groups) : groups(groups) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Like Dropout, but zeroes whole channels of an input [N,C,L] or [C,L].
struct Dropout1d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const;
};

}  // namespace tenon::nn
