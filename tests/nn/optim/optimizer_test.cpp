#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("nn");

TEST_CASE("groups have their own options, and their rates can be read and set") {
  const Tensor a = variable_of(1.0);
  const Tensor b = variable_of(1.0);
  optim::SGD optimizer({{{a}, {.lr = 0.1}}, {{b}, {.lr = 0.5, .weight_decay = 1}}});
  (a + b).backward();
  optimizer.step();
  CHECK_VALUES(stack({a, b}), {0.9, 0});
  optimizer.param_groups()[0].options.lr = 0.2;
  optimizer.set_lr(1, 0);
  optimizer.step();
  CHECK_VALUES(stack({a, b}), {0.7, 0});
  CHECK(optimizer.lr() == 0.2);

  optimizer.zero_grad(false);
  CHECK_VALUES(a.grad(), 0);
  optimizer.zero_grad();
  CHECK(!a.grad().defined());
}

TEST_CASE("an option that a group leaves out is the optimizer's, and one that it gives is its own") {
  optim::AdamW optimizer(
      {{{variable({1})}, {.weight_decay = 0}}, {{variable({1})}, {.lr = 1e-3, .betas = {0.1, 0.2}}}},
      {.lr = 0.5, .betas = {0.3, 0.4}, .weight_decay = 0.25, .amsgrad = true});
  optimizer.add_param_group({.params = {variable({1})}});
  optimizer.add_param_group({{variable({1})}, {.weight_decay = 1e-2, .amsgrad = false}});
  optimizer.add_param_group({{variable({1})}, optim::AdamWOptions{.lr = 2}});
  const auto options_of = [&](size_t group) {
    const optim::AdamWOptions& o = optimizer.param_groups()[group].options;
    return tensor({o.lr, std::get<1>(o.betas), o.weight_decay, o.amsgrad ? 1.0 : 0.0}, kFloat64);
  };
  CHECK_VALUES(options_of(0), {0.5, 0.4, 0.0, 1.0});
  CHECK_VALUES(options_of(1), {1e-3, 0.2, 0.25, 1.0});
  CHECK_VALUES(options_of(2), {0.5, 0.4, 0.25, 1.0});
  CHECK_VALUES(options_of(3), {0.5, 0.4, 1e-2, 0.0});
  CHECK_VALUES(options_of(4), {2.0, 0.999, 1e-2, 0.0});

  optim::Muon muon({variable({2, 2})}, {.ns_steps = 3, .adjust_lr_fn = "match_rms_adamw"});
  muon.add_param_group(optim::Muon::Group{{variable({2, 2})}, {.ns_steps = 4}});
  CHECK(muon.param_groups()[1].options.ns_steps == 4);
  CHECK(muon.param_groups()[1].options.adjust_lr_fn == "match_rms_adamw");
}

TEST_CASE("an optimizer drops the state of a parameter that has left its groups, and keeps the others'") {
  const Tensor staying = variable({1});
  optim::Adam optimizer({staying, variable({1 << 16})});
  const auto step = [&] {
    for (const Tensor& param : optimizer.parameters()) param.mutable_grad() = ones_like(param);
    optimizer.step();
  };
  step();
  const int64_t before = memory_stats().live_bytes;
  optimizer.param_groups()[0].params[1] = variable({1 << 16});
  step();
  CHECK(memory_stats().live_bytes == before);
  CHECK_VALUES(optimizer.state_dict().at("state.0.step"), 2);
  CHECK_VALUES(optimizer.state_dict().at("state.1.step"), 1);
}

TEST_CASE("a parameter counts only the steps in which it had a gradient") {
  const Tensor always = variable_of(0.0);
  const Tensor late = variable_of(0.0);
  optim::Adam optimizer({always, late}, {.lr = 1});
  for (const Tensor& loss : {always * 1, always + late}) {
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
  }
  CHECK_VALUES(stack({always, late}), {-2, -1});
}

TEST_CASE("optimizers refuse what could not train") {
  const Tensor w = variable({2});
  CHECK_ERROR(optim::SGD(std::vector<Tensor>()), "SGD:", "no parameters");
  CHECK_ERROR(optim::Adam({w * 2}), "Adam:", "result of an operator");
  CHECK_ERROR(optim::AdamW({w, w}), "AdamW:", "twice");
  CHECK_ERROR(optim::SGD({w}, {.lr = -1}), "lr", "-1");
  CHECK_ERROR(optim::SGD({w}, {.nesterov = true}), "nesterov");
  CHECK_ERROR(optim::Adam({w}, {.betas = {0.9, 1}}), "betas");
  CHECK_ERROR(optim::RMSprop({w}, {.alpha = -1}), "RMSprop:", "alpha");
  CHECK_ERROR(optim::Adagrad({w}, {.lr_decay = -1}), "Adagrad:", "lr_decay");
  CHECK_ERROR(optim::Adadelta({w}, {.rho = 2}), "Adadelta:", "rho");
  CHECK_ERROR(optim::Muon({w}), "Muon:", "only matrices", "[2]");
  CHECK_ERROR(optim::Muon({variable({2, 2})}, {.adjust_lr_fn = "none"}), "Muon:", "'none'");
  optim::SGD optimizer({w});
  w.mutable_grad() = ones({3}, kFloat64);
  CHECK_ERROR(optimizer.step(), "SGD:", "[2]", "[3]");
}

TEST_CASE("an optimizer's load that fails changes nothing") {
  const Tensor w = variable({2});
  optim::Adam optimizer({w}, {.lr = 0.25});
  w.sum().backward();
  optimizer.step();
  StateDict state = optimizer.state_dict().clone();
  state["param_groups.0.lr"].fill_(0.5);
  state["state.0.step"].fill_(9);
  state["stray"] = ones({});
  CHECK_ERROR(optimizer.load_state_dict(state), "Adam::load_state_dict:", "'stray' is unexpected");
  state.erase("stray");
  state["state.0.exp_avg"] = ones({3});
  CHECK_ERROR(optimizer.load_state_dict(state), "'state.0.exp_avg'", "[3]");
  state.erase("state.0.exp_avg");
  state.erase("state.0.exp_avg_sq");
  CHECK_ERROR(optimizer.load_state_dict(state), "'state.0.exp_avg' is missing");
  CHECK_ERROR(optimizer.load_state_dict(optim::SGD({w}).state_dict()), "is missing");
  CHECK(optimizer.lr() == 0.25);
  CHECK_VALUES(optimizer.state_dict().at("state.0.step"), 1);
}

TEST_CASE("schedules") {
  const auto rates_of = [](optim::LRScheduler&& schedule) {
    std::vector<double> rates;
    for (int step = 0; step < 8; ++step, schedule.step()) rates.push_back(schedule.get_last_lr()[0]);
    return tensor(rates);
  };
  optim::SGD optimizer({variable({})}, {.lr = 8});
  CHECK_VALUES(rates_of(optim::StepLR(optimizer, 3, {.gamma = 0.5})), {8, 8, 8, 4, 4, 4, 2, 2});
  CHECK_VALUES(rates_of(optim::WarmupCosineLR(optimizer, 2, 6, {.eta_min = 1})),
               {1, 2, 2, 1.8535534, 1.5, 1.1464466, 1, 1});
  CHECK_ERROR(optim::WarmupCosineLR(optimizer, 7, 6), "WarmupCosineLR:", "7");
}

TEST_CASE("a schedule that cannot step says why, and changes nothing") {
  const std::vector<nn::Parameter> params = {nn::Parameter(ones({}))};
  optim::Adagrad optimizer({{params, {.lr = 1}}, {{variable({})}, {.lr = 2}}});
  CHECK_ERROR(optim::OneCycleLR(optimizer, 0.1, {.total_steps = 5}),
              "OneCycleLR:", "Adagrad has no momentum");
  CHECK_ERROR(optim::OneCycleLR(optimizer, 0.1, {.epochs = 5}), "OneCycleLR:", "steps_per_epoch");
  CHECK_ERROR(optim::OneCycleLR(optimizer, {1, 2, 3}, {.total_steps = 5}), "max_lr has 3 values", "2 groups");
  CHECK_ERROR(optim::ReduceLROnPlateau(optimizer, {.mode = "low"}), "ReduceLROnPlateau:", "'low'");
  CHECK_ERROR(optim::CosineAnnealingLR(optimizer, 0), "CosineAnnealingLR:", "t_max");
  optim::LambdaLR falling(optimizer,
                          {[](int64_t step) { return 1 + step; }, [](int64_t step) { return 1 - 2 * step; }});
  CHECK_ERROR(falling.step(), "LambdaLR:", "group 1", "-2");
  CHECK(falling.get_last_lr() == std::vector<double>{1, 2});

  optim::OneCycleLR cycle(optimizer, 1,
                          {.total_steps = 5, .anneal_strategy = "linear", .cycle_momentum = false});
  for (int step = 0; step < 5; ++step) cycle.step();
  CHECK(optimizer.lr() == 0);
  CHECK_ERROR(cycle.step(), "OneCycleLR:", "step 6 is past the 5");
}

TEST_CASE("a schedule follows its optimizer through moves, and notices when it is gone") {
  struct Trainer {
    optim::SGD optimizer{{variable({})}, {.lr = 1}};
    optim::StepLR schedule{optimizer, 1};
  };
  std::vector<Trainer> trainers(1);
  trainers.resize(9);
  trainers[0].schedule.step();
  CHECK(trainers[0].optimizer.lr() == 0.1);
  optim::StepLR orphan = std::move(trainers[0].schedule);
  trainers.clear();
  CHECK_ERROR(orphan.step(), "StepLR:", "no longer exists");
}

TEST_CASE("loading a schedule restores the rate that its constructor overwrote") {
  optim::SGD optimizer({variable({})}, {.lr = 8});
  optim::WarmupCosineLR first(optimizer, 4, 10);
  first.step();
  const StateDict state = first.state_dict();
  optim::WarmupCosineLR second(optimizer, 4, 10);
  second.load_state_dict(state);
  CHECK(optimizer.lr() == 4);
  second.step();
  CHECK(optimizer.lr() == 6);
  CHECK_ERROR(optim::StepLR(optimizer, 1).load_state_dict(state), "'StepLR.last_epoch' is missing");
}

TEST_CASE("parameters that share memory each get their whole update") {
  const ThreadCount count(4);
  const nn::Parameter a(zeros({1 << 16}));
  const nn::Parameter b(a.detach());
  optim::SGD optimizer({a, b}, {.lr = 1});
  (a.sum() + b.sum()).backward();
  for (int step = 0; step < 500; ++step) optimizer.step();
  CHECK_SAME(a, full({1 << 16}, -1000));
}

TEST_CASE("a momentum without gradient decays to zero, not to a subnormal") {
  const Tensor w = zeros({3}, requires_grad());
  optim::Adam optimizer({w});
  w.sum().backward();
  for (int step = 0; step < 1000; ++step, optimizer.zero_grad(false)) optimizer.step();
  CHECK_SAME(optimizer.state_dict().at("state.0.exp_avg"), zeros({3}));
}

TEST_CASE("clip_grad_norm_ scales down, never up") {
  const Tensor a = variable({});
  const Tensor b = variable({});
  (a * 3 + b * 4).backward();
  CHECK_VALUES(nn::clip_grad_norm_({a, b, variable({})}, 10), 5);
  CHECK_VALUES(nn::clip_grad_norm_({a, b}, 1), 5);
  CHECK_VALUES(stack({a.grad(), b.grad()}), {0.6, 0.8});
}

TEST_CASE("clip_grad_value_ clamps each element") {
  const Tensor a = variable({3});
  (a * tensor({-5, 1, 3})).sum().backward();
  nn::clip_grad_value_({a, variable({})}, 2);
  CHECK_VALUES(a.grad(), {-2, 1, 2});
  CHECK_ERROR(nn::clip_grad_value_(a, -1), "clip_grad_value_:", "-1");
}

TEST_CASE("a moving average blends parameters, and copies buffers unless told to blend them") {
  const auto make = [](int64_t width) {
    return nn::Sequential{nn::Conv2d(2, 3, 2), nn::BatchNorm2d(3), nn::Linear(2, width)};
  };
  nn::Sequential model = make(5);
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    for (const bool use_buffers : {false, true}) {
      nn::Sequential average = make(5);
      average.to(dtype);
      model(randn({4, 2, 3, 3}));
      const StateDict before = average.state_dict().clone();
      nn::update_moving_average(average, model, 0.9, {.use_buffers = use_buffers});
      for (const auto& [name, source] : model.state_dict()) {
        const bool blended =
            source.is_floating_point() && (use_buffers || model.named_parameters().contains(name));
        CHECK_CLOSE(average.state_dict()[name], blended ? 0.9 * before[name] + 0.1 * source : source, 3e-7);
      }
      nn::update_moving_average(average, model, 0);
      for (const auto& [name, source] : model.state_dict()) CHECK_SAME(average.state_dict()[name], source);
    }
  }
  nn::Sequential other = make(6);
  const Tensor first = other.parameters()[0].clone();
  CHECK_ERROR(nn::update_moving_average(other, model, 0.5), "update_moving_average:", "'2.weight'", "[6, 2]");
  CHECK_ERROR(nn::update_moving_average(other, nn::ReLU(), 0.5), "only the average has '0.weight'");
  CHECK_ERROR(nn::update_moving_average(other, model, 1.5), "decay", "1.5");
  CHECK_SAME(other.parameters()[0], first);
}

TEST_CASE("schedules refuse a negative factor and a count that overflows") {
  optim::SGD optimizer({variable({1})});
  CHECK_ERROR(optim::ReduceLROnPlateau(optimizer, {.factor = -1}), "from 0 to below 1");
  CHECK_ERROR(optim::OneCycleLR(optimizer, 0.1, {.epochs = 1LL << 32, .steps_per_epoch = 1LL << 32}),
              "too many");
}

namespace own {

struct SignOptions {
  double lr = 0.25;
  double beta = 0.5;
};
void visit_options(SignOptions& options, const auto& member) {
  member("lr", options.lr);
  member("beta", options.beta);
}
inline void validate(const SignOptions& options, TensorList /*params*/) {
  TENON_CHECK(options.beta < 1, "beta must be below 1");
}

struct Sign : optim::OptimizerWith<SignOptions> {
  explicit Sign(optim::Params params, SignOptions options = {})
      : OptimizerWith("Sign", {{"average"}, 1}, {{std::move(params), options}}) {}
  void step() override {
    const NoGradGuard no_grad;
    const SignOptions& o = param_groups()[0].options;
    for (const Batch& batch : begin_step(0, {true})) {
      batch.params[0].sub_(batch.slots[0][0].lerp_(batch.grads[0], 1 - o.beta).sign(), o.lr);
    }
  }
};

}  // namespace own

TEST_CASE("a user's optimizer gets checks, schedules and a state from OptimizerWith") {
  const Tensor x = zeros({2}, requires_grad());
  own::Sign first({x}, {.beta = 0.75});
  optim::ExponentialLR schedule(first, 2);
  x.mutable_grad() = tensor({4.0, -4.0});
  first.step();
  schedule.step();
  own::Sign second({x});
  second.load_state_dict(first.state_dict());
  x.mutable_grad() = tensor({-2.0, 4.0});
  second.step();
  CHECK_VALUES(x, {-0.75, -0.25});
  CHECK_VALUES(second.state_dict()["state.0.average"], {0.25, 0.25});
  CHECK_ERROR(own::Sign({x}, {.beta = 1}), "Sign: beta must be below 1");
}

TEST_SUITE_END();

}  // namespace tenon::test
