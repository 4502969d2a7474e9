// The layers that average a power of their input: Lp pooling and local response normalisation.

#include <cmath>

#include "ops/support/rules.h"
#include "ops/support/volume_window.h"
#include "tenon/spatial.h"
#include "tenon/volumes.h"

namespace tenon {
namespace {

Tensor lp_pool(const char* name, const Tensor& input, double power, IntArrayRef kernel_size,
               const LPPoolFuncOptions& options, int64_t axes) try {
  TENON_CHECK(power != 0, "norm_type must not be 0");
  const IntArrayRef stride = options.stride;
  const bool ceil_mode = options.ceil_mode;
  if (std::isinf(power)) {
    static constexpr std::array kPools = {max_pool1d, max_pool2d, max_pool3d};
    const int sign = power > 0 ? 1 : -1;
    return sign * kPools[axes - 1](sign * input.abs(), kernel_size, stride, 0, 1, ceil_mode);
  }
  const Tensor powers = widen(input.to(real_dtype(input.dtype()))).pow(power);
  const Tensor means = axes == 1   ? avg_pool1d(powers, kernel_size, stride, 0, ceil_mode)
                       : axes == 2 ? avg_pool2d(powers, kernel_size, stride, 0, ceil_mode)
                                   : avg_pool3d(powers, kernel_size, stride, 0, ceil_mode);
  const Tensor sums = means * detail::checked_numel(per_axis("kernel size", kernel_size, axes));
  // The root has an infinite slope at 0. The mask gives such a window the gradient 0.
  return sums.masked_fill(sums == 0, 0).pow(1 / power).to(real_dtype(input.dtype()));
} catch (...) {
  detail::rethrow_in(name);
}

}  // namespace

Tensor lp_pool1d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 const LPPoolFuncOptions& options) {
  return lp_pool("lp_pool1d", input, norm_type, kernel_size, options, 1);
}

Tensor lp_pool2d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 const LPPoolFuncOptions& options) {
  return lp_pool("lp_pool2d", input, norm_type, kernel_size, options, 2);
}

Tensor lp_pool3d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 const LPPoolFuncOptions& options) {
  return lp_pool("lp_pool3d", input, norm_type, kernel_size, options, 3);
}

Tensor local_response_norm(const Tensor& input, int64_t size,
                           const LocalResponseNormFuncOptions& options) try {
  TENON_CHECK(input.dim() >= 3, "the input must be [N,C,...] with a spatial dimension, got shape {}",
              input.sizes());
  if (input.numel() == 0) return input;
  check_floating("input", input);
  const Tensor x = widen(input);
  // The channels become the rows of channels-last images. An even size gives one row too many.
  const Tensor squares = x.square().flatten(2).unsqueeze(2).permute({0, 3, 1, 2});
  const Tensor means = avg_pool2d(squares, {size, 1}, 1, {size / 2, 0}).narrow(2, 0, x.size(1));
  const Tensor base = means.permute({0, 2, 3, 1}).reshape(x.sizes()) * options.alpha + options.k;
  return (x / base.pow(options.beta)).to(input.dtype());
} catch (...) {
  detail::rethrow_in("local_response_norm");
}

}  // namespace tenon
