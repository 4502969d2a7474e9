#include <thread>

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("autograd");

TEST_CASE("gradgradcheck passes through mul, linear and conv2d") {
  manual_seed(0);
  const auto network = [](const std::vector<Tensor>& v) {
    const Tensor features = conv2d(v[0], v[1], v[2], 2, 1);
    return linear((features * features).flatten(1), v[3], v[4]) * v[4];
  };
  const std::vector<Tensor> inputs = {variable({2, 2, 4, 3}), variable({3, 2, 3, 3}), variable({3}),
                                      variable({2, 12}), variable({2})};
  CHECK(gradcheck(network, inputs));
  CHECK(gradgradcheck(network, inputs));
}

TEST_CASE("gradients add up over paths and passes, in the leaf's own shape, dtype and layout") {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}}).t().detach().requires_grad_();
  const Tensor scale = variable_of({2.0});
  const auto loss = [&] { return (x * scale + x).sum(); };
  loss().backward();
  loss().backward();
  CHECK_VALUES(x.grad(), {{6, 6}, {6, 6}});
  CHECK(x.grad().dtype() == kFloat32);
  CHECK(x.grad().strides() == x.strides());
  CHECK_VALUES(scale.grad(), {20});
}

TEST_CASE("one gradient handed to two leaves is shared with neither, nor with the caller") {
  const Tensor a = variable({2});
  const Tensor b = variable({2});
  const Tensor incoming = ones({2}, kFloat64);
  (a + b).relu().backward(incoming);
  (a + b).backward(incoming);
  CHECK(!a.grad().is_alias_of(b.grad()));
  CHECK_SAME(a.grad(), b.grad());
  CHECK_VALUES(incoming, {1, 1});
}

TEST_CASE("autograd::grad runs only what it needs, and leaves grad() alone") {
  const Tensor x = variable_of(3.0);
  const Tensor w = variable_of(5.0);
  const Tensor middle = x * x;
  const Tensor other = w.exp();
  other.register_hook([](const Tensor& /*grad*/) { FAIL("this branch is not needed"); });
  const auto grads = autograd::grad({middle * 2 + other}, {x, middle});
  CHECK_VALUES(stack(grads), {12, 2});
  CHECK(!x.grad().defined());

  CHECK_ERROR(autograd::grad({x * 2}, {x, w}), "input 1", "allow_unused");
  CHECK(!autograd::grad({x * 2}, {w}, {}, false, false, true)[0].defined());
  (x * w).backward({}, false, false, TensorList{w});
  CHECK_VALUES(w.grad(), 3);
  CHECK(!x.grad().defined());
}

TEST_CASE("several outputs, one of which feeds another") {
  const Tensor x = variable_of(2.0);
  const Tensor y = x * 3;
  autograd::backward({y, y * y, y});
  CHECK_VALUES(x.grad(), 42);
}

TEST_CASE("an unused output counts as zero") {
  const Tensor x = variable({4});
  x.split(2)[1].sum().backward();
  CHECK_VALUES(x.grad(), {0, 0, 1, 1});
}

TEST_CASE("saved values are freed by the pass, unless the graph is retained") {
  const Tensor x = variable({1000});
  const Tensor loss = x.exp().exp().sum();
  loss.backward({}, true);
  const int64_t retained = memory_stats().live_bytes;
  loss.backward();
  CHECK(retained - memory_stats().live_bytes >= 2 * x.nbytes());
  CHECK_ERROR(loss.backward(), "exp:", "retain_graph");
}

TEST_CASE("no graph leaks, even through a saved output or a gradient with a graph") {
  const int64_t before = memory_stats().live_bytes;
  {
    const Tensor x = variable({100});
    const Tensor y = x.tanh();
    (y * x).narrow(0, 1, 5).mul_(y.narrow(0, 0, 5)).sum().backward({}, true, true);
    CHECK(x.grad().requires_grad());
  }
  CHECK(memory_stats().live_bytes == before);
}

TEST_CASE("a saved input that a write then points at a later node makes no cycle") {
  const int64_t before = memory_stats().live_bytes;
  {
    const Tensor y = variable({100}) * 1;
    y.add_(y.sin());
  }
  CHECK(memory_stats().live_bytes == before);
}

TEST_CASE("the newest node runs first, and frees what it saved before the next runs") {
  const Tensor x = variable({1000});
  std::string order;
  std::vector<int64_t> live;
  const auto branch = [&](char name) {
    const Tensor start = x * 1;
    start.register_hook([&, name](const Tensor& /*grad*/) {
      order += name;
      live.push_back(memory_stats().live_bytes);
    });
    return start.exp().sin().sin().sum();
  };
  const Tensor older = branch('a');
  const Tensor newer = branch('b');
  const int64_t before = memory_stats().live_bytes;
  autograd::backward({newer, older});
  REQUIRE(order == "ba");
  // Two activations have gone from each branch in turn, and one gradient has come.
  CHECK(before - live[0] > x.nbytes() / 2);
  CHECK(live[0] - live[1] > x.nbytes() / 2);
}

TEST_CASE("a first gradient is adopted if it can be, and later ones are added in place") {
  const Tensor x = variable({3, 4});
  const void* arrived = nullptr;
  x.register_hook([&](const Tensor& grad) { arrived = grad.data_ptr(); });
  x.exp().sum().backward();
  const void* adopted = arrived;
  CHECK(x.grad().data_ptr() == adopted);
  x.exp().sum().backward();
  CHECK(x.grad().data_ptr() == adopted);

  // The gradient of a sum is one value, expanded.
  x.mutable_grad().reset();
  x.sum().backward();
  CHECK(x.grad().is_contiguous());
}

TEST_CASE("tensors from one file count their writes apart") {
  const TempFolder folder;
  save({{"a", ones({2})}, {"b", ones({2})}}, folder / "pair");
  const StateDict pair = load(folder / "pair");
  const Tensor loss = pair["a"].requires_grad_().square().sum();
  pair["b"].zero_();
  loss.backward();
  CHECK_VALUES(pair["a"].grad(), {2, 2});
}

TEST_CASE("a chain of a million nodes runs and is freed") {
  const Tensor x = variable_of(1.0);
  Tensor y = x;
  for (int i = 0; i < 1'000'000; ++i) y = y * x;
  y.backward({}, true);
  y.reset();
  CHECK_SAME(x.grad(), tensor(1'000'001));
}

TEST_CASE("grad mode is scoped and belongs to its thread") {
  const Tensor x = variable({2});
  {
    const NoGradGuard no_grad;
    CHECK(!(x * 2).requires_grad());
    bool recorded_elsewhere = false;
    std::thread([&] { recorded_elsewhere = (x * 2).requires_grad(); }).join();
    CHECK(recorded_elsewhere);
  }
  CHECK((x * 2).requires_grad());
  CHECK(!(x * 2).is_leaf());
  CHECK(!(x.detach() * 2).requires_grad());
  CHECK(!(x > 0).requires_grad());
}

TEST_CASE("threads may run backward into one leaf") {
  const Tensor w = variable({50});
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) (w * 2).sum().backward();
  };
  std::thread other(work);
  work();
  other.join();
  CHECK_SAME(w.grad(), full({50}, 800));
}

TEST_CASE("hooks see and replace gradients, and may run a backward of their own") {
  const Tensor x = variable_of(3.0);
  const Tensor inner = variable_of(4.0);
  const Tensor y = x * 2;
  y.retain_grad();
  y.register_hook([](const Tensor& grad) { return grad * 10; });
  y.remove_hook(y.register_hook([](const Tensor& grad) { return grad * 0; }));
  x.register_hook([&](const Tensor& grad) {
    const AutoGradMode recording(true);
    (inner * grad).backward();
  });
  y.square().backward();
  CHECK_VALUES(stack({y.grad(), x.grad(), inner.grad()}), {120, 240, 240});
}

TEST_CASE("a leaf frozen after the forward pass gets nothing") {
  const Tensor x = variable({});
  const Tensor y = x * 2;
  x.requires_grad_(false);
  y.backward();
  CHECK(!x.grad().defined());
}

TEST_CASE("a hook's id never names another hook") {
  const Tensor y = variable({}) * 1;
  const unsigned before_write = y.register_hook([](const Tensor& /*grad*/) {});
  y.mul_(2).register_hook([](const Tensor& /*grad*/) {});
  CHECK_ERROR(y.remove_hook(before_write), "remove_hook:");
}

TEST_CASE("a graph from before a leaf changed its shape is refused") {
  const Tensor x = variable({3});
  const Tensor loss = (x * 2).sum();
  x.set_data(zeros({1}, kFloat64));
  CHECK_ERROR(loss.backward(), "set_data", "[3]", "[1]");
  (x * 5).backward(std::nullopt);
  CHECK_VALUES(x.grad(), {5});
}

TEST_CASE("misuse of backward") {
  const Tensor x = variable({2});
  CHECK_ERROR(ones({}).backward(), "backward:", "does not require grad");
  CHECK_ERROR((x * 2).backward(), "backward:", "[2]", "needs a gradient");
  CHECK_ERROR((x * 2).backward(ones({3})), "backward:", "[3]", "[2]");
  CHECK_ERROR((x * 2).requires_grad_(false), "only a leaf");
  CHECK_ERROR(autograd::grad({x.sum()}, {ones({})}), "input 0 does not require grad");
}

TEST_SUITE_END();

}  // namespace tenon::test
