// Comparisons, and the operators that choose between values.

#include <cmath>

#include "binary.h"
#include "ops/indexing/few_elements.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

TensorSpec comparison_shape(const Tensor& a, const Tensor& b) {
  TensorSpec spec = pointwise_spec({&a, &b}, result_type(a, b));
  spec.dtype = kBool;
  return spec;
}

void declare_comparison(op::Binary& handle, const char* name,
                        Tensor (*reference)(const Tensor&, const Tensor&)) {
  declare_binary(handle, name, comparison_shape, reference, kNotDifferentiable);
}

TensorSpec extreme_shape(const Tensor& a, const Tensor& b) {
  return pointwise_spec({&a, &b}, result_type(a, b));
}

// In these two, `kLoses(a, b)` says where a is not the result.
template <const op::Binary& kLoses>
Tensor extreme_reference(const Tensor& a, const Tensor& b) {
  return where(logical_or(kLoses(a, b), b.isnan()), b, a);
}

template <const op::Binary& kLoses>
Backward extreme_gradient(Recorder& recorder, const Tensor& a, const Tensor& b) {
  return [a = recorder.save(a), b = recorder.save(b)](BackwardPass& pass) {
    const Tensor shared = where(pass[a] == pass[b], pass.grad() / 2, pass.grad());
    if (pass.needs(0)) pass.set(0, shared.masked_fill(kLoses(pass[a], pass[b]), 0));
    if (pass.needs(1)) pass.set(1, shared.masked_fill(kLoses(pass[b], pass[a]), 0));
  };
}

void check_condition(const char* name, const Tensor& condition) {
  TENON_CHECK(condition.dtype() == kBool, "'{}' must be a bool tensor, got {}", name, condition.dtype());
}

}  // namespace

void declare_selection() {
  declare_comparison(op::eq, "tenon::eq", nullptr);
  declare_comparison(op::lt, "tenon::lt", nullptr);
  declare_comparison(op::le, "tenon::le", nullptr);
  declare_comparison(op::ne, "tenon::ne",
                     [](const Tensor& a, const Tensor& b) { return (a == b).logical_not(); });
  declare_comparison(op::gt, "tenon::gt", [](const Tensor& a, const Tensor& b) { return b < a; });
  declare_comparison(op::ge, "tenon::ge", [](const Tensor& a, const Tensor& b) { return b <= a; });
  declare_binary(op::maximum, "tenon::maximum", extreme_shape, extreme_reference<op::lt>,
                 extreme_gradient<op::lt>);
  declare_binary(op::minimum, "tenon::minimum", extreme_shape, extreme_reference<op::gt>,
                 extreme_gradient<op::gt>);
  op::where.declare({
      .name = "tenon::where",
      .arguments = {"condition", "self", "other"},
      .traits = {.pointwise = true},
      .shape =
          [](const Tensor& condition, const Tensor& a, const Tensor& b) {
            check_condition("condition", condition);
            const Dtype dtype = result_type(a, b);
            for (const Tensor* side : {&a, &b}) {
              const bool narrows = !is_floating_point(dtype) && dtype != side->dtype();
              if (side->impl().is_wrapped_number && narrows) side->item().check_fits(dtype);
            }
            return pointwise_spec({&condition, &a, &b}, dtype);
          },
      .gradient =
          [](Recorder& recorder, const Tensor& condition, const auto&...) {
            return [condition = recorder.save(condition)](BackwardPass& pass) {
              if (pass.needs(1)) pass.set(1, where(pass[condition], pass.grad(), 0));
              if (pass.needs(2)) pass.set(2, where(pass[condition], 0, pass.grad()));
            };
          },
  });
  op::masked_fill.declare({
      .name = "tenon::masked_fill",
      .arguments = {"self", "mask", "value"},
      .traits = {.pointwise = true},
      .shape =
          [](const Tensor& self, const Tensor& mask, const Scalar& value) {
            check_condition("mask", mask);
            value.check_fits(self.dtype());
            return TensorSpec{.sizes = broadcast_shapes(self.sizes(), mask.sizes()), .dtype = self.dtype()};
          },
      .reference = [](const Tensor& self, const Tensor& mask,
                      const Scalar& value) { return where(mask, scalar_tensor(value, self.dtype()), self); },
      .gradient =
          [](Recorder& recorder, const Tensor& /*self*/, const Tensor& mask, const Scalar& /*value*/) {
            return [mask = recorder.save(mask)](BackwardPass& pass) {
              pass.set(0, pass.grad().masked_fill(pass[mask], 0));
            };
          },
  });
}

Tensor Tensor::maximum(const Tensor& other) const { return op::maximum(*this, other); }
Tensor Tensor::minimum(const Tensor& other) const { return op::minimum(*this, other); }

Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other) {
  return op::where(condition, self, other);
}
Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other) {
  return where(condition, wrap_number(self), other);
}
Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other) {
  return where(condition, self, wrap_number(other));
}
Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other) {
  return where(condition, wrap_number(self), wrap_number(other));
}
std::vector<Tensor> where(const Tensor& condition) {
  return named("where", [&] {
    return (condition.dim() == 0 ? condition.unsqueeze(0) : condition).nonzero().unbind(1);
  });
}
Tensor Tensor::where(const Tensor& condition, const Tensor& other) const {
  return tenon::where(condition, *this, other);
}
Tensor Tensor::where(const Tensor& condition, const Scalar& other) const {
  return tenon::where(condition, *this, other);
}

Tensor Tensor::masked_fill(const Tensor& mask, const Scalar& value) const {
  return op::masked_fill(*this, mask, value);
}
Tensor& Tensor::masked_fill_(const Tensor& mask, const Scalar& value) const {
  return in_place(op::masked_fill, *this, mask, value);
}

Tensor Tensor::masked_fill(const Tensor& mask, const Tensor& value) const {
  return named("masked_fill", [&] {
    check_condition("mask", mask);
    check_fill_value(value, dtype());
    return tenon::where(mask, value.to(dtype()), *this).contiguous();
  });
}
Tensor& Tensor::masked_fill_(const Tensor& mask, const Tensor& value) const {
  // A plain number is written without a copy of the tensor.
  if (value.defined() && value.dim() == 0 && is_plain_number(value)) return masked_fill_(mask, value.item());
  return overwrite("masked_fill_", *this, [&](const Tensor& old) { return old.masked_fill(mask, value); });
}

Tensor Tensor::logical_not() const { return eq(false); }
Tensor& Tensor::logical_not_() const { return eq_(false); }

#define TENON_DEFINE_LOGICAL(name, combine)                                                 \
  Tensor Tensor::name(const Tensor& other) const {                                          \
    return named(#name, [&] { return to(kBool).combine(other.to(kBool)); });                \
  }                                                                                         \
  Tensor& Tensor::name##_(const Tensor& other) const {                                      \
    return overwrite(#name "_", *this, [&](const Tensor& old) { return old.name(other); }); \
  }
TENON_DEFINE_LOGICAL(logical_and, mul)
TENON_DEFINE_LOGICAL(logical_or, add)
TENON_DEFINE_LOGICAL(logical_xor, ne)

Tensor Tensor::isnan() const { return ne(*this); }
Tensor Tensor::isinf() const {
  return is_floating_point() ? detach().abs() == INFINITY : zeros_like(*this, kBool);
}
Tensor Tensor::isfinite() const {
  return is_floating_point() ? detach().abs() < INFINITY : ones_like(*this, kBool);
}

Tensor Tensor::isclose(const Tensor& other, double rtol, double atol, bool equal_nan) const try {
  const NoGradGuard no_grad;
  check_same_dtype("self", *this, "other", other);
  TENON_CHECK(rtol >= 0 && atol >= 0, "the tolerances must not be negative, got rtol {} and atol {}", rtol,
              atol);
  Tensor same = eq(other);
  if (equal_nan) same = same.logical_or(isnan().logical_and(other.isnan()));
  if (rtol == 0 && atol == 0) return same;
  const Tensor expected = other.to(real_dtype(dtype()));
  const Tensor error = (to(expected.dtype()) - expected).abs();
  return same.logical_or(error.isfinite().logical_and(error <= expected.abs() * rtol + atol));
} catch (...) {
  detail::rethrow_in("isclose");
}

bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return named("allclose", [&] { return isclose(other, rtol, atol, equal_nan).all().item<bool>(); });
}

bool Tensor::equal(const Tensor& other) const {
  return named("equal", [&] { return sizes() == other.sizes() && eq(other).all().item<bool>(); });
}

}  // namespace tenon
