// Divisions that give whole numbers, their remainders, and bitwise logic.

#include "binary.h"
#include "composed.h"

namespace tenon {
namespace {

TensorSpec division_shape(const Tensor& a, const Tensor& b) {
  TENON_CHECK(result_type(a, b) != kBool, "this operator is not defined for two bools");
  return pointwise_spec({&a, &b}, result_type(a, b));
}

TensorSpec bitwise_shape(const Tensor& a, const Tensor& b) {
  TENON_CHECK(!is_floating_point(result_type(a, b)), "needs integers or bools, got {} and {}", a.dtype(),
              b.dtype());
  return pointwise_spec({&a, &b}, result_type(a, b));
}

template <class Formula>
Tensor exact_reference(const Tensor& a, const Tensor& b) {
  const Dtype dtype = result_type(a, b);
  const bool exact_divisor =
      std::is_same_v<Formula, formula::FloorDivide> && is_floating_point(dtype) && b.numel() == 1;
  return composed::evaluate<Formula>(dtype, a.to(dtype), exact_divisor ? b : b.to(dtype));
}

Backward zero_gradient(Recorder& /*recorder*/, const Tensor& /*a*/, const Tensor& /*b*/) {
  return [](BackwardPass& pass) {
    for (const size_t input : {0, 1}) pass.set(input, zeros_like(pass.grad()));
  };
}

// The remainder is a - b * quotient, and the quotient moves in steps.
template <const op::Binary& kQuotient>
Backward remainder_gradient(Recorder& recorder, const Tensor& a, const Tensor& b) {
  return [a = recorder.save_for(1, a), b = recorder.save_for(1, b)](BackwardPass& pass) {
    pass.set(0, pass.grad());
    if (pass.needs(1)) pass.set(1, -pass.grad() * kQuotient(pass[a], pass[b]));
  };
}

const op::Binary& division_for(std::optional<std::string_view> rounding_mode) {
  if (!rounding_mode) return op::div;
  TENON_CHECK(rounding_mode == "floor" || rounding_mode == "trunc",
              R"(div: the rounding mode must be "floor" or "trunc", got "{}")", *rounding_mode);
  return rounding_mode == "floor" ? op::floor_divide : op::trunc_divide;
}

// The number with every bit set.
Scalar all_bits(const Tensor& self) {
  TENON_CHECK(!self.is_floating_point(), "bitwise_not: needs integers or bools, got {}", self.dtype());
  return self.dtype() == kBool ? Scalar(true) : Scalar(-1);
}

}  // namespace

void declare_integer_arithmetic() {
  declare_binary(op::trunc_divide, "tenon::trunc_divide", division_shape, nullptr, zero_gradient);
  declare_binary(op::floor_divide, "tenon::floor_divide", division_shape,
                 exact_reference<formula::FloorDivide>, zero_gradient);
  declare_binary(op::fmod, "tenon::fmod", division_shape, nullptr, remainder_gradient<op::trunc_divide>);
  declare_binary(op::remainder, "tenon::remainder", division_shape, exact_reference<formula::Remainder>,
                 remainder_gradient<op::floor_divide>);
  declare_binary(op::bitwise_and, "tenon::bitwise_and", bitwise_shape, nullptr, kNotDifferentiable);
  declare_binary(op::bitwise_or, "tenon::bitwise_or", bitwise_shape, exact_reference<formula::BitwiseOr>,
                 kNotDifferentiable);
  declare_binary(op::bitwise_xor, "tenon::bitwise_xor", bitwise_shape, exact_reference<formula::BitwiseXor>,
                 kNotDifferentiable);
}

Tensor Tensor::div(const Tensor& other, std::optional<std::string_view> rounding_mode) const {
  return division_for(rounding_mode)(*this, other);
}
Tensor Tensor::div(const Scalar& other, std::optional<std::string_view> rounding_mode) const {
  return div(wrap_number(other), rounding_mode);
}
Tensor& Tensor::div_(const Tensor& other, std::optional<std::string_view> rounding_mode) const {
  return in_place(division_for(rounding_mode), *this, other);
}
Tensor& Tensor::div_(const Scalar& other, std::optional<std::string_view> rounding_mode) const {
  return div_(wrap_number(other), rounding_mode);
}

Tensor remainder(const Scalar& self, const Tensor& other) { return self % other; }

Tensor Tensor::bitwise_not() const { return bitwise_xor(all_bits(*this)); }
Tensor& Tensor::bitwise_not_() const { return bitwise_xor_(all_bits(*this)); }

}  // namespace tenon
