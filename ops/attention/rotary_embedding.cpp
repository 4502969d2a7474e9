// The rotary position embedding (Su and others, 2021). Angles are float64 whatever the dtype: in float32,
// position 100,000 would be off by a few thousandths of a radian.

#include <cmath>

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

TensorSpec rotary_shape(const Tensor& x, double base, int64_t offset, bool /*interleaved*/,
                        bool /*inverse*/) {
  constexpr int64_t kExactPositions = int64_t{1} << 53;
  check_floating("x", x);
  TENON_CHECK(x.dim() >= 2 && x.size(-1) % 2 == 0, "needs a shape [...,T,D] with an even D, got {}",
              x.sizes());
  TENON_CHECK(base > 0 && std::isfinite(base), "the base must be positive and finite, got {}", base);
  TENON_CHECK(offset >= -kExactPositions && offset <= kExactPositions - x.size(-2),
              "the positions must be within 2^53 of 0, got an offset of {}", offset);
  return op::rows_like(x, x.size(-1));
}

Tensor rotary_reference(const Tensor& x, double base, int64_t offset, bool interleaved, bool inverse) {
  const int64_t pairs = x.size(-1) / 2;
  const TensorOptions exact = x.options().dtype(kFloat64);
  const Tensor frequencies = pow(base, arange(pairs, exact) / -static_cast<double>(pairs));
  const Tensor angles = (arange(x.size(-2), exact) + offset).unsqueeze(1) * frequencies;
  const Tensor wide = widen(x);
  const Tensor cosines = angles.cos().to(wide.dtype());
  const Tensor sines = (inverse ? -angles : angles).sin().to(wide.dtype());
  const int64_t dim = interleaved ? -1 : -2;
  const std::vector<Tensor> halves =
      (interleaved ? wide.unflatten(-1, {pairs, 2}) : wide.unflatten(-1, {2, pairs})).unbind(dim);
  return stack({halves[0] * cosines - halves[1] * sines, halves[1] * cosines + halves[0] * sines}, dim)
      .flatten(-2)
      .to(x.dtype());
}

}  // namespace

void declare_rotary_embedding() {
  op::rotary_embedding.declare({
      .name = "tenon::rotary_embedding",
      .arguments = {"x", "base", "offset", "interleaved", "inverse"},
      .shape = rotary_shape,
      .reference = rotary_reference,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*x*/, double base, int64_t offset, bool interleaved,
             bool inverse) {
            return [=](BackwardPass& pass) {
              pass.set(0, op::rotary_embedding(pass.grad(), base, offset, interleaved, !inverse));
            };
          },
  });
}

Tensor rotary_embedding(const Tensor& x, const RotaryEmbeddingOptions& options) {
  return op::rotary_embedding(x, options.base, options.offset, options.interleaved, false);
}

}  // namespace tenon
