#pragma once

#include <concepts>
#include <optional>
#include <string>

#include "tenon/detail/configured.h"

namespace tenon::nn {

/// `max(x, 0)`.
struct ReLU : Module {
  ReLU() = default;
  explicit ReLU(std::same_as<bool> auto) = delete;  // there is no `inplace`; a Sequential fuses instead
  Tensor operator()(const Tensor& input) const;
};

/// x clamped to [0, 6].
struct ReLU6 : Module {
  Tensor operator()(const Tensor& input) const;
};

/// `1 / (1 + exp(-x))`.
struct Sigmoid : Module {
  Tensor operator()(const Tensor& input) const;
};

/// `log(sigmoid(x))`, which stays finite where the sigmoid rounds to 0.
struct LogSigmoid : Module {
  Tensor operator()(const Tensor& input) const;
};

/// The hyperbolic tangent, from -1 to 1.
struct Tanh : Module {
  Tensor operator()(const Tensor& input) const;
};

/// `x * sigmoid(x)`.
struct SiLU : Module {
  Tensor operator()(const Tensor& input) const;
};

struct LeakyReLUOptions {
  double negative_slope = 0.01;
};

/// Computes x where x > 0, and `negative_slope * x` elsewhere.
struct LeakyReLU : detail::Configured<LeakyReLUOptions> {
  using Configured::Configured;
  explicit LeakyReLU(detail::PlainNumber auto slope) { negative_slope = slope; }
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct PReLUOptions {
  /// The number of slopes: 1, or the number of channels.
  int64_t num_parameters = 1;
  double init = 0.25;
};

/// LeakyReLU with learned slopes, which start at `init`. The channels are dimension 1.
struct PReLU : Module, PReLUOptions {
  Parameter weight;
  TENON_FIELDS(weight)

  PReLU() : PReLU(PReLUOptions()) {}
  explicit PReLU(const PReLUOptions& options);
  explicit PReLU(std::integral auto count) : PReLU(PReLUOptions{static_cast<int64_t>(count)}) {}
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

struct ELUOptions {
  double alpha = 1;
};

/// Computes x where x > 0, and `alpha * (exp(x) - 1)` elsewhere.
struct ELU : detail::Configured<ELUOptions> {
  using Configured::Configured;
  explicit ELU(detail::PlainNumber auto scale) { alpha = scale; }
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct GELUOptions {
  /// "none" or "tanh".
  std::string approximate = "none";
};

/// x times the standard normal's cumulative probability at x.
struct GELU : detail::Configured<GELUOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct SoftplusOptions {
  double beta = 1;
  double threshold = 20;
};

/// `log(1 + exp(beta * x)) / beta`, or x itself where `beta * x` is above `threshold`.
struct Softplus : detail::Configured<SoftplusOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct HardtanhOptions {
  double min_val = -1;
  double max_val = 1;
};

/// Clamps x to [min_val, max_val]. The constructor throws unless `min_val` is less than `max_val`.
struct Hardtanh : Module, HardtanhOptions {
  Hardtanh() = default;
  explicit Hardtanh(const HardtanhOptions& options);
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct SoftmaxOptions {
  /// If absent, the dimension follows PyTorch's legacy rule: 0 for inputs with 0, 1 or 3
  /// dimensions, and otherwise 1.
  std::optional<int64_t> dim = {};
};

/// What Softmax and LogSoftmax share.
struct SoftmaxBase : detail::Configured<SoftmaxOptions> {
  using Configured::Configured;
  explicit SoftmaxBase(std::integral auto along) { dim = along; }
  std::string extra_repr() const override;

 protected:
  int64_t dim_for(const Tensor& input) const;
};

/// `exp(x) / sum(exp(x))` along `dim`.
struct Softmax : SoftmaxBase {
  using SoftmaxBase::SoftmaxBase;
  Tensor operator()(const Tensor& input) const;
};

/// `x - logsumexp(x)` along `dim`.
struct LogSoftmax : SoftmaxBase {
  using SoftmaxBase::SoftmaxBase;
  Tensor operator()(const Tensor& input) const;
};

}  // namespace tenon::nn
