#include "tenon/nn/likelihood_losses.h"

namespace tenon::nn {

Tensor PoissonNLLLoss::operator()(const Tensor& input, const Tensor& target) const {
  return reported(poisson_nll_loss(input, target, *this));
}

Tensor GaussianNLLLoss::operator()(const Tensor& input, const Tensor& target, const Tensor& var) const {
  return reported(gaussian_nll_loss(input, target, var, *this));
}

Tensor GaussianNLLLoss::operator()(const Tensor& input, const Tensor& target, double var) const {
  return reported(gaussian_nll_loss(input, target, var, *this));
}

Tensor CTCLoss::operator()(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                           const Tensor& target_lengths) const {
  return reported(ctc_loss(log_probs, targets, input_lengths, target_lengths, *this));
}

Tensor CTCLoss::operator()(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
                           IntArrayRef target_lengths) const {
  return reported(ctc_loss(log_probs, targets, input_lengths, target_lengths, *this));
}

}  // namespace tenon::nn
