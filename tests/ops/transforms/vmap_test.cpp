#include "checks.h"

namespace tenon::test {
namespace {

using func::Randomness;
using func::vmap;
using indexing::Slice;

// Compares vmap with a loop: the results, each example's gradient, and the gradient taken outside.
void check_like_loop(const std::function<Tensor(const Tensor&)>& f, const Tensor& xs) {
  const auto loop = [&](const auto& g) {
    std::vector<Tensor> results;
    for (const Tensor& x : xs.unbind(0)) results.push_back(g(x));
    return stack(results);
  };
  const auto loss = [&](const Tensor& x) { return f(x).sin().sum(); };
  CHECK_CLOSE(vmap(f)(xs), loop(f), 1e-12);
  const Tensor expected = autograd::grad({loop(loss).sum()}, {xs})[0];
  CHECK_CLOSE(vmap(func::grad(loss))(xs), expected, 1e-12);
  CHECK_CLOSE(autograd::grad({vmap(loss)(xs).sum()}, {xs})[0], expected, 1e-12);
  const Tensor tangent = randn_like(xs);
  const auto total = [&](const std::vector<Tensor>& given) { return vmap(loss)(given[0]).sum(); };
  CHECK_CLOSE(std::get<1>(func::jvp(total, {xs}, {tangent})), (expected * tangent).sum(), 1e-12);
}

}  // namespace

TEST_SUITE_BEGIN("transforms");

TEST_CASE("vmap maps over the dimensions that in_dims names") {
  const Tensor xs = randn({4, 5, 3}, kFloat64);
  const Tensor w = randn({3, 2}, kFloat64);
  const auto product = [](const Tensor& x, const Tensor& weight) { return x.mm(weight); };
  CHECK_CLOSE(vmap(product, {.in_dims = {1, std::nullopt}})(xs, w), xs.transpose(0, 1).matmul(w), 1e-12);
  CHECK_CLOSE(vmap(product, {.in_dims = {-2, std::nullopt}, .out_dims = 1})(xs, w), xs.matmul(w), 1e-12);
  const auto [sums, constant] = vmap([&](const Tensor& x) { return std::tuple(x.sum(), w); })(xs);
  CHECK_CLOSE(sums, xs.sum({1, 2}), 1e-12);
  CHECK_SAME(constant, w.expand({4, 3, 2}));
  CHECK(vmap([](const Tensor& x, double factor) { return x * factor; })(empty({0, 2}), 2).sizes() ==
        IntArrayRef{0, 2});

  CHECK_ERROR(vmap(product)(xs, w), "vmap", "the first holds 4 and argument 1 holds 3");
  CHECK_ERROR(vmap(product, {.in_dims = {0, 0, 0}})(xs, w), "in_dims", "2 arguments");
  CHECK_ERROR(vmap(product, {.in_dims = {3, std::nullopt}})(xs, w), "no dimension 3");
  CHECK_ERROR(vmap(product, {.in_dims = {std::nullopt}})(xs, w), "no argument");
}

TEST_CASE("vmap nests, and takes a module or a StateDict") {
  const Tensor a = randn({3, 4}, kFloat64);
  const Tensor b = randn({5, 4}, kFloat64);
  const auto row = [&](const Tensor& x) { return vmap([&](const Tensor& y) { return x.dot(y); })(b); };
  CHECK_CLOSE(vmap(row)(a), a.mm(b.t()), 1e-12);

  nn::Linear layer(4, 2);
  CHECK_CLOSE(vmap(layer)(a.to(kFloat32)), layer(a.to(kFloat32)), 1e-6);
  const StateDict models = {{"weight", b}, {"bias", arange(5, kFloat64)}};
  const auto predict = [&](const StateDict& model) { return a.matmul(model["weight"]) + model["bias"]; };
  CHECK_CLOSE(vmap(predict)(models), b.mm(a.t()) + arange(5).unsqueeze(1), 1e-12);
}

TEST_CASE("vmap follows views and writes in place") {
  const Tensor xs = variable({3, 4, 6});
  const Tensor w = variable({6});
  check_like_loop([](const Tensor& x) { return x.t().reshape({-1}).slice(0, 1, 20, 3).unfold(0, 3, 2); }, xs);
  check_like_loop(
      [](const Tensor& x) {
        return x.diagonal(1).expand({2, 4}) * x.as_strided({4}, {2}, x.storage_offset() + 1);
      },
      xs);
  check_like_loop(
      [](const Tensor& x) {
        Tensor y = x * 2;
        const Tensor column = y.select(1, 2);
        y[1].mul_(x[0]);
        y.t().slice(0, 0, 2).tanh_();
        return y + column.unsqueeze(1);
      },
      xs);
  // The target starts out the same for all examples, with a history of its own.
  check_like_loop(
      [&](const Tensor& x) {
        Tensor out = w.exp().repeat({4, 1});
        for (int64_t i = 1; i < 4; ++i) out[i] = out[i - 1].clone() * x[i];
        out.index_put_({Slice(), 0}, x[0][0]);
        return out.index_add_(0, tensor({0, 0}), x.slice(0, 2));
      },
      xs);
  check_like_loop(
      [](const Tensor& x) {
        const Tensor shared = ones({6}, kFloat64);
        const Tensor y = x[0].clone().copy_(shared);
        shared.zero_();
        return y * x[1] * x[2].detach();
      },
      xs);
}

TEST_CASE("vmap takes indices that differ from example to example") {
  const Tensor table = randn({5, 3});
  const Tensor ids = tensor({4, -1, 0});
  CHECK_SAME(vmap([&](const Tensor& id) { return table[id]; })(ids), table.index({ids}));
  CHECK_SAME(vmap([](const Tensor& row) { return row[row.argmax()]; })(table), table.amax(1));
  CHECK_ERROR(vmap([&](const Tensor& id) { return table.index({0, id}); })(ids), "index 4 is out of range");
}

TEST_CASE("a value of one example keeps its low rank in type promotion") {
  const Tensor factors = tensor({0.1, 3.0}, kFloat64);
  const Tensor x = tensor({0.1F, 0.5F});
  CHECK(vmap([&](const Tensor& factor) { return x * factor; })(factors).dtype() == kFloat32);
  CHECK_SAME(vmap([&](const Tensor& factor) { return x == factor; })(factors),
             stack({x == factors[0], x == factors[1]}));
  CHECK_SAME(vmap([&](const Tensor& value) { return value * factors[0]; })(x), x.to(kFloat64) * 0.1);
}

TEST_CASE("vmap's results have memory of their own, and writes to its arguments reach the caller") {
  const Tensor xs = ones({2, 3});
  const auto [first, second] = vmap([](const Tensor& x) { return std::tuple(x.clone(), x.clone()); })(xs);
  first.add_(1);
  second.add_(2);
  CHECK_SAME(xs + first + second, full({2, 3}, 6));
  vmap([](const Tensor& x) { return x[1].add_(x.sum()); })(xs);
  CHECK_VALUES(xs, {{1, 4, 1}, {1, 4, 1}});
}

TEST_CASE("what cannot work under vmap is an error that names the operator") {
  const Tensor xs = variable({2, 3});
  const Tensor total = zeros({3}, kFloat64);
  CHECK_ERROR(vmap([](const Tensor& x) { return x * x.sum().item<double>(); })(xs), "vmap", "item",
              "whole batch");
  CHECK_ERROR(vmap([](const Tensor& x) { return x.nonzero(); })(xs), "nonzero", "same shape");
  CHECK_ERROR(vmap([](const Tensor& x) { return dropout(x, 0.5, true); })(xs), "dropout", "randomness");
  CHECK_ERROR(vmap([](const Tensor& x) { return x + randn({3}); })(xs), "normal", "randomness");
  CHECK_ERROR(vmap([](const Tensor& x) { return x + randperm(3); })(xs), "randperm", "randomness");
  CHECK_ERROR(vmap([&](const Tensor& x) { return total.add_(x); })(xs), "all of them share");
  CHECK_SAME(total, zeros({3}));
  const Tensor w = variable({3});
  CHECK_ERROR(vmap([&](const Tensor& x) {
                x.detach().dot(w).backward();
                return x;
              })(xs),
              "per_sample_grads");

  CHECK_ERROR(vmap([](const Tensor& x) { return x.clone()[x.argmax()].zero_(); })(xs), "index_put_");
  const Tensor plain = ones({2, 3});
  CHECK_ERROR(vmap([](const Tensor& a, const Tensor& b) { return a.add_(b); })(plain, plain),
              "shares memory");
  CHECK_ERROR(vmap([&](const Tensor& x) { return x.clone() + plain.zero_()[0]; })(plain), "wrote in place");

  Tensor escaped;
  vmap([&](const Tensor& x) { return escaped = x * 2; })(xs);
  CHECK_ERROR(escaped + 1, "after vmap has returned");
  CHECK_ERROR(escaped.data_ptr(), "after vmap has returned");
}

TEST_CASE("vmap draws the same or different numbers, and a gradient meets the same ones") {
  const Tensor xs = ones({3, 200}, kFloat64);
  const auto noise = [](const Tensor& x) { return x * rand({200}); };
  const Tensor same = vmap(noise, {.randomness = Randomness::Same})(xs);
  CHECK_SAME(same[0], same[2]);
  const auto different = vmap(noise, {.randomness = Randomness::Different});
  manual_seed(1);
  const Tensor draws = cat({different(xs), different(xs)});
  CHECK(unique(draws).numel() > 1190);
  manual_seed(1);
  CHECK_SAME(different(xs), draws.slice(0, 0, 3));
  const Tensor nested = vmap(different, {.randomness = Randomness::Different})(ones({2, 3, 200}));
  CHECK(unique(nested).numel() > 1190);

  const auto value_and_slope = [](const Tensor& x) {
    Tensor y;
    const Tensor slope = func::grad([&](const Tensor& z) { return (y = dropout(z, 0.5, true)).sum(); })(x);
    return std::tuple(y, slope);
  };
  const auto [values, slopes] = vmap(value_and_slope, {.randomness = Randomness::Different})(xs);
  CHECK_SAME(values, slopes);
  CHECK_FALSE(values[0].equal(values[1]));

  // This mask was drawn outside, so it is no example's own.
  const Tensor x = xs[0].clone().requires_grad_();
  const Tensor y = dropout(x, 0.5, true);
  const auto pull = [&](const Tensor& v) { return autograd::grad({y}, {x}, {v}, true)[0]; };
  CHECK_SAME(vmap(pull)(xs), y.expand({3, 200}));
}

TEST_CASE("vmap works inside and around autocast, recomputation and fuse") {
  const Tensor xs = variable({3, 4});
  const auto fused = fuse([](const auto& x) { return x * x.sigmoid(); });
  check_like_loop([&](const Tensor& x) { return fused(x); }, xs);
  const auto body = [](const Tensor& x) { return (x * x).exp(); };
  check_like_loop([&](const Tensor& x) { return autograd::recompute(body, x); }, xs);
  const auto around = [&](const Tensor& x) {
    return autograd::recompute([&](const Tensor& y) { return vmap(body)(y); }, x);
  };
  CHECK(gradcheck([&](const std::vector<Tensor>& given) { return fused(around(given[0] / 4)); }, {xs},
                  {.check_forward_ad = true, .check_batched_grad = true}));

  const nn::Linear layer(4, 2);
  const Tensor inputs = randn({3, 4}, requires_grad(true));
  const AutocastGuard autocast(kBFloat16);
  const Tensor y = vmap(layer)(inputs);
  CHECK(y.dtype() == kBFloat16);
  CHECK_SAME(y, layer(inputs));
  CHECK_SAME(autograd::grad({y.sum()}, {inputs})[0], autograd::grad({layer(inputs).sum()}, {inputs})[0]);
}

TEST_SUITE_END();

}  // namespace tenon::test
