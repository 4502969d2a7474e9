#include "autograd/src/replay/call_graph.h"

#include <algorithm>

#include "checks.h"
#include "tenon/window.h"

namespace tenon::test {
namespace {

using detail::CallGraph;
using detail::trace;
using Tensors = std::vector<Tensor>;

std::vector<std::string> names_in(const CallGraph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.steps.size());
  for (const CallGraph::Step& step : graph.steps)
    names.emplace_back(step.call.op != nullptr ? step.call.op->record().label : "detach");
  return names;
}

struct Doubling : autograd::Function<Doubling> {
  static Tensor forward(autograd::AutogradContext* /*context*/, const Tensor& x) { return x * 2; }
  static autograd::variable_list backward(autograd::AutogradContext* /*context*/,
                                          const autograd::variable_list& grads) {
    return {grads[0] * 3};
  }
};

}  // namespace

TEST_SUITE_BEGIN("autograd");

TEST_CASE("a call graph repeats views, writes, constants and gradients on other values") {
  const auto function = [](TensorList in) {
    const Tensor sums = zeros({2, 3});
    sums[1].add_(in[0].sum(0) * 0.5);
    return Tensors{cat({sums, in[0].detach() * in[1]}).sum({1}, true, kFloat64)};
  };
  const auto inputs = [] { return Tensors{randn({4, 3}, requires_grad()), randn({3}, requires_grad())}; };
  const CallGraph graph = trace(function, inputs());
  for (int run = 0; run < 2; ++run) {
    const Tensors in = inputs();
    const Tensor replayed = graph.run(in)[0];
    const Tensor expected = function(in)[0];
    CHECK(equal(replayed, expected));
    const Tensors gradients = autograd::grad({replayed.sum()}, in);
    const Tensors expected_gradients = autograd::grad({expected.sum()}, in);
    for (size_t i = 0; i < in.size(); ++i) CHECK(equal(gradients[i], expected_gradients[i]));
  }
  CHECK_ERROR(graph.run({ones({5, 3}), ones({3})}), "argument 0 was traced as float32 of shape [4, 3]");
}

TEST_CASE("a call graph keeps the operators that an exporter knows, with their arguments") {
  nn::Conv2d conv(2, 3, 3, {.stride = 2});
  const auto fused = fuse([](const auto& x) { return x * x.sigmoid(); });
  const auto function = [&](TensorList in) { return Tensors{fused(conv(in[0]))}; };
  const Tensor x = randn({1, 2, 7, 7});
  const CallGraph graph = trace(function, x);
  CHECK(names_in(graph) == std::vector<std::string>{"conv2d", "to", "sigmoid", "mul"});
  CHECK(graph.steps[0].call.arguments[3].to<Window>().rows.stride == 2);

  const CallGraph primitive = trace(function, x, {.keeps = [](const auto&...) { return false; }});
  CHECK(std::ranges::count(names_in(primitive), "bmm") == 1);
  conv.weight.detach().mul_(2);
  CHECK_CLOSE(graph.run(x)[0], function(x)[0], 1e-6);
  CHECK_CLOSE(primitive.run(x)[0], function(x)[0], 1e-5);
}

TEST_CASE("each run of a call graph draws new random numbers") {
  const auto function = [](TensorList in) { return Tensors{dropout(in[0], 0.5, true) + rand({64})}; };
  const Tensor x = ones({64});
  const CallGraph graph = trace(function, x);
  manual_seed(3);
  const Tensors expected = {function(x)[0], function(x)[0]};
  manual_seed(3);
  for (const Tensor& each : expected) CHECK(equal(graph.run(x)[0], each));
}

TEST_CASE("tracing refuses a function whose steps could depend on the values") {
  const auto traced = [](const auto& body) {
    return trace([&](TensorList in) { return Tensors{body(in[0])}; }, ones({3}, requires_grad()));
  };
  CHECK_ERROR(traced([](const Tensor& x) { return x * x.sum().item<float>(); }), "reads the values");
  CHECK_ERROR(traced([](const Tensor& x) { return x * *x.exp().data_ptr<float>(); }), "reads the values");
  CHECK_ERROR(traced([](const Tensor& x) { return x.nonzero(); }), "depends on the values");
  CHECK_ERROR(traced([](const Tensor& x) { return Doubling::apply(x); }), "not an operator");
}

TEST_SUITE_END();

}  // namespace tenon::test
