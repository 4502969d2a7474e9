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

// A Function whose forward and backward each test supplies.
struct Scripted : autograd::Function<Scripted> {
  using Step = std::function<variable_list(AutogradContext*, const variable_list&)>;

  static variable_list forward(AutogradContext* context, const Step& ahead, const Step& back,
                               const std::optional<Tensor>& /*absent*/, TensorList inputs) {
    context->saved_data["back"] = back;
    return ahead(context, inputs.vec());
  }
  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    variable_list results = context->saved_data["back"].to<Step>()(context, grads);
    results.insert(results.begin(), 3, Tensor());
    return results;
  }
  static variable_list run(const variable_list& inputs, const Step& ahead, const Step& back) {
    return apply(ahead, back, std::optional(Tensor()), TensorList(inputs));
  }
};

variable_list cloned(AutogradContext* /*context*/, const variable_list& tensors) {
  return {tensors[0].clone()};
}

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
  // This view reaches an element that the view before it does not hold.
  const Tensor z = x * 1;
  Triple::apply(z[0].as_strided({2}, {1}), true, 3);
  CHECK_VALUES(autograd::grad({z.sum()}, {x})[0], {3, 3});
  CHECK_ERROR(Triple::apply(x * 1, false, 3), "Triple:", "without mark_dirty");
  CHECK_ERROR(Triple::apply(x * 1, true, 1).sum().backward(), "Triple:", "1 gradients", "3 arguments");
}

TEST_CASE("a Function gets zeros for unused outputs, unless it declines them or the output is undefined") {
  for (const bool materialise : {true, false}) {
    variable_list seen;
    const variable_list outputs = Scripted::run(
        {variable({2})},
        [=](AutogradContext* context, const variable_list& x) {
          variable_list results = {x[0] * 1, x[0].sum(), Tensor(), x[0] * 2, x[0].argmax()};
          context->set_materialize_grads(materialise);
          context->mark_non_differentiable({results[3]});
          return results;
        },
        [&](AutogradContext* /*context*/, const variable_list& grads) {
          return variable_list{(seen = grads)[0]};
        });
    CHECK(!outputs[3].requires_grad());
    CHECK(!outputs[4].requires_grad());
    outputs[0].sum().backward();
    CHECK(!seen[2].defined());
    for (const int unused : {1, 3, 4}) CHECK(seen[unused].defined() == materialise);
    if (materialise) CHECK_VALUES(seen[3], {0, 0});
  }
}

TEST_CASE("a Function's backward runs even if no gradient reaches it") {
  const Tensor x = variable({2});
  const auto penalise = [](AutogradContext* /*context*/, const variable_list& grads) {
    return variable_list{grads[0] + 5};
  };
  const auto block = [](const auto&...) { return variable_list(1); };
  Scripted::run(Scripted::run({x}, cloned, penalise), cloned, block)[0].sum().backward();
  CHECK_VALUES(x.grad(), {5, 5});
}

TEST_CASE("needs_input_grad counts the tensors of a list but no absent one, and follows the pass") {
  const variable_list inputs = {variable({}), ones({}), variable({})};
  std::string needs;
  const auto note = [&](AutogradContext* context, const variable_list& tensors) {
    for (size_t i = 0; i < 3; ++i) needs += context->needs_input_grad(i) ? 'y' : 'n';
    return variable_list{tensors[0] * 1, Tensor(), tensors[0] * 2};
  };
  CHECK_VALUES(autograd::grad({Scripted::run(inputs, note, note)[0]}, {inputs[2]})[0], 2);
  CHECK(needs == "ynynny");
}

TEST_CASE("mark_dirty counts a write through a raw pointer") {
  const Tensor y = variable({}).exp();
  const auto overwrite = [](AutogradContext* context, const variable_list& x) {
    *x[0].data_ptr<double>() = 0;
    context->mark_dirty(x);
    return x;
  };
  CHECK_ERROR(Scripted::run({y}, overwrite, cloned)[0].backward(), "exp:", "changed in place");
}

TEST_CASE("results of a Function that share memory can each be written to") {
  const Tensor x = variable_of(3.0);
  const variable_list twins = Scripted::run(
      {x}, [](AutogradContext* /*context*/, const variable_list& in) { return variable_list(2, in[0] * 1); },
      [](AutogradContext* /*context*/, const variable_list& grads) {
        return variable_list{grads[0] + grads[1]};
      });
  const Tensor loss = twins[0].mul_(10) + twins[1];
  loss.backward();
  CHECK_VALUES(stack({loss, x.grad()}), {33, 11});
}

TEST_CASE("a Function's backward may run a backward pass of its own") {
  const Tensor x = variable_of(3.0);
  const auto by_autograd = [&](AutogradContext* /*context*/, const variable_list& grads) {
    const AutoGradMode recording(true);
    const Tensor again = x.detach().requires_grad_();
    again.square().backward(grads[0]);
    return variable_list{again.grad()};
  };
  (Scripted::run({x}, cloned, by_autograd)[0] * 2).backward();
  CHECK_VALUES(x.grad(), 12);
}

TEST_CASE("a Value owns what it holds, and says when it is something else") {
  const Value sizes = ones({2, 3}).sizes();
  CHECK(sizes.toIntVector() == std::vector<int64_t>{2, 3});
  CHECK(Value("text").toStringRef() == "text");
  CHECK_ERROR(sizes.toDouble(), "asked for a number");
}

TEST_SUITE_END();

}  // namespace tenon::test
