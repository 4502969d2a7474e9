#include "tenon/nn/init.h"

#include <cmath>
#include <numbers>

#include "nn/src/distributed/sharding.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"

namespace tenon::nn::init {
namespace {

Tensor initialise(const char* name, const Tensor& tensor, const std::function<void(const Tensor&)>& write) {
  const NoGradGuard no_grad;
  named(name, [&] {
    TENON_CHECK(tensor.defined(), "the tensor is undefined");
    detail::fill_as_whole(tensor, write);
  });
  return tensor;
}

// The deviation of an empty tensor may be infinite, and does not matter.
void fill_uniform(const Tensor& tensor, double deviation) {
  if (tensor.numel() > 0) tensor.uniform_(-std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}
void fill_normal(const Tensor& tensor, double deviation) {
  if (tensor.numel() > 0) tensor.normal_(0, deviation);
}

double kaiming_deviation(const Tensor& tensor, double a, FanModeType mode, NonlinearityType nonlinearity) {
  const auto [fan_in, fan_out] = _calculate_fan_in_and_fan_out(tensor);
  return calculate_gain(nonlinearity, a) / std::sqrt(static_cast<double>(mode == kFanIn ? fan_in : fan_out));
}

double xavier_deviation(const Tensor& tensor, double gain) {
  const auto [fan_in, fan_out] = _calculate_fan_in_and_fan_out(tensor);
  return gain * std::sqrt(2 / static_cast<double>(fan_in + fan_out));
}

// Those of `count` proposals that are accepted as standard normal values within [low, high].
Tensor propose_truncated(int64_t count, double low, double high) {
  const double mass = (std::erf(high / std::numbers::sqrt2) - std::erf(low / std::numbers::sqrt2)) / 2;
  if (mass > 0.25) {
    const Tensor z = randn({count}, kFloat64);
    return z.masked_select((z >= low).logical_and(z <= high));
  }
  // A narrow or remote range would reject most normal values. Propose evenly instead, out to where the
  // density has fallen to exp(-40) of its peak.
  const double peak = std::clamp(0.0, low, high);
  const double reach = std::hypot(peak, std::sqrt(80.0));
  const Tensor z = empty({count}, kFloat64).uniform_(std::max(low, -reach), std::min(high, reach));
  return z.masked_select(rand({count}, kFloat64).log() <= (peak - z) * (z / 2 + peak / 2));
}

// Gram-Schmidt on halves, so that the work is in large products. Projecting twice removes the rounding
// error of the first time. From normal values it gives every orthonormal set the same chance.
void orthonormalise_rows(const Tensor& rows) {
  if (rows.size(0) == 1) {
    rows.div_(rows.norm());
    return;
  }
  const Tensor upper = rows.slice(0, 0, rows.size(0) / 2);
  const Tensor lower = rows.slice(0, rows.size(0) / 2);
  orthonormalise_rows(upper);
  for (int pass = 0; pass < 2; ++pass) lower.sub_(lower.mm(upper.t()).mm(upper));
  orthonormalise_rows(lower);
}

}  // namespace

double calculate_gain(NonlinearityType nonlinearity, double param) {
  if (nonlinearity == kTanh) return 5.0 / 3;
  if (nonlinearity == kReLU) return std::numbers::sqrt2;
  if (nonlinearity == kLeakyReLU) return std::sqrt(2 / (1 + param * param));
  return nonlinearity == kSELU ? 0.75 : 1;
}

std::tuple<int64_t, int64_t> _calculate_fan_in_and_fan_out(const Tensor& tensor) {
  TENON_CHECK(tensor.dim() >= 2, "fan in and fan out need a weight of two dimensions or more, got shape {}",
              tensor.sizes());
  const int64_t taps = detail::checked_numel(tensor.sizes().slice(2));
  return {tensor.size(1) * taps, tensor.size(0) * taps};
}

Tensor constant_(const Tensor& tensor, const Scalar& value) {
  return initialise("constant_", tensor, [&](const Tensor& whole) { whole.fill_(value); });
}
Tensor zeros_(const Tensor& tensor) {
  return initialise("zeros_", tensor, [&](const Tensor& whole) { whole.fill_(0); });
}
Tensor ones_(const Tensor& tensor) {
  return initialise("ones_", tensor, [&](const Tensor& whole) { whole.fill_(1); });
}

Tensor eye_(const Tensor& matrix) {
  return initialise("eye_", matrix, [&](const Tensor& whole) {
    TENON_CHECK(whole.dim() == 2, "the tensor must have 2 dimensions, got shape {}", whole.sizes());
    whole.copy_(eye(whole.size(0), whole.size(1), whole.options()));
  });
}

Tensor uniform_(const Tensor& tensor, double low, double high) {
  return initialise("uniform_", tensor, [&](const Tensor& whole) { whole.uniform_(low, high); });
}
Tensor normal_(const Tensor& tensor, double mean, double std) {
  return initialise("normal_", tensor, [&](const Tensor& whole) { whole.normal_(mean, std); });
}

Tensor trunc_normal_(const Tensor& tensor, double mean, double std, double a, double b) {
  return initialise("trunc_normal_", tensor, [&](const Tensor& whole) {
    check_floating("tensor", whole);
    TENON_CHECK(std > 0 && std::isfinite(std) && std::isfinite(mean),
                "the mean must be finite, and the standard deviation finite and positive, got {} and {}",
                mean, std);
    TENON_CHECK(a <= b, "the bounds must be in order, with a <= b, got {} and {}", a, b);
    if (whole.is_meta() || whole.numel() == 0) return;
    std::vector<Tensor> accepted;
    for (int64_t missing = whole.numel(); missing > 0; missing -= accepted.back().numel()) {
      accepted.push_back(propose_truncated(missing + 64, (a - mean) / std, (b - mean) / std));
    }
    whole.copy_(
        cat(accepted).slice(0, 0, whole.numel()).mul_(std).add_(mean).clamp(a, b).view(whole.sizes()));
  });
}

Tensor kaiming_uniform_(const Tensor& tensor, double a, FanModeType mode, NonlinearityType nonlinearity) {
  return initialise("kaiming_uniform_", tensor, [&](const Tensor& whole) {
    fill_uniform(whole, kaiming_deviation(whole, a, mode, nonlinearity));
  });
}
Tensor kaiming_normal_(const Tensor& tensor, double a, FanModeType mode, NonlinearityType nonlinearity) {
  return initialise("kaiming_normal_", tensor, [&](const Tensor& whole) {
    fill_normal(whole, kaiming_deviation(whole, a, mode, nonlinearity));
  });
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  return initialise("xavier_uniform_", tensor,
                    [&](const Tensor& whole) { fill_uniform(whole, xavier_deviation(whole, gain)); });
}
Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return initialise("xavier_normal_", tensor,
                    [&](const Tensor& whole) { fill_normal(whole, xavier_deviation(whole, gain)); });
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  return initialise("orthogonal_", tensor, [&](const Tensor& whole) {
    check_floating("tensor", whole);
    TENON_CHECK(whole.dim() >= 2, "the tensor must have at least 2 dimensions, got shape {}", whole.sizes());
    if (whole.is_meta() || whole.numel() == 0) return;
    const int64_t rows = whole.size(0);
    const int64_t columns = whole.numel() / rows;
    const Tensor wide = randn({std::min(rows, columns), std::max(rows, columns)}, kFloat64);
    orthonormalise_rows(wide);
    whole.copy_((rows <= columns ? wide : wide.t()).reshape(whole.sizes()) * gain);
  });
}

}  // namespace tenon::nn::init
