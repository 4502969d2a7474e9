// The rotary position embedding (Su and others, 2021). Angles are float64 whatever the dtype: in float32,
// position 100,000 would be off by a few thousandths of a radian.

#include <cmath>

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

TensorSpec turned_shape(const Tensor& x) {
  check_floating("x", x);
  TENON_CHECK(x.dim() >= 2 && x.size(-1) % 2 == 0, "needs a shape [...,T,D] with an even D, got {}",
              x.sizes());
  return op::rows_like(x, x.size(-1));
}

TensorSpec rotary_shape(const Tensor& x, double base, int64_t offset, bool /*interleaved*/,
                        bool /*inverse*/) {
  constexpr int64_t kExactPositions = int64_t{1} << 53;
  const TensorSpec spec = turned_shape(x);
  TENON_CHECK(base > 0 && std::isfinite(base), "the base must be positive and finite, got {}", base);
  TENON_CHECK(offset >= -kExactPositions && offset <= kExactPositions - x.size(-2),
              "the positions must be within 2^53 of 0, got an offset of {}", offset);
  return spec;
}

Tensor frequencies_for(const Tensor& x, double base) {
  const int64_t pairs = x.size(-1) / 2;
  return pow(base, arange(pairs, x.options().dtype(kFloat64)) / -static_cast<double>(pairs));
}

Tensor rotary_reference(const Tensor& x, double base, int64_t offset, bool interleaved, bool inverse) {
  const Tensor positions = arange(x.size(-2), x.device()) + offset;
  return op::rotate_pairs(x, rotary_table(positions, frequencies_for(x, base), detail::widened(x.dtype())),
                          interleaved, inverse);
}

TensorSpec rotation_shape(const Tensor& x, const Tensor& table, bool /*interleaved*/, bool /*inverse*/) {
  const TensorSpec spec = turned_shape(x);
  check_floating("table", table);
  TENON_CHECK(
      table.dim() > 0 && table.size(-1) == x.size(-1) && detail::broadcasts_to(table.sizes(), x.sizes()),
      "the table must have the same last size as x of shape {}, and broadcast to it, got shape {}", x.sizes(),
      table.sizes());
  return spec;
}

Tensor rotation_reference(const Tensor& x, const Tensor& table, bool interleaved, bool inverse) {
  const int64_t pairs = x.size(-1) / 2;
  const Tensor wide = widen(x);
  const Tensor cosines = table.narrow(-1, 0, pairs).to(wide.dtype());
  const Tensor sines = table.narrow(-1, pairs, pairs).to(wide.dtype()) * (inverse ? -1 : 1);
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
  op::rotate_pairs.declare({
      .name = "tenon::rotate_pairs",
      .arguments = {"x", "table", "interleaved", "inverse"},
      .shape = rotation_shape,
      .reference = rotation_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& /*x*/, const Tensor& table, bool interleaved, bool inverse) {
            TENON_CHECK(!recorder.needs(1), "no gradient is computed for the angles, so detach them first");
            return [=, table = recorder.save(table)](BackwardPass& pass) {
              pass.set(0, op::rotate_pairs(pass.grad(), pass[table], interleaved, !inverse));
            };
          },
  });
}

Tensor rotary_table(const Tensor& positions, const Tensor& frequencies, Dtype dtype) {
  return named("rotary_table", [&] {
    TENON_CHECK(frequencies.dim() == 1, "the frequencies must be a vector, got shape {}",
                frequencies.sizes());
    TENON_CHECK(is_floating_point(dtype), "the dtype must be floating point, got {}", dtype);
    const Tensor angles = positions.to(kFloat64).unsqueeze(-1) * frequencies.to(kFloat64);
    return cat({angles.cos(), angles.sin()}, -1).to(dtype);
  });
}

Tensor rotate_pairs(const Tensor& x, const Tensor& table, bool interleaved) {
  return op::rotate_pairs(x, table, interleaved, false);
}

Tensor rotary_embedding(const Tensor& x, const RotaryEmbeddingOptions& options) {
  if (!options.frequencies.defined() && !options.positions.defined())
    return op::rotary_embedding(x, options.base, options.offset, options.interleaved, false);
  return named("rotary_embedding", [&] {
    rotary_shape(x, options.base, options.offset, options.interleaved, false);
    check_sizes("frequencies", options.frequencies, x.size(-1) / 2);
    Tensor positions =
        options.positions.defined() ? Tensor(options.positions) : arange(x.size(-2), x.device());
    const bool by_batch =
        positions.dim() == 2 && x.dim() > 2 && (positions.size(0) == x.size(0) || positions.size(0) == 1);
    TENON_CHECK((positions.dim() == 1 || by_batch) && positions.size(-1) == x.size(-2),
                "for x of shape {}, the positions must be [T] or [B,T], got shape {}", x.sizes(),
                positions.sizes());
    while (by_batch && positions.dim() < x.dim() - 1) positions = positions.unsqueeze(1);
    const Tensor frequencies =
        options.frequencies.defined() ? Tensor(options.frequencies) : frequencies_for(x, options.base);
    const Tensor table =
        rotary_table(positions.to(kFloat64) + options.offset, frequencies, detail::widened(x.dtype()));
    return rotate_pairs(x, table, options.interleaved);
  });
}

}  // namespace tenon
