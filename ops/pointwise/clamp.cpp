// Clamping. Floating point between numbers has a formula of its own; the rest is maximum and minimum.

#include <cmath>

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

using Bound = std::optional<Scalar>;
using TensorBound = std::optional<Tensor>;

Dtype clamped_dtype(const Tensor& self, const Bound& min, const Bound& max) {
  return named("clamp", [&] {
    TENON_CHECK(min || max, "needs a minimum or a maximum");
    const Dtype dtype =
        promote_types(result_type(self, min.value_or(false)), result_type(self, max.value_or(false)));
    min.value_or(0).check_fits(dtype);
    max.value_or(0).check_fits(dtype);
    return dtype;
  });
}

// The bound as the dtype holds it, since an element that equals it still gets a gradient.
double real_bound(const Bound& bound, Dtype dtype, double absent) {
  if (!bound) return absent;
  return detail::visit_dtype(dtype, [&]<class T>() { return Scalar(bound->to<T>()).toDouble(); });
}

Tensor integer_bound(const Bound& bound, Dtype dtype) {
  return bound ? wrap_number(number_in(dtype, *bound)) : Tensor();
}

TensorSpec between_shape(const Tensor& self, const OptionalTensor& min, const OptionalTensor& max) {
  TENON_CHECK(min.defined() || max.defined(), "needs a minimum or a maximum");
  const Tensor* operands[] = {&self, min.defined() ? &min : &max, max.defined() ? &max : &min};
  return pointwise_spec(operands, detail::promoted_dtype(operands));
}

Tensor between_reference(const Tensor& self, const OptionalTensor& min, const OptionalTensor& max) {
  const Dtype dtype = between_shape(self, min, max).dtype;
  const Tensor raised = min.defined() ? maximum(self.to(dtype), min.to(dtype)) : self.to(dtype);
  return max.defined() ? minimum(raised, max.to(dtype)) : raised;
}

// A tie goes to the value. Where the bounds cross, the upper one is the result.
Backward between_gradient(Recorder& recorder, const Tensor& self, const OptionalTensor& min,
                          const OptionalTensor& max) {
  return
      [value = recorder.save(self), min = recorder.save(min.defined() ? Tensor(min) : wrap_number(-HUGE_VAL)),
       max = recorder.save(max.defined() ? Tensor(max) : wrap_number(HUGE_VAL)),
       has_max = max.defined()](BackwardPass& pass) {
        const Tensor x = pass[value];
        const Tensor low = pass[min];
        const Tensor high = pass[max];
        if (pass.needs(0)) pass.set(0, where((x >= low) & (x <= high), pass.grad(), 0));
        if (pass.needs(1)) pass.set(1, where(has_max ? (x < low) & (low < high) : x < low, pass.grad(), 0));
        if (pass.needs(2)) pass.set(2, where((x > high) | (high < low), pass.grad(), 0));
      };
}

}  // namespace

void declare_clamp() {
  op::clamp_between.declare({
      .name = "tenon::clamp_between",
      .arguments = {"self", "min", "max"},
      .traits = {.pointwise = true},
      .shape = between_shape,
      .reference = between_reference,
      .gradient = between_gradient,
  });
}

Tensor Tensor::clamp(const Bound& min, const Bound& max) const {
  const Dtype type = clamped_dtype(*this, min, max);
  if (!tenon::is_floating_point(type)) return clamp(integer_bound(min, type), integer_bound(max, type));
  return op::clamp(to(type), real_bound(min, type, -HUGE_VAL), real_bound(max, type, HUGE_VAL));
}

Tensor& Tensor::clamp_(const Bound& min, const Bound& max) const {
  const Dtype type = clamped_dtype(*this, min, max);
  if (!is_floating_point()) return clamp_(integer_bound(min, type), integer_bound(max, type));
  return in_place(op::clamp, *this, real_bound(min, type, -HUGE_VAL), real_bound(max, type, HUGE_VAL));
}

Tensor Tensor::clamp(const TensorBound& min, const TensorBound& max) const {
  return op::clamp_between(*this, min, max);
}
Tensor& Tensor::clamp_(const TensorBound& min, const TensorBound& max) const {
  return in_place(op::clamp_between, *this, min, max);
}

#define TENON_DEFINE_CLAMPS(Type)                                                               \
  Tensor Tensor::clip(const std::optional<Type>& min, const std::optional<Type>& max) const {   \
    return clamp(min, max);                                                                     \
  }                                                                                             \
  Tensor& Tensor::clip_(const std::optional<Type>& min, const std::optional<Type>& max) const { \
    return clamp_(min, max);                                                                    \
  }                                                                                             \
  Tensor Tensor::clamp_min(const Type& other) const { return clamp(other); }                    \
  Tensor& Tensor::clamp_min_(const Type& other) const { return clamp_(other); }                 \
  Tensor Tensor::clamp_max(const Type& other) const { return clamp(std::nullopt, other); }      \
  Tensor& Tensor::clamp_max_(const Type& other) const { return clamp_(std::nullopt, other); }
TENON_DEFINE_CLAMPS(Scalar)
TENON_DEFINE_CLAMPS(Tensor)

}  // namespace tenon
