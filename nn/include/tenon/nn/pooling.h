#pragma once

#include <optional>
#include <string>

#include "tenon/nn/module.h"
#include "tenon/nn/sizes.h"

namespace tenon::nn {

/// The stride defaults to the kernel's size. `ceil_mode` rounds the output's size up instead of down.
template <size_t N>
struct MaxPoolOptions {
  Stride<N> stride = std::nullopt;
  Size<N> padding = 0;
  Size<N> dilation = 1;
  bool ceil_mode = false;
};
using MaxPool1dOptions = MaxPoolOptions<1>;
using MaxPool2dOptions = MaxPoolOptions<2>;

/// The common base of the max pooling modules.
template <size_t N>
struct MaxPoolBase : Module {
  Size<N> kernel_size;
  Size<N> stride;
  Size<N> padding;
  Size<N> dilation;
  bool ceil_mode;

  explicit MaxPoolBase(Size<N> kernel_size, const MaxPoolOptions<N>& options = {});
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Takes the maximum of each window of an input [N,C,L] or [C,L].
struct MaxPool1d : MaxPoolBase<1> {
  using MaxPoolBase::MaxPoolBase;
};

/// Takes the maximum of each window of an input [N,C,H,W] or [C,H,W].
struct MaxPool2d : MaxPoolBase<2> {
  using MaxPoolBase::MaxPoolBase;
};

/// `stride` and `ceil_mode` have the same meaning as in MaxPoolOptions. With `count_include_pad`, padding
/// counts as zeros in the average.
struct AvgPool1dOptions {
  Stride<1> stride = std::nullopt;
  Size<1> padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

/// Averages each window of an input [N,C,L] or [C,L].
struct AvgPool1d : Module {
  Size<1> kernel_size;
  Size<1> stride;
  Size<1> padding;
  bool ceil_mode;
  bool count_include_pad;

  explicit AvgPool1d(Size<1> kernel_size, const AvgPool1dOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Like AvgPool1dOptions. If `divisor_override` is given, each window's sum is divided by it instead
/// of by the window's size.
struct AvgPool2dOptions {
  Stride<2> stride = std::nullopt;
  Size2d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override = {};
};

/// Averages each window of an input [N,C,H,W] or [C,H,W].
struct AvgPool2d : Module {
  Size2d kernel_size;
  Size2d stride;
  Size2d padding;
  bool ceil_mode;
  bool count_include_pad;
  std::optional<int64_t> divisor_override;

  explicit AvgPool2d(Size2d kernel_size, const AvgPool2dOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Averages an input [N,C,L] or [C,L] over windows that are chosen so that the output's
/// length is `output_size`.
struct AdaptiveAvgPool1d : Module {
  int64_t output_size;

  explicit AdaptiveAvgPool1d(int64_t output_size) : output_size(output_size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// Averages an input [N,C,H,W] or [C,H,W] over windows that are chosen so that the output's height and width
/// are `output_size`. An output size of 1 gives global average pooling.
struct AdaptiveAvgPool2d : Module {
  Size2d output_size;

  explicit AdaptiveAvgPool2d(Size2d output_size) : output_size(output_size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
