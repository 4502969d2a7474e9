#include "tenon/distributions/derived.h"

#include <cmath>
#include <numbers>

#include "ops/support/rules.h"

namespace tenon::distributions {

Tensor sum_of_last(const Tensor& terms, int64_t count) {
  return count == 0 ? terms : terms.flatten(-count).sum(-1);
}

AffineTransform::AffineTransform(const Tensor& loc, const Tensor& scale)
    : Transform{[=](const Tensor& x) { return loc + scale * x; },
                [=](const Tensor& y) { return (y - loc) / scale; },
                [=](const Tensor& x) { return zeros_like(x) + scale.abs().log(); }} {}

AffineTransform::AffineTransform(double loc, double scale)
    : AffineTransform(wrap_number(loc), wrap_number(scale)) {
  log_abs_det_jacobian = [=](const Tensor& x) { return full_like(x, std::log(std::abs(scale))); };
}

ExpTransform::ExpTransform() : Transform{&Tensor::exp, &Tensor::log, [](const Tensor& x) { return x; }} {}

SigmoidTransform::SigmoidTransform()
    : Transform{&Tensor::sigmoid, [](const Tensor& y) { return y.logit(); },
                [](const Tensor& x) { return log_sigmoid(x) + log_sigmoid(-x); }} {}

TanhTransform::TanhTransform()
    : Transform{&Tensor::tanh, &Tensor::atanh, [](const Tensor& x) {
                  return log_sigmoid(2 * x) + log_sigmoid(-2 * x) + 2 * std::numbers::ln2;
                }} {}

Tensor TransformChain::forward(const Tensor& x) const {
  latest_ = {x};
  for (const Transform& transform : transforms_) {
    latest_.push_back(transform.forward(latest_.back()));
    TENON_CHECK(latest_.back().sizes() == x.sizes(),
                "TransformedDistribution: a transform turned shape {} into {}; give the base distribution "
                "the whole batch shape",
                x.sizes(), latest_.back().sizes());
  }
  latest_version_ = latest_.back().impl().storage->version();
  return latest_.back();
}

std::pair<Tensor, Tensor> TransformChain::inverse(const Tensor& y) const {
  const bool is_latest =
      !latest_.empty() && y.is_same(latest_.back()) && y.impl().storage->version() == latest_version_;
  // A draw without a graph has lost its dependence on the transforms' parameters, which the inverses restore.
  const bool restores_graph = is_latest && !y.requires_grad();
  Tensor x = y;
  Tensor log_slopes = zeros_like(y);
  for (size_t i = transforms_.size(); i-- > 0;) {
    const Tensor inverted = is_latest && !restores_graph ? latest_[i] : transforms_[i].inverse(x);
    x = is_latest && !inverted.requires_grad() ? latest_[i] : inverted;
    log_slopes = log_slopes + transforms_[i].log_abs_det_jacobian(x);
  }
  return {x, log_slopes};
}

}  // namespace tenon::distributions
