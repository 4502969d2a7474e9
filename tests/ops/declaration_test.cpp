// Declaring operators through the public API.

#include "checks.h"
#include "sealed_device.h"
#include "tenon/window.h"

namespace tenon::test {
namespace {

using Unary = Op<Tensor(const Tensor&)>;

Tensor twice(const Tensor& x) { return x * 2; }

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE("an operator takes its kernel where it has one, and its reference elsewhere") {
  const Op<Tensor(const Tensor&, double)> scale({
      .name = "declared::scale",
      .arguments = {"x", "factor"},
      .shape =
          [](const Tensor& x, double factor) {
            TENON_CHECK(factor != 0, "the factor must not be {}", factor);
            return TensorSpec::like(x);
          },
      .reference = [](const Tensor& x, double factor) { return x * factor; },
      .gradient = kThroughReference,
  });
  // A kernel that is off by one shows which ran.
  scale.add_kernel(kCPU, kFloat32,
                   [](Tensor& out, const Tensor& x, double factor) { out.copy_(x * factor + 1); });
  CHECK_VALUES(scale(ones({1}), 3), {4});
  CHECK_VALUES(scale(ones({1}, kFloat64), 3), {3});
  CHECK(scale(ones({5}, kMeta), 3).sizes() == IntArrayRef{5});
  CHECK_ERROR(scale(ones({1}), 0), "declared::scale: the factor must not be 0");
  CHECK_ERROR(scale.add_kernel(kCPU, kFloat32, [](const auto&...) {}), "already a kernel for float32 on cpu");

  const Tensor x = variable_of({1.0});
  const Tensor y = x.clone();
  scale.in_place(y, 3);
  CHECK_VALUES(autograd::grad({y}, {x})[0], {3});

  const Operator& by_name = find_operator("declared::scale");
  CHECK_VALUES(by_name.call({ones({1}), 3})[0], {4});
  CHECK_VALUES(by_name.call_reference({ones({1}), 3})[0], {3});
  CHECK_ERROR(by_name.call({ones({1})}), "declared::scale:", "takes 2 arguments, got 1");
  CHECK_ERROR(by_name.call({1, 3}), "declared::scale:", "'x'", "a tensor");
  CHECK_ERROR(find_operator("scale"), "no operator is named 'scale'");
}

TEST_CASE("a faulty declaration is refused") {
  CHECK_ERROR(Unary({.name = "tenon::exp", .arguments = {"x"}, .shape = TensorSpec::like}),
              "already declared");
  const Unary first(
      {.name = "declared::taken", .arguments = {"x"}, .shape = TensorSpec::like, .reference = twice});
  CHECK_ERROR(Unary({.name = "declared::taken", .arguments = {"x"}, .shape = TensorSpec::like}),
              "'declared::taken'", "already declared");
  CHECK_VALUES(first(ones({1})), {2});
  CHECK_ERROR(Unary({.name = "tenon::mine", .arguments = {"x"}, .shape = TensorSpec::like}), "built-in");
  CHECK_ERROR(Unary({.name = "bare", .arguments = {"x"}, .shape = TensorSpec::like}), "'bare'", "namespace");
  CHECK_ERROR(Unary({.name = "declared::unnamed", .shape = TensorSpec::like}),
              "1 arguments, but 0 are named");
  CHECK_ERROR(Unary({.name = "declared::shapeless", .arguments = {"x"}}), "shape rule");
  CHECK_ERROR(Unary()(ones({1})), "before it was declared");
}

TEST_CASE("a gap in a declaration is an error when met, never a wrong result") {
  const Unary no_kernel({.name = "declared::no_kernel", .arguments = {"x"}, .shape = TensorSpec::like});
  CHECK_ERROR(no_kernel(ones({1})), "declared::no_kernel: there is no kernel for float32 on cpu");

  const Unary no_gradient(
      {.name = "declared::no_gradient", .arguments = {"x"}, .shape = TensorSpec::like, .reference = twice});
  CHECK_VALUES(no_gradient(ones({1})), {2});
  CHECK_ERROR(no_gradient(variable({1})), "declared::no_gradient:", "neither a gradient");

  const Unary forgets({.name = "declared::forgets",
                       .arguments = {"x"},
                       .shape = TensorSpec::like,
                       .reference = twice,
                       .gradient = [](const auto&...) { return [](BackwardPass& /*pass*/) {}; }});
  CHECK_ERROR(forgets(variable({})).backward(), "declared::forgets:", "set no gradient for input 0");

  const Unary misshapen({.name = "declared::misshapen",
                         .arguments = {"x"},
                         .shape = TensorSpec::like,
                         .reference = [](const Tensor& x) { return x.sum(); }});
  CHECK_ERROR(misshapen(ones({2})), "declared::misshapen:", "shape rule says");
}

TEST_CASE("an output whose shape depends on the data") {
  const Unary first_n({.name = "declared::first_n",
                       .arguments = {"n"},
                       .traits = {.data_dependent_shape = true},
                       .shape = [](const Tensor& /*n*/) { return TensorSpec{.sizes = {0}, .dtype = kInt64}; },
                       .gradient = kNotDifferentiable});
  first_n.add_kernel(kCPU, kInt64, [](Tensor& out, const Tensor& n) { out = arange(n.item()); });
  CHECK_VALUES(first_n(tensor(3)), {0, 1, 2});
  CHECK_ERROR(first_n(tensor(3, kMeta)), "declared::first_n:", "depends on the values");
}

TEST_CASE("gradcheck finds a wrong gradient, says where, and restores its inputs") {
  const Tensor x = variable_of({1.0, 2.0, 3.0});
  const auto half_detached = [](const std::vector<Tensor>& v) { return v[0] * v[0].detach(); };
  const GradcheckResult result = gradcheck(half_detached, {x});
  CHECK(!result);
  CHECK(to_string(result).starts_with(
      "failed: worst at element 2 of input 0 and element 2 of the output: analytical 3, numerical 6"));
  CHECK_SAME(x, tensor({1, 2, 3}));

  const Unary once({.name = "declared::differentiable_once",
                    .arguments = {"x"},
                    .shape = TensorSpec::like,
                    .reference = [](const Tensor& t) { return t * t; },
                    .gradient =
                        [](Recorder& recorder, const Tensor& t) {
                          return [t = recorder.save(t)](BackwardPass& pass) {
                            pass.set(0, pass.grad() * pass[t].detach() * 2);
                          };
                        }});
  CHECK(gradcheck([&](const auto& v) { return once(v[0]); }, {x}));
  CHECK(!gradgradcheck([&](const auto& v) { return once(v[0]); }, {x}));
  CHECK_ERROR(gradcheck(half_detached, {x.detach()}), "gradcheck:", "no input requires grad");
}

TEST_CASE("a back end from outside can give a built-in operator a kernel of its own") {
  using Conv2d = Op<Tensor(const Tensor&, const Tensor&, const OptionalTensor&, const Window&, int64_t)>;
  static int64_t stride_seen = 0;
  // The kernel stays for the other tests, so it computes the right result.
  Conv2d::find("tenon::conv2d")
      .add_kernel(
          sealed_device().type(), kFloat16,
          [](Tensor& out, const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
             const Window& window, int64_t groups) {
            stride_seen = window.rows.stride;
            out.copy_(find_operator("tenon::conv2d").call_reference({x, weight, bias, window, groups})[0]);
          });
  const Tensor x = ones({1, 1, 4, 4}, dtype(kFloat16).device(sealed_device()));
  CHECK_SAME(conv2d(x, x.narrow(2, 0, 1), {}, 3).cpu(), full({1, 1, 2, 1}, 4));
  CHECK(stride_seen == 3);
  CHECK_ERROR(Conv2d::find("tenon::exp"),
              "the signature of 'tenon::exp' is tenon::Tensor (tenon::Tensor const&)");
  CHECK_ERROR(Conv2d::find("conv2d"), "no operator is named");
}

TEST_SUITE_END();

}  // namespace tenon::test
