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

/// What MaxPool1d and MaxPool2d share.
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

/// Over [N,C,L] or [C,L].
struct MaxPool1d : MaxPoolBase<1> {
  using MaxPoolBase::MaxPoolBase;
};

/// Over [N,C,H,W] or [C,H,W].
struct MaxPool2d : MaxPoolBase<2> {
  using MaxPoolBase::MaxPoolBase;
};

/// Stride and `ceil_mode` are as in MaxPoolOptions. With `count_include_pad`, padding counts as zeros.
struct AvgPool1dOptions {
  Stride<1> stride = std::nullopt;
  Size<1> padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

/// Over [N,C,L] or [C,L].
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

/// As AvgPool1dOptions. `divisor_override` divides each window's sum in place of its size.
struct AvgPool2dOptions {
  Stride<2> stride = std::nullopt;
  Size2d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override = {};
};

/// Over [N,C,H,W] or [C,H,W].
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

/// Averages [N,C,L] or [C,L] over whatever windows give the length `output_size`.
struct AdaptiveAvgPool1d : Module {
  int64_t output_size;

  explicit AdaptiveAvgPool1d(int64_t output_size) : output_size(output_size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

/// The same for [N,C,H,W] or [C,H,W]. An output size of 1 is the global average.
struct AdaptiveAvgPool2d : Module {
  Size2d output_size;

  explicit AdaptiveAvgPool2d(Size2d output_size) : output_size(output_size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
