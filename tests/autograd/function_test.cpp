#include "checks.h"

namespace tenon::test {
namespace {

using autograd::AutogradContext;
using autograd::variable_list;

// exp(scale * x) * w, which saves an input and a number, and returns a second result that it also saves.
struct ScaledExp : autograd::Function<ScaledExp> {
  static variable_list forward(AutogradContext* context, const Tensor& x, double scale, const Tensor& w) {
    const Tensor grown = (x * scale).exp();
    context->save_for_backward({grown, w});
    context->saved_data["scale"] = scale;
    return {grown * w, grown};
  }
  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const Tensor dx = (grads[0] * saved[1] + grads[1]) * saved[0] * context->saved_data["scale"].toDouble();
    return {dx, Tensor(), context->needs_input_grad(1) ? grads[0] * saved[0] : Tensor()};
  }
};

struct ReverseGradient : autograd::Function<ReverseGradient> {
  static Tensor forward(AutogradContext* /*context*/, const Tensor& x) { return x; }
  static variable_list backward(AutogradContext* /*context*/, const variable_list& grads) {
    return {-grads[0]};
  }
};

struct Triple : autograd::Function<Triple> {
  static Tensor forward(AutogradContext* context, const Tensor& x, bool honest, int64_t gradients) {
    if (honest) context->mark_dirty({x});
    context->saved_data["gradients"] = gradients;
    return x.mul_(3);
  }
  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    variable_list results(context->saved_data["gradients"].toInt());
    results[0] = grads[0] * 3;
    return results;
  }
};

}  // namespace

TEST_SUITE_BEGIN("autograd");

TEST_CASE("a Function differentiates twice, through saved inputs and outputs, and leaks nothing") {
  const int64_t before = memory_stats().live_bytes;
  for (const size_t output : {0, 1}) {
    const auto f = [=](const variable_list& v) { return ScaledExp::apply(v[0], 0.5, v[1])[output]; };
    CHECK(gradcheck(f, {variable({2, 3}), variable({3})}));
    CHECK(gradgradcheck(f, {variable({2, 3}), variable({3})}));
    CHECK(gradcheck(f, {variable({2}), ones({}, kFloat64)}));
  }
  CHECK(memory_stats().live_bytes == before);
  CHECK(!ScaledExp::apply(ones({}), 1, ones({}))[0].requires_grad());
}

TEST_CASE("a Function's saved tensors are checked like an operator's") {
  const variable_list results = ScaledExp::apply(variable({}), 1, variable({}));
  results[1].detach().zero_();
  CHECK_ERROR(results[0].backward(), "ScaledExp:", "changed in place");
}

TEST_CASE("a Function that returns its input keeps its backward, whatever is written later") {
  const Tensor x = variable_of({1, 2});
  const Tensor middle = x * 1;
  const Tensor y = ReverseGradient::apply(middle);
  middle.mul_(10);
  (y.mul_(2) + middle).sum().backward();
  CHECK_VALUES(x.grad(), {8, 8});
}

TEST_CASE("a Function may write to an input, also through a view, if it says so") {
  const Tensor x = variable_of({1, 2});
  const Tensor y = x * 1;
  Triple::apply(y[1], true, 3);
  CHECK_VALUES(autograd::grad({y.sum()}, {x})[0], {1, 3});
  CHECK_ERROR(Triple::apply(x * 1, false, 3), "Triple:", "without mark_dirty");
  CHECK_ERROR(Triple::apply(x * 1, true, 1).sum().backward(), "Triple:", "1 gradients", "3 arguments");
}

TEST_CASE("a Value owns what it holds, and says when it is something else") {
  const Value sizes = ones({2, 3}).sizes();
  CHECK(sizes.toIntVector() == std::vector<int64_t>{2, 3});
  CHECK(Value("text").toStringRef() == "text");
  CHECK_ERROR(sizes.toDouble(), "asked for a number");
}

TEST_SUITE_END();

}  // namespace tenon::test
