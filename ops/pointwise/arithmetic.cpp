// Addition, subtraction, multiplication, division and powers.

#include "binary.h"

namespace tenon {
namespace {

constinit Op<Tensor(const Tensor&, const Scalar&)> pow_scalar_op;

TensorSpec promoted_shape(const Tensor& a, const Tensor& b) {
  const bool same = a.dtype() == b.dtype() && a.dim() > 0;
  return pointwise_spec({&a, &b}, same ? a.dtype() : result_type(a, b));
}

TensorSpec add_shape(const Tensor& a, const Tensor& b, const Scalar& alpha) {
  TensorSpec spec = promoted_shape(a, b);
  TENON_CHECK(!alpha.isFloatingPoint() || is_floating_point(spec.dtype),
              "alpha must be an integer for {}, got {}", spec.dtype, alpha);
  TENON_CHECK(!alpha.isBoolean() || spec.dtype == kBool,
              "alpha can be a bool only if the result is a bool tensor, but the result is {}", spec.dtype);
  if (!is_floating_point(spec.dtype)) alpha.check_fits(spec.dtype);
  return spec;
}

Backward add_gradient(double alpha) {
  return [alpha](BackwardPass& pass) {
    pass.set(0, pass.grad());
    if (pass.needs(1)) pass.set(1, alpha == 1 ? pass.grad() : pass.grad() * alpha);
  };
}

Backward mul_gradient(Recorder& recorder, const Tensor& a, const Tensor& b) {
  return [a = recorder.save_for(1, a), b = recorder.save_for(0, b)](BackwardPass& pass) {
    if (pass.needs(0)) pass.set(0, pass.grad() * pass[b]);
    if (pass.needs(1)) pass.set(1, pass.grad() * pass[a]);
  };
}

Backward div_gradient(Recorder& recorder, const Tensor& a, const Tensor& b) {
  return [a = recorder.save_for(1, a), b = recorder.save(b)](BackwardPass& pass) {
    if (pass.needs(0)) pass.set(0, pass.grad() / pass[b]);
    // Dividing twice avoids the overflow of b squared.
    if (pass.needs(1)) pass.set(1, -pass.grad() * (pass[a] / pass[b] / pass[b]));
  };
}

Tensor pow_scalar_reference(const Tensor& self, const Scalar& exponent) {
  const Tensor base = self.to(result_type(self, exponent));
  const double power = exponent.toDouble();
  if (power == 0) return ones_like(base);
  if (power == 1) return base.clone();
  if (power == 2) return base * base;
  if (power == 3) return base.is_floating_point() ? op::cube(base) : base * base * base;
  if (power == 0.5) return base.sqrt();
  if (power == -0.5) return base.rsqrt();
  if (power == -1) return base.reciprocal();
  return op::pow(base, wrap_number(exponent));
}

}  // namespace

void declare_arithmetic() {
  op::add.declare({
      .name = "tenon::add",
      .arguments = {"self", "other", "alpha"},
      .traits = {.pointwise = true},
      .shape = add_shape,
      .gradient = [](Recorder& /*recorder*/, const Tensor& /*a*/, const Tensor& /*b*/,
                     const Scalar& alpha) { return add_gradient(alpha.toDouble()); },
  });
  op::sub.declare({
      .name = "tenon::sub",
      .arguments = {"self", "other", "alpha"},
      .traits = {.pointwise = true},
      .shape =
          [](const Tensor& a, const Tensor& b, const Scalar& alpha) {
            TENON_CHECK(a.dtype() != kBool && b.dtype() != kBool,
                        "subtraction is not defined for bools; use logical_not or ne");
            return add_shape(a, b, alpha);
          },
      .reference = [](const Tensor& a, const Tensor& b, const Scalar& alpha) { return a.add(b, -alpha); },
      .gradient = [](Recorder& /*recorder*/, const Tensor& /*a*/, const Tensor& /*b*/,
                     const Scalar& alpha) { return add_gradient(-alpha.toDouble()); },
  });
  declare_binary(op::mul, "tenon::mul", promoted_shape, nullptr, mul_gradient);
  declare_binary(op::div, "tenon::div", real_shape, nullptr, div_gradient);
  op::pow.declare({
      .name = "tenon::pow",
      .arguments = {"self", "exponent"},
      .traits = {.pointwise = true, .autocast = AutocastClass::Float32},
      .shape =
          [](const Tensor& a, const Tensor& b) {
            TENON_CHECK(result_type(a, b) != kBool, "this operator is not defined for two bools");
            return promoted_shape(a, b);
          },
      .gradient =
          [](Recorder& recorder, const Tensor& a, const Tensor& b) {
            return [a = recorder.save(a), b = recorder.save(b)](BackwardPass& pass) {
              const Tensor& grad = pass.grad();
              // Copies, so that a C++ number stops ranking lowest in promotion.
              const Tensor base = pass[a].to(detail::widened(result_type(pass[a], pass[b])), false, true);
              const Tensor power = pass[b].to(base.dtype(), false, true);
              // The masks give the limits where the formulas meet 0 times infinity.
              if (pass.needs(0)) pass.set(0, where(power == 0, 0, grad * (power * base.pow(power - 1))));
              if (pass.needs(1)) {
                pass.set(1,
                         grad * where(logical_and(base == 0, power >= 0), 0, base.pow(power) * base.log()));
              }
            };
          },
  });
  pow_scalar_op.declare({
      .name = "tenon::pow_scalar",
      .arguments = {"self", "exponent"},
      .traits = {.pointwise = true, .autocast = AutocastClass::Float32},
      .shape =
          [](const Tensor& self, const Scalar& exponent) {
            const Dtype dtype = result_type(self, exponent);
            TENON_CHECK(is_floating_point(dtype) || exponent.toDouble() >= 0,
                        "integers cannot be raised to a negative integer power, got {}", exponent);
            if (dtype != kFloat32) exponent.check_fits(dtype);
            return pointwise_spec(&self, dtype);
          },
      .reference = pow_scalar_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& self, const Scalar& exponent) {
            return [base = recorder.save(self), power = exponent.toDouble()](BackwardPass& pass) {
              if (power == 0) return pass.set(0, zeros_like(pass.grad()));
              pass.set(0, pass.grad() * ((power == 2 ? pass[base] : pass[base].pow(power - 1)) * power));
            };
          },
  });
}

#define TENON_DEFINE_SUM(name)                                              \
  Tensor Tensor::name(const Tensor& other, const Scalar& alpha) const {     \
    return op::name(*this, other, alpha);                                   \
  }                                                                         \
  Tensor Tensor::name(const Scalar& other, const Scalar& alpha) const {     \
    return name(wrap_number(other), alpha);                                 \
  }                                                                         \
  Tensor& Tensor::name##_(const Tensor& other, const Scalar& alpha) const { \
    return in_place(op::name, *this, other, alpha);                         \
  }                                                                         \
  Tensor& Tensor::name##_(const Scalar& other, const Scalar& alpha) const { \
    return name##_(wrap_number(other), alpha);                              \
  }
TENON_DEFINE_SUM(add)
TENON_DEFINE_SUM(sub)

#define TENON_DEFINE_METHODS(name, written)                                           \
  Tensor Tensor::name(const Tensor& other) const { return op::name(*this, other); }   \
  Tensor Tensor::name(const Scalar& other) const { return name(wrap_number(other)); } \
  Tensor& Tensor::name##_(const Tensor& other) const { return written; }              \
  Tensor& Tensor::name##_(const Scalar& other) const { return name##_(wrap_number(other)); }
#define TENON_DEFINE_BINARY(name, Formula) TENON_DEFINE_METHODS(name, in_place(op::name, *this, other))
#define TENON_DEFINE_COMPARISON(name, Formula) \
  TENON_DEFINE_METHODS(name, with_zero_slope(in_place(op::name, *this, other), other))
TENON_DEFINE_BINARY(mul, )
TENON_DEFINE_BINARY(div, )
TENON_FOR_EACH_COMPARISON(TENON_DEFINE_COMPARISON)
TENON_FOR_EACH_EXACT_OP(TENON_DEFINE_BINARY)

#define TENON_DEFINE_NUMBER_FIRST(symbol, name) \
  Tensor operator symbol(const Scalar& a, const Tensor& b) { return wrap_number(a).name(b); }
TENON_FOR_EACH_OPERATOR_SYMBOL(TENON_DEFINE_NUMBER_FIRST)

Tensor Tensor::pow(const Tensor& other) const { return op::pow(*this, other); }
Tensor Tensor::pow(const Scalar& other) const {
  return other.toDouble() == 3 && defined() && is_floating_point() ? op::cube(*this)
                                                                   : pow_scalar_op(*this, other);
}
Tensor pow(const Scalar& base, const Tensor& exponent) { return op::pow(wrap_number(base), exponent); }

Tensor& Tensor::pow_(const Tensor& other) const { return in_place(op::pow, *this, other); }

Tensor& Tensor::pow_(const Scalar& other) const { return in_place(pow_scalar_op, *this, other); }

}  // namespace tenon
