#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using autograd::variable_list;

// Writes a NaN that no operator sees, in forward or in backward.
struct Spoils : autograd::Function<Spoils> {
  static Tensor spoilt(const Tensor& like) {
    Tensor result = like.clone();
    *result.data_ptr<double>() = NAN;
    return result;
  }
  static Tensor forward(autograd::AutogradContext* /*context*/, const Tensor& x, bool at_once) {
    return at_once ? spoilt(x) : x.clone();
  }
  static variable_list backward(autograd::AutogradContext* /*context*/, const variable_list& grads) {
    return {spoilt(grads[0]), Tensor()};
  }
};

}  // namespace

TEST_SUITE_BEGIN("autograd");

TEST_CASE("anomaly mode names the operator that first made a NaN") {
  const Tensor x = variable_of({0.0, -1.0});
  const Tensor from_outside = tensor({1.0, double{NAN}}, kFloat64);
  {
    const autograd::DetectAnomalyGuard guard;
    CHECK_ERROR(x.log().exp(), "log: it made a NaN", "float64 [2]");
    CHECK_ERROR(x.to(kBFloat16).sqrt_(), "sqrt_: it made a NaN");
    CHECK_ERROR(x * from_outside, "mul:", "so did 'other'");
    CHECK_ERROR(Spoils::apply(x, true), "Spoils: it made a NaN");

    // At 0 the root's slope is infinite, and it meets a gradient of 0.
    CHECK_ERROR((x.abs().sqrt() * 0).sum().backward(),
                "backward: sqrt: it made a NaN in the gradient of input 0");
    CHECK_ERROR(Spoils::apply(x, false).sum().backward(), "backward: Spoils: it made a NaN");
    CHECK_ERROR(x.exp().backward(from_outside), "exp:", "came from the caller or from a hook");
    CHECK(!x.grad().defined());
  }
  CHECK(!autograd::AnomalyMode::is_enabled());
  CHECK(x.log().isnan().any().item<bool>());
}

TEST_CASE("anomaly mode passes infinities, overwritten NaNs, and those that an operator masks itself") {
  const Op<Tensor(const Tensor&)> safe_root(
      {.name = "anomaly::safe_root",
       .arguments = {"x"},
       .reference = [](const Tensor& x) { return where(x < 0, 0, x.sqrt()); },
       .gradient = kThroughReference});
  const Tensor garbage = full({2}, NAN);
  const autograd::DetectAnomalyGuard guard;
  CHECK_VALUES(safe_root(tensor({-1.0, 4.0})), {0, 2});
  garbage[0] = 0;
  CHECK(garbage.zero_().log().isinf().all().item<bool>());
  CHECK(ones({2}, kMeta).log().is_meta());
  const Tensor zero = variable_of({0.0, 0.0});
  zero.norm(3).backward();
  CHECK_VALUES(zero.grad(), {0, 0});
}

TEST_CASE("the graph as Graphviz text") {
  const Tensor w = variable({2});
  const Tensor half = (w * variable({})).split(1)[1];
  CHECK(autograd::to_dot(half * half, {{"a \"w\"", w}}) == R"(digraph {
  node [shape=box];
  output0 [shape=plain];
  n0 -> output0;
  n0 [label="mul\nfloat64 [1]"];
  n1 -> n0 [label=1];
  n1 -> n0 [label=1];
  n1 [label="split_with_sizes\nfloat64 [1]\nfloat64 [1]"];
  n2 -> n1;
  n2 [label="mul\nfloat64 [2]"];
  n3 -> n2;
  n4 -> n2;
  n3 [label="a \"w\": float64 [2]", shape=ellipse];
  n4 [label="float64 []", shape=ellipse];
}
)");
  CHECK_ERROR(autograd::to_dot(ones({1})), "to_dot:", "does not require grad");
}

TEST_CASE("to_dot escapes names") {
  const Tensor x = variable({1});
  CHECK(autograd::to_dot(x.exp(), {{"a\"\n", x}}).find(R"(a\"\\x0a)") != std::string::npos);
}

TEST_CASE("grad_fn names the operator that made a tensor") {
  const Tensor x = variable({2});
  CHECK(x.grad_fn() == nullptr);
  CHECK(!(x * 2).detach().grad_fn());
  CHECK((x * 2).grad_fn()->name() == "mul");
}

TEST_SUITE_END();

}  // namespace tenon::test
