#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using distributions::Categorical;
using distributions::Normal;

// Each result, and the gradient of the sum of its squares, against fixtures/make_distributions_fixture.py.
void check_against_pytorch(const std::string& name,
                           const std::function<StateDict(const Tensor&, const Tensor&)>& compute) {
  const StateDict fixture = load(fixture_path("distributions.safetensors"));
  const Tensor x = fixture["x"].requires_grad_();
  for (const auto& [key, result] : compute(x, fixture["y"])) {
    const std::string path = detail::message("{}/{}", {name, key});
    CAPTURE(path);
    CHECK_CLOSE(result, fixture[path], 1e-12);
    CHECK_CLOSE(autograd::grad({result.square().sum()}, {x}, {}, true)[0], fixture[path + "/gradient"],
                1e-12);
  }
}

StateDict results_of(const Categorical& p, const Categorical& q) {
  return {{"probs", p.probs()},
          {"log_prob", p.log_prob(tensor({{3}, {0}}))},
          {"entropy", p.entropy()},
          {"kl", kl_divergence(p, q)}};
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("distributions give PyTorch's values and gradients") {
  check_against_pytorch("normal", [](const Tensor& x, const Tensor& y) {
    const Normal p(x, x[0].exp());
    return StateDict{{"log_prob", p.log_prob(y)},   {"cdf", p.cdf(y)},
                     {"icdf", p.icdf(y.sigmoid())}, {"entropy", p.entropy()},
                     {"variance", p.variance()},    {"kl", kl_divergence(p, Normal(y, 0.5))}};
  });
  // Category 1 cannot occur.
  const Tensor excluded = arange(4) == 1;
  check_against_pytorch("logits", [&](const Tensor& x, const Tensor& y) {
    return results_of(Categorical({.logits = x.masked_fill(excluded, -1e4)}), Categorical({.logits = y}));
  });
  check_against_pytorch("probs", [&](const Tensor& x, const Tensor& y) {
    return results_of(Categorical(x.square().masked_fill(excluded, 0)), Categorical(y[0].square()));
  });
}

TEST_CASE("a category masked with -infinity leaves entropy, divergence and their gradients finite") {
  const Tensor logits = variable_of({0.0, -HUGE_VAL, 0.0});
  const Categorical masked({.logits = logits});
  const Categorical even(ones({3}, kFloat64));
  const Tensor results =
      stack({masked.entropy(), kl_divergence(masked, even), kl_divergence(masked, masked)});
  CHECK_VALUES(results, {std::log(2), std::log(1.5), 0.0});
  CHECK_VALUES(autograd::grad({results.sum()}, {logits})[0], {0, 0, 0});
  CHECK_VALUES(kl_divergence(even, masked), HUGE_VAL);
}

TEST_CASE("small probabilities keep their own logarithms, and only a true 0 makes a divergence infinite") {
  const Tensor logits = tensor({0.0, -300.0}, requires_grad());
  const Categorical lopsided({.logits = logits});
  const Categorical even(ones({2}));
  CHECK_VALUES(kl_divergence(even, lopsided), 150 - std::log(2));
  CHECK_VALUES(autograd::grad({kl_divergence(even, lopsided)}, {logits})[0], {0.5, -0.5});
  const Categorical certain(tensor({1.0, 0.0}));
  CHECK_VALUES(kl_divergence(lopsided, certain), HUGE_VAL);
  CHECK_VALUES(kl_divergence(certain, even), std::log(2));
  CHECK_VALUES(certain.logits(), {0.0, -HUGE_VAL});
  CHECK_VALUES(Categorical(tensor({1.0, 1e-30})).log_prob(tensor(1)), std::log(1e-30));
  CHECK_VALUES(kl_divergence(Normal(0, 1e-30), Normal(0, 1e20)), 50 * std::log(10) - 0.5);
}

TEST_CASE("with 16-bit parameters, each result is float32's, rounded once") {
  for (const Dtype dtype : {kFloat16, kBFloat16}) {
    const Tensor x = (rand({2, 3000}) * 100 + 0.01).to(dtype);
    const auto results = [](const Tensor& in) {
      const Categorical by_probs(in);
      const Categorical by_logits({.logits = in / 8});
      const Normal normal(in[0], in[1]);
      manual_seed(0);
      return std::vector{by_probs.entropy(),
                         by_probs.log_prob(tensor(5)),
                         by_logits.probs(),
                         by_logits.sample({99}),
                         kl_divergence(by_probs, by_logits),
                         normal.log_prob(in[1]),
                         normal.cdf(in[1]),
                         normal.sample(),
                         normal.entropy(),
                         kl_divergence(normal, Normal(in[1], in[0]))};
    };
    const std::vector<Tensor> narrow = results(x);
    const std::vector<Tensor> wide = results(x.to(kFloat32));
    for (size_t i = 0; i < wide.size(); ++i) {
      CAPTURE(i);
      CHECK(narrow[i].dtype() == (wide[i].is_floating_point() ? dtype : kInt64));
      CHECK_SAME(narrow[i], wide[i].to(narrow[i]));
    }
  }
}

TEST_CASE("a Normal's cdf and its inverse keep their precision far into the lower tail") {
  for (const auto& [dtype, farthest, tolerance] :
       {std::tuple(kFloat32, 12.0, 2e-5), {kFloat64, 37.0, 1e-11}}) {
    const Tensor z = linspace(-farthest, 1, 200, dtype).requires_grad_();
    std::vector<double> exact;
    for (const Tensor& each : z.unbind()) exact.push_back(std::erfc(-each.item<double>() / std::sqrt(2)) / 2);
    const Normal normal(zeros({}, dtype), 1);
    const Tensor p = normal.cdf(z);
    CHECK_CLOSE(p / tensor(exact, kFloat64), ones({200}), tolerance);
    CHECK_CLOSE(normal.icdf(p), z, tolerance);
    CHECK_CLOSE(autograd::grad({normal.icdf(p).sum()}, {z})[0], ones({200}), 10 * tolerance);
  }
  CHECK_VALUES(Normal(0, 1).icdf(tensor({0.0, 1.0})), {-HUGE_VAL, HUGE_VAL});
  CHECK_VALUES(Normal(0, 1).cdf(tensor({-HUGE_VAL, -1e30, HUGE_VAL})), {0, 0, 1});
}

TEST_CASE("samples have their distribution's shape and moments, and only rsample has a gradient") {
  manual_seed(0);
  const Tensor loc = variable_of({-1.0, 2.0});
  const Normal normal(loc, tensor({0.5, 1.0}, kFloat64));
  const Tensor draws = normal.sample({40'000});
  CHECK(!draws.requires_grad());
  CHECK_CLOSE(stack({draws.mean(0), draws.std(0)}), stack({loc, normal.scale()}), 0.01);
  CHECK_VALUES(autograd::grad({normal.rsample({3, 5}).sum()}, {loc})[0], {15, 15});
  CHECK(Normal(0, 1).sample().dim() == 0);

  const Categorical categorical(tensor({{1.0, 0.0, 3.0}, {2.0, 2.0, 1.0}}));
  const Tensor picks = categorical.sample({200, 200});
  REQUIRE(picks.sizes() == IntArrayRef{200, 200, 2});
  CHECK_CLOSE((picks.unsqueeze(-1) == arange(3)).to(kFloat32).mean({0, 1}), categorical.probs(), 0.01);
  CHECK_VALUES(categorical.mode(), {2, 0});
  CHECK(categorical.sample({0}).sizes() == IntArrayRef{0, 2});

  const Categorical shapes({.logits = empty({5, 3}, kMeta)});
  CHECK(shapes.log_prob(shapes.sample({7})).sizes() == IntArrayRef{7, 5});
}

TEST_CASE("distributions refuse parameters and values outside their range") {
  CHECK_ERROR(Normal(0, tensor({1.0, -2.0})), "Normal:", "positive", "-2");
  CHECK_ERROR(Normal(NAN, 1), "Normal:", "NaN");
  CHECK_ERROR(Normal(ones({2}), ones({3})), "Normal:", "[2]", "[3]");
  CHECK_ERROR(Normal(0, 1).log_prob(full({}, NAN)), "Normal:", "NaN");
  CHECK(Normal(0, -1, {.validate_args = false}).entropy().isnan().item<bool>());
  CHECK_ERROR(Categorical({.probs = ones({2}), .logits = ones({2})}), "Categorical:", "either");
  CHECK_ERROR(Categorical(ones({})), "Categorical:", "shape []");
  CHECK_ERROR(Categorical(tensor({2.0, -1.0})), "Categorical:", "not negative");
  CHECK_ERROR(Categorical(tensor({0.2, 0.8}).log()), "Categorical:", "not negative");
  CHECK_ERROR(Categorical(zeros({2})), "Categorical:", "not all zero");
  CHECK_ERROR(Categorical({.logits = full({2}, -INFINITY)}), "Categorical:", "only -infinity");
  for (const double value : {-1.0, 0.5, 2.0})
    CHECK_ERROR(Categorical(ones({2})).log_prob(tensor(value)), "from 0 to 1");
}

TEST_SUITE_END();

}  // namespace tenon::test
