#include "muon_step.h"

#include <cmath>

#include "autograd/src/call/autocasting.h"
#include "ops/optimizer/ops.h"

namespace tenon::optim {
namespace {

// Newton-Schulz iterations, which drive every singular value to about 1. As in PyTorch, each intermediate
// result is rounded to bfloat16.
Tensor orthogonalised(const Tensor& update, const MuonOptions& options) {
  const auto rounded = [](const Tensor& values) { return values.to(kBFloat16).to(kFloat32); };
  const auto [a, b, c] = options.ns_coefficients;
  const bool tall = update.size(0) > update.size(1);
  Tensor x = rounded(tall ? update.t() : update);
  x = rounded(x / rounded(x.norm().clamp_min(options.eps)));
  for (int64_t i = 0; i < options.ns_steps; ++i) {
    const Tensor gram = rounded(x.mm(x.t()));
    x = rounded(rounded(gram.mm(gram).mul_(c).add_(gram, b)).mm(x).add_(x, a));
  }
  return tall ? x.t() : x;
}

double shape_factor(const Tensor& param, const MuonOptions& options) {
  const auto rows = static_cast<double>(param.size(0));
  const auto columns = static_cast<double>(param.size(1));
  if (options.adjust_lr_fn == "match_rms_adamw") return 0.2 * std::sqrt(std::max(rows, columns));
  return std::sqrt(std::max(1.0, rows / columns));
}

}  // namespace

void muon_step(const Tensor& param, const Tensor& grad, const Tensor& momentum, const MuonOptions& options) {
  if (param.numel() == 0) return;
  const detail::NoAutocast no_autocast;
  op::average_step(momentum, grad, 1 - options.momentum);
  const Tensor direction = options.nesterov ? grad.lerp(momentum, options.momentum) : momentum;
  const Tensor update = orthogonalised(direction, options);
  param.mul_(1 - options.lr * options.weight_decay).sub_(update, options.lr * shape_factor(param, options));
}

}  // namespace tenon::optim
