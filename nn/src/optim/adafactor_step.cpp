#include "adafactor_step.h"

#include <cfloat>
#include <cmath>

#include "tenon/ops.h"

namespace tenon::optim {
namespace {

Tensor root_mean_square(const Tensor& x) { return x.norm() / std::sqrt(static_cast<double>(x.numel())); }

}  // namespace

Tensor model_of_square_average(const Tensor& param, size_t slot) {
  if ((param.dim() < 2) != (slot == 2)) return {};
  if (slot == 2) return param;
  DimVector sizes = param.sizes();
  sizes[sizes.size() - 1 - slot] = 1;
  return param.new_empty(sizes);
}

void adafactor_step(const Tensor& param, const Tensor& grad, const SquareAverages& averages, int64_t step,
                    const AdafactorOptions& options) {
  if (param.numel() == 0) return;
  const auto [given_eps, least_scale] = options.eps;
  const double eps = given_eps > 0 ? given_eps : param.dtype() == kFloat64 ? DBL_EPSILON : FLT_EPSILON;
  const double intake = std::pow(static_cast<double>(step), options.beta2_decay);
  const Tensor squares = grad.square();
  Tensor variance;
  if (param.dim() < 2) {
    variance = averages.of_elements.lerp_(squares, intake).clamp_min(eps * eps);
  } else {
    const Tensor& rows = averages.of_rows.lerp_(squares.mean(-1, true), intake);
    const Tensor& columns = averages.of_columns.lerp_(squares.mean(-2, true), intake);
    variance = squares.copy_(rows / rows.mean(-2, true).clamp_min(eps)).mul_(columns).clamp_min_(eps * eps);
  }
  const Tensor& update = variance.rsqrt_().mul_(grad);
  const double rate = std::min(options.lr, 1 / std::sqrt(static_cast<double>(step)));
  const Tensor length =
      root_mean_square(param).clamp_min(least_scale) / (root_mean_square(update) / options.d).clamp_min(1);
  if (options.weight_decay != 0) param.mul_(1 - options.lr * options.weight_decay);
  param.addcmul_(update, length, options.maximize ? rate : -rate);
}

}  // namespace tenon::optim
