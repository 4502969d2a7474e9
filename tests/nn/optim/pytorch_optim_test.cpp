// Optimizers and schedules against fixtures/make_optim_fixture.py. Each run is also interrupted half-way,
// saved, and resumed in new objects, and must then end on the same bits.

#include "checks.h"

namespace tenon::test {
namespace {

const StateDict& fixture() {
  static const StateDict tensors = load(fixture_path("optim.safetensors"));
  return tensors;
}

template <class Optimizer>
void check_optimizer(const std::string& name, const OptionsOf<Optimizer>& options) {
  CAPTURE(name);
  const auto train = [&](Dtype dtype, int interrupted_at) {
    std::vector<nn::Parameter> params;
    for (const char* key : {"start.0", "start.1"}) params.emplace_back(fixture()[key].to(dtype).clone());
    Optimizer optimizer(params, options);
    for (int step = 0; step < 6; ++step) {
      if (step == interrupted_at) {
        const StateDict saved = through_file(optimizer.state_dict());
        optimizer = Optimizer(params);
        optimizer.load_state_dict(saved);
      }
      for (size_t i = 0; i < params.size(); ++i) {
        params[i].mutable_grad() = fixture()["grads." + std::to_string(i)][step].to(dtype);
      }
      optimizer.step();
    }
    StateDict results = optimizer.state_dict();
    for (size_t i = 0; i < params.size(); ++i) results["param." + std::to_string(i)] = params[i];
    return results;
  };
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    const StateDict results = train(dtype, -1);
    const StateDict resumed = train(dtype, 3);
    CHECK(resumed.keys() == results.keys());
    for (const auto& [key, value] : results) {
      INFO(key);
      CHECK_SAME(resumed[key], value);
      if (value.dim() == 2) CHECK_CLOSE(value, fixture()[detail::message("{}/{}", {name, key})], 2e-6);
    }
    for (const auto& [key, expected] : fixture()) {
      if (key.starts_with(name + "/")) CHECK(results.contains(key.substr(name.size() + 1)));
    }
  }
}

// `make(optimizer)` gives the schedule. A row is the two groups' rates, then their momenta.
template <class Optimizer = optim::SGD, class Make>
void check_schedule(const std::string& name, const Make& make) {
  CAPTURE(name);
  const Tensor& expected = fixture()["schedule/" + name];
  const auto run = [&](int interrupted_at) {
    const auto fresh = [] {
      return Optimizer({{{variable({})}, {.lr = 0.5}}, {{variable({})}, {.lr = 0.02}}});
    };
    Optimizer optimizer = fresh();
    auto schedule = make(optimizer);
    std::vector<Tensor> rows;
    for (int step = 0; step < expected.size(0); ++step) {
      if (step == interrupted_at) {
        const StateDict saved = through_file(schedule.state_dict());
        optimizer = fresh();
        schedule = make(optimizer);
        schedule.load_state_dict(saved);
      }
      std::vector<double> row = schedule.get_last_lr();
      for (const auto& group : optimizer.param_groups()) {
        if constexpr (requires { group.options.betas; }) {
          row.push_back(std::get<0>(group.options.betas));
        } else {
          row.push_back(group.options.momentum);
        }
      }
      rows.push_back(tensor(row, kFloat64));
      if constexpr (requires { schedule.step(); }) {
        schedule.step();
      } else {
        schedule.step(fixture()["metrics"][step]);
      }
    }
    return stack(rows);
  };
  const Tensor rates = run(-1);
  CHECK_CLOSE(rates, expected, 1e-14);
  for (const int step : {4, 7, 9}) CHECK_SAME(run(step), rates);
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("NAdam, RAdam and Adafactor follow PyTorch's weights and state, and resume exactly") {
  using namespace optim;
  on_each_simd_target([] {
    check_optimizer<NAdam>("nadam", {});
    check_optimizer<NAdam>("nadam_decayed", {0.1, {0.8, 0.9}, 1e-2, 0.1, 2, true, true});
    check_optimizer<RAdam>("radam", {.lr = 0.1, .weight_decay = 0.1});
    check_optimizer<RAdam>("radam_decayed", {0.5, {0.8, 0.95}, 1e-2, 0.1, true, true});
    check_optimizer<Adafactor>("adafactor", {});
    check_optimizer<Adafactor>("adafactor_decayed", {0.6, -0.5, {0.5, 2}, 1.1, 0.1, true});
  });
}

TEST_CASE("Adafactor keeps a vector's whole average and a 16-bit matrix's float32 copy, and resumes them") {
  const auto train = [](bool is_interrupted) {
    const std::vector<nn::Parameter> params = {nn::Parameter(tensor({3.0F, 4.0F})),
                                               nn::Parameter(ones({2, 3, 4}, kBFloat16))};
    optim::Adafactor optimizer(params);
    for (int step = 0; step < 2; ++step) {
      for (const nn::Parameter& param : params) param.mutable_grad() = full_like(param, 2);
      optimizer.step();
      if (!is_interrupted) continue;
      const StateDict saved = through_file(optimizer.state_dict());
      optimizer = optim::Adafactor(params);
      optimizer.load_state_dict(saved);
    }
    // Each step takes a hundredth of the root mean square off every element.
    CHECK_CLOSE(params[0], tensor({3.0F, 4.0F}) - 0.0353553 - 0.0350054, 1e-6);
    return optimizer.state_dict();
  };
  const StateDict state = train(false);
  CHECK_SAME(state["state.0.variance"], full({2}, 4.0));
  CHECK_SAME(state["state.1.row_var"], full({2, 3, 1}, 4.0));
  CHECK_SAME(state["state.1.col_var"], full({2, 1, 4}, 4.0));
  CHECK_FALSE(state.contains("state.0.row_var"));
  CHECK_FALSE(state.contains("state.1.variance"));
  for (const auto& [key, value] : train(true)) CHECK_SAME(value, state[key]);
}

TEST_CASE("RMSprop, Adagrad, Adadelta and Muon follow PyTorch's weights and state, and resume exactly") {
  using namespace optim;
  on_each_simd_target([] {
    check_optimizer<RMSprop>("rmsprop", {});
    check_optimizer<RMSprop>("rmsprop_centered", {.lr = 0.05, .alpha = 0.8, .eps = 1e-2, .centered = true});
    check_optimizer<RMSprop>("rmsprop_momentum",
                             {.alpha = 0.9, .weight_decay = 0.1, .momentum = 0.7, .maximize = true});
    check_optimizer<Adagrad>("adagrad", {});
    check_optimizer<Adagrad>("adagrad_decayed", {0.3, 0.2, 0.1, 0.5, 1e-2, true});
    check_optimizer<Adadelta>("adadelta", {});
    check_optimizer<Adadelta>("adadelta_decayed", {0.5, 0.7, 1e-2, 0.1, true});
    check_optimizer<Muon>("muon", {});
    check_optimizer<Muon>("muon_plain", {0.1, 0.2, 0.6, false, {2, -1.5, 0.5}, 1e-7, 3, "match_rms_adamw"});
  });
}

TEST_CASE("schedules follow PyTorch's rates and momenta, and resume exactly") {
  using namespace optim;
  check_schedule("step", [](Optimizer& o) { return StepLR(o, 5); });
  check_schedule("multi_step", [](Optimizer& o) { return MultiStepLR(o, {8, 0, 3, 8}, {.gamma = 0.5}); });
  check_schedule("exponential", [](Optimizer& o) { return ExponentialLR(o, 0.9); });
  check_schedule("linear", [](Optimizer& o) { return LinearLR(o); });
  check_schedule("linear_to_zero", [](Optimizer& o) { return LinearLR(o, {0.9, 0, 8}); });
  check_schedule("cosine", [](Optimizer& o) { return CosineAnnealingLR(o, 5, {.eta_min = 0.01}); });
  const auto inverse = [](int64_t step) { return 1 / (static_cast<double>(step) + 1); };
  check_schedule("lambda", [&](Optimizer& o) { return LambdaLR(o, inverse); });
  check_schedule("lambdas",
                 [&](Optimizer& o) { return LambdaLR(o, {inverse, [](int64_t step) { return step % 3; }}); });
  check_schedule("one_cycle", [](Optimizer& o) { return OneCycleLR(o, 0.8, {.total_steps = 18}); });
  check_schedule<Adam>("three_phases", [](Optimizer& o) {
    return OneCycleLR(o, {0.8, 0.1},
                      {.epochs = 3,
                       .steps_per_epoch = 6,
                       .pct_start = 0.25,
                       .anneal_strategy = "linear",
                       .base_momentum = {0.8, 0.5},
                       .div_factor = 10,
                       .final_div_factor = 100,
                       .three_phase = true});
  });
  check_schedule("plateau", [](Optimizer& o) {
    return ReduceLROnPlateau(
        o, {.factor = 0.5, .patience = 1, .threshold = 0.1, .cooldown = 2, .min_lr = {0, 0.008}});
  });
  check_schedule("plateau_of_maximum", [](Optimizer& o) {
    return ReduceLROnPlateau(
        o, {.mode = "max", .patience = 2, .threshold = 0.3, .threshold_mode = "abs", .eps = 1e-3});
  });
}

TEST_SUITE_END();

}  // namespace tenon::test
