#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// If `affine` is false, the module has neither weight nor bias. If `track_running_stats` is false, the
/// batch's statistics are used in evaluation too.
struct BatchNormOptions {
  double eps = 1e-5;
  /// With `std::nullopt`, the running statistics are a plain average over all batches.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
  bool bias = true;
};

/// The same options as BatchNormOptions, but by default nothing is learned or tracked.
struct InstanceNormOptions {
  double eps = 1e-5;
  /// With `std::nullopt`, the running statistics are not updated.
  std::optional<double> momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
  bool bias = true;
};

/// The common base of the batch norms and the instance norms.
struct NormBase : Module {
  int64_t num_features;
  double eps;
  std::optional<double> momentum;
  bool affine;
  bool track_running_stats;
  Parameter weight;
  Parameter bias;
  /// The running mean and variance stay float32 in a 16-bit module.
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;
  TENON_FIELDS(weight, bias, running_mean, running_var, num_batches_tracked)

  /// Resets the running mean and the batch count to 0, and the running variance to 1.
  void reset_running_stats();
  /// Resets the running statistics, and sets the weight to 1 and the bias to 0.
  void reset_parameters();
  std::string extra_repr() const override;

 protected:
  NormBase(const char* name, int64_t num_features, const BatchNormOptions& options);
};

/// Normalises each channel over the batch. Training uses the batch's statistics, and evaluation uses
/// the running statistics.
struct BatchNormBase : NormBase {
  explicit BatchNormBase(int64_t num_features, const BatchNormOptions& options = {})
      : NormBase("BatchNorm", num_features, options) {}

 protected:
  Tensor normalise(const Tensor& input) const;
};

/// Batch normalisation of an input [N,C] or [N,C,L].
struct BatchNorm1d : BatchNormBase {
  using BatchNormBase::BatchNormBase;
  Tensor operator()(const Tensor& input) const;
};

/// Batch normalisation of an input [N,C,H,W].
struct BatchNorm2d : BatchNormBase {
  using BatchNormBase::BatchNormBase;
  Tensor operator()(const Tensor& input) const;
};

/// Normalises each channel of each sample by its own statistics. With `track_running_stats`, evaluation uses
/// the running statistics instead.
struct InstanceNormBase : NormBase {
  explicit InstanceNormBase(int64_t num_features, const InstanceNormOptions& options = {});

 protected:
  Tensor normalise(const Tensor& input, int64_t axes) const;
};

/// Instance normalisation of an input [N,C,L] or [C,L].
struct InstanceNorm1d : InstanceNormBase {
  using InstanceNormBase::InstanceNormBase;
  Tensor operator()(const Tensor& input) const { return normalise(input, 1); }
};

/// Instance normalisation of an input [N,C,H,W] or [C,H,W].
struct InstanceNorm2d : InstanceNormBase {
  using InstanceNormBase::InstanceNormBase;
  Tensor operator()(const Tensor& input) const { return normalise(input, 2); }
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

/// Normalises the input to mean 0 and variance 1 over its last dimensions, whose sizes are
/// `normalized_shape`. The weight and the bias have that shape too.
struct LayerNorm : Module {
  std::vector<int64_t> normalized_shape;
  double eps;
  bool elementwise_affine;
  Parameter weight;
  Parameter bias;
  TENON_FIELDS(weight, bias)

  explicit LayerNorm(IntArrayRef normalized_shape, const LayerNormOptions& options = {});
  // Without this, `LayerNorm({64})` could also mean a move from `LayerNorm{64}`.
  explicit LayerNorm(std::initializer_list<int64_t> normalized_shape)
      : LayerNorm(IntArrayRef(normalized_shape)) {}
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

struct RMSNormOptions {
  /// Defaults to the machine epsilon of float64 for a float64 input, and to that of
  /// float32 for any other input.
  std::optional<double> eps = {};
  bool elementwise_affine = true;
};

/// Divides by the root mean square over the last dimensions, `normalized_shape`, and applies the weight.
struct RMSNorm : Module {
  std::vector<int64_t> normalized_shape;
  std::optional<double> eps;
  bool elementwise_affine;
  Parameter weight;
  TENON_FIELDS(weight)

  explicit RMSNorm(IntArrayRef normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<int64_t> normalized_shape)
      : RMSNorm(IntArrayRef(normalized_shape)) {}
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
  bool bias = true;
};

/// Normalises each group of channels of each sample of [N,C,...]. `num_groups` must divide the channels.
struct GroupNorm : Module {
  int64_t num_groups;
  int64_t num_channels;
  double eps;
  bool affine;
  Parameter weight;
  Parameter bias;
  TENON_FIELDS(weight, bias)

  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
