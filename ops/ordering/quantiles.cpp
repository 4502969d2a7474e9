// Medians and quantiles: values picked from the sorted order.

#include <cmath>

#include "ops.h"
#include "ops/reduction/ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

constinit op::BinaryWith<int64_t, const std::string&> quantile_op;

// With `dim` kept. A row that holds NaN gives its first, which is what argmax finds.
Tensor median_index(const Tensor& self, int64_t dim) {
  const int64_t length = length_of(self, dim);
  TENON_CHECK(self.dtype() != kBool, "this operator is not defined for bools");
  TENON_CHECK(length > 0, "dimension {} of shape {} has size 0, so there is no element to choose", dim,
              self.sizes());
  const Tensor lower_half = op::sorted_indices(self, (length + 1) / 2, dim, false);
  const Tensor middle = self.dim() == 0 ? lower_half : lower_half.narrow(dim, -1, 1).contiguous();
  return self.is_floating_point() ? where(self.isnan().any(dim, true), op::argmax(self, dim), middle)
                                  : middle;
}

// The dimensions of `q`, then those of `self` with `dim` of size 1.
Tensor quantile_reference(const Tensor& self, const Tensor& q, int64_t dim,
                          const std::string& interpolation) {
  check_floating("self", self);
  check_same_dtype("self", self, "q", q);
  TENON_CHECK(q.dim() <= 1, "q must be a number or a vector, got shape {}", q.sizes());
  TENON_CHECK(holds_everywhere((q >= 0) & (q <= 1)), "q must be from 0 to 1");
  const int64_t last = length_of(self, dim) - 1;
  TENON_CHECK(last >= 0, "dimension {} of shape {} has size 0, so there is no element to choose", dim,
              self.sizes());
  const Tensor sorted =
      std::get<0>(widen(self).unsqueeze(-1).transpose(wrap_dim(dim, self.dim()), -1).sort());
  // NaN sorts last, and a row that holds one gives it. In float32, a long row's last rank may round up.
  const Tensor rank = where(sorted.narrow(-1, -1, 1).isnan(), last, widen(q).flatten() * last);
  const auto value_at = [&](const Tensor& whole) {
    return sorted.gather(-1, whole.to(kInt64).clamp_max_(last));
  };
  const auto picked = [&] {
    if (interpolation == "lower") return value_at(rank.floor());
    if (interpolation == "higher") return value_at(rank.ceil());
    if (interpolation == "nearest") return value_at(rank.round());
    if (interpolation == "midpoint") return lerp(value_at(rank.floor()), value_at(rank.ceil()), 0.5);
    TENON_CHECK(interpolation == "linear",
                R"(interpolation must be "linear", "lower", "higher", "midpoint" or "nearest", got "{}")",
                interpolation);
    return lerp(value_at(rank.floor()), value_at(rank.ceil()), rank - rank.detach().floor());
  };
  const Tensor result = picked().to(self.dtype());
  return q.dim() == 0 ? result.squeeze(-1) : result.movedim(-1, 0).contiguous();
}

}  // namespace

void declare_quantiles() {
  op::median.declare({
      .name = "tenon::median",
      .arguments = {"self"},
      .shape = [](const Tensor& self) { return TensorSpec{.dtype = self.dtype()}; },
      .reference =
          [](const Tensor& self) {
            if (self.numel() == 0) return self.new_full({}, NAN, kFloat32).to(self.dtype());
            return self.flatten().gather(0, median_index(self.flatten(), 0)).view({});
          },
      // The values that equal the median share its gradient.
      .gradient =
          [](Recorder& recorder, const Tensor& self) {
            return [x = recorder.save(self), y = recorder.save_output()](BackwardPass& pass) {
              const Tensor chosen = (pass[x] == pass[y]) | pass[x].isnan();
              pass.set(0, where(chosen, pass.grad() / chosen.sum(), 0));
            };
          },
  });
  declare_composed(quantile_op, "tenon::quantile", {"self", "q", "dim", "interpolation"}, quantile_reference);
}

Tensor Tensor::median() const { return op::median(*this); }

std::tuple<Tensor, Tensor> Tensor::median(int64_t dim, bool keepdim) const {
  return values_and_indices(*this, dim, named("median", [&] { return median_index(*this, dim); }), keepdim);
}

Tensor Tensor::quantile(const Tensor& q, std::optional<int64_t> dim, bool keepdim,
                        std::string_view interpolation) const {
  TENON_CHECK(dtype() == kFloat32 || dtype() == kFloat64, "quantile: needs float32 or float64, got {}",
              dtype());
  TENON_CHECK(numel() > 0, "quantile: the input of shape {} is empty, so there is no element to choose",
              sizes());
  const Tensor result = quantile_op(dim ? *this : flatten(), q, dim.value_or(0), std::string(interpolation));
  DimVector shape = q.sizes();
  shape.append(reduced_sizes(sizes(), dim ? IntArrayRef(*dim) : IntArrayRef(), keepdim));
  return result.reshape(shape);
}

Tensor Tensor::quantile(double q, std::optional<int64_t> dim, bool keepdim,
                        std::string_view interpolation) const {
  TENON_CHECK(q >= 0 && q <= 1, "quantile: q must be from 0 to 1, got {}", q);
  return quantile(new_full({}, q), dim, keepdim, interpolation);
}

}  // namespace tenon
