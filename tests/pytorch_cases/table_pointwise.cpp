// Unary, binary and ternary operators, and activations.

#include "table.h"

#define TENSOR_OR_NUMBER(name) (THREE_FORMS(name, ".Tensor", T, T), THREE_FORMS(name, ".Scalar", T, S))
#define OPERATOR(key, symbol, ...) CALL2(key, x symbol y, __VA_ARGS__)
#define SYMBOL(name, symbol, number_first)                                           \
  (OPERATOR(#name ".Tensor", symbol, T, T), OPERATOR(#name ".Scalar", symbol, T, S), \
   OPERATOR(#name number_first, symbol, S, T))

namespace tenon::cases {
namespace {

void add_unary(Table& table) {
  FOUR_FORMS(neg, "", T);
  FOUR_FORMS(abs, "", T);
  FOUR_FORMS(exp, "", T);
  FOUR_FORMS(expm1, "", T);
  FOUR_FORMS(log, "", T);
  FOUR_FORMS(log1p, "", T);
  FOUR_FORMS(log2, "", T);
  FOUR_FORMS(sqrt, "", T);
  FOUR_FORMS(rsqrt, "", T);
  FOUR_FORMS(reciprocal, "", T);
  FOUR_FORMS(square, "", T);
  FOUR_FORMS(sin, "", T);
  FOUR_FORMS(cos, "", T);
  FOUR_FORMS(acos, "", T);
  FOUR_FORMS(tanh, "", T);
  FOUR_FORMS(atanh, "", T);
  FOUR_FORMS(erf, "", T);
  FOUR_FORMS(erfc, "", T);
  THREE_FORMS(lgamma, "", T);
  THREE_FORMS(digamma, "", T);
  FOUR_FORMS(floor, "", T);
  FOUR_FORMS(ceil, "", T);
  FOUR_FORMS(round, "", T);
  FOUR_FORMS(trunc, "", T);
  FOUR_FORMS(frac, "", T);
  FOUR_FORMS(log10, "", T);
  FOUR_FORMS(exp2, "", T);
  FOUR_FORMS(tan, "", T);
  FOUR_FORMS(asin, "", T);
  FOUR_FORMS(atan, "", T);
  FOUR_FORMS(sinh, "", T);
  FOUR_FORMS(cosh, "", T);
  FOUR_FORMS(asinh, "", T);
  FOUR_FORMS(acosh, "", T);
  FOUR_FORMS(round, ".decimals", T, Int);
  FOUR_FORMS(nan_to_num, "", T, Default<Maybe<double>>, Default<Maybe<double>>, Default<Maybe<double>>);
  THREE_FORMS(sign, "", T);
  THREE_FORMS(logical_not, "", T);
  THREE_FORMS(bitwise_not, "", T);
  TWO_FORMS(isnan, "", T);
  TWO_FORMS(isinf, "", T);
  TWO_FORMS(isfinite, "", T);
  CALL("neg", -x, T);
  CALL("bitwise_not", ~x, T);
}

void add_arithmetic(Table& table) {
  THREE_FORMS(add, ".Tensor", T, T, Default<S>);
  THREE_FORMS(add, ".Scalar", T, S, Default<S>);
  THREE_FORMS(sub, ".Tensor", T, T, Default<S>);
  THREE_FORMS(sub, ".Scalar", T, S, Default<S>);
  TENSOR_OR_NUMBER(mul);
  TENSOR_OR_NUMBER(div);
  TENSOR_OR_NUMBER(remainder);
  TENSOR_OR_NUMBER(fmod);
  FUNCTION(remainder, ".Scalar_Tensor", S, T);
  THREE_FORMS(div, ".Tensor_mode", T, T, Maybe<Text>);
  THREE_FORMS(div, ".Scalar_mode", T, S, Maybe<Text>);
  TWO_FORMS(floor_divide, "", T, T);
  METHOD(floor_divide_, ".Tensor", T, T);
  THREE_FORMS(floor_divide, ".Scalar", T, S);
  TWO_FORMS(pow, ".Tensor_Tensor", T, T);
  TWO_FORMS(pow, ".Tensor_Scalar", T, S);
  FUNCTION(pow, ".Scalar", S, T);
  METHOD(pow_, ".Tensor", T, T);
  METHOD(pow_, ".Scalar", T, S);
  THREE_FORMS(atan2, "", T, T);
  THREE_FORMS(lerp, ".Tensor", T, T, T);
  THREE_FORMS(lerp, ".Scalar", T, T, S);
  THREE_FORMS(addcmul, "", T, T, T, Default<S>);
  THREE_FORMS(addcdiv, "", T, T, T, Default<S>);
  TWO_FORMS(cross, "", T, T, Default<Maybe<Int>>);
  FUNCTION(cosine_similarity, "", T, T, Default<Int>, Default<double>);
}

void add_logic(Table& table) {
  TENSOR_OR_NUMBER(eq);
  TENSOR_OR_NUMBER(ne);
  TENSOR_OR_NUMBER(lt);
  TENSOR_OR_NUMBER(le);
  TENSOR_OR_NUMBER(gt);
  TENSOR_OR_NUMBER(ge);
  TENSOR_OR_NUMBER(bitwise_and);
  TENSOR_OR_NUMBER(bitwise_or);
  TENSOR_OR_NUMBER(bitwise_xor);
  FUNCTION(bitwise_and, ".Scalar_Tensor", S, T);
  FUNCTION(bitwise_or, ".Scalar_Tensor", S, T);
  FUNCTION(bitwise_xor, ".Scalar_Tensor", S, T);
  THREE_FORMS(logical_and, "", T, T);
  THREE_FORMS(logical_or, "", T, T);
  THREE_FORMS(logical_xor, "", T, T);
  TWO_FORMS(isclose, "", T, T, Default<double>, Default<double>, Default<bool>);
  TWO_FORMS(allclose, "", T, T, Default<double>, Default<double>, Default<bool>);
  TWO_FORMS(equal, "", T, T);
}

void add_symbols(Table& table) {
  SYMBOL(add, +, ".number_first");
  SYMBOL(sub, -, ".number_first");
  SYMBOL(mul, *, ".number_first");
  SYMBOL(div, /, ".number_first");
  SYMBOL(remainder, %, ".Scalar_Tensor");
  SYMBOL(bitwise_and, &, ".Scalar_Tensor");
  SYMBOL(bitwise_or, |, ".Scalar_Tensor");
  SYMBOL(bitwise_xor, ^, ".Scalar_Tensor");
  SYMBOL(eq, ==, ".number_first");
  SYMBOL(ne, !=, ".number_first");
  SYMBOL(lt, <, ".number_first");
  SYMBOL(le, <=, ".number_first");
  SYMBOL(gt, >, ".number_first");
  SYMBOL(ge, >=, ".number_first");
  OPERATOR("add_.Tensor", +=, T, T);
  OPERATOR("add_.Scalar", +=, T, S);
  OPERATOR("sub_.Tensor", -=, T, T);
  OPERATOR("sub_.Scalar", -=, T, S);
  OPERATOR("mul_.Tensor", *=, T, T);
  OPERATOR("mul_.Scalar", *=, T, S);
  OPERATOR("div_.Tensor", /=, T, T);
  OPERATOR("div_.Scalar", /=, T, S);
  OPERATOR("bitwise_and_.Tensor", &=, T, T);
  OPERATOR("bitwise_or_.Tensor", |=, T, T);
  OPERATOR("bitwise_xor_.Tensor", ^=, T, T);
}

void add_selection(Table& table) {
  TWO_FORMS(maximum, "", T, T);
  TWO_FORMS(minimum, "", T, T);
  TWO_FORMS(max, ".other", T, T);
  TWO_FORMS(min, ".other", T, T);
  FOUR_FORMS(clamp, "", T, Maybe<S>, Default<Maybe<S>>);
  FOUR_FORMS(clamp, ".Tensor", T, Maybe<T>, Default<Maybe<T>>);
  FOUR_FORMS(clip, "", T, Maybe<S>, Default<Maybe<S>>);
  FOUR_FORMS(clip, ".Tensor", T, Maybe<T>, Default<Maybe<T>>);
  FOUR_FORMS(clamp_min, "", T, S);
  FOUR_FORMS(clamp_min, ".Tensor", T, T);
  FOUR_FORMS(clamp_max, "", T, S);
  FOUR_FORMS(clamp_max, ".Tensor", T, T);
  FUNCTION(where, "", T);
  FUNCTION(where, ".self", T, T, T);
  FUNCTION(where, ".ScalarSelf", T, S, T);
  FUNCTION(where, ".ScalarOther", T, T, S);
  FUNCTION(where, ".Scalar", T, S, S);
  CALL2("where.self", y.where(x, rest...), T, T, T);
  CALL2("where.ScalarOther", y.where(x, rest...), T, T, S);
  THREE_FORMS(masked_fill, ".Scalar", T, T, S);
  THREE_FORMS(masked_fill, ".Tensor", T, T, T);
}

void add_activations(Table& table) {
  FOUR_FORMS(relu, "", T);
  FOUR_FORMS(sigmoid, "", T);
  TWO_FORMS(prelu, "", T, T);
  FUNCTION(leaky_relu, "", T, Default<S>);
  FUNCTION(leaky_relu_, "", T, Default<S>);
  FUNCTION(elu, "", T, Default<S>, Default<S>, Default<S>);
  FUNCTION(elu_, "", T, Default<S>, Default<S>, Default<S>);
  FUNCTION(gelu, "", T, Default<Text>);
  FUNCTION(gelu_, "", T, Default<Text>);
  FUNCTION(silu, "", T);
  FUNCTION(silu_, "", T);
  FUNCTION(hardtanh, "", T, Default<S>, Default<S>);
  FUNCTION(hardtanh_, "", T, Default<S>, Default<S>);
  FUNCTION(log_sigmoid, "", T);
  FUNCTION(softplus, "", T, Default<S>, Default<S>);
}

}  // namespace

void add_pointwise(Table& table) {
  for (const auto add : {add_unary, add_arithmetic, add_logic, add_symbols, add_selection, add_activations})
    add(table);
}

}  // namespace tenon::cases
