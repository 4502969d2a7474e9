#include <future>
#include <map>

#include "checks.h"

namespace tenon::test {
namespace {

using func::grad;
using func::jacfwd;
using func::jacrev;
using func::jvp;
using Tensors = std::vector<Tensor>;

constexpr GradcheckOptions kEveryMode = {.check_forward_ad = true, .check_batched_grad = true};

Tensor slope(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  return std::get<1>(jvp([&](const Tensors& given) { return f(given[0]); }, {x}, {ones_like(x)}));
}

}  // namespace

TEST_SUITE_BEGIN("transforms");

TEST_CASE("jvp gives the value and the directional derivative") {
  const Tensor x = tensor({1.0, 2.0});
  const auto [y, dy] = jvp([](const Tensors& in) { return in[0] * in[1].square(); }, {x, x},
                           {tensor({1.0, 0.0}), tensor({0.0, 1.0})});
  CHECK_VALUES(y, {1, 8});
  CHECK_VALUES(dy, {1, 8});
  CHECK_FALSE(dy.requires_grad());
  // Only the argument has a tangent, and only detach() drops it.
  CHECK_VALUES(slope([&](const Tensor& z) { return z * x; }, x), {1, 2});
  CHECK_VALUES(slope([](const Tensor& z) { return z * z.detach().flip(0).flip(0) * z.detach()[0]; }, x),
               {1, 2});
  CHECK_VALUES(slope(
                   [](const Tensor& z) {
                     const NoGradGuard no_grad;
                     return z * 3;
                   },
                   x),
               {3, 3});
  CHECK_VALUES(slope([&](const Tensor& /*z*/) { return x.detach(); }, x), {0, 0});
  CHECK_VALUES(slope([](const Tensor& z) { return zeros({2}).masked_fill_(tensor({true, false}), z[1]); }, x),
               {1, 0});

  const auto first = [](const Tensors& in) { return in[0]; };
  CHECK_ERROR(jvp(first, {x}, {}), "jvp", "one tangent for each");
  CHECK_ERROR(jvp(first, {x}, {ones({3})}), "[2]", "[3]");
  CHECK_ERROR(jvp(first, {arange(2)}, {arange(2)}), "int64");
  CHECK_ERROR(slope([](const Tensor& z) { return z.detach().mul_(z); }, x), "detached");
}

TEST_CASE("forward mode follows views and writes in place") {
  const auto f = [](const Tensors& in) {
    Tensor y = in[0] * 2;
    const Tensor row = y[1];
    y.select(1, 0).mul_(in[1]);
    y[0].zero_();
    const Tensor out = ones({4, 3}, kFloat64);
    out.slice(0, 1, 3).copy_(y).sin_();
    out[3] += row;
    return out.t().reshape({-1}).cumsum(0);
  };
  const Tensors inputs = {variable({2, 3}), variable({2})};
  CHECK(gradcheck(f, inputs, kEveryMode));
  CHECK(gradgradcheck(f, inputs, kEveryMode));
}

TEST_CASE("the transforms nest in any order, and keep their derivatives apart") {
  const Tensor x = tensor({0.5, -1.0, 2.0}, kFloat64);
  const auto f = [](const Tensor& z) { return (z.pow(4) * z.roll(1, 0)).sum(); };
  const Tensor expected = jacrev(jacrev(f))(x);
  CHECK_VALUES(expected[0], {6, -4, 0.5});
  CHECK_CLOSE(func::hessian(f)(x), expected, 1e-12);
  CHECK_CLOSE(jacfwd(jacfwd(f))(x), expected, 1e-12);
  CHECK_CLOSE(jacrev(jacfwd(f))(x), expected, 1e-12);
  CHECK_CLOSE(jacfwd(grad(f))(x), expected, 1e-12);
  CHECK_CLOSE(func::vmap(func::hessian(f))(stack({x * 2, x}))[1], expected, 1e-12);
  CHECK_CLOSE(jacfwd(func::hessian(f))(x), jacrev(jacrev(jacrev(f)))(x), 1e-12);
  CHECK_FALSE(expected.requires_grad());

  // The inner derivative is 1, whatever the outer variable is.
  const Tensor one = ones({}, kFloat64);
  CHECK_VALUES(
      slope([&](const Tensor& a) { return a * slope([&](const Tensor& b) { return a + b; }, a); }, one), 1);
  CHECK_VALUES(
      grad([&](const Tensor& a) { return a * grad([&](const Tensor& b) { return a + b; })(a); })(one), 1);
  CHECK_VALUES(
      grad([&](const Tensor& a) { return grad([&](const Tensor& b) { return a * b * b; })(one); })(one), 2);
  // The derivative of a Hessian-vector product with respect to the vector.
  const auto product = [&](const Tensor& v) {
    return std::get<1>(jvp([&](const Tensors& in) { return grad(f)(in[0]); }, {x}, {v}));
  };
  CHECK_CLOSE(jacrev(product)(x), expected, 1e-12);
}

TEST_CASE("a Jacobian has the result's shape and then the argument's") {
  const Tensor a = randn({2, 3}, kFloat64);
  const Tensor b = randn({3, 4}, kFloat64);
  const auto f = [](const StateDict& in, double factor) { return in["a"].mm(in["b"]).tanh() * factor; };
  const StateDict reverse = jacrev(f)(StateDict{{"a", a}, {"b", b}, {"unused", a}}, 2);
  const StateDict forward = jacfwd(f)(StateDict{{"a", a}, {"b", b}, {"unused", a}}, 2);
  CHECK(reverse["b"].sizes() == IntArrayRef{2, 4, 3, 4});
  CHECK_SAME(reverse["unused"], zeros({2, 4, 2, 3}));
  for (const auto& [name, jacobian] : reverse) CHECK_CLOSE(forward[name], jacobian, 1e-12);
  const auto loss = [](const StateDict& in) { return (in["a"].square() * in["b"]).sum(); };
  const auto [gradient, product] = jvp(grad(loss), StateDict{{"a", tensor(2.0)}, {"b", tensor(3.0)}},
                                       StateDict{{"b", tensor(10.0)}, {"a", tensor(1.0)}});
  CHECK_VALUES(gradient["a"], 12);
  CHECK_VALUES(product["a"], 46);
  CHECK_VALUES(product["b"], 4);
  CHECK_ERROR(grad([](const Tensor& x) { return x; })(a), "grad", "one element", "jacrev");
}

TEST_CASE("a loss made of derivatives trains the parameters, and leaves grad() alone until backward") {
  nn::Sequential model{nn::Linear(2, 5), nn::Tanh(), nn::Linear(5, 1)};
  model.to(kFloat64);
  const Tensor points = randn({4, 2}, kFloat64);
  const auto field = [&](const Tensor& point) { return model(point).sum(); };
  const auto residual = [&](const Tensors& /*parameters*/) {
    return func::vmap(func::hessian(field))(points).sum({1, 2}) * func::vmap(grad(field))(points).sum(1) +
           slope(std::ref(model), points).flatten();
  };
  CHECK(gradcheck(residual, model.parameters(), kEveryMode));
  CHECK_FALSE(model.parameters()[0].grad().defined());
  const NoGradGuard no_grad;
  CHECK_FALSE(residual({}).requires_grad());
}

TEST_CASE("gradcheck names the mode and the element that is wrong, also in fast mode") {
  struct Wrong : autograd::Function<Wrong> {
    static Tensor forward(autograd::AutogradContext* /*context*/, const Tensor& x) { return x * 2; }
    static Tensors backward(autograd::AutogradContext* /*context*/, const Tensors& grads) {
      return {grads[0] * 2};
    }
    static Tensor jvp(autograd::AutogradContext* /*context*/, const Tensors& tangents) {
      Tensor tangent = tangents[0] * 2;
      tangent[3] += tangents[0][7] * 0.01;
      return tangent;
    }
  };
  int calls = 0;
  const auto f = [&](const Tensors& in) {
    ++calls;
    return Wrong::apply(in[1]) + in[0];
  };
  for (const int64_t size : {9, 20000}) {
    const bool fast = size > 9;
    const Tensors inputs = {variable({}), variable({size})};
    const Tensor before = inputs[1].clone();
    calls = 0;
    CHECK(gradcheck(f, inputs, {.check_batched_grad = true, .fast_mode = fast}));
    CHECK(calls < 50);
    const GradcheckResult result = gradcheck(f, inputs, {.check_forward_ad = true, .fast_mode = fast});
    CHECK(to_string(result).starts_with(
        "failed: worst at element 7 of input 1 and element 3 of the output: analytical 0.01"));
    CHECK(to_string(result).ends_with("in forward mode"));
    CHECK_SAME(inputs[1], before);
  }
}

TEST_CASE("the fast mode finds a small wrong entry beside large ones that are nearly right") {
  const Tensor slopes = cat({full({100}, 1000, kFloat64), full({100}, 0.05, kFloat64)});
  const Tensor claimed = cat({full({100}, 1000.1, kFloat64), zeros({100}, kFloat64)});
  const auto f = [&](const Tensors& in) { return in[0] * claimed + in[0].detach() * (slopes - claimed); };
  const Tensors inputs = {variable({200})};
  CHECK(gradcheck(f, inputs, {.fast_mode = true}).input_element >= 100);
  CHECK_FALSE(gradcheck(f, inputs, {.fast_mode = true}));
  CHECK_FALSE(gradcheck([&](const Tensors& in) { return f(in).sum(); }, inputs, {.fast_mode = true}));
  CHECK(gradcheck([&](const Tensors& in) { return f(in).slice(0, 0, 100); }, inputs, {.fast_mode = true}));
}

TEST_CASE("both kinds of Hessian agree for layers, with a graph or without, and on a constant row") {
  nn::GRU gru(3, 3);
  nn::BatchNorm1d norm(3);
  gru.to(kFloat64);
  norm.to(kFloat64);
  norm.eval();
  norm.weight.detach().fill_(2);
  const Tensor x = cat({randn({2, 3}, kFloat64), zeros({1, 3}, kFloat64)});
  const std::vector<std::function<Tensor(const Tensor&)>> layers = {
      [&](const Tensor& z) { return std::get<0>(gru(z)); }, std::ref(norm),
      [](const Tensor& z) { return layer_norm(z, {3}); },
      [](const Tensor& z) { return z.norm(2, 1) + z.std(1); }, [](const Tensor& z) { return cdist(z, z); }};
  for (const bool records : {true, false}) {
    const AutoGradMode mode(records);
    for (const auto& layer : layers) {
      const auto f = [&](const Tensor& z) { return layer(z).pow(3).sum(); };
      CHECK_CLOSE(jacfwd(f)(x), grad(f)(x), 1e-9);
      CHECK_CLOSE(func::hessian(f)(x), jacrev(jacrev(f))(x), 1e-9);
    }
  }
}

TEST_CASE("the transforms find the tensors in any container, and refuse a struct") {
  const Tensor x = tensor({1.0, 2.0});
  const auto mixed = [](const Tensors& in) {
    return std::tuple(std::map<int, Tensor>{{1, in[0] * 3}}, std::optional(in[0] * 4),
                      OptionalTensor(in[0] * 5));
  };
  const auto [map, optional, maybe] = std::get<1>(jvp(mixed, {x}, {ones({2})}));
  CHECK_VALUES(map.at(1) + optional.value_or(x) + maybe, {12, 12});
  CHECK_VALUES(func::vmap([](TensorList in) { return in[0].sum(); })(TensorList(x)), {1, 2});
  struct Hidden {
    Tensor value;
  };
  CHECK_ERROR(jvp([](const Tensors& in) { return Hidden{in[0]}; }, {x}, {x}), "the result", "struct");
  CHECK_ERROR(func::vmap([](const Tensor& a, const Hidden& b) { return a * b.value; })(x, Hidden{x}),
              "argument 1", "in_dims");
}

TEST_CASE("a derivative that would be lost is an error") {
  const Tensor x = variable({2}) * 1;
  CHECK_ERROR(grad([](const Tensor& z) { return z.relu_().sum(); })(x), "grad", "wrote in place");
  const auto in_thread = [](const Tensor& z) {
    return std::async(std::launch::async, [&] { return z * z; }).get();
  };
  CHECK_ERROR(slope(in_thread, x), "mul", "another thread");
  const Tensor tangent = ones_like(x);
  CHECK_ERROR(jvp([&](const Tensors& in) { return in[0] + tangent.zero_(); }, {x}, {tangent}), "a tangent");

  const Tensor logits = randn({3, 2}, kFloat64);
  const auto loss = [&](const Tensor& weight) {
    return cross_entropy(logits, tensor({0, 1, 1}), {.weight = weight});
  };
  const Tensor weight = tensor({1.0, 2.0}, kFloat64);
  CHECK_CLOSE(slope(loss, weight), (loss(weight + 1e-6) - loss(weight - 1e-6)) / 2e-6, 1e-6);
}

TEST_SUITE_END();

}  // namespace tenon::test
