#pragma once

#include <concepts>
#include <optional>
#include <string>

#include "tenon/detail/configured.h"

namespace tenon::nn {

struct ReLU : Module {
  Tensor operator()(const Tensor& input) const;
};

struct ReLU6 : Module {
  Tensor operator()(const Tensor& input) const;
};

struct Sigmoid : Module {
  Tensor operator()(const Tensor& input) const;
};

struct LogSigmoid : Module {
  Tensor operator()(const Tensor& input) const;
};

struct Tanh : Module {
  Tensor operator()(const Tensor& input) const;
};

struct SiLU : Module {
  Tensor operator()(const Tensor& input) const;
};

struct LeakyReLUOptions {
  double negative_slope = 0.01;
};

struct LeakyReLU : detail::Configured<LeakyReLUOptions> {
  using Configured::Configured;
  explicit LeakyReLU(detail::PlainNumber auto slope) { negative_slope = slope; }
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct PReLUOptions {
  /// 1, or the number of channels.
  int64_t num_parameters = 1;
  double init = 0.25;
};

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

struct GELU : detail::Configured<GELUOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct SoftplusOptions {
  double beta = 1;
  double threshold = 20;
};

struct Softplus : detail::Configured<SoftplusOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct HardtanhOptions {
  double min_val = -1;
  double max_val = 1;
};

struct Hardtanh : Module, HardtanhOptions {
  Hardtanh() = default;
  explicit Hardtanh(const HardtanhOptions& options);
  Tensor operator()(const Tensor& input) const;
  std::string extra_repr() const override;
};

struct SoftmaxOptions {
  /// Without one it follows PyTorch's old guess: 0 for inputs of 0, 1 or 3 dimensions, and otherwise 1.
  std::optional<int64_t> dim = {};
};

struct SoftmaxBase : detail::Configured<SoftmaxOptions> {
  using Configured::Configured;
  explicit SoftmaxBase(std::integral auto along) { dim = along; }
  std::string extra_repr() const override;

 protected:
  int64_t dim_for(const Tensor& input) const;
};

struct Softmax : SoftmaxBase {
  using SoftmaxBase::SoftmaxBase;
  Tensor operator()(const Tensor& input) const;
};

struct LogSoftmax : SoftmaxBase {
  using SoftmaxBase::SoftmaxBase;
  Tensor operator()(const Tensor& input) const;
};

}  // namespace tenon::nn
