// The families beyond Normal and Categorical, against fixtures/make_distributions_fixture.py and against
// their own moments.

#include "checks.h"

namespace tenon::test {
namespace {

using namespace distributions;

const StateDict& fixture() {
  static const StateDict tensors = load(fixture_path("distributions.safetensors"));
  return tensors;
}

void check_result(const std::string& key, const Tensor& result, const Tensor& x) {
  CAPTURE(key);
  CHECK_CLOSE(result, fixture()[key], 1e-10);
  CHECK_CLOSE(autograd::grad({result.square().sum()}, {x}, {}, true)[0], fixture()[key + "/gradient"], 1e-9);
}

template <class Make>
void check_family(const std::string& name, const Tensor& value, const Make& make) {
  const Tensor x = fixture()["x"].clone().requires_grad_();
  const Tensor& y = fixture()["y"];
  const auto p = make(x);
  check_result(name + "/log_prob", p.log_prob(value), x);
  check_result(name + "/entropy", p.entropy(), x);
  check_result(name + "/mean", p.mean(), x);
  check_result(name + "/variance", p.variance(), x);
  if constexpr (requires { kl_divergence(p, p); })
    check_result(name + "/kl", kl_divergence(p, make(x + y.abs())), x);
  if constexpr (requires { p.cdf(y); }) {
    check_result(name + "/cdf", p.cdf(y), x);
    check_result(name + "/icdf", p.icdf(y.sigmoid()), x);
  }
}

Tensor definite(const Tensor& t) { return t.mT().mm(t) + eye(4, t.options()); }

// The samples' mean and variance, and their gradients, must be those of the distribution.
template <class Make>
void check_samples(const char* name, const Make& make) {
  CAPTURE(name);
  manual_seed(1);
  const Tensor x = tensor({0.2, 1.0, 6.0}, kFloat64).requires_grad_();
  const auto p = make(x);
  const Tensor samples = p.rsample({40'000});
  CHECK_FALSE(p.sample().requires_grad());
  CHECK(p.log_prob(samples).isfinite().all().template item<bool>());
  const Tensor weights = tensor({1.0, -2.0, 0.5}, kFloat64);
  for (const auto& [found, expected] :
       {std::pair(samples.mean(0), p.mean()), std::pair(samples.var(0), p.variance())}) {
    CHECK(allclose(found, expected, 0.06, 0.01));
    const auto gradient_of = [&](const Tensor& moment) {
      return autograd::grad({(moment * weights).sum()}, {x}, {}, true)[0];
    };
    CHECK(allclose(gradient_of(found), gradient_of(expected), 0.08, 0.02));
  }
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("each family gives PyTorch's densities, moments, divergences and gradients") {
  using T = const Tensor&;
  const Tensor& y = fixture()["y"];
  check_family("bernoulli_logits", y > 0, [](T t) { return Bernoulli({.logits = t}); });
  check_family("bernoulli_probs", y > 0, [](T t) { return Bernoulli(t.sigmoid()); });
  check_family("uniform", y, [](T t) { return Uniform(-5 - t.exp(), 5 + t[0].exp()); });
  check_family("laplace", y, [](T t) { return Laplace(t, t[0].exp()); });
  check_family("gamma", y.exp(), [](T t) { return Gamma(t.exp(), t[0].exp()); });
  check_family("beta", y.sigmoid(), [](T t) { return Beta(t.exp(), t[0].exp()); });
  check_family("dirichlet", y.softmax(-1), [](T t) { return Dirichlet(t.exp()); });
  check_family("student", y, [](T t) { return StudentT(2.5 + t.exp(), t, t[0].exp()); });
  check_family("covariance", y, [](T t) { return MultivariateNormal(t, definite(t)); });
  check_family("precision", y, [](T t) { return MultivariateNormal(t, {.precision_matrix = definite(t)}); });
  check_family("factor", y, [](T t) { return MultivariateNormal(t[0], {.scale_tril = definite(t).tril()}); });
  check_family("independent", y, [](T t) { return Independent(Normal(t, t[0].exp()), 1); });

  const Tensor x = fixture()["x"].clone().requires_grad_();
  const TransformedDistribution scaled(Normal(x, 2),
                                       {SigmoidTransform(), AffineTransform(x[0] / 10 - 2, 4 + x[1].exp())});
  check_result("transformed/scaled", scaled.log_prob(y.tanh()), x);
  const TransformedDistribution squashed(Normal(x, 2), {TanhTransform(), ExpTransform()});
  check_result("transformed/squashed", squashed.log_prob(y.tanh().exp()), x);
}

TEST_CASE("reparameterised samples have their distribution's moments, and the moments' gradients") {
  using T = const Tensor&;
  check_samples("uniform", [](T t) { return Uniform(-1, t); });
  check_samples("laplace", [](T t) { return Laplace(t, t.sqrt()); });
  check_samples("gamma", [](T t) { return Gamma(t, 2); });
  check_samples("beta", [](T t) { return Beta(t, 0.5); });
  check_samples("dirichlet", [](T t) { return Dirichlet(t); });
  check_samples("student", [](T t) { return StudentT(t + 8, t, 0.5); });
  check_samples("multivariate", [](T t) { return MultivariateNormal(t, t.diag() + 0.5); });
  const Tensor probs = tensor({0.0, 0.3, 1.0});
  CHECK(allclose(Bernoulli(probs).sample({40'000}).mean(0), probs, 0.03, 0));
}

TEST_CASE("samples at the edge of float32 keep a finite density") {
  manual_seed(2);
  const auto check = [](const auto& p) {
    CHECK(p.log_prob(p.sample({2000})).isfinite().all().template item<bool>());
  };
  check(Gamma(1e-3, 1));
  check(Beta(1e-3, 1e-3));
  check(Dirichlet(full({3}, 1e-3)));
  // tanh rounds these draws to 1, which has no finite inverse.
  const Tensor loc = tensor({20.0F}).requires_grad_();
  const TransformedDistribution policy(Normal(loc, 1), TanhTransform());
  check(policy);
  policy.log_prob(policy.rsample()).sum().backward();
  CHECK_VALUES(loc.grad(), {2.0});
}

TEST_CASE("a family names the rule that a parameter or a value breaks") {
  CHECK_ERROR(Bernoulli(tensor({1.5})), "Bernoulli", "from 0 to 1");
  CHECK_ERROR(Bernoulli(tensor({0.5})).log_prob(tensor({0.5})), "Bernoulli", "0 or 1");
  CHECK_ERROR(Uniform(1, 1), "Uniform", "below high");
  CHECK_ERROR(Laplace(0, -1), "Laplace", "positive");
  CHECK_ERROR(Gamma(0, 1), "Gamma", "concentration");
  CHECK_ERROR(Gamma(ones({2}), ones({3})), "Gamma", "[2]", "[3]");
  CHECK_ERROR(Beta(1, 1).log_prob(tensor(2.0)), "Beta", "from 0 to 1");
  CHECK_ERROR(Dirichlet(ones({2})).log_prob(ones({2})), "Dirichlet", "add up to 1");
  CHECK_ERROR(StudentT(-1), "StudentT", "df");
  CHECK_ERROR(MultivariateNormal(zeros({2}), ones({2, 2})), "MultivariateNormal", "not positive definite");
  CHECK_ERROR(MultivariateNormal(zeros({2}), ones({2, 2}).triu()), "MultivariateNormal", "symmetric");
  CHECK_ERROR(Independent(Laplace(0, 1), 1), "Independent", "1 dimensions");
}

TEST_SUITE_END();

}  // namespace tenon::test
