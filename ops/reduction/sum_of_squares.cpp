#include "sum_of_squares.h"

#include <cmath>

#include "core/src/tensor/raw_tensor.h"
#include "ops.h"
#include "ops/support/transform_rules.h"

namespace tenon {
namespace {

// For each result, a power of two that brings its squares well into range. For ordinary values it is 1.
Tensor rescaling(const Tensor& x, IntArrayRef dims) {
  if (x.numel() == 0) return x.new_ones({});
  const double limit = x.dtype() == kFloat64 ? 0x1p400 : 0x1p40;
  const double factor = x.dtype() == kFloat64 ? 0x1p700 : 0x1p90;
  const Tensor largest = x.detach().abs().amax(dims, true);
  return ones_like(largest)
      .masked_fill_(largest > limit, 1 / factor)
      .masked_fill_(largest < 1 / limit, factor);
}

Tensor reference(const Tensor& self, IntArrayRef dims, bool keepdim, double divisor, bool root) {
  const Tensor x = widen(self);
  const Tensor scale = rescaling(x, dims);
  const Tensor scaled = (x * scale).square().sum(dims, true) / divisor;
  return ((root ? scaled.sqrt() : scaled / scale) / scale)
      .reshape(reduced_sizes(self.sizes(), dims, keepdim));
}

Backward gradient(Recorder& recorder, const Tensor& self, IntArrayRef dims, bool /*keepdim*/, double divisor,
                  bool root) {
  return [x = recorder.save(self), y = root ? recorder.save_output() : Saved(),
          kept = reduced_sizes(self.sizes(), dims, true), divisor, root](BackwardPass& pass) {
    const Tensor grad = pass.grad().reshape(kept) / divisor;
    if (!root) return pass.set(0, widen(pass[x]) * (grad * 2));
    // A root of 0 has the gradient 0. The quotient comes first, since that always is in range.
    const Tensor roots = pass[y].reshape(kept);
    pass.set(0, widen(pass[x]) / roots.masked_fill(roots == 0, INFINITY) * grad);
  };
}

Tensor tangent(const Tangents& tangents, const Tensor& self, IntArrayRef dims, bool keepdim, double divisor,
               bool root) {
  const Tensor roots = tangents.output().reshape(reduced_sizes(self.sizes(), dims, true));
  const Tensor slopes = root ? widen(self) / roots.masked_fill(roots == 0, INFINITY) : widen(self) * 2;
  return (slopes * tangents.of(self)).sum(dims, keepdim) / divisor;
}

}  // namespace

void declare_sum_of_squares() {
  op::sum_of_squares.declare({
      .name = "tenon::sum_of_squares",
      .arguments = {"self", "dim", "keepdim", "divisor", "root"},
      .shape =
          [](const Tensor& self, IntArrayRef dims, bool keepdim, const auto&...) {
            check_floating("self", self);
            return TensorSpec{.sizes = reduced_sizes(self.sizes(), dims, keepdim),
                              .dtype = detail::widened(self.dtype())};
          },
      .reference = reference,
      .gradient = gradient,
  });
  op::sum_of_squares.add_tangent_rule(tangent);
}

void finish_sum_of_squares(const Tensor& out, const Tensor& sums, double divisor, bool root) {
  if (divisor != 1) sums.div_(divisor);
  detail::copy_elements(out, root ? sums.sqrt_() : sums);
}

double reduced_count(const Tensor& self, IntArrayRef dims) {
  const auto reduced = dim_mask(dims, self.dim());
  double count = 1;
  for (int64_t d = 0; d < self.dim(); ++d) count *= reduced[d] ? static_cast<double>(self.size(d)) : 1;
  return count;
}

// Centring twice removes the rounding of the first mean, which would swamp a small spread.
Tensor centred(const Tensor& self, IntArrayRef dims) {
  const Tensor shifted = widen(self) - widen(self.detach()).mean(dims, true);
  return shifted - shifted.mean(dims, true);
}

op::TensorPair normalised_by_rms(const Tensor& x, IntArrayRef dims, double eps) {
  const Tensor rms = op::sum_of_squares(x, dims, true, reduced_count(x, dims), true);
  // It is squared again in units of itself, unless it is so small that eps keeps the sum in range.
  const Tensor unit = where((rms > (eps > 0 ? 1 : 0)) & rms.isfinite(), rms.detach(), 1);
  const Tensor inverse = ((rms / unit).square() + full_like(unit, eps) / unit / unit).rsqrt() / unit;
  return {x * inverse, inverse};
}

}  // namespace tenon
