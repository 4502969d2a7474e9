// A Sequential with its modules fused, beside the same one without.

#include <algorithm>
#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

class Fusion {
 public:
  explicit Fusion(bool enabled) { nn::set_fusion_enabled(enabled); }
  Fusion(const Fusion&) = delete;
  Fusion& operator=(const Fusion&) = delete;
  ~Fusion() { nn::set_fusion_enabled(true); }
};

nn::Sequential make_network() {
  manual_seed(0);
  nn::Sequential network{nn::Conv2d(3, 18, 3, {.padding = "same"}),
                         nn::BatchNorm2d(18, {.momentum = std::nullopt}),
                         nn::ReLU(),
                         nn::MaxPool2d(2),
                         nn::Conv2d(18, 20, 3, {.padding = 1, .bias = false}),
                         nn::BatchNorm2d(20),
                         nn::Conv2d(20, 20, 3, {.groups = 20}),
                         nn::BatchNorm2d(20, {.affine = false}),
                         nn::ReLU(),
                         nn::Conv2d(20, 6, 2, {.stride = 2, .groups = 2}),
                         nn::ReLU(),
                         nn::Flatten(),
                         nn::Linear(54, 9),
                         nn::GELU(),
                         nn::Linear(9, 4),
                         nn::Tanh()};
  network.for_each<nn::BatchNorm2d>([](const std::string& /*name*/, nn::BatchNorm2d& norm) {
    for (const Tensor& parameter : norm.parameters()) nn::init::normal_(parameter);
  });
  return network;
}

// The output, the first and second derivatives, and the state afterwards.
std::vector<Tensor> everything(bool fused, bool training, Dtype dtype) {
  const Fusion fusion(fused);
  nn::Sequential network = make_network();
  network.to(dtype);
  network(randn({4, 3, 16, 17}).to(dtype) + 1);
  network.train(training);
  std::vector<Tensor> variables = network.parameters();
  variables.push_back(randn({5, 3, 16, 17}).to(dtype).requires_grad_());
  std::vector<Tensor> results = {network(variables.back())};
  const Tensor loss = (results[0] * randn({5, 4})).sum();
  for (const Tensor& first : autograd::grad({loss}, variables, {}, true)) results.push_back(first);
  const Tensor slope = autograd::grad({loss}, {variables.back()}, {}, true, true)[0];
  for (const Tensor& second : autograd::grad({slope.square().sum()}, variables)) results.push_back(second);
  const NoGradGuard no_grad;
  results.push_back(network(variables.back()));
  for (const Tensor& buffer : network.buffers()) results.push_back(buffer);
  return results;
}

bool runs(const std::string& name, const std::function<void()>& body) {
  const Profiler profiler;
  body();
  return std::ranges::count(profiler.rows(), name, &Profiler::Row::name) > 0;
}

struct Doubled : nn::ReLU {
  Tensor operator()(const Tensor& x) const { return 2 * x; }
};

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("fusion changes values, running statistics and both derivatives only by rounding") {
  for (const bool training : {true, false}) {
    for (const auto& [dtype, tolerance] : {std::pair(kFloat64, 1e-11), std::pair(kFloat32, 5e-5)}) {
      const auto expected = everything(false, training, dtype);
      const auto actual = everything(true, training, dtype);
      for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(actual[i], expected[i], tolerance);
    }
  }
}

TEST_CASE(
    "fused pooling sends the gradient to the first of equal values, for any size and sign of the gain") {
  for (const int64_t pool : {2, 3}) {
    const std::vector<Tensor> in = {randint(3, {40, 11, 8, 7}, kFloat32).requires_grad_(),
                                    randn({11}).requires_grad_()};
    in[1].data()[0] = 0;
    const Tensor identity = eye(11).view({11, 11, 1, 1});
    const BatchNormFuncOptions norm{.weight = in[1], .bias = full({11}, 0.1), .training = true};
    const Tensor separate = max_pool2d(batch_norm(in[0], {}, {}, norm).relu(), pool);
    const Tensor upstream = randn_like(separate);
    const auto expected = autograd::grad({separate}, in, {upstream});
    on_each_simd_target([&] {
      const Tensor fused = conv2d_batch_norm_relu_pool(in[0], identity, {}, {}, {}, norm, 1, 0, 1, 1, pool);
      const auto actual = autograd::grad({fused}, in, {upstream});
      CHECK_CLOSE(fused, separate, 1e-6);
      for (size_t i = 0; i < 2; ++i) CHECK_CLOSE(actual[i], expected[i], 5e-6);
    });
  }
}

TEST_CASE("fused pooling passes a NaN on, wherever in the window it lies") {
  const Tensor x = zeros({4, 1, 2, 2}).masked_fill(eye(4).view({4, 1, 2, 2}) > 0, NAN);
  on_each_simd_target([&] {
    CHECK(conv2d_batch_norm_relu_pool(x, ones({1, 1, 1, 1}), {}, zeros({1}), ones({1}))
              .isnan()
              .all()
              .item<bool>());
  });
}

TEST_CASE("a Sequential fuses built-in modules alone, and not when switched off") {
  const nn::Sequential network = make_network();
  const auto call = [&] { network(randn({2, 3, 16, 17})); };
  for (const char* name : {"conv2d_batch_norm", "conv2d_relu", "linear_activation"}) {
    CHECK(runs(name, call));
    const Fusion off(false);
    CHECK(!runs(name, call));
  }
  const nn::Sequential derived{nn::Linear(2, 30), Doubled()};
  CHECK_SAME(derived(ones({2})), 2 * derived.at<nn::Linear>(0)(ones({2})));
}

TEST_CASE("weights are folded only when no gradient is needed, and anew in each call") {
  nn::Sequential network{nn::Conv2d(2, 3, 3), nn::BatchNorm2d(3), nn::ReLU()};
  network.eval();
  const Tensor x = randn({1, 2, 9, 9});
  CHECK(runs("batch_norm_inference", [&] { network(x); }));
  const NoGradGuard no_grad;
  CHECK(!runs("batch_norm_inference", [&] { network(x); }));
  auto& conv = network.at<nn::Conv2d>(0);
  conv.weight.data_ptr<float>()[0] = 5;
  network.at<nn::BatchNorm2d>(1).running_var.fill_(9);
  CHECK_CLOSE(network(x), network.at<nn::BatchNorm2d>(1)(conv(x)).relu(), 2e-6);
}

TEST_CASE("folding keeps the output's layout") {
  nn::Sequential network{nn::Conv2d(1, 3, 3), nn::BatchNorm2d(3)};
  network.eval();
  const Tensor unfolded = network(ones({1, 1, 9, 9}));
  const NoGradGuard no_grad;
  CHECK(network(ones({1, 1, 9, 9})).strides() == unfolded.strides());
}

TEST_CASE("a fused call that fails leaves the running statistics alone") {
  const nn::Sequential network{nn::Conv2d(2, 3, 3), nn::BatchNorm2d(3), nn::ReLU()};
  CHECK_ERROR(network(ones({1, 2, 3, 3})), "Sequential[0]", "more than one value for each channel");
  CHECK_VALUES(network.at<nn::BatchNorm2d>(1).num_batches_tracked, 0);
  CHECK_ERROR(conv2d_batch_norm(ones({2, 2, 3, 3}), ones({3, 2, 1, 1}), {}, zeros({2}), ones({2})),
              "3 channels", "running_mean");
  CHECK_ERROR(add_relu(ones({2}), ones({3})), "add_relu", "[2]", "[3]");
}

TEST_CASE("inference at batch 1 asks the system for no memory once it is warm") {
  nn::Sequential network = make_network();
  network.eval();
  const NoGradGuard no_grad;
  const ThreadCount alone(1);
  const Tensor x = randn({1, 3, 16, 17});
  const auto held_after_call = [&] {
    network(x);
    return memory_stats().live_bytes + memory_stats().cached_bytes;
  };
  held_after_call();
  const int64_t warm = held_after_call();
  for (int call = 0; call < 20; ++call) CHECK(held_after_call() == warm);
}

TEST_CASE("a network that is linear in pieces has second derivatives of 0, fused or not") {
  nn::Sequential model{nn::Conv2d(2, 3, 1), nn::ReLU(), nn::Flatten(), nn::Linear(12, 4), nn::ReLU()};
  for (const bool fused : {false, true}) {
    nn::set_fusion_enabled(fused);
    const Tensor x = randn({3, 2, 2, 2}, requires_grad());
    const Tensor slope = autograd::grad({model(x).sum()}, {x}, {}, true, true)[0];
    const auto second = autograd::grad({slope.sum()}, {x, model.at<nn::Linear>(3).bias});
    CHECK_SAME(second[0], zeros_like(x));
    CHECK_SAME(second[1], zeros({4}));
    CHECK_ERROR(model(x.to(kFloat64)), "(Conv2d): conv2d:", "float64");
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
