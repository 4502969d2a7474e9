// The built-in layers. They have PyTorch's names, members, defaults and initialisation.
#pragma once

#include <array>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// A size for rows and columns: `3`, or `{3, 5}`.
struct Size2d : std::array<int64_t, 2> {
  constexpr Size2d(int64_t both) : Size2d(both, both) {}
  constexpr Size2d(int64_t rows, int64_t columns) : array{rows, columns} {}
};

/// A convolution's padding: a size, "valid" or "same".
struct Padding2d : Size2d {
  using Size2d::Size2d;
  constexpr Padding2d(Size2d size) : Size2d(size) {}
  template <std::convertible_to<std::string_view> Name>
  Padding2d(const Name& name) : Size2d(0), same(is_same(name)) {}

  bool same = false;

 private:
  static bool is_same(std::string_view name);
};

/// A pooling's stride: a size, or by default that of the kernel.
struct Stride2d : std::optional<Size2d> {
  using optional::optional;
  constexpr Stride2d(int64_t rows, int64_t columns) : optional(Size2d(rows, columns)) {}
};

struct LinearOptions {
  bool bias = true;
};

struct Linear : Module {
  int64_t in_features;
  int64_t out_features;
  Parameter weight;  ///< [out_features, in_features]
  Parameter bias;
  TENON_FIELDS(weight, bias)

  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Padding2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// Its weight lies in memory as KRSC, so its output is channels-last.
struct Conv2d : Module {
  int64_t in_channels;
  int64_t out_channels;
  Size2d kernel_size;
  Size2d stride;
  Padding2d padding;
  Size2d dilation;
  int64_t groups;
  Parameter weight;  ///< [out_channels, in_channels / groups, rows, columns]
  Parameter bias;
  TENON_FIELDS(weight, bias)

  Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

struct BatchNormOptions {
  double eps = 1e-5;
  /// With `std::nullopt`, the running statistics are a plain average over all batches.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
  bool bias = true;
};

/// What BatchNorm1d and BatchNorm2d share.
struct BatchNormBase : Module {
  int64_t num_features;
  double eps;
  std::optional<double> momentum;
  bool affine;
  bool track_running_stats;
  Parameter weight;
  Parameter bias;
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;
  TENON_FIELDS(weight, bias, running_mean, running_var, num_batches_tracked)

  void reset_running_stats();
  void reset_parameters();
  std::string extra_repr() const override;

 protected:
  BatchNormBase(int64_t num_features, const BatchNormOptions& options);
  Tensor normalise(const Tensor& input) const;
};

/// Over [N,C] or [N,C,L].
struct BatchNorm1d : BatchNormBase {
  explicit BatchNorm1d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNormBase(num_features, options) {}
  Tensor operator()(const Tensor& input) const;
};

/// Over [N,C,H,W].
struct BatchNorm2d : BatchNormBase {
  explicit BatchNorm2d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNormBase(num_features, options) {}
  Tensor operator()(const Tensor& input) const;
};

struct ReLU : Module {
  Tensor operator()(const Tensor& input) const { return input.relu(); }
};

struct MaxPool2dOptions {
  Stride2d stride = std::nullopt;
  Size2d padding = 0;
  Size2d dilation = 1;
  bool ceil_mode = false;
};

struct MaxPool2d : Module {
  Size2d kernel_size;
  Size2d stride;
  Size2d padding;
  Size2d dilation;
  bool ceil_mode;

  explicit MaxPool2d(Size2d kernel_size, const MaxPool2dOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct AdaptiveAvgPool2d : Module {
  Size2d output_size;

  explicit AdaptiveAvgPool2d(Size2d output_size) : output_size(output_size) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct FlattenOptions {
  int64_t start_dim = 1;
  int64_t end_dim = -1;
};

struct Flatten : Module {
  int64_t start_dim;
  int64_t end_dim;

  Flatten() : Flatten(FlattenOptions()) {}
  explicit Flatten(const FlattenOptions& options) : start_dim(options.start_dim), end_dim(options.end_dim) {}
  Tensor operator()(const Tensor& input) const { return input.flatten(start_dim, end_dim); }
  std::string extra_repr() const override;
};

struct DropoutOptions {
  double p = 0.5;
};

struct Dropout : Module {
  double p;

  Dropout() : Dropout(DropoutOptions()) {}
  explicit Dropout(const DropoutOptions& options);
  // A template, so that `{.p = 0.25}` can only mean the options.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  explicit Dropout(Number p) : Dropout(DropoutOptions{static_cast<double>(p)}) {}
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
