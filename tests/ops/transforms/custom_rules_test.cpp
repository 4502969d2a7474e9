// Users' own Functions and operators inside vmap and jvp.

#include "checks.h"

namespace tenon::test {
namespace {

using autograd::AutogradContext;
using Tensors = std::vector<Tensor>;

constexpr GradcheckOptions kEveryMode = {.check_forward_ad = true, .check_batched_grad = true};

// Its gradient is not that of its forward, so the transforms have to use its backward.
struct Reversed : autograd::Function<Reversed> {
  static Tensor forward(AutogradContext* /*context*/, const Tensor& x) { return x; }
  static Tensors backward(AutogradContext* /*context*/, const Tensors& grads) { return {-grads[0]}; }
};

struct ScaledExp : autograd::Function<ScaledExp> {
  static Tensor forward(AutogradContext* context, const Tensor& x, double rate, const Tensor& scale) {
    Tensor y = (x * rate).exp() * scale;
    context->save_for_backward({y, scale});
    context->saved_data["rate"] = rate;
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& grads) {
    const Tensors saved = context->get_saved_variables();
    const Tensor share = grads[0] * saved[0];
    return {share * context->saved_data["rate"].toDouble(), Tensor(), share / saved[1]};
  }
};

Tensor tripled_by_hand(const Tensor& x) {
  Tensor y = x.detach().clone(MemoryFormat::Contiguous);
  for (int64_t i = 0; i < y.numel(); ++i) y.data_ptr<double>()[i] *= 3;
  return y;
}

struct Opaque : autograd::Function<Opaque> {
  static Tensor forward(AutogradContext* /*context*/, const Tensor& x) { return tripled_by_hand(x); }
  static Tensors backward(AutogradContext* /*context*/, const Tensors& grads) {
    return {tripled_by_hand(grads[0])};
  }
};

struct WithRules : autograd::Function<WithRules> {
  static Tensor forward(AutogradContext* /*context*/, const Tensor& x) { return tripled_by_hand(x); }
  static Tensors backward(AutogradContext* /*context*/, const Tensors& grads) { return {apply(grads[0])}; }
  static Tensor jvp(AutogradContext* /*context*/, const Tensors& tangents) { return apply(tangents[0]); }
  static Tensor vmap(AutogradContext* /*context*/, const func::Batch& batch, const Tensor& x) {
    return apply(batch.stacked(x));
  }
};

// All four first derivatives of `f` on a batch, which must agree.
void check_slopes(const std::function<Tensor(const Tensor&)>& f, const Tensor& xs, const Tensor& expected) {
  const auto total = [&](const Tensor& x) { return f(x).sum(); };
  const auto batched_total = [&](const Tensor& x) { return func::vmap(total)(x).sum(); };
  CHECK_CLOSE(func::vmap(func::grad(total))(xs), expected, 1e-12);
  CHECK_CLOSE(func::vmap(func::jacfwd(total))(xs), expected, 1e-12);
  CHECK_CLOSE(func::grad(batched_total)(xs), expected, 1e-12);
  CHECK_CLOSE(func::jacfwd(batched_total)(xs), expected, 1e-12);
}

}  // namespace

TEST_SUITE_BEGIN("transforms");

TEST_CASE("a Function that is written with operators needs no rules, and its backward decides") {
  const Tensor xs = randn({3, 2}, kFloat64);
  check_slopes([](const Tensor& x) { return Reversed::apply(x) * 3 + x; }, xs, full_like(xs, -2));

  const Tensor scale = variable_of({2.0, 3.0});
  check_slopes([&](const Tensor& x) { return ScaledExp::apply(x, 2, scale); }, xs,
               2 * (2 * xs).exp() * scale);
  const auto batched = [](const Tensors& in) {
    return func::vmap([&](const Tensor& x) { return ScaledExp::apply(x, 0.5, in[1]); })(in[0]);
  };
  CHECK(gradcheck(batched, {variable({3, 2}), scale}, kEveryMode));
  CHECK(gradgradcheck(batched, {variable({3, 2}), scale}, kEveryMode));
  const auto total = [&](const Tensor& x) { return ScaledExp::apply(x, 2, scale).sum(); };
  CHECK_CLOSE(func::jacfwd(func::jacfwd(total))(xs[0]), (4 * (2 * xs[0]).exp() * scale).diag(), 1e-12);
}

TEST_CASE("a Function keeps its derivative if it detaches its result, or draws for each example") {
  struct Noisy : autograd::Function<Noisy> {
    static Tensor forward(AutogradContext* /*context*/, const Tensor& x) {
      return (x + rand_like(x)).detach();
    }
    static Tensors backward(AutogradContext* /*context*/, const Tensors& grads) { return grads; }
  };
  const Tensor xs = randn({3, 2}, kFloat64);
  const auto total = [&](const Tensor& w) {
    return func::vmap([&](const Tensor& x) { return Noisy::apply(w) * x; },
                      {.randomness = func::Randomness::Different})(xs)
        .sum();
  };
  CHECK_CLOSE(func::grad(total)(xs[0]), xs.sum(0), 1e-12);
  CHECK_CLOSE(func::jacfwd(total)(xs[0]), xs.sum(0), 1e-12);
}

TEST_CASE("a Function that reads memory gives its own rules, or is refused by name") {
  const Tensor xs = randn({3, 2}, kFloat64);
  check_slopes([](const Tensor& x) { return WithRules::apply(x * x); }, xs, 6 * xs);
  const auto opaque = [](const Tensor& x) { return Opaque::apply(x); };
  CHECK_ERROR(func::vmap(opaque)(xs), "Opaque", "whole batch");
  CHECK_ERROR(func::jvp([&](const Tensors& in) { return opaque(in[0]); }, {xs}, {xs}), "Opaque",
              "rule for tangents");
}

TEST_CASE("an operator works through its reference, its gradient rule or rules of its own") {
  using Unary = Op<Tensor(const Tensor&)>;
  const auto shape = [](const Tensor& x) { return TensorSpec{.sizes = x.sizes(), .dtype = x.dtype()}; };
  static const Unary composed({.name = "transforms::composed",
                               .arguments = {"x"},
                               .shape = shape,
                               .reference = [](const Tensor& x) { return x * 3; },
                               .gradient = kThroughReference});
  static Unary kernel_only;
  kernel_only.declare({.name = "transforms::kernel_only",
                       .arguments = {"x"},
                       .shape = shape,
                       .gradient = [](Recorder& /*recorder*/, const Tensor& /*x*/) {
                         return [](BackwardPass& pass) { pass.set(0, kernel_only(pass.grad())); };
                       }});
  static int calls = 0;
  kernel_only.add_kernel(kCPU, kFloat64, [](Tensor& out, const Tensor& x) {
    ++calls;
    out.copy_(tripled_by_hand(x));
  });
  const Tensor xs = randn({3, 2}, kFloat64);
  check_slopes([](const Tensor& x) { return composed(x * x); }, xs, 6 * xs);
  check_slopes([](const Tensor& x) { return kernel_only(x * x); }, xs, 6 * xs);

  kernel_only.add_batch_rule(
      [](const func::Batch& batch, const Tensor& x) { return kernel_only(batch.stacked(x)); });
  kernel_only.add_tangent_rule(
      [](const func::Tangents& tangents, const Tensor& x) { return kernel_only(tangents.of(x)); });
  check_slopes([](const Tensor& x) { return kernel_only(x * x); }, xs, 6 * xs);
  calls = 0;
  func::vmap(func::jacfwd(kernel_only))(xs);
  CHECK(calls == 2);
}

TEST_SUITE_END();

}  // namespace tenon::test
