#include "sample_makers.h"

namespace tenon::detail {
namespace {

void add_activation(SampleTable& table, const std::string& name, Tensor (*make)(IntArrayRef),
                    const Sample& constants = {}) {
  const auto with_constants = [&](Sample sample) {
    sample.insert(sample.end(), constants.begin(), constants.end());
    return sample;
  };
  add(table, {name.c_str()},
      {with_constants({make({3, 7})}), with_constants({make({})}), with_constants({make({2, 0})})});
  add(table, {(name + "_backward").c_str()},
      {with_constants({x({3, 7}), make({3, 7})}), with_constants({x({0}), make({0})})});
}

void add_unary(SampleTable& table, std::initializer_list<const char*> names, Tensor (*make)(IntArrayRef)) {
  for (const char* name : names) {
    add_activation(table, name, make);
    add(table, {name}, {{randint(1, 5, {4}, kInt16)}});
  }
}

}  // namespace

void add_pointwise_samples(SampleTable& table) {
  add_unary(table, {"neg",  "abs",  "sign",  "exp", "exp2",  "expm1", "sin",   "cos",   "atan",    "sinh",
                    "cosh", "tanh", "asinh", "erf", "floor", "ceil",  "round", "trunc", "sigmoid", "relu"},
            x);
  add_unary(table, {"log", "log1p", "log2", "log10", "sqrt", "rsqrt", "reciprocal"}, positive);
  add_unary(table, {"tan", "asin", "acos", "atanh", "erfinv"}, inside_unit);
  add_unary(table, {"erfc"}, x);
  add_unary(table, {"lgamma", "digamma"}, [](IntArrayRef sizes) {
    return (rand(sizes, kFloat64) * 0.4 + 0.3 + randint(-3, 14, sizes)).requires_grad_();
  });
  add_unary(table, {"acosh"},
            [](IntArrayRef sizes) { return (rand(sizes, kFloat64) + 1.5).requires_grad_(); });
  add_activation(table, "frac", x);
  add(table, {"round"}, {{tensor({-2.5, -1.5, -0.5, 0.5, 1.5, 2.5}, kFloat64)}});
  for (const char* name : {"silu", "gelu", "gelu_tanh", "log_sigmoid", "cube"})
    add_activation(table, name, x);
  for (const char* name : {"hardsigmoid", "hardswish"})
    add_activation(table, name, [](IntArrayRef sizes) { return (constant(sizes) * 3).requires_grad_(); });
  add_activation(table, "logit",
                 [](IntArrayRef sizes) { return (rand(sizes, kFloat64) * 0.8 + 0.1).requires_grad_(); });
  add_activation(table, "huber", x, {0.75});
  add_activation(table, "leaky_relu", x, {0.125});
  add_activation(table, "elu", x, {0.5, 1.5, 2});
  add_activation(table, "softplus", x, {2, 1});
  add_activation(table, "clamp", x, {-0.5, 0.25});
  add_activation(table, "hardtanh", x, {-0.5, 0.25});
  add_activation(table, "hardshrink", x, {0.5});
  add_activation(table, "softshrink", x, {0.5});
  add_activation(table, "threshold", x, {0.25, 2});
  add_activation(table, "nan_to_num", x, {1, 2, 3});
  add(table, {"nan_to_num"}, {{tensor({NAN, INFINITY, -INFINITY, 0.5F}, kFloat64), 1, 2, 3}});
  add(table, {"prelu"}, {{x({2, 3, 4}), x({3})}, {x({5}), x({1})}, {x({0, 2}), x({2})}});
  add(table, {"add", "sub"},
      {{x({3, 7}), x({3, 7}), 1},
       {x({2, 1, 3}), x({4, 1}), -0.5},
       {x({}), integers({3}), 2},
       {x({0, 3}), x({3}), 1},
       {integers({5}), integers({2, 5}), 3}});
  add(table, {"mul", "maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge"},
      {{x({3, 7}), x({3, 7})},
       {x({2, 1, 3}), x({4, 1})},
       {x({5}), x({})},
       {x({0, 3}), x({3})},
       {integers({9}), integers({2, 9})},
       {mask({6}), mask({6})}});
  add(table, {"div"},
      {{x({3, 7}), positive({3, 7})},
       {x({2, 1}), positive({4})},
       {x({0}), x({})},
       {integers({5}), tensor(4)}});
  add(table, {"pow"},
      {{positive({3, 7}), x({3, 7})},
       {positive({2, 1}), x({4})},
       {x({0}), x({})},
       {integers({5}), tensor(3)}});
  for (const double power : {0.0, 1.0, 2.0, 3.0, 0.5, -0.5, -1.0, 1.7}) {
    add(table, {"pow_scalar"}, {{positive({9}), power}});
  }
  add(table, {"pow_scalar"}, {{x({0}), 2}, {integers({5}), 4}});
  add(table, {"where"},
      {{mask({3, 7}), x({3, 7}), x({7})}, {mask({4, 1}), x({}), x({3})}, {mask({0}), x({0}), x({})}});
  add(table, {"masked_fill"},
      {{x({3, 7}), mask({7}), -2}, {x({3}), mask({2, 3}), 0.5}, {x({0}), mask({}), 1}});
  const Tensor divisors = tensor({-3, -2, -1, 1, 2, 3, 4}, kInt8);
  add(table, {"trunc_divide", "floor_divide", "fmod", "remainder"},
      {{x({3, 7}), positive({7})},
       {x({5}), (-positive({})).detach().requires_grad_()},
       {x({0}), x({})},
       {integers({3, 7}), divisors}});
  add(table, {"bitwise_and", "bitwise_or", "bitwise_xor"},
      {{integers({3, 7}), divisors}, {mask({9}), mask({9})}, {mask({0}), integers({})}});
  add(table, {"atan2", "xlogy"}, {{x({3, 7}), positive({7})}, {x({0}), x({})}, {integers({4}), tensor(3)}});
  add(table, {"hypot", "logaddexp", "logistic_loss"}, {{x({3, 7}), positive({7})}, {x({0}), x({})}});
  add(table, {"lerp"}, {{x({3, 7}), x({7}), x({3, 1})}, {x({0}), x({}), x({})}});
  add(table, {"addcmul", "addcdiv"},
      {{x({3, 7}), x({7}), positive({3, 1}), -0.5}, {x({0}), x({}), positive({}), 1}});
  add(table, {"addcmul"}, {{integers({4}), integers({4}), integers({}), 3}});
  add(table, {"clamp_between"},
      {{x({3, 7}), x({7}), x({3, 1})},
       {x({9}), kAbsent, x({})},
       {x({0}), x({1}), kAbsent},
       {integers({9}), integers({9}), tensor(2)}});
  table.add("add_relu", {variable({3, 7}), variable({3, 7})});
  table.add("add_relu", {variable({0}), variable({0})});
}

}  // namespace tenon::detail
