// The operators that work element by element, and those that make, copy and convert values.

#include <cmath>
#include <numbers>

#include "rules.h"
#include "tenon/ops.h"

namespace tenon::onnx {
namespace {

// As in a kernel, an integer is first converted to `dtype`, and a real number keeps its precision.
Wire operand(Graph& g, Wire x, Dtype dtype) {
  return g.cast(is_floating_point(dtype) ? x : g.cast(x, dtype), computed(dtype));
}
Wire operand(Graph& g, const Step& s, size_t i) { return operand(g, s[i], s.result.dtype); }

// Rounds to `dtype` even if the graph holds the result in a wider one.
Wire converted(Graph& g, Wire x, Dtype dtype) { return g.cast(g.cast(x, dtype), held(dtype)); }

Wires unary(Graph& g, const Step& s) { return {g.add(s.type, {operand(g, s, 0)})}; }

Wires binary(Graph& g, const Step& s) { return {g.add(s.type, {operand(g, s, 0), operand(g, s, 1)})}; }

Wires sum(Graph& g, const Step& s) {
  return {g.add(s.type, {operand(g, s, 0), g.with("Mul", operand(g, s, 1), s.arguments[2].toScalar())})};
}

Wires comparison(Graph& g, const Step& s) {
  const Dtype dtype = result_type(s.tensor(0), s.tensor(1));
  return {
      g.add(s.type, kBool, {operand(g, g.cast(s[0], dtype), dtype), operand(g, g.cast(s[1], dtype), dtype)})};
}

Wires bitwise(Graph& g, const Step& s) {
  if (s.result.dtype != kBool) return binary(g, s);
  return {g.add(std::string_view(s.type).substr(std::size("Bitwise") - 1), {s[0], s[1]})};
}

// Near 0, exp(x) - 1 would cancel. There it is 2t / (1 - t) for t = tanh(x / 2).
Wires exp_minus_one(Graph& g, const Step& s) {
  const Wire x = operand(g, s, 0);
  const Wire t = g.add("Tanh", {g.with("Mul", x, 0.5)});
  const Wire near = g.add("Div", {g.with("Mul", t, -2), g.with("Sub", t, 1)});
  return {g.where(g.with("Less", g.add("Abs", {x}), 0.5), near, g.with("Sub", g.add("Exp", {x}), 1))};
}

// Near 0, the factor x / (u - 1) undoes the rounding of u = 1 + x.
Wires log_of_one_plus(Graph& g, const Step& s) {
  const Wire x = operand(g, s, 0);
  const Wire u = g.with("Add", x, 1);
  const Wire plain = g.add("Log", {u});
  const Wire near = g.add("Mul", {plain, g.add("Div", {x, g.with("Sub", u, 1)})});
  return {g.where(g.with("Equal", u, 1), x, g.where(g.with("Less", x, 1), near, plain))};
}

Wires angle(Graph& g, const Step& s) {
  const Wire y = operand(g, s, 0);
  const Wire x = operand(g, s, 1);
  // -1 or 1, and the reciprocal gives a zero its sign.
  const auto sign = [&](Wire v) { return g.add("Sign", {g.add("Add", {v, g.add("Reciprocal", {v})})}); };
  const Wire height = g.add("Abs", {y});
  const Wire width = g.add("Abs", {x});
  // Two zeros have the slope 0, and two infinities the slope 1.
  const Wire slope =
      g.where(g.add("Equal", kBool, {height, width}), g.add("Sign", {height}), g.add("Div", {height, width}));
  const Wire acute = g.add("Atan", {slope});
  const Wire obtuse = g.add("Sub", {g.number(std::numbers::pi, x.dtype), acute});
  return {g.add("Mul", {sign(y), g.where(g.with("Less", sign(x), 0), obtuse, acute)})};
}

Wires truncated_quotient(Graph& g, const Step& s) {
  const Wire quotient = binary(g, s)[0];
  if (!is_floating_point(quotient.dtype)) return {quotient};
  return {g.where(g.with("Less", quotient, 0), g.add("Ceil", {quotient}), g.add("Floor", {quotient}))};
}

Wires truncated_remainder(Graph& g, const Step& s) {
  const Wire a = operand(g, s, 0);
  const Wire b = operand(g, s, 1);
  if (is_floating_point(a.dtype)) return {g.add("Mod", {a, b}, {{"fmod", 1}})};
  // Mod would take integers through float64.
  return {g.add("Sub", {a, g.add("Mul", {g.add("Div", {a, b}), b})})};
}

Wires arithmetic_sequence(Graph& g, const Step& s) {
  const Scalar& start = s.arguments[0].toScalar();
  const Scalar& step = s.arguments[2].toScalar();
  const bool is_integral = !start.isFloatingPoint() && !step.isFloatingPoint();
  const Wire positions = g.cast(g.range(s.result.sizes[0]), is_integral ? kInt64 : kFloat64);
  return {g.with("Add", g.with("Mul", positions, step), start)};
}

Wires clip(Graph& g, const Step& s) {
  const Wire x = operand(g, s, 0);
  return {g.add("Clip", {x, g.number(s.real(1), x.dtype), g.number(s.real(2), x.dtype)})};
}

}  // namespace

void add_pointwise_rules(Rules& rules) {
  using Names = std::initializer_list<std::pair<const char*, const char*>>;
  const auto add = [&](Names names, Rule rule) {
    for (const auto& [name, type] : names) rules[name] = {rule.translate, rule.accepts, type};
  };
  add({{"exp", "Exp"},
       {"log", "Log"},
       {"sqrt", "Sqrt"},
       {"sin", "Sin"},
       {"cos", "Cos"},
       {"tanh", "Tanh"},
       {"erf", "Erf"},
       {"neg", "Neg"},
       {"abs", "Abs"},
       {"reciprocal", "Reciprocal"},
       {"sigmoid", "Sigmoid"}},
      {unary});
  add({{"relu", "Relu"}, {"ceil", "Ceil"}, {"round", "Round"}}, {unary, is_real});
  add({{"tan", "Tan"},
       {"asin", "Asin"},
       {"acos", "Acos"},
       {"atan", "Atan"},
       {"sinh", "Sinh"},
       {"cosh", "Cosh"},
       {"gelu", "Gelu"},
       {"hardswish", "HardSwish"}},
      {unary, is_at_most_float32});
  add({{"mul", "Mul"}, {"div", "Div"}, {"pow", "Pow"}}, {binary});
  add({{"maximum", "Max"}, {"minimum", "Min"}}, {binary, is_real});
  add({{"add", "Add"}, {"sub", "Sub"}}, {sum});
  add({{"eq", "Equal"}, {"lt", "Less"}, {"le", "LessOrEqual"}, {"gt", "Greater"}, {"ge", "GreaterOrEqual"}},
      {comparison});
  add({{"bitwise_and", "BitwiseAnd"}, {"bitwise_or", "BitwiseOr"}, {"bitwise_xor", "BitwiseXor"}}, {bitwise});
  rules["ne"] = {[](Graph& g, const Step& s) -> Wires { return {g.add("Not", comparison(g, s))}; }, nullptr,
                 "Equal"};
  rules["floor"] = {
      [](Graph& g, const Step& s) { return is_floating_point(s.result.dtype) ? unary(g, s) : Wires{s[0]}; },
      nullptr, "Floor"};
  rules["expm1"] = {exp_minus_one};
  rules["log1p"] = {log_of_one_plus};
  rules["atan2"] = {angle};
  rules["trunc_divide"] = {truncated_quotient, nullptr, "Div"};
  rules["fmod"] = {truncated_remainder};
  rules["where"] = {
      [](Graph& g, const Step& s) -> Wires { return {g.where(s[0], operand(g, s, 1), operand(g, s, 2))}; }};

  rules["clamp"] =
      rules["hardtanh"] = {clip, [](ArrayRef<Value> arguments) {
                             return is_real(arguments) && arguments[1].toDouble() <= arguments[2].toDouble();
                           }};
  rules["add_relu"] = {[](Graph& g, const Step& s) -> Wires { return {g.add("Relu", binary(g, s))}; },
                       is_real, "Add"};
  rules["silu"] = {[](Graph& g, const Step& s) -> Wires {
    const Wire x = operand(g, s, 0);
    return {g.add("Mul", {x, g.add("Sigmoid", {x})})};
  }};
  rules["gelu_tanh"] = {[](Graph& g, const Step& s) -> Wires {
                          return {g.add("Gelu", {operand(g, s, 0)}, {{"approximate", "tanh"}})};
                        },
                        is_at_most_float32};
  rules["leaky_relu"] = {
      [](Graph& g, const Step& s) -> Wires {
        return {g.add("LeakyRelu", {operand(g, s, 0)}, {{"alpha", static_cast<float>(s.real(1))}})};
      },
      is_at_most_float32};
  rules["hardsigmoid"] = {[](Graph& g, const Step& s) -> Wires {
                            return {g.add("HardSigmoid", {operand(g, s, 0)}, {{"alpha", 1.0F / 6}})};
                          },
                          is_at_most_float32};

  rules["arange"] = {arithmetic_sequence};
  rules["to"] = {[](Graph& g, const Step& s) -> Wires { return {converted(g, s[0], s.result.dtype)}; }};
  rules["copy"] = {[](Graph& g, const Step& s) -> Wires {
    return {g.expand(converted(g, s[1], s.result.dtype), s.tensor(1).sizes(), s.result.sizes)};
  }};
  rules["fill"] = {[](Graph& g, const Step& s) -> Wires {
    const Wire value = g.number(s.arguments[1].toScalar(), s.result.dtype);
    return {g.expand(g.cast(value, held(value.dtype)), {}, s.result.sizes)};
  }};
}

}  // namespace tenon::onnx
