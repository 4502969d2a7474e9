// What adds up over many steps must not stall or overflow in a model of 16-bit floats.

#include "checks.h"

namespace tenon::test {
namespace {

constexpr Dtype kNarrow[] = {kBFloat16, kFloat16};

struct Halving {
  double lr = 1e-4;
};
void visit_options(Halving& options, const auto& member) { member("lr", options.lr); }

// A user's optimizer, written with no thought of dtypes.
struct HalvingAverage : optim::OptimizerWith<Halving> {
  HalvingAverage(const optim::Params& params, Halving options)
      : OptimizerWith("HalvingAverage", {.names = {"average"}, .required = 1}, {{params, options}}) {}

  void step() override {
    const NoGradGuard no_grad;
    for (const Batch& batch : begin_step(0, {true})) {
      for (size_t i = 0; i < batch.params.size(); ++i) {
        batch.params[i].sub_(batch.slots[0][i].lerp_(batch.grads[i], 0.5), lr());
      }
    }
  }
};

void take_steps(optim::Optimizer& optimizer, int steps, double gradient) {
  for (int step = 0; step < steps; ++step) {
    for (const Tensor& param : optimizer.parameters()) param.mutable_grad() = full_like(param, gradient);
    optimizer.step();
  }
}

// Each update is below half of a bfloat16's last bit, and the run goes through a file on the way.
template <class Optimizer, class Options>
void check_follows_float32(const Options& options, double gradient = 1) {
  const Tensor wide = ones({2, 3}, requires_grad());
  Optimizer exact({wide}, options);
  take_steps(exact, 200, gradient);
  REQUIRE(!wide.to(kBFloat16).equal(ones({2, 3}, kBFloat16)));
  for (const Dtype dtype : kNarrow) {
    const Tensor narrow = ones({2, 3}, dtype).requires_grad_();
    Optimizer first({narrow}, options);
    take_steps(first, 77, gradient);
    Optimizer second({narrow}, options);
    second.load_state_dict(through_file(first.state_dict()));
    take_steps(second, 123, gradient);
    CHECK_SAME(narrow, wide.to(dtype));
  }
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("a 16-bit parameter ends where the float32 one rounds to, with every optimizer") {
  check_follows_float32<optim::SGD>(optim::SGDOptions{.lr = 1e-4});
  check_follows_float32<optim::SGD>(optim::SGDOptions{.lr = 1e-5, .momentum = 0.9});
  // The squares of these gradients are beyond float16, on either side.
  for (const double gradient : {0x1p-14, 0x1p14}) {
    check_follows_float32<optim::Adam>(optim::AdamOptions{.lr = 1e-4, .amsgrad = true}, gradient);
    check_follows_float32<optim::AdamW>(optim::AdamWOptions{.lr = 1e-4}, gradient);
    check_follows_float32<optim::RMSprop>(optim::RMSpropOptions{.lr = 1e-4}, gradient);
    check_follows_float32<optim::Adagrad>(optim::AdagradOptions{.lr = 1e-3}, gradient);
  }
  check_follows_float32<optim::Adadelta>(optim::AdadeltaOptions{.lr = 0.05});
  check_follows_float32<optim::Muon>(optim::MuonOptions{.lr = 3e-4});
  check_follows_float32<HalvingAverage>(Halving());
}

TEST_CASE("LBFGS adds up small moves of a 16-bit parameter") {
  const Tensor x = ones({2}, kBFloat16).requires_grad_();
  optim::LBFGS optimizer({x}, {.lr = 1e-3});
  for (int step = 0; step < 40; ++step) {
    optimizer.step([&] {
      optimizer.zero_grad();
      const Tensor loss = x.to(kFloat32).square().sum();
      loss.backward();
      return loss;
    });
  }
  CHECK(x.max().item<double>() < 0.99);
  CHECK(optimizer.state_dict().at("last_move").dtype() == kFloat32);
}

TEST_CASE("a write to a 16-bit parameter is not undone by the optimizer's copy of it") {
  const Tensor x = ones({2}, kBFloat16).requires_grad_();
  optim::SGD optimizer({x}, {.lr = 0x1p-10});
  take_steps(optimizer, 1, 1);
  x.detach()[0].zero_();
  take_steps(optimizer, 3, 1);
  CHECK_VALUES(x, {-3 * 0x1p-10, 1 - 0x1p-8});
}

// The fixture is this run after three steps with the gradient 0.5, saved with 16-bit moments and statistics.
TEST_CASE("a 16-bit run that was saved in format version 1 goes on") {
  nn::BatchNorm1d model(2);
  model.to(kBFloat16);
  optim::Adam optimizer(model.parameters(), {.lr = 0.125});
  const std::string path = fixture_path("checkpoint-1-bfloat16.safetensors");
  load_checkpoint(path, {{"model", model}, {"optimizer", optimizer}});
  const StateDict saved = load(path);
  REQUIRE(saved.at("optimizer.state.0.exp_avg").dtype() == kBFloat16);
  CHECK_SAME(optimizer.state_dict().at("state.0.exp_avg"), saved.at("optimizer.state.0.exp_avg"));
  CHECK_SAME(model.running_mean, saved.at("model.running_mean"));
  take_steps(optimizer, 1, 0.5);
  CHECK_VALUES(model.weight, {0.5, 0.5});
}

TEST_CASE("the running statistics of a 16-bit norm keep moving, and hold a variance beyond float16") {
  const Tensor x = tensor({0.0, 2048.0, 0.0, 2048.0}).view({2, 1, 2, 1});
  const auto check = [&](auto make) {
    auto wide = make();
    for (int step = 0; step < 600; ++step) wide(x);
    for (const Dtype dtype : kNarrow) {
      auto narrow = make();
      narrow.to(dtype);
      for (int step = 0; step < 600; ++step) narrow(x.to(dtype));
      for (const auto& [name, buffer] : wide.named_buffers())
        CHECK_CLOSE(narrow.named_buffers().at(name), buffer, 1e-5);
      narrow.eval();
      CHECK(narrow(x.to(dtype)).dtype() == dtype);
      narrow.to(kFloat64);
      CHECK(narrow.buffers()[0].dtype() == kFloat64);
    }
  };
  check([] { return nn::BatchNorm2d(1, {.momentum = 0.001}); });
  check(
      [] { return nn::InstanceNorm2d(1, {.momentum = 0.001, .affine = true, .track_running_stats = true}); });
  check([] {
    nn::Sequential fused{nn::Conv2d(1, 1, 1, {.bias = false}), nn::BatchNorm2d(1, {.momentum = 0.001}),
                         nn::ReLU()};
    nn::init::ones_(fused.at<nn::Conv2d>(0).weight);
    return fused;
  });
}

TEST_CASE("the norm functions refuse 16-bit running statistics that a small momentum could not move") {
  for (const Dtype dtype : kNarrow) {
    const Tensor x = randn({4, 2, 3}).to(dtype);
    const Tensor mean = zeros({2}, dtype);
    const Tensor variance = ones({2}, dtype);
    CHECK_ERROR(batch_norm(x, mean, variance, {.training = true, .momentum = 0.001}), "keep them in float32");
    CHECK_ERROR(instance_norm(x, {.running_mean = mean, .running_var = variance, .momentum = 0.001}),
                "keep them in float32");
    CHECK_SAME(mean, zeros({2}));
    batch_norm(x, mean, variance, {.training = true});
    CHECK(mean.any().item<bool>());
  }
}

TEST_CASE("a moving average in 16 bits is refused, and one in float32 follows a 16-bit model") {
  nn::Linear model(1, 1);
  nn::Linear average(1, 1);
  model.to(kBFloat16);
  nn::init::ones_(model.weight);
  nn::init::zeros_(average.weight);
  nn::update_moving_average(average, model, 0.999);
  CHECK_VALUES(average.weight, {{0.001}});
  average.to(kBFloat16);
  CHECK_ERROR(nn::update_moving_average(average, model, 0.999), "'weight' is bfloat16", "float32");
  nn::update_moving_average(average, model, 0);
  CHECK_VALUES(average.weight, {{1}});
}

TEST_CASE(
    "a recurrent state remembers as well with 16-bit weights or inputs, in a sequence and step by step") {
  constexpr int64_t kSteps = 400;
  // The LSTM forgets, and the GRU takes in, a thousandth at each step.
  const auto set_biases = [](nn::Module& module, const Tensor& biases) {
    for (const auto& [name, parameter] : module.named_parameters()) {
      name.starts_with("bias_ih") ? parameter.detach().copy_(biases) : parameter.detach().zero_();
    }
  };
  const auto memories = [&](Dtype weights, Dtype inputs) {
    nn::LSTM lstm(1, 1);
    nn::LSTMCell lstm_cell(1, 1);
    nn::GRU gru(1, 1);
    nn::GRUCell gru_cell(1, 1);
    for (nn::Module* module : std::initializer_list<nn::Module*>{&lstm, &lstm_cell, &gru, &gru_cell}) {
      const bool is_lstm = module == &lstm || module == &lstm_cell;
      set_biases(*module, is_lstm ? tensor({20.0, 7.0, 0x1p-7, 20.0}) : tensor({0.0, 7.0, 20.0}));
      module->to(weights);
    }
    const NoGradGuard no_grad;
    const AutocastGuard autocast(weights == inputs ? kFloat32 : inputs);
    const Tensor x = zeros({kSteps, 1}, inputs);
    std::tuple<Tensor, Tensor> lstm_state;
    Tensor gru_state;
    for (const Tensor& step : x.unbind(0)) {
      lstm_state = lstm_cell(step, lstm_state);
      gru_state = gru_cell(step, gru_state);
    }
    const auto [lstm_output, last] = lstm(x);
    const auto [gru_output, h] = gru(x);
    for (const Tensor& output : {lstm_output, gru_output, std::get<0>(last), std::get<0>(lstm_state)}) {
      CHECK(output.dtype() == inputs);
    }
    return cat({std::get<1>(last)[0], std::get<1>(lstm_state), h[0], gru_state});
  };
  const Tensor exact = memories(kFloat32, kFloat32);
  for (const Dtype dtype : kNarrow) {
    CHECK_CLOSE(memories(dtype, dtype), exact, 1e-5);
    CHECK_CLOSE(memories(kFloat32, dtype), exact, 1e-5);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
