// A fused function against the same function run operator by operator.

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <thread>

#include "checks.h"
#include "sealed_device.h"

// NOLINTBEGIN(performance-unnecessary-value-param): users write `auto x`, so the tests do
namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

const auto gated = [](auto x, auto y) { return x * y.sigmoid() - y * x.tanh(); };

// Calls `function`, fused, with a list of up to four tensors.
Function fused_list(const Function& function) {
  return [fused =
              fuse([function](const auto&... tensors) { return function({tensors...}); })](const Tensors& t) {
    if (t.size() == 1) return fused(t[0]);
    if (t.size() == 2) return fused(t[0], t[1]);
    return t.size() == 3 ? fused(t[0], t[1], t[2]) : fused(t[0], t[1], t[2], t.at(3));
  };
}

// The outputs, and then the gradient of each input that requires one.
Tensors results_of(const Function& function, const Tensors& inputs) {
  Tensors results = function(inputs);
  Tensors outputs;
  Tensors seeds;
  Tensors wanted;
  Generator generator(1);
  for (const Tensor& output : results) {
    if (!output.requires_grad()) continue;
    outputs.push_back(output);
    seeds.push_back(randn(output.sizes(), generator).to(output));
  }
  for (const Tensor& input : inputs) {
    if (input.requires_grad()) wanted.push_back(input);
  }
  if (outputs.empty()) return results;
  for (const Tensor& grad : autograd::grad(outputs, wanted, seeds, false, false, true))
    results.push_back(grad);
  return results;
}

// Only a sum over broadcast dimensions may round differently.
void check_fused(const Function& function, const Tensors& inputs, double sum_tolerance = 0) {
  const Tensors expected = results_of(function, inputs);
  const Tensors actual = results_of(fused_list(function), inputs);
  int64_t largest = 0;
  for (const Tensor& result : expected) largest = std::max(largest, result.defined() ? result.numel() : 0);
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    REQUIRE(actual[i].defined() == expected[i].defined());
    if (!actual[i].defined()) continue;
    CHECK(actual[i].dtype() == expected[i].dtype());
    CHECK(actual[i].requires_grad() == expected[i].requires_grad());
    CHECK_CLOSE(actual[i], expected[i], expected[i].numel() < largest ? sum_tolerance : 0);
  }
}

Tensors gated_list(const Tensors& t) { return {gated(t[0], t[1])}; }

Tensor leaf(IntArrayRef sizes, Dtype dtype = kFloat32) { return randn(sizes, dtype).requires_grad_(); }

double tolerance_of(Dtype dtype) {
  if (dtype == kFloat64) return 1e-13;
  return dtype == kFloat32 ? 2e-6 : 1.6e-2;
}

void check_sample(const Operator& op, const Sample& sample, Dtype dtype) {
  Tensors inputs;
  for (const Value& value : sample) {
    if (!value.isTensor()) continue;
    const Tensor& tensor = value.toTensor();
    inputs.push_back(tensor.is_floating_point()
                         ? tensor.detach().to(dtype).requires_grad_(tensor.requires_grad())
                         : tensor);
  }
  const auto call = [&](const Tensors& tensors) {
    Sample arguments = sample;
    size_t next = 0;
    for (Value& value : arguments) value = value.isTensor() ? Value(tensors[next++]) : value;
    return op.call(arguments);
  };
  check_fused(call, inputs, tolerance_of(dtype));
}

struct StraightThrough : autograd::Function<StraightThrough> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& x) {
    context->save_for_backward({x});
    return x.round();
  }
  static Tensors backward(autograd::AutogradContext* context, Tensors grads) {
    return {grads[0].clamp(-1, 1) * (context->get_saved_variables()[0].abs() < 1)};
  }
};

}  // namespace

TEST_SUITE_BEGIN("fuse");

TEST_CASE("every pointwise operator gives its own values and gradients when fused") {
  int64_t operators = 0;
  for (const auto& [name, entry] : builtin_samples()) {
    const Operator& op = find_operator(name);
    if (!op.traits().pointwise || op.traits().random) continue;
    ++operators;
    INFO(op.name());
    on_each_simd_target([&, &samples = entry.samples] {
      for (const Sample& sample : samples) {
        for (const Dtype dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) check_sample(op, sample, dtype);
      }
    });
  }
  CHECK(operators > 100);
}

TEST_CASE("fused functions keep the gradients at ties, kinks, infinities and NaN") {
  const Tensor points =
      tensor({0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 100.0, -100.0, HUGE_VAL, -HUGE_VAL, std::nan("")});
  const Tensors inputs = {points.repeat_interleave(11).requires_grad_(), points.repeat(11).requires_grad_()};
  const std::vector<Tensor (*)(const Tensor&, const Tensor&)> functions = {
      [](const Tensor& x, const Tensor& y) { return maximum(x, y) + x.abs() + relu(y); },
      [](const Tensor& x, const Tensor& y) { return x.clamp(-1, 1) * hardtanh(y) + x.clamp_min(y); },
      [](const Tensor& x, const Tensor& y) { return x.pow(y) + pow(2, y) + x.square(); },
      [](const Tensor& x, const Tensor& y) { return xlogy(x, y) + atan2(x, y); },
      [](const Tensor& x, const Tensor& y) { return where((x > 0) & ~(y < 1), x.sqrt(), gelu(y)); },
      [](const Tensor& x, const Tensor& y) { return x.masked_fill(y.isnan() | x.isinf(), 3) * (x != y); },
      [](const Tensor& x, const Tensor& y) { return (x.exp() + y).mul_(x).relu_() * y.detach(); },
      [](const Tensor& x, const Tensor& y) { return mse_loss(x, y, {.reduction = Reduction::None}); },
      [](const Tensor& x, const Tensor& y) { return ones_like(x) - zeros_like(y).copy_(x).to(kHalf); },
  };
  for (const auto function : functions) {
    check_fused([=](const Tensors& t) { return Tensors{function(t[0], t[1])}; }, inputs);
  }
}

TEST_CASE("a fused function is exact at every length around a vector, a block and a task") {
  on_each_simd_target([] {
    for (const int64_t length : {0, 1, 7, 8, 9, 17, 255, 256, 257, 513, 1279, 1281, 3329, 70001}) {
      CAPTURE(length);
      check_fused(gated_list, {leaf({length}), leaf({length})});
    }
  });
  check_fused(gated_list, {leaf({}), leaf({})});
  check_fused(gated_list, {leaf({3, 0}), leaf({1})});
}

TEST_CASE("a fused function takes any strides, and mixes dtypes as its operators do") {
  const Tensor x = randn({5, 6, 300});
  for (const Tensor& a : {x.clone(), in_reverse_order(x), with_gaps(x), randn({6, 1}).expand_as(x)}) {
    for (const Tensor& b : {x.neg(), in_reverse_order(x.neg()), randn({5, 6, 301}).narrow(2, 1, 300)}) {
      check_fused(gated_list, {a.detach().requires_grad_(), b.detach().requires_grad_()});
    }
  }
  const Tensor images = randn({2, 3, 4, 5}).contiguous(MemoryFormat::ChannelsLast);
  CHECK(fuse(gated)(images, randn({3, 1, 1})).strides() == images.strides());
  for (const Dtype first : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    for (const Dtype second : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
      check_fused(gated_list, {leaf({700}, first), leaf({700}, second)});
      check_fused(gated_list, {leaf({700}, first), leaf({}, second)}, 1.6e-2);
    }
    check_fused(gated_list, {leaf({700}, first), randint(-3, 3, {700}, kInt16)});
    check_fused(gated_list, {randint(2, {700}, kBool), leaf({700}, first)});
  }
  check_fused([](const Tensors& t) { return Tensors{(t[0] * 100 + t[1]) % 7, t[0] ^ t[1], t[0] / t[1]}; },
              {randint(-99, 99, {600}, kInt8), randint(1, 99, {600}, kUInt8)});
  CHECK_ERROR(fuse([](auto a, auto b) { return a % b; })(arange(9), arange(9)), "divided by 0");
}

TEST_CASE("gradients are summed over broadcasts, to the same bits at any thread count") {
  const std::vector<std::vector<DimVector>> cases = {{{900, 3}, {3}, {900, 1}},
                                                     {{70, 700}, {1, 700}, {}},
                                                     {{4, 50000}, {50000}, {4, 1}},
                                                     {{16, 40, 96}, {40, 96}, {96}},
                                                     {{6, 2, 9000}, {6, 1, 9000}, {2, 9000}},
                                                     {{300, 1}, {1, 257}, {5, 1, 1}},
                                                     {{8, 16, 9, 9}, {16, 1, 1}, {9, 1}},
                                                     {{1, 1, 40}, {40}, {1, 40}},
                                                     {{33, 256}, {256}, {1, 1, 256}}};
  const Function function = [](const Tensors& t) {
    return Tensors{gated(t[0], t[1]) * (t[2].exp() + t[1]) + t[2]};
  };
  for (const std::vector<DimVector>& shapes : cases) {
    for (const bool reversed : {false, true}) {
      INFO(to_string(IntArrayRef(shapes[0])), reversed);
      const Tensor first = reversed ? in_reverse_order(randn(shapes[0])) : randn(shapes[0]);
      const Tensors inputs = {first.requires_grad_(), leaf(shapes[1]), leaf(shapes[2])};
      const Function fused = fused_list(function);
      const Tensors results = results_of(fused, inputs);
      Tensors wide;
      for (const Tensor& input : inputs) wide.push_back(input.detach().to(kFloat64).requires_grad_());
      const Tensors exact = results_of(function, wide);
      const Tensors fused_wide = results_of(fused, wide);
      const ThreadCount threads(reversed ? 1 : 5);
      const Tensors again = results_of(fused, inputs);
      for (size_t i = 0; i < results.size(); ++i) {
        CHECK_CLOSE(results[i], exact[i], 1e-5);
        CHECK_CLOSE(fused_wide[i], exact[i], 1e-12);
        CHECK_SAME(again[i], results[i]);
      }
    }
  }
}

TEST_CASE("seeded functions of seeded shapes and layouts match their operators") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    CAPTURE(trial);
    manual_seed(trial);
    DimVector full(random() % 5);
    for (int64_t& size : full) size = std::array{1, 1, 2, 3, 7, 20}[random() % 6];
    if (!full.empty()) full[random() % full.size()] = std::array{1, 5, 40, 300}[random() % 4];
    Tensors inputs;
    for (int i = 0; i < 4; ++i) {
      DimVector sizes = IntArrayRef(full).slice(random() % 3 == 0 ? random() % (full.size() + 1) : 0);
      for (int64_t& size : sizes) size = random() % 4 == 0 ? 1 : size;
      const Tensor values = randn(sizes, kFloat64);
      const Tensor laid_out =
          std::array{values, values, in_reverse_order(values), with_gaps(values)}[random() % 4];
      inputs.push_back(laid_out.detach().requires_grad_(random() % 4 != 0));
    }
    const Function function = [seed = random()](Tensors values) {
      std::mt19937 choose(seed);
      for (int step = 0; step < 8; ++step) {
        const Tensor a = values[choose() % values.size()];
        const Tensor b = values[choose() % values.size()];
        values.push_back(std::array{a + b, a - b, a * b, a.tanh(), where(a > 0, b, a * 0.5)}[choose() % 5]);
      }
      return Tensors{values.back(), values[choose() % values.size()] * 1, values[4 + choose() % 8]};
    };
    const Tensors expected = results_of(function, inputs);
    const Tensors actual = results_of(fused_list(function), inputs);
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      REQUIRE(actual[i].defined() == expected[i].defined());
      if (actual[i].defined()) CHECK_CLOSE(actual[i], expected[i], i < 3 ? 0 : 1e-11);
    }
  }
}

TEST_CASE("a broadcast gradient needs no temporary of full size") {
  const auto f = fuse(gated);
  const Tensor x = randn({16, 256, 256});
  for (const DimVector& sizes : {DimVector{256}, DimVector{256, 256}, DimVector{16, 256, 1}}) {
    const Tensor y = f(x, leaf(sizes));
    const Profiler profiler;
    y.backward(x);
    int64_t bytes = 0;
    for (const Profiler::Row& row : profiler.rows()) bytes += row.allocated_bytes;
    CHECK(bytes < x.nbytes() * 3 / 4);
  }
}

TEST_CASE("numbers are arguments, not constants of the trace") {
  const Profiler profiler;
  const auto blend = [](auto x, auto y, auto beta) { return x * beta + y * (1 - beta); };
  const auto f = fuse(blend);
  for (const Dtype dtype : {kFloat16, kFloat32, kFloat64}) {
    const Tensor x = leaf({9}, dtype);
    const Tensor y = leaf({9}, dtype);
    for (const double beta : {0.1, 0.999, -3.0}) {
      CHECK(f(x, y, beta).dtype() == dtype);
      CHECK_SAME(f(x, y, beta), blend(x, y, beta));
      CHECK_SAME(autograd::grad({f(x, y, beta).sum()}, {y})[0], full_like(y, 1 - beta));
    }
  }
  const std::vector<Profiler::Row> rows = profiler.rows();
  CHECK(std::ranges::find(rows, "fuse::trace", &Profiler::Row::name)->calls == 3);
  CHECK(f(arange(3), arange(3), 2).dtype() == kInt64);
  CHECK(f(arange(3), arange(3), 0.5F).dtype() == kFloat32);

  CHECK_VALUES(fuse([](auto x, auto a, auto b) { return where(x > 0, a, b); })(arange(2), 7, 9), {9, 7});

  const auto leaky = fuse([](const Tensor& x, double slope) { return leaky_relu(x, slope); });
  for (const double slope : {0.5, 0.25, 0.5})
    CHECK_VALUES(leaky(tensor({-4.0, 4.0}), slope), {-4 * slope, 4.0});
}

namespace {

double shared_offset = 0;

struct Reversed : autograd::Function<Reversed> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& x, double strength) {
    context->saved_data["strength"] = strength;
    return x * 1;
  }
  static autograd::variable_list backward(autograd::AutogradContext* context,
                                          const autograd::variable_list& grads) {
    return {grads[0] * -context->saved_data["strength"].to<double>(), {}};
  }
};

}  // namespace

TEST_CASE("a hook inside a fused function follows the variables that it reads") {
  const Tensor x = ones({3}, requires_grad());
  double factor = 0;
  const auto hooked = fuse([&](auto v) {
    const Tensor doubled = v * 2;
    if (doubled.requires_grad())
      doubled.register_hook([factor](const Tensor& grad) { return grad * factor; });
    return doubled + 1;
  });
  for (const double value : {1.0, 5.0}) {
    factor = value;
    CHECK_VALUES(autograd::grad({hooked(x).sum()}, {x})[0][0], 2 * value);
  }
}

TEST_CASE("a fused function follows every variable that it reads") {
  const Tensor x = full({3}, 2.0).requires_grad_();
  const auto slope = [&](const Tensor& y) { return autograd::grad({y.sum()}, {x})[0][0]; };
  double factor = 0;
  bool stops = false;
  const auto scaled = fuse([&](auto v) { return stops ? v * v.detach() * factor : v * v * factor; });
  const auto shifted = fuse([](auto v) { return v + shared_offset; });
  const auto reversed = fuse([&](auto v) { return Reversed::apply(v, factor); });
  for (const double value : {1.0, 5.0, 1.0}) {
    factor = shared_offset = value;
    CHECK_VALUES(shifted(x)[0], 2 + value);
    CHECK_VALUES(slope(reversed(x)), -value);
    for (const bool stop : {false, true}) {
      stops = stop;
      CHECK_VALUES(scaled(x)[0], 4 * value);
      CHECK_VALUES(slope(scaled(x)), (stop ? 2 : 4) * value);
    }
  }

  const Tensor y = scaled(x).sum();
  factor = 7;
  CHECK_VALUES(autograd::grad({y}, {x}, {}, /*retain_graph*/ true)[0][0], 2);
  CHECK_ERROR(autograd::grad({y}, {x}, {}, true, /*create_graph*/ true),
              "has changed since the forward pass");
}

TEST_CASE("a fused function may ask for its shapes, and call Functions, operators and fused functions") {
  const auto scaled = fuse([](const Tensor& x) { return x / x.size(-1); });
  for (int64_t size = 1; size < 100; ++size) CHECK_SAME(scaled(full({size}, size)), ones({size}));
  static const Op<Tensor(const Tensor&)> cube({.name = "fused::cube",
                                               .arguments = {"x"},
                                               .reference = [](const Tensor& x) { return x * x * x; },
                                               .gradient = kThroughReference});
  check_fused(
      [&](const Tensors& t) { return Tensors{cube(t[0]) * StraightThrough::apply(t[1]) + (t[0] * 2).sin()}; },
      {leaf({40, 8}), leaf({8})}, 2e-6);
  check_fused([&](const Tensors& t) { return Tensors{scaled(t[0]) * tensor(2.5, t[0].options())}; },
              {leaf({8})});
  check_fused(
      [](const Tensors& t) { return Tensors{t[1].exp().expand_as(t[0]), t[1].expand_as(t[0]) * t[0]}; },
      {leaf({40, 8}), leaf({8})}, 2e-6);
  const Tensor x = leaf({8});
  CHECK_SAME(fuse(&tenon::silu)(x), silu(x));
}

TEST_CASE("a fused function may have several outputs, of which some go unused") {
  const auto f = fuse([](auto x, auto y) { return std::tuple(x * y, x.log(), x > y, x, y.exp()); });
  const Tensor x = variable_of({{0.0, 2.0}, {3.0, 4.0}});
  const Tensor y = variable_of({1.0, 5.0});
  const auto [product, log, mask, same, small] = f(x, y);
  CHECK_VALUES(mask, {{0, 0}, {1, 0}});
  CHECK_SAME(small, y.exp());
  CHECK_SAME(same, x);
  CHECK(!same.is_alias_of(x));
  // A gradient of zeros through the unused logarithm would be NaN at 0.
  CHECK_VALUES(autograd::grad({product.sum()}, {x}, {}, true)[0], {{1, 5}, {1, 5}});
  CHECK(!autograd::grad({small.sum()}, {x, y}, {}, true, false, true)[0].defined());
  check_fused(
      [](const Tensors& t) {
        return Tensors{t[0] + t[1], t[0] + t[1], t[2].detach(), t[1] * 2, zeros_like(t[0])};
      },
      {leaf({3, 4}), leaf({4}), leaf({7}), leaf({2})}, 2e-6);

  (fuse([](auto a, auto b) { return (a + b).exp(); })(x, x.detach().requires_grad_())).sum().backward();
  CHECK_SAME(x.grad(), (x * 2).exp());
}

TEST_CASE("fused functions have second derivatives, also where one argument comes from another") {
  const auto f = fuse([](auto x, auto y, auto factor) { return gated(x, y) * (1 - factor); });
  const Tensors inputs = {variable({3, 4}), variable({4})};
  CHECK(gradcheck([&](const Tensors& t) { return f(t[0], t[1], 0.3); }, inputs));
  CHECK(gradgradcheck([&](const Tensors& t) { return f(t[0], t[1], 0.3); }, inputs));
  const Tensor x = variable({5});
  for (const Tensor& y : {x, x.sin()}) {
    CHECK_CLOSE(autograd::grad({f(x, y, 0.3).sum()}, {x}, {}, true, true)[0],
                autograd::grad({(gated(x, y) * 0.7).sum()}, {x}, {}, true)[0], 1e-14);
  }
}

TEST_CASE("a fused function follows grad mode, and notices a saved input that changed") {
  const auto f = fuse(gated);
  const Tensor x = leaf({4});
  const Tensor y = randn({4});
  {
    const NoGradGuard no_grad;
    CHECK(!f(x, y).requires_grad());
  }
  const Tensor z = f(x, y);
  CHECK(z.requires_grad());
  CHECK(!f(x.detach(), y).requires_grad());
  y.add_(1);
  CHECK_ERROR(z.sum().backward(), "changed in place");
  const autograd::DetectAnomalyGuard anomaly;
  CHECK_ERROR(fuse([](auto a) { return a.log(); })(-ones({2})), "fuse", "NaN");
}

TEST_CASE("a fused function may be recomputed") {
  const Function fused = fused_list(gated_list);
  const auto twice = [](const Function& f, const Tensor& x) { return f({f({x, x.sin()})[0], x})[0]; };
  const Tensor x = leaf({300});
  const Tensor y = autograd::recompute([&](const Tensor& t) { return twice(fused, t); }, x);
  CHECK_CLOSE(autograd::grad({y.sum()}, {x})[0], autograd::grad({twice(gated_list, x).sum()}, {x})[0], 1e-6);
}

TEST_CASE("a fused function runs on kMeta and on other devices") {
  const auto f = fuse([](auto x, auto y, auto factor) { return gated(x, y) * factor; });
  const Function function = [&](const Tensors& t) { return Tensors{f(t[0], t[1], 3)}; };
  const Tensors inputs = {leaf({3, 4}), leaf({4})};
  const Tensors expected = results_of(function, inputs);
  for (const Device device : {Device(kMeta), sealed_device()}) {
    const Tensors actual = results_of(function, {inputs[0].detach().to(device).requires_grad_(),
                                                 inputs[1].detach().to(device).requires_grad_()});
    for (size_t i = 0; i < actual.size(); ++i) {
      CHECK(actual[i].device().type() == device.type());
      CHECK(actual[i].sizes() == expected[i].sizes());
      if (!device.is_meta()) CHECK_CLOSE(actual[i], expected[i], 2e-6);
    }
  }
  CHECK_ERROR(f(inputs[0], inputs[1].to(kMeta), 3), "fuse:", "one device");
  CHECK_ERROR(fuse([](auto x) { return x.sum(); })(ones({2}, kMeta)), "fuse: sum:");
}

TEST_CASE("several threads may share a fused function") {
  const Function fused = fused_list(gated_list);
  std::vector<std::string> faults(4);
  std::vector<std::thread> threads;
  threads.reserve(faults.size());
  for (std::string& fault : faults) {
    threads.emplace_back([&] {
      for (int64_t size = 1; size < 100; ++size) {
        const Tensors inputs = {leaf({size * 50}), leaf({size * 50})};
        fault += difference(cat(results_of(fused, inputs)), cat(results_of(gated_list, inputs)), 0);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::string& fault : faults) CHECK(fault == "");
}

TEST_CASE("the profiler sees one call forward and one backward, with tasks for many threads") {
  const auto f = fuse(gated);
  const Tensor x = leaf({512, 512});
  const Tensor y = leaf({512, 512});
  const Profiler profiler;
  for (int i = 0; i < 3; ++i) autograd::grad({f(x, y)}, {x, y}, {y.detach()});
  std::map<std::string, Profiler::Row> rows;
  for (const Profiler::Row& row : profiler.rows()) rows[row.name] = row;
  CHECK(rows.at("fuse::trace").calls == 1);
  CHECK(!rows.contains("mul"));
  CHECK(rows.at("fuse::call").calls == 3);
  CHECK(rows.at("fuse::call").tasks >= 3 * 32);
  CHECK(rows.at("fuse::call (backward)").tasks >= 3 * 32);
}

TEST_CASE("what cannot be fused is an error that names the operator") {
  const Tensor x = leaf({2, 2});
  const auto run = [&](const std::function<Tensor(const Tensor&)>& function) { return fuse(function)(x); };
  CHECK_ERROR(run([](auto a) { return a - a.sum(); }), "fuse: sum: this operator cannot be fused");
  CHECK_ERROR(run([](auto a) { return a.softmax(0); }), "fuse: softmax:", "cannot be fused");
  CHECK_ERROR(run([](auto a) { return a.mm(a); }), "fuse: mm:", "cannot be fused");
  CHECK_ERROR(run([](auto a) { return a.flip(0); }), "fuse: flip:");
  CHECK_ERROR(run([](auto a) { return a + a.t(); }), "fuse: permute: a view");
  CHECK_ERROR(run([](auto a) { return a[0]; }), "fuse: select: a view");
  CHECK_ERROR(run([](auto a) { return dropout(a, 0.5, true); }), "fuse: dropout: random numbers");
  CHECK_ERROR(run([](auto a) { return a + randn({}); }), "fuse: randn:", "random numbers");
  CHECK_ERROR(run([](auto a) { return a + arange(2); }),
              "fuse: add: a constant in a fused function must be a 0-dimensional tensor");
  CHECK_ERROR(run([](auto a) { return a + tensor({1, 2}, a.options()); }), "the same in every element");
  CHECK_ERROR(run([](auto a) { return a.cpu(); }), "fuse: to:", "without values");
  CHECK_ERROR(run([](auto a) { return a.detach().add_(1); }),
              "fuse: add_:", "must not write to its arguments");
  CHECK_ERROR(run([](auto a) { return empty_like(a); }), "before anything was written");
  CHECK_ERROR(run([](auto /*a*/) { return Tensor(); }), "result 0 is an undefined tensor");
  CHECK_ERROR(fuse([](const Tensor& a) { return a * a.item(); })(ones({})), "fuse: item:", "without values");
  CHECK_ERROR(fuse(gated)(x, Tensor()), "argument 1 is an undefined tensor");
  CHECK_ERROR(fuse(gated)(x, ones({3})), "fuse: mul:", "[2, 2]", "[3]");

  for (const Tensor& captured : {leaf({}), ones({}), ones({1})}) {
    CHECK_ERROR(run([&](auto a) { return a * captured; }), "fuse: mul:", "captured tensor");
    CHECK_ERROR(run([&](auto a) { return a * captured.detach().exp(); }), "fuse: exp:", "captured tensor");
    CHECK_ERROR(run([&](auto a) { return a * captured.item(); }), "fuse: item:", "captured tensor");
    CHECK_ERROR(run([&](auto a) { return a * captured.detach().zero_(); }),
                "fuse: fill_:", "captured tensor");
    CHECK_ERROR(run([&](auto /*a*/) { return captured; }), "captured tensor");
    CHECK(captured.item<double>() != 0);
  }
  Tensor escaped;
  CHECK_SAME(run([&](auto a) { return escaped = a.exp(); }), x.exp());
  CHECK_ERROR(escaped + 1, "add:", "no values outside it");
}

TEST_SUITE_END();

}  // namespace tenon::test
// NOLINTEND(performance-unnecessary-value-param)
