// Loops that read or write a tensor a few elements at a time.

#include "costs.h"

namespace tenon::test {
namespace {

using namespace indexing;
using Part = std::function<Tensor(const Tensor&, int64_t)>;

// Each takes row i of a square matrix.
const std::map<std::string, Part>& rows() {
  static const std::map<std::string, Part> ways = {
      {"select", [](const Tensor& x, int64_t i) { return x[i]; }},
      {"narrow", [](const Tensor& x, int64_t i) { return x.narrow(0, i, 1).squeeze(0); }},
      {"index", [](const Tensor& x, int64_t i) { return x.index({i}); }},
      {"column", [](const Tensor& x, int64_t i) { return x.t().index({Slice(), i}); }},
      {"slices",
       [](const Tensor& x, int64_t i) { return x.index({Slice(), Slice(0, None)}).slice(0, i)[0]; }},
      {"flat", [](const Tensor& x, int64_t i) { return x.flatten().narrow(0, i * x.size(1), x.size(1)); }},
      {"as_strided", [](const Tensor& x, int64_t i) { return x.as_strided(x.size(1), 1, i * x.size(1)); }},
      {"index_select", [](const Tensor& x, int64_t i) { return x.index_select(0, tensor({i}))[0]; }},
      {"tensor index", [](const Tensor& x, int64_t i) { return x.index({tensor({i})})[0]; }},
      {"gather", [](const Tensor& x, int64_t i) { return x.gather(0, full({1, x.size(1)}, i))[0]; }},
      {"embedding", [](const Tensor& x, int64_t i) { return embedding(x, tensor(i)); }},
  };
  return ways;
}

Tensor cubes_by_rows(const Tensor& x, const Part& row) {
  Tensor total = zeros({}, x.options());
  for (int64_t i = 0; i < x.size(0); ++i) total = total + row(x, i).pow(3).sum();
  return total;
}

}  // namespace

TEST_SUITE_BEGIN("autograd");

TEST_CASE("backward through a loop over rows makes a few matrices, and not one for each row") {
  const Tensor x = variable({128, 128});
  for (const auto& [name, row] : rows()) {
    CAPTURE(name);
    const Tensor loss = cubes_by_rows(x, row);
    Tensor slope;
    CHECK(bytes_allocated_by([&] { slope = autograd::grad({loss}, {x}, {}, true)[0]; }) < 12 * x.nbytes());
    CHECK_CLOSE(slope, 3 * x.square(), 1e-12);
    CHECK(bytes_allocated_by([&] { slope = autograd::grad({loss}, {x}, {}, true, true)[0]; }) <
          12 * x.nbytes());
    CHECK(bytes_allocated_by([&] { slope = autograd::grad({slope.sum()}, {x})[0]; }) < 24 * x.nbytes());
    CHECK_CLOSE(slope, 6 * x, 1e-12);
  }
}

TEST_CASE("backward through a loop of writes does too") {
  const Tensor x = variable({128, 128});
  const std::vector<std::function<void(const Tensor&, int64_t)>> writes = {
      [&](const Tensor& out, int64_t i) { out[i] = x[i] * 2; },
      [&](const Tensor& out, int64_t i) { out[i].add_(x[i], 2); },
      [&](const Tensor& out, int64_t i) { out.index_put_({tensor({i})}, x[i] * 2); },
  };
  for (const auto& write : writes) {
    const Tensor out = zeros_like(x);
    for (int64_t i = 0; i < 128; ++i) write(out, i);
    const Tensor loss = out.square().sum();
    Tensor slope;
    CHECK(bytes_allocated_by([&] { slope = autograd::grad({loss}, {x})[0]; }) < 12 * x.nbytes());
    CHECK_CLOSE(slope, 8 * x, 1e-12);
  }
}

TEST_CASE("a view that is watched gets its own gradient, though its parts are taken from it") {
  const Tensor x = variable({2, 3});
  const Tensor hooked = x[0];
  const Tensor retained = x[1];
  const Tensor asked_for = x.t();
  hooked.register_hook([](const Tensor& grad) { return grad * 10; });
  retained.retain_grad();
  const Tensor loss = hooked[1] + retained[2] * 2 + asked_for[0][1] * 3 + x.sum();
  CHECK_VALUES(autograd::grad({loss}, {asked_for, x}, {}, true)[0], {{0, 3}, {0, 0}, {0, 0}});
  retained.mutable_grad().reset();
  loss.backward();
  CHECK_VALUES(retained.grad(), {0, 0, 2});
  CHECK_VALUES(x.grad(), {{1, 11, 1}, {4, 1, 3}});
}

TEST_CASE("adding a part leaves alone a gradient that the caller, a hook or another input holds") {
  for (const bool create_graph : {false, true}) {
    const Tensor x = variable({3});
    const Tensor other = variable({3});
    const Tensor y = x * 1;
    const Tensor part = y[0];
    const Tensor whole = y + other;
    Tensor seen;
    whole.register_hook([&](const Tensor& grad) { seen = grad; });
    const Tensor given = ones({3}, kFloat64);
    const auto slopes = autograd::grad({whole, part}, {x, other}, {given, {}}, true, create_graph);
    CHECK_VALUES(slopes[0], {2, 1, 1});
    for (const Tensor& kept : {slopes[1], seen, given}) CHECK_VALUES(kept, {1, 1, 1});
  }
}

TEST_CASE("reads of parts between writes have the right first and second derivatives") {
  const auto recurrence = [](const std::vector<Tensor>& inputs) {
    const Tensor state = inputs[0].t().clone();
    for (int64_t i = 1; i < 4; ++i)
      state[i] = state[i - 1].clone().sin() * state.slice(1, 0)[i].clone() + state[0][1];
    // The gradient that this view is a part of does not lie in its order.
    const Tensor corner = state.t().flatten()[1];
    return state.diagonal().sum() + state.exp() * corner;
  };
  CHECK(gradcheck(recurrence, {variable({3, 4})}));
  CHECK(gradgradcheck(recurrence, {variable({3, 4})}));
}

TEST_SUITE_END();

}  // namespace tenon::test
