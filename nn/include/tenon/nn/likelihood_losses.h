// The likelihood losses as modules; tenon/likelihood_losses.h describes the functions that they call.
#pragma once

#include "tenon/detail/configured.h"
#include "tenon/likelihood_losses.h"

namespace tenon::nn {

/// The negative log-likelihood of the counts `target` under Poisson distributions.
struct PoissonNLLLoss : detail::Configured<PoissonNllLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target) const;
};

/// The negative log-likelihood of `target` under normal distributions with the means `input`.
struct GaussianNLLLoss : detail::Configured<GaussianNllLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& input, const Tensor& target, const Tensor& var) const;
  Tensor operator()(const Tensor& input, const Tensor& target, double var) const;
};

/// The connectionist temporal classification loss of `log_probs` [T,N,C].
struct CTCLoss : detail::Configured<CtcLossOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                    const Tensor& target_lengths) const;
  Tensor operator()(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
                    IntArrayRef target_lengths) const;
};

}  // namespace tenon::nn
