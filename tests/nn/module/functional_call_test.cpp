// Calling a module with other tensors in place of its own.

#include "checks.h"

namespace tenon::test {
namespace {

struct Tied : nn::Module {
  nn::Linear first{3, 3};
  nn::Linear second{3, 3, {.bias = false}};
  nn::Buffer shift{ones({3}), {.persistent = false}};
  TENON_FIELDS(first, second, shift)
  nn::Parameter unlisted = first.weight;

  Tied() { second.weight = first.weight; }
  Tensor operator()(const Tensor& x, double scale = 1) const {
    return linear(second(first(x)), unlisted) * scale + shift;
  }
};

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("functional_call computes with the given tensors, and sends the gradients to them") {
  const Tied model;
  const Tensor own = model.first.weight;
  const Tensor x = randn({2, 3});
  const Tensor before = model(x);
  const Tensor source = randn({3, 3}).requires_grad_();
  const Tensor weight = source * 2;
  const Tensor shift = randn({3});

  const Tensor y = func::functional_call(model, {{"second.weight", weight}, {"shift", shift}}, x, 0.5);
  const Tensor expected = linear(linear(linear(x, weight, model.first.bias), weight), weight) * 0.5 + shift;
  CHECK_SAME(y, expected);
  const Tensor gradient = autograd::grad({expected.sum()}, {source}, {}, true)[0];
  y.sum().backward();
  CHECK_CLOSE(source.grad(), gradient, 1e-6);
  CHECK(!own.grad().defined());
  CHECK(model.first.bias.grad().defined());

  CHECK((model.first.weight.is_same(own) && model.second.weight.is_same(own) && model.unlisted.is_same(own)));
  CHECK(!model.shift.persistent());
  CHECK_SAME(model(x), before);
}

TEST_CASE("substitutions nest, and end when the model throws") {
  const Tied model;
  const Tensor own = model.first.weight;
  const Tensor outer = randn({3, 3});
  {
    const nn::SubstituteParameters guard(model, {{"first.weight", outer}});
    CHECK(model.parameters()[0].is_same(outer));
    CHECK_ERROR(func::functional_call(model, {{"first.weight", randn({3, 3})}}, ones({5})), "linear");
    CHECK((model.second.weight.is_same(outer) && model.unlisted.is_same(outer)));
  }
  CHECK(model.second.weight.is_same(own));
}

TEST_CASE("a model runs with the state dict of another, tied names included") {
  const Tied model;
  const Tied other;
  const Tensor x = randn({2, 3});
  CHECK_SAME(func::functional_call(model, other.state_dict(), x), other(x));
}

TEST_CASE("a shared module takes a substitute under either of its names") {
  struct Sharing : nn::Module {
    std::shared_ptr<nn::Linear> a = std::make_shared<nn::Linear>(2, 2);
    std::shared_ptr<nn::Linear> b = a;
    TENON_FIELDS(a, b)
  } model;
  const Tensor own = model.a->bias;
  {
    const Tensor bias = ones({2});
    const nn::SubstituteParameters guard(model, {{"b.bias", bias}});
    CHECK(model.a->bias.is_same(bias));
  }
  CHECK(model.a->bias.is_same(own));
}

TEST_CASE("a substituted batch norm updates the given statistics, and not its own") {
  const nn::BatchNorm1d norm(2);
  const Tensor mean = zeros({2});
  func::functional_call(norm, {{"running_mean", mean}}, full({4, 2}, 10.0));
  CHECK_VALUES(mean, {1, 1});
  CHECK_VALUES(norm.running_mean, {0, 0});
}

TEST_CASE("recompute gives the substitutes their gradients, also after the substitution has ended") {
  const nn::Sequential model{nn::Linear(3, 3), nn::Tanh()};
  const Tensor weight = randn({3, 3}).requires_grad_();
  const Tensor x = randn({2, 3});
  Tensor late;
  {
    const nn::SubstituteParameters guard(model, {{"0.weight", weight}});
    autograd::recompute(model, x).sum().backward();
    CHECK_SAME(weight.grad(), autograd::grad({model(x).sum()}, {weight})[0]);
    late = autograd::recompute(model, x).sum();
  }
  CHECK_SAME(autograd::grad({late}, {weight})[0], weight.grad());
}

TEST_CASE("a wrong substitute is an error that changes nothing") {
  const Tied model;
  const Tensor own = model.first.weight;
  const auto call_with = [&](const char* name, const Tensor& tensor) {
    func::functional_call(model, {{"first.weight", zeros({3, 3})}, {name, tensor}}, ones({3}));
  };
  CHECK_ERROR(call_with("third.weight", ones({3})), "no parameter or buffer named 'third.weight'");
  CHECK_ERROR(call_with("second.bias", ones({3})), "no parameter or buffer named 'second.bias'");
  CHECK_ERROR(call_with("first.bias", ones({1})), "'first.bias' has shape [1], but the module's has [3]");
  CHECK_ERROR(call_with("shift", Tensor()), "'shift' is an undefined tensor");
  CHECK_ERROR(call_with("second.weight", ones({3, 3})), "'first.weight' and 'second.weight' are one tied");
  CHECK(model.first.weight.is_same(own));
}

TEST_SUITE_END();

}  // namespace tenon::test
