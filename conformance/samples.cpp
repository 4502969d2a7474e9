// The inputs on which the generic test exercises each built-in operator.

#include "samples.h"

#include "ops/optimizer/ops.h"
#include "ops/pooling/axis_map.h"
#include "ops/support/window.h"

namespace tenon::detail {
namespace {

using Ints = std::vector<int64_t>;
using Tensors = std::vector<Tensor>;

constexpr RandomStream kStream{7, 11};
const Value kAbsent;

Tensor x(IntArrayRef sizes) { return variable(sizes); }
Tensor constant(IntArrayRef sizes) { return randn(sizes, kFloat64); }
Tensor positive(IntArrayRef sizes) { return (rand(sizes, kFloat64) + 0.5).requires_grad_(); }
Tensor inside_unit(IntArrayRef sizes) { return (rand(sizes, kFloat64) * 1.6 - 0.8).requires_grad_(); }
Tensor integers(IntArrayRef sizes) { return randint(-5, 6, sizes, kInt32); }
Tensor mask(IntArrayRef sizes) { return rand(sizes) < 0.5; }

void add(SampleTable& table, std::initializer_list<const char*> names, const std::vector<Sample>& samples) {
  for (const char* name : names) {
    for (const Sample& sample : samples) table.add(name, sample);
  }
}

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

void add_formulas(SampleTable& table) {
  add_unary(table, {"neg",  "abs",  "sign",  "exp", "exp2",  "expm1", "sin",   "cos",   "atan",    "sinh",
                    "cosh", "tanh", "asinh", "erf", "floor", "ceil",  "round", "trunc", "sigmoid", "relu"},
            x);
  add_unary(table, {"log", "log1p", "log2", "log10", "sqrt", "rsqrt", "reciprocal"}, positive);
  add_unary(table, {"tan", "asin", "acos", "atanh", "erfinv"}, inside_unit);
  add_unary(table, {"acosh"},
            [](IntArrayRef sizes) { return (rand(sizes, kFloat64) + 1.5).requires_grad_(); });
  add_activation(table, "frac", x);
  add(table, {"round"}, {{tensor({-2.5, -1.5, -0.5, 0.5, 1.5, 2.5}, kFloat64)}});
  for (const char* name : {"silu", "gelu", "gelu_tanh", "log_sigmoid"}) add_activation(table, name, x);
  add_activation(table, "leaky_relu", x, {0.125});
  add_activation(table, "elu", x, {0.5, 1.5, 2});
  add_activation(table, "softplus", x, {2, 1});
  add_activation(table, "clamp", x, {-0.5, 0.25});
  add_activation(table, "hardtanh", x, {-0.5, 0.25});
  add_activation(table, "nan_to_num", x, {1, 2, 3});
  add(table, {"nan_to_num"}, {{tensor({NAN, INFINITY, -INFINITY, 0.5F}, kFloat64), 1, 2, 3}});
  add(table, {"prelu"}, {{x({2, 3, 4}), x({3})}, {x({5}), x({1})}, {x({0, 2}), x({2})}});
}

void add_combinations(SampleTable& table) {
  const Tensor divisors = tensor({-3, -2, -1, 1, 2, 3, 4}, kInt8);
  add(table, {"trunc_divide", "floor_divide", "fmod", "remainder"},
      {{x({3, 7}), positive({7})},
       {x({5}), (-positive({})).detach().requires_grad_()},
       {x({0}), x({})},
       {integers({3, 7}), divisors}});
  add(table, {"bitwise_and", "bitwise_or", "bitwise_xor"},
      {{integers({3, 7}), divisors}, {mask({9}), mask({9})}, {mask({0}), integers({})}});
  add(table, {"atan2", "xlogy"}, {{x({3, 7}), positive({7})}, {x({0}), x({})}, {integers({4}), tensor(3)}});
  add(table, {"lerp"}, {{x({3, 7}), x({7}), x({3, 1})}, {x({0}), x({}), x({})}});
  add(table, {"addcmul", "addcdiv"},
      {{x({3, 7}), x({7}), positive({3, 1}), -0.5}, {x({0}), x({}), positive({}), 1}});
  add(table, {"addcmul"}, {{integers({4}), integers({4}), integers({}), 3}});
  add(table, {"clamp_between"},
      {{x({3, 7}), x({7}), x({3, 1})},
       {x({9}), kAbsent, x({})},
       {x({0}), x({1}), kAbsent},
       {integers({9}), integers({9}), tensor(2)}});
}

void add_pointwise(SampleTable& table) {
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
}

void add_making(SampleTable& table) {
  add(table, {"copy"},
      {{x({3, 4}), x({3, 4})}, {x({3, 4}), x({4})}, {x({2}), integers({2})}, {x({0}), x({})}});
  add(table, {"fill"}, {{x({3, 4}), 1.5}, {x({0}), 1}, {mask({3}), true}});
  add(table, {"to"},
      {{x({2, 3, 2, 2}), Device(kCPU), kFloat64, MemoryFormat::ChannelsLast},
       {x({0}), Device(kCPU), kFloat64, MemoryFormat::Preserve},
       {integers({5}), Device(kCPU), kBool, MemoryFormat::Contiguous}});
  add(table, {"arange"},
      {{2, 11, 3, Device(kCPU), kInt64},
       {1, 0, -0.25, Device(kCPU), kFloat32},
       {0, 0, 1, Device(kCPU), kInt32}});
  add(table, {"uniform", "normal"}, {{constant({3, 7}), 1, 3, kStream}, {constant({0}), 0, 1, kStream}});
  add(table, {"random_integers"}, {{integers({3, 7}), -3, 9, kStream}, {constant({0}), 0, 2, kStream}});
  add(table, {"dropout"}, {{x({3, 7}), 0.3, kStream}, {x({4}), 1.0, kStream}, {x({0}), 0.5, kStream}});
}

void add_moving(SampleTable& table) {
  add(table, {"view"}, {{x({2, 6}), Ints{3, -1, 2}}, {x({}), Ints{1, 1}}, {x({0, 3}), Ints{3, 0}}});
  add(table, {"as_strided"},
      {{x({12}), Ints{2, 2}, Ints{5, 2}, 1},
       {x({8}), Ints{3, 4}, Ints{2, 1}, 0},
       {x({2, 3}), Ints{4, 2}, Ints{0, 3}, 2},
       {x({0}), Ints{0, 2}, Ints{1, 1}, 0}});
  table["tenon::view"].reads_strides = table["tenon::as_strided"].reads_strides = true;
  add(table, {"permute"}, {{x({2, 3, 4}), Ints{-1, 0, 1}}, {x({}), Ints{}}, {x({0, 2}), Ints{1, 0}}});
  add(table, {"expand"}, {{x({3, 1}), Ints{2, -1, 4}}, {x({1}), Ints{0}}, {x({0}), Ints{2, 0}}});
  add(table, {"select"}, {{x({3, 4}), 1, -1}, {x({3}), 0, 1}, {x({2, 0}), 0, 1}});
  add(table, {"slice"}, {{x({3, 7}), -1, 1, 100, 2}, {x({4}), 0, 3, 1, 1}, {x({0, 2}), 1, 0, 1, 1}});
  add(table, {"split_with_sizes"}, {{x({2, 6}), Ints{1, 0, 5}, 1}, {x({0}), Ints{0, 0}, 0}});
  add(table, {"cat"},
      {{Tensors{x({2, 3}), constant({2, 1}), x({2, 2})}, -1},
       {Tensors{x({0}), x({2, 2}), integers({1, 2})}, 0}});
  add(table, {"constant_pad_nd"}, {{x({2, 3, 4}), Ints{1, 2, -1, 1}, 0.5}, {x({0, 2}), Ints{1, 1}, 0}});
  add(table, {"gather"},
      {{x({4, 5}), 1, randint(5, {3, 7})},
       {x({4, 5}), 0, randint(4, {2, 5})},
       {x({}), 0, tensor(0)},
       {x({3}), 0, randint(3, {0})}});
  add(table, {"scatter_add"},
      {{x({4, 5}), 1, randint(5, {3, 7}), x({4, 7})},
       {x({3, 2}), 0, randint(3, {5, 2}), x({5, 2})},
       {x({3}), 0, randint(3, {0}), x({2})}});
  add(table, {"scatter"},
      {{x({4, 5}), 1, rand({3, 5}).argsort(1).slice(1, 2).clone(), x({4, 7})},
       {integers({3}), 0, tensor({1, 1}), integers({2})},
       {x({3}), 0, randint(3, {0}), x({2})}});
  add(table, {"sorted_indices"},
      {{x({3, 19}), 2, 1, true},
       {integers({9, 2}), 9, 0, false},
       {x({}), 1, 0, true},
       {x({0, 3}), 2, 1, false}});
  add(table, {"nonzero"}, {{mask({3, 4, 2})}, {x({})}, {integers({7})}, {x({2, 0})}});
  add(table, {"index_select"},
      {{x({4, 5}), 0, randint(4, {6})},
       {x({2, 4, 3}), 1, randint(4, {5}, kInt32)},
       {x({}), 0, tensor(0)},
       {x({3}), 0, randint(3, {0})}});
  add(table, {"index_add"},
      {{x({4, 3}), 0, randint(4, {6}), x({6, 3}), 0.5}, {x({3}), 0, randint(3, {0}), x({0}), 1}});
}

void add_rearranging(SampleTable& table) {
  add(table, {"diagonal"}, {{x({3, 4}), 1, 0, 1}, {x({3, 2, 4}), -1, -1, 0}, {x({0, 2}), 0, 0, 1}});
  add(table, {"unfold"},
      {{x({2, 7}), 1, 3, 2}, {x({6, 2}), 0, 2, 3}, {x({}), 0, 1, 1}, {x({0, 3}), 1, 2, 1}});
  add(table, {"repeat"}, {{x({2, 3}), Ints{2, 1, 2}}, {x({}), Ints{3}}, {x({0}), Ints{2}}});
  add(table, {"repeat_interleave"}, {{x({2, 3}), 2, -1}, {x({0, 2}), 3, 0}});
  add(table, {"flip"}, {{x({2, 3, 4}), Ints{1, -1}}, {x({}), Ints{0}}, {x({0, 2}), Ints{1}}});
  add(table, {"roll"},
      {{x({3, 4}), Ints{1, -6}, Ints{0, 1}}, {x({3, 2}), Ints{2}, Ints{}}, {x({0}), Ints{1}, Ints{0}}});
  add(table, {"tril", "triu"}, {{x({2, 3, 4}), 0}, {x({4, 3}), -1}, {mask({3, 3}), 1}, {x({0, 2}), 0}});
  add(table, {"pixel_shuffle", "pixel_unshuffle"}, {{x({1, 4, 2, 4}), 2}, {x({0, 4, 2, 2}), 2}});
  add(table, {"take_along_dim"},
      {{x({3, 4}), randint(-4, 4, {1, 5}), 1}, {x({0, 2}), randint(2, {1, 3}), -1}});
  add(table, {"one_hot"}, {{randint(4, {2, 3}), 4}, {randint(4, {0}), 2}, {randint(4, {2}), 5}});
  for (const bool include_self : {false, true}) {
    const std::vector<Sample> samples = {{x({3, 4}), 0, randint(3, {6, 4}), x({6, 4})},
                                         {integers({2, 3}), 1, randint(3, {2, 5}), integers({2, 5})},
                                         {x({3}), 0, randint(3, {0}), x({0})}};
    for (Sample sample : samples) {
      sample.emplace_back(include_self);
      add(table, {"scatter_max", "scatter_min"}, {sample});
      sample.emplace_back(include_self);
      for (const char* reduce : {"sum", "prod", "mean", "amax"}) {
        sample[4] = reduce;
        add(table, {"scatter_reduce"}, {sample});
      }
    }
  }
}

void add_searching(SampleTable& table) {
  const auto sorted = [](const Tensor& values) { return std::get<0>(values.sort()); };
  add(table, {"median"}, {{x({3, 4})}, {x({5})}, {integers({9})}, {constant({0})}});
  for (const char* interpolation : {"linear", "lower", "higher", "midpoint", "nearest"}) {
    add(table, {"quantile"}, {{x({2, 6}), variable_of({0.125, 0.75}), 1, interpolation}});
  }
  add(table, {"quantile"}, {{x({5, 0}), tensor(0.5, kFloat64), 0, "linear"}});
  add(table, {"searchsorted"},
      {{sorted(integers({9})), integers({2, 5}), false},
       {sorted(integers({2, 8})), integers({2, 5}), true},
       {sorted(constant({5})), x({7}), true},
       {constant({0}), x({2}), false}});
  add(table, {"isin"}, {{integers({3, 4}), integers({5})}, {x({3}), x({0})}});
  add(table, {"bincount"}, {{randint(4, {9}), kAbsent, 6}, {randint(4, {0}), kAbsent, 2}});
  add(table, {"unique_rows"}, {{randint(2, {9, 2})}, {constant({4, 1})}, {constant({0, 2})}});
  add(table, {"dilated_select"},
      {{randint(-9, 30, {2, 5, 11}), 3, 3, -1}, {integers({4, 3}), 5, 2, 0}, {randint(3, {2, 0}), 2, 1, 7}});
  add(table, {"nearest_neighbours"},
      {{randint(9, {2, 37, 3}, kFloat64), 5}, {x({1, 3, 2}), 3}, {x({0, 4, 2}), 2}});
  for (const double p : {1.0, 2.0, 2.5, double{INFINITY}}) {
    add(table, {"cdist"}, {{x({2, 3, 4}), x({2, 4}), p, 2}});
    const Tensor a = x({2, 5, 3});
    const Tensor b = x({2, 3, 3});
    add(table, {"distances"}, {{a, b, p}});
    // Only the largest norm compares its differences with the distances, which it takes to be the rows' own.
    if (std::isfinite(p)) add(table, {"distances_backward"}, {{x({2, 5, 3}), a, b, positive({2, 5, 3}), p}});
  }
  add(table, {"cdist"},
      {{x({3, 4}), x({2, 2, 4}), 2, 1},
       {x({26, 3}), (constant({1, 3}) + 9).requires_grad_(), 2, 0},
       {x({0, 2}), x({3, 2}), 2, 0}});
  add(table, {"distances"}, {{x({1, 0, 2}), x({1, 3, 2}), 2}});
  add(table, {"distances_backward"}, {{x({1, 2, 0}), x({1, 2, 3}), x({1, 0, 3}), x({1, 2, 0}), 2}});
}

void add_reducing(SampleTable& table) {
  add(table, {"prod"},
      {{x({3, 4}), Ints{0}, true},
       {x({2, 3}), Ints{}, false},
       {variable_of({2, 0, 3, 0}), Ints{0}, false},
       {integers({2, 3}), Ints{1}, false},
       {x({0, 2}), Ints{0}, false},
       {x({}), Ints{0}, false}});
  add(table, {"cumsum", "cumprod"},
      {{x({2, 7}), -1},
       {x({2, 5, 3}), 1},
       {variable_of({2, 0, 3, 0, 1}), 0},
       {integers({5}), 0},
       {x({}), 0},
       {x({3, 0}), 1}});
  add(table, {"normalize"}, {{x({3, 4}), 2, Ints{1}, 1e-12}, {x({0, 2}), 1, Ints{1}, 1e-12}});
  add(table, {"cosine_similarity"}, {{x({3, 4}), x({4}), 1, 1e-8}, {x({0, 2}), x({0, 2}), 1, 1e-8}});
  add(table, {"sum", "mean", "amax", "amin", "logsumexp", "all", "any"},
      {{x({2, 3, 4}), Ints{0, 2}, false},
       {x({2, 3, 4}), Ints{-2}, true},
       {x({37}), Ints{}, false},
       {x({}), Ints{0}, true},
       {x({0, 3}), Ints{1}, false}});
  add(table, {"sum", "amax", "amin", "all", "any"},
      {{integers({3, 4}), Ints{0}, false}, {mask({3, 4}), Ints{1}, true}});
  add(table, {"sum", "all", "any"}, {{x({0, 3}), Ints{0}, false}});
  add(table, {"argmax", "argmin"},
      {{x({3, 7}), 0}, {x({2, 3, 4}), -1}, {integers({3, 9}), 1}, {x({}), 0}, {x({0, 3}), 1}});
  add(table, {"var", "std"},
      {{x({3, 7}), Ints{1}, 1, false}, {x({2, 3, 4}), Ints{0, 2}, 0, true}, {x({0, 3}), Ints{1}, 1, false}});
  for (const double p : {1.0, 2.0, 3.0, double{INFINITY}}) {
    add(table, {"norm"}, {{x({3, 7}), Ints{1}, p, false}});
  }
  add(table, {"norm"}, {{x({0, 3}), Ints{}, 2, false}});
  add(table, {"sum_of_squares"},
      {{x({3, 20}), Ints{1}, false, 1, true},
       {x({3, 2, 4}), Ints{0, 2}, true, 11, false},
       {x({5, 4}), Ints{0}, false, 5, true},
       {x({}), Ints{}, false, 2, false},
       {x({0, 3}), Ints{0}, false, 1, false}});
  add(table, {"softmax", "log_softmax"}, {{x({2, 19}), 1}, {x({3, 4, 2}), 1}, {x({}), 0}, {x({3, 0}), 1}});
  add(table, {"softmax_backward", "log_softmax_backward"},
      {{x({2, 19}), x({2, 19}), 1}, {x({3, 2}), x({3, 2}), 0}, {x({0, 2}), x({0, 2}), 1}});
  add(table, {"nll_terms"},
      {{x({5, 3}), tensor({0, 2, -100, 1, 2}), kAbsent, -100},
       {x({4, 3}), tensor({0, 2, 1, 1}), positive({3}).detach(), 1},
       {x({0, 3}), randint(3, {0}), kAbsent, -100}});
}

void add_products(SampleTable& table) {
  add(table, {"mm", "matmul"},
      {{x({3, 5}), x({5, 4})},
       {x({1, 2}), x({2, 1})},
       {x({3, 0}), x({0, 2})},
       {x({0, 2}), x({2, 2})},
       {integers({3, 4}), integers({4, 2})}});
  add(table, {"bmm", "matmul"}, {{x({2, 3, 4}), x({2, 4, 2})}, {x({0, 2, 2}), x({0, 2, 3})}});
  add(table, {"matmul"},
      {{x({3}), x({3})},
       {x({3}), x({2, 3, 2})},
       {x({2, 2, 3}), x({3})},
       {x({2, 1, 2, 3}), x({3, 3, 2})},
       {x({2, 2, 3}), x({3, 2})}});
  add(table, {"addmm"},
      {{x({4}), x({3, 2}), x({2, 4}), 0.5, 2},
       {x({}), x({2, 2}), x({2, 1}), 0, 1},
       {x({2}), x({3, 0}), x({0, 2}), 1, 1}});
  add(table, {"baddbmm"},
      {{x({3, 1}), x({2, 3, 2}), x({2, 2, 4}), 0.5, 2}, {x({}), x({2, 1, 0}), x({2, 0, 2}), 1, 1}});
  add(table, {"outer"}, {{x({3}), x({4})}, {x({0}), x({2})}});
  add(table, {"cross"}, {{x({2, 3}), x({1, 3}), 1}, {x({3, 0}), x({3, 0}), 0}});
  add(table, {"einsum"},
      {{"b...ij,b...jk->b...ki", Tensors{x({2, 2, 3, 2}), x({2, 1, 2, 3})}, Ints{}},
       {"iij,k,jk", Tensors{x({2, 2, 3}), x({2}), x({3, 2})}, Ints{1, 2, 0, 1}},
       {"ij->", Tensors{x({2, 3})}, Ints{}},
       {"ij,jk", Tensors{x({2, 0}), x({0, 3})}, Ints{}}});
  add(table, {"linear"},
      {{x({3, 5}), x({4, 5}), x({4})},
       {x({2, 2, 3}), x({2, 3}), kAbsent},
       {x({3}), x({2, 3}), x({2})},
       {x({0, 3}), x({2, 3}), x({2})},
       {x({2, 0}), x({3, 0}), x({3})}});
}

void add_convolution(SampleTable& table, const Ints& input, int64_t filters, const Window& window,
                     int64_t groups) {
  const Ints weight = {filters, input[1] / groups, window.rows.taps, window.columns.taps};
  DimVector output = window.output_sizes(input);
  output[1] = filters;
  add(table, {"conv2d"},
      {{x(input), x(weight), groups == 1 ? Value(x({filters})) : kAbsent, window, groups}});
  add(table, {"conv2d_input_grad"}, {{x(output), x(weight), input, window, groups}});
  add(table, {"conv2d_weight_grad"}, {{x(output), x(input), window, groups}});
}

void add_max_pool(SampleTable& table, const Ints& input, const Window& window) {
  const Tensor winner = std::get<1>(op::max_pool2d(constant(input), window));
  add(table, {"max_pool2d"}, {{x(input), window}});
  add(table, {"max_pool2d_backward"}, {{x(winner.sizes()), winner, input, window}});
}

void add_batch_norm(SampleTable& table, const Tensor& input, bool affine) {
  const int64_t channels = input.size(1);
  const Value weight = affine ? Value(x({channels})) : kAbsent;
  const Value bias = affine ? Value(x({channels})) : kAbsent;
  const auto [output, mean, variance] = op::batch_norm_training(input.detach(), {}, {}, 1e-5);
  add(table, {"batch_norm_training"}, {{input, weight, bias, 1e-5}});
  add(table, {"batch_norm_backward"}, {{x(input.sizes()), input, mean, variance, weight, 1e-5}});
  add(table, {"batch_norm_inference"}, {{input, x({channels}), positive({channels}), weight, bias, 1e-3}});
}

void add_image_layers(SampleTable& table) {
  add_convolution(table, {2, 2, 4, 3}, 3, Window::from(3, 1, 1, 1), 1);
  add_convolution(table, {1, 4, 5, 4}, 2, Window::from({2, 3}, {2, 1}, {1, 2}, {1, 2}), 2);
  add_convolution(table, {0, 1, 3, 3}, 2, Window::from(2, 1, 0, 1), 1);
  add_max_pool(table, {2, 2, 4, 4}, Window::for_pooling(2, {}, 0, 1, false));
  add_max_pool(table, {1, 2, 6, 5}, Window::for_pooling({3, 2}, 2, 1, {1, 2}, true));
  add_max_pool(table, {0, 1, 2, 2}, Window::for_pooling(2, {}, 0, 1, false));
  const AxisMap rows{3, {{{0, 0.5}, {2, 0.25}}, {}, {{2, -1}}}};
  const AxisMap columns{4, {{{0, 1}, {1, 2}, {3, 0.5}}}};
  add(table, {"resample2d"}, {{x({2, 2, 3, 4}), rows, columns}, {x({0, 2, 3, 4}), rows, columns}});
  add_batch_norm(table, x({6, 3}), true);
  add_batch_norm(table, x({3, 2, 5}), false);
  add_batch_norm(table, constant({2, 3, 2, 2}).contiguous(MemoryFormat::ChannelsLast).requires_grad_(), true);
  add_batch_norm(table, x({0, 3}), false);
}

void add_optimizers(SampleTable& table) {
  const auto list = [] { return Tensors{constant({3, 7}), constant({0}), constant({})}; };
  const auto squares = [] {
    return Tensors{positive({3, 7}).detach(), constant({0}), positive({}).detach()};
  };
  add(table, {"sgd_step"},
      {{list(), list(), Tensors{}, SgdStep{.lr = 0.1}},
       {list(), list(), list(), SgdStep{.lr = 0.1, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1}},
       {list(), list(), list(),
        SgdStep{.lr = 0.1, .momentum = 0.9, .nesterov = true, .maximize = true, .first = true}}});
  add(table, {"adam_step"},
      {{list(), list(), list(), squares(), Tensors{}, AdamStep{0.1, 0.9, 0.99, 1e-3, 0.1, false, false, 3}},
       {list(), list(), list(), squares(), squares(), AdamStep{0.1, 0.8, 0.9, 1e-8, 0.2, true, true, 1}}});
  // A centred variance stays positive while the means are small beside the squares.
  const Tensors means = {constant({3, 7}) * 0.1, constant({0}), constant({}) * 0.1};
  add(table, {"rmsprop_step"},
      {{list(), list(), squares(), Tensors{}, Tensors{}, RmspropStep{.lr = 0.1, .alpha = 0.9, .eps = 1e-3}},
       {list(), list(), squares(), list(), means, RmspropStep{0.1, 0.8, 1e-8, 0.2, 0.7, true}}});
  add(table, {"adagrad_step"},
      {{list(), list(), squares(), AdagradStep{.lr = 0.1, .eps = 1e-2}},
       {list(), list(), squares(), AdagradStep{0.1, 0, 0.2, true}}});
  add(table, {"adadelta_step"},
      {{list(), list(), squares(), squares(), AdadeltaStep{.lr = 1, .rho = 0.9, .eps = 1e-2}},
       {list(), list(), squares(), squares(), AdadeltaStep{0.5, 0.7, 1e-6, 0.2, true}}});
  add(table, {"average_step"}, {{list(), list(), 0.1}});
}

}  // namespace

const SampleTable& builtin_samples() {
  static const SampleTable samples = [] {
    const GeneratorGuard fixed(Generator(2024));
    SampleTable table;
    for (const auto add_family :
         {add_formulas, add_pointwise, add_combinations, add_making, add_moving, add_rearranging,
          add_searching, add_reducing, add_products, add_image_layers, add_optimizers, add_layer_samples,
          add_attention_samples, add_moe_samples, add_fused_samples}) {
      add_family(table);
    }
    return table;
  }();
  return samples;
}

}  // namespace tenon::detail
