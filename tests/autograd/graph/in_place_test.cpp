#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("autograd");

TEST_CASE("x.narrow(...).mul_(w) gives PyTorch's gradient") {
  const Tensor leaf = variable_of({{1, 2, 3}, {4, 5, 6}});
  const Tensor w = variable_of({10, 20});
  const Tensor x = leaf * 2;
  x.narrow(1, 1, 2).mul_(w);
  x.square().sum().backward();
  CHECK_VALUES(x, {{2, 40, 120}, {8, 100, 240}});
  CHECK_VALUES(leaf.grad(), {{8, 1600, 9600}, {32, 4000, 19200}});
  CHECK_VALUES(w.grad(), {2320, 7200});
}

TEST_CASE("writes through views differentiate twice, and other views follow them") {
  manual_seed(0);
  using Inputs = std::vector<Tensor>;
  const std::vector<GradcheckFunction> programs = {
      [](const Inputs& v) {
        const Tensor x = v[0].clone();
        const Tensor earlier = x.t().slice(0, 1);
        const Tensor repeated = x[0].expand({2, 3});
        x[0].mul_(v[1]).tanh_();
        return cat({earlier.flatten(), repeated.flatten()});
      },
      [](const Inputs& v) {
        const Tensor x = v[0].t().clone();
        const Tensor column = x.select(1, 1);
        x.div_(v[1].exp().unsqueeze(1));
        column.pow_(2);
        return x;
      },
      [](const Inputs& v) {
        const Tensor buffer = zeros({3, 3}, kFloat64);
        const Tensor corner = buffer[2];
        buffer[0] = v[1];
        buffer.slice(0, 1).copy_(v[0]);
        buffer[1][1] = 7;
        return buffer.sigmoid_() * corner;
      },
      [](const Inputs& v) {
        const Tensor x = v[0].clone();
        x[0].mul_(x[1]).add_(v[1], 2).clamp_min_(-0.3);
        return x.mul_(x);
      },
      [](const Inputs& v) {
        const Tensor x = v[0].clone();
        x[0].as_strided({3}, {1}, 2).mul_(v[1]);
        return x;
      },
  };
  for (size_t i = 0; i < programs.size(); ++i) {
    CAPTURE(i);
    const Inputs inputs = {variable({2, 3}), variable({3})};
    CHECK(gradcheck(programs[i], inputs));
    CHECK(gradgradcheck(programs[i], inputs));
  }
}

TEST_CASE("overwritten values get a gradient of zero, and a retained gradient follows a write") {
  const Tensor x = variable({3});
  const Tensor y = x * 1;
  y.retain_grad();
  y.uniform_();
  y.mul_(5).sum().backward();
  CHECK_VALUES(x.grad(), {0, 0, 0});
  CHECK_VALUES(y.grad(), {1, 1, 1});
}

TEST_CASE("a saved value that was written to is noticed, however it was reached") {
  const Tensor x = variable({3});
  const std::vector<std::function<void(const Tensor&)>> writes = {
      [](const Tensor& y) { y.add_(1); },
      [](const Tensor& y) { y[0] = 1; },
      [](const Tensor& y) { y.detach().zero_(); },
      [](const Tensor& y) { y.data().normal_(); },
  };
  for (const auto& write : writes) {
    const Tensor y = x.exp();
    const Tensor loss = y.sum();
    write(y);
    CHECK_ERROR(loss.backward(), "exp:", "[3]", "changed in place");
  }

  optim::SGD optimizer({x}, {.lr = 0.1});
  const Tensor loss = (x * x).sum();
  loss.backward({}, true);
  optimizer.step();
  CHECK_ERROR(loss.backward(), "mul:", "changed in place");
}

TEST_CASE("only what a gradient reads is saved") {
  const Tensor x = variable({3});
  const Tensor y = x + 1;
  const Tensor loss = (y * 2).sum();
  y.zero_();
  loss.backward();
  CHECK_VALUES(x.grad(), {2, 2, 2});
}

TEST_CASE("writes that could not be differentiated are refused before they happen") {
  const Tensor x = variable_of({1, 2});
  CHECK_ERROR(x.add_(1), "add_:", "a leaf that requires grad");
  CHECK_ERROR(x[0].zero_(), "a view of a leaf");
  const Tensor y = x * 1;
  Tensor unrecorded;
  {
    const NoGradGuard no_grad;
    unrecorded = y[0];
    x[1].add_(1);
  }
  CHECK_ERROR(unrecorded.mul_(2), "mul_:", "made under NoGradGuard");
  CHECK_ERROR(y.unbind()[0].unsqueeze(0).mul_(2), "mul_:", "split, chunk or unbind");
  CHECK_VALUES(cat({x, y}), {1, 3, 1, 2});
  y.mul_(x);
  CHECK_ERROR(unrecorded.sum(), "sum:", "after a recorded write to its base");
}

TEST_CASE("a write's overlap with elements of another width is measured in bytes") {
  const Tensor words = ones({64}, kInt32);
  const Tensor bytes = words.view(kUInt8);
  CHECK_ERROR(words.narrow(0, 16, 16).add_(bytes.narrow(0, 64, 16)), "add_:", "shares part of its memory");
  CHECK_ERROR(words.copy_(bytes.narrow(0, 0, 64)), "copy_:", "shares part of its memory");
  CHECK_SAME(words, ones({64}, kInt32));
  // Counted in elements these two would overlap.
  CHECK_VALUES(words.narrow(0, 8, 4).add_(bytes.narrow(0, 9, 4)), {1, 1, 1, 2});
}

TEST_CASE("a write to an operator's result never reaches its input, whatever the reference returns") {
  const auto declare = [](const char* name, bool data_dependent) {
    return Op<Tensor(const Tensor&)>({.name = name,
                                      .arguments = {"x"},
                                      .traits = {.data_dependent_shape = data_dependent},
                                      .shape = [](const Tensor& x) { return TensorSpec::like(x); },
                                      .reference = [](const Tensor& x) { return x; },
                                      .gradient = kThroughReference});
  };
  for (const auto& same : {declare("aliasing::same", false), declare("aliasing::all_selected", true)}) {
    const Tensor leaf = variable_of({1, 2});
    const Tensor x = leaf * 1;
    same(x.detach()).zero_();
    same(x).mul_(3).sum().backward();
    CHECK_VALUES(x, {1, 2});
    CHECK_VALUES(leaf.grad(), {3, 3});
  }
}

TEST_CASE("a view of no tensor is refused") {
  const Op<Tensor(TensorList)> first({.name = "aliasing::first",
                                      .arguments = {"tensors"},
                                      .traits = {.view = true},
                                      .shape = [](TensorList /*tensors*/) { return TensorSpec(); },
                                      .gradient = kNotDifferentiable});
  CHECK_ERROR(first({}), "aliasing::first:", "no tensor to view");
}

TEST_CASE("what is written into the gaps of a base gets no gradient from that base") {
  const Tensor base = ones({800}, kFloat64).slice(0, 0, 800, 2).detach();
  const Tensor w = variable({4});
  base.as_strided({4}, {1}).mul_(w);
  const Tensor loss = base.sum();
  full({799}, 77, kFloat64);  // the backward pass is handed this block next
  loss.backward();
  CHECK_VALUES(w.grad(), {1, 0, 1, 0});
}

TEST_CASE("a view can become a leaf") {
  const Tensor x = arange(6.0).view({2, 3}).requires_grad_();
  x[1].square().sum().backward();
  CHECK_VALUES(x.grad(), {{0, 0, 0}, {6, 8, 10}});
  CHECK_ERROR(x[1].zero_(), "a view of a leaf");
}

TEST_SUITE_END();

}  // namespace tenon::test
