// What loaders, schedules and checkpoints give back after a load.

#include <algorithm>

#include "checks.h"

namespace tenon::test {
namespace {

using Rows = std::vector<int64_t>;

data::Loader shuffled(int64_t workers = 0) {
  return data::Loader({arange(9)}, {.shuffle = true, .seed = 3, .num_workers = workers});
}

Rows rows_of_loop(data::Loader& loader, size_t most = SIZE_MAX) {
  Rows rows;
  for (const auto& batch : loader) {
    rows.push_back(batch[0].item<int64_t>());
    if (rows.size() == most) break;
  }
  return rows;
}

// Of an undisturbed loader, counted from 1.
Rows epoch(int number, int64_t from = 0) {
  data::Loader loader = shuffled();
  Rows rows;
  for (int i = 0; i < number; ++i) rows = rows_of_loop(loader);
  return {rows.begin() + from, rows.end()};
}

data::Loader resumed_from(const StateDict& state) {
  data::Loader loader = shuffled(2);
  loader.load_state_dict(through_file(state));
  return loader;
}

// `make(optimizer, steps)` gives a schedule of that length.
template <class Make>
void check_follows_longer_plan(const Make& make) {
  const auto optimizer = [] { return optim::SGD({variable({1})}, {.lr = 0.5, .momentum = 0.5}); };
  for (const int done : {6, 10}) {
    const TempFolder folder;
    optim::SGD first = optimizer();
    optim::SGD unbroken = optimizer();
    optim::SGD resumed = optimizer();
    auto shorter = make(first, 10);
    auto planned = make(unbroken, 40);
    auto longer = make(resumed, 40);
    for (int step = 0; step < done; ++step) {
      shorter.step();
      planned.step();
    }
    save_checkpoint(folder / "run", {{"schedule", shorter}, {"optimizer", first}});
    load_checkpoint(folder / "run", {{"schedule", longer}, {"optimizer", resumed}});
    CHECK(resumed.lr() == doctest::Approx(unbroken.lr()).epsilon(1e-12));
    resumed.load_state_dict(first.state_dict());
    for (int step = done; step < 35; ++step) {
      longer.step();
      planned.step();
      CHECK(resumed.lr() == doctest::Approx(unbroken.lr()).epsilon(1e-12));
    }
  }
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("a loop that is left early ends its epoch, for the loader and for its state") {
  for (const size_t steps : {1, 4, 9}) {
    data::Loader loader = shuffled();
    rows_of_loop(loader, steps);
    data::Loader resumed = resumed_from(loader.state_dict());
    CHECK(rows_of_loop(loader) == epoch(2));
    CHECK(rows_of_loop(resumed) == epoch(2));
  }
}

TEST_CASE("a look at the first batch consumes nothing") {
  data::Loader loader = shuffled();
  const auto& looked_at = *loader.begin();
  const auto kept = loader.begin();
  CHECK(kept->at(0).item<int64_t>() == looked_at[0].item<int64_t>());
  CHECK_VALUES(loader.state_dict().at("epoch"), 0);
  StateDict inside;
  for (const auto& batch : loader) {
    CHECK((*loader.begin())[0].item<int64_t>() == epoch(2)[0]);
    if (batch[0].item<int64_t>() == epoch(1)[3]) inside = loader.state_dict();
  }
  CHECK(rows_of_loop(loader) == epoch(2));

  data::Loader resumed = resumed_from(inside);
  CHECK((*resumed.begin())[0].item<int64_t>() == epoch(1)[4]);
  data::Loader again = resumed_from(resumed.state_dict());
  CHECK(rows_of_loop(resumed) == epoch(1, 4));
  CHECK(rows_of_loop(again) == epoch(1, 4));
}

TEST_CASE("a state saved after nested passes finishes the outer epoch, and then goes on after them") {
  data::Loader loader = shuffled();
  StateDict state;
  for (const auto& batch : loader) {
    if (batch[0].item<int64_t>() != epoch(1)[2]) continue;
    CHECK(rows_of_loop(loader) == epoch(2));
    rows_of_loop(loader, 2);
    state = loader.state_dict();
  }
  data::Loader resumed = resumed_from(state);
  CHECK(rows_of_loop(resumed) == epoch(1, 3));
  CHECK(rows_of_loop(resumed) == epoch(4));
  CHECK(rows_of_loop(loader) == epoch(4));
}

TEST_CASE("iterators that are moved by hand deal epochs of their own, and save what has been read") {
  data::Loader loader = shuffled();
  auto first = loader.begin();
  auto second = loader.begin();
  REQUIRE(first != loader.end());
  CHECK((*first)[0].item<int64_t>() == epoch(1)[0]);
  CHECK((*second)[0].item<int64_t>() == epoch(2)[0]);
  ++second;
  data::Loader resumed = resumed_from(loader.state_dict());
  CHECK(rows_of_loop(resumed) == epoch(2, 1));
}

TEST_CASE("a checkpoint that fails to load inside a loop leaves the loader as it was") {
  const TempFolder folder;
  data::Loader loader = shuffled();
  data::Loader other({arange(2)});
  data::Loader longer({arange(3)});
  save_checkpoint(folder / "run", {{"a", loader}, {"b", other}});
  for ([[maybe_unused]] const auto& batch : loader) {
    CHECK_ERROR(load_checkpoint(folder / "run", {{"a", loader}, {"b", longer}}), "part 'b'");
    CHECK_VALUES(loader.state_dict().at("position"), 1);
    break;
  }
  CHECK(rows_of_loop(loader) == epoch(2));
}

TEST_CASE("a loop follows a load to the saved position, or ends if that lies between epochs") {
  data::Loader loader = shuffled();
  const StateDict at_start = loader.state_dict();
  StateDict inside;
  Rows rows;
  for (const auto& batch : loader) {
    rows.push_back(batch[0].item<int64_t>());
    if (rows.size() == 2) inside = loader.state_dict();
    if (rows.size() == 5) loader.load_state_dict(inside);
  }
  CHECK(Rows(rows.begin() + 5, rows.end()) == epoch(1, 2));

  int steps = 0;
  for ([[maybe_unused]] const auto& batch : loader) {
    if (++steps == 3) loader.load_state_dict(at_start);
  }
  CHECK(steps == 3);
  CHECK(rows_of_loop(loader) == epoch(1));
}

TEST_CASE("a schedule that was made longer goes on as if it had always been") {
  using optim::Optimizer;
  check_follows_longer_plan([](Optimizer& o, int64_t steps) { return optim::CosineAnnealingLR(o, steps); });
  check_follows_longer_plan(
      [](Optimizer& o, int64_t steps) { return optim::CosineAnnealingLR(o, steps, {.eta_min = 0.01}); });
  check_follows_longer_plan([](Optimizer& o, int64_t steps) { return optim::LinearLR(o, {1, 0, steps}); });
  check_follows_longer_plan([](Optimizer& o, int64_t steps) { return optim::WarmupCosineLR(o, 2, steps); });
  check_follows_longer_plan(
      [](Optimizer& o, int64_t steps) { return optim::OneCycleLR(o, 1.0, {.total_steps = steps}); });
  check_follows_longer_plan([](Optimizer& o, int64_t steps) { return optim::StepLR(o, steps / 2); });
  check_follows_longer_plan([](Optimizer& o, int64_t steps) { return optim::MultiStepLR(o, {steps / 2}); });
}

TEST_CASE(
    "a load keeps what else scaled the rate, and revives a finished schedule that was saved without its "
    "plan") {
  optim::SGD optimizer({variable({1})}, {.lr = 1.0});
  optim::LinearLR schedule(optimizer, {1, 0, 4});
  schedule.step();
  optimizer.set_lr(optimizer.lr() / 3);
  const StateDict scaled = schedule.state_dict();
  for (int step = 1; step < 4; ++step) schedule.step();
  StateDict finished = schedule.state_dict();
  finished.erase("planned_lrs");

  schedule.load_state_dict(scaled);
  CHECK(optimizer.lr() == 0.25);
  optim::LinearLR longer(optimizer, {1, 0, 16});
  longer.load_state_dict(scaled);
  CHECK(optimizer.lr() == doctest::Approx(15.0 / 16 / 3));
  longer.load_state_dict(finished);
  CHECK(optimizer.lr() == 0.75);
}

TEST_CASE("of two schedules on one optimizer, either may be made longer, in any order of loading") {
  struct Run {
    explicit Run(int64_t steps) : cosine(optimizer, steps) {}
    void step() {
      cosine.step();
      decay.step();
    }
    optim::SGD optimizer{{variable({1})}, {.lr = 1.0}};
    optim::CosineAnnealingLR cosine;
    optim::ExponentialLR decay{optimizer, 0.9};
  };
  Run first(10);
  Run unbroken(40);
  for (int step = 0; step < 6; ++step) {
    first.step();
    unbroken.step();
  }
  std::array order = {0, 1, 2};
  do {
    Run resumed(40);
    for (const int part : order) {
      if (part == 0) resumed.optimizer.load_state_dict(first.optimizer.state_dict());
      if (part == 1) resumed.cosine.load_state_dict(first.cosine.state_dict());
      if (part == 2) resumed.decay.load_state_dict(first.decay.state_dict());
    }
    CHECK(resumed.optimizer.lr() == doctest::Approx(unbroken.optimizer.lr()).epsilon(1e-12));
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("a schedule that ended above 0, and was saved without its plan, can be made longer too") {
  optim::SGD optimizer({variable({1})}, {.lr = 1.0});
  optim::CosineAnnealingLR schedule(optimizer, 4, {.eta_min = 0.5});
  for (int step = 0; step < 4; ++step) schedule.step();
  StateDict finished = schedule.state_dict();
  finished.erase("planned_lrs");
  optim::CosineAnnealingLR(optimizer, 8, {.eta_min = 0.5}).load_state_dict(finished);
  CHECK(optimizer.lr() == doctest::Approx(0.75));
}

TEST_CASE("a gradient of zeros is still there after a load, so its parameter goes on decaying") {
  const TempFolder folder;
  nn::Linear model(1, 1);
  optim::SGD optimizer(model.parameters());
  model.weight.sum().backward();
  optimizer.zero_grad(/*set_to_none*/ false);
  const RunParts parts = {{"model", model}, {"optimizer", optimizer}};
  save_checkpoint(folder / "run", parts);
  model(ones({1})).sum().backward();
  load_checkpoint(folder / "run", parts);
  CHECK_SAME(model.weight.grad(), zeros({1, 1}));
  CHECK(!model.bias.grad().defined());
}

namespace {

// tests/fixtures/checkpoint-3.safetensors is this run, with seed 0, after its third batch.
struct Accumulating {
  nn::Sequential model{(manual_seed(0), nn::MoE(4, 2, 8, {.scoring = nn::Scoring::Sigmoid}))};
  Tensor temperature = ones({}, requires_grad());
  optim::SGD optimizer{{{model.parameters()}, {{temperature}}}, {.lr = 0.1}};
  RunParts parts = {{"model", model}, {"optimizer", optimizer}};

  // There is a step, and an update of the bias, after every second batch.
  void train(int from, int to) {
    for (int batch = from; batch < to; ++batch) {
      if (batch % 2 == 0) optimizer.zero_grad();
      (model(randn({16, 4})) * temperature).square().sum().backward();
      if (batch % 2 == 0) continue;
      optimizer.step();
      model.at<nn::MoE>(0).update_bias();
    }
  }
};

}  // namespace

TEST_CASE("a checkpoint keeps unused gradients and expert counts, and parameters that are in no module") {
  Accumulating whole;
  whole.train(0, 6);
  const auto check_goes_on = [&](const std::string& path, int done, double tolerance) {
    Accumulating resumed;
    resumed.train(0, 1);
    load_checkpoint(path, resumed.parts);
    resumed.train(done, 6);
    CHECK_CLOSE(resumed.temperature, whole.temperature, tolerance);
    for (const auto& [name, values] : whole.model.state_dict())
      CHECK_CLOSE(resumed.model.state_dict().at(name), values, tolerance);
  };
  for (const int done : {2, 3}) {
    const TempFolder folder;
    Accumulating first;
    first.train(0, done);
    save_checkpoint(folder / "run", first.parts);
    CHECK(load(folder / "run").contains("optimizer..grad.0") == (done == 3));
    check_goes_on(folder / "run", done, 0);
  }
  check_goes_on(fixture_path("checkpoint-3.safetensors"), 3, 1e-5);
}

TEST_SUITE_END();

}  // namespace tenon::test
