// A run that shards its optimizer's state, beside one that does not.

#include "ranks.h"

namespace tenon::test {
namespace {

// The table is nine tenths of the weights. The others have odd sizes, a layout of their own, or fewer
// elements than there are ranks.
struct Lopsided : nn::Module {
  nn::Embedding table{1536, 48};
  nn::Conv2d conv{3, 5, 3};
  nn::Linear out{20, 301};
  nn::Parameter gain{ones({})};
  TENON_FIELDS(table, conv, out, gain)

  Tensor operator()(const Tensor& ids) const {
    return gain * out(conv(table(ids).view({-1, 3, 4, 4})).flatten(1));
  }
};

template <class Optimizer = optim::Adam>
struct Run {
  explicit Run(bool shards, const Group& group = world(), const OptionsOf<Optimizer>& options = {})
      : model((manual_seed(0), Lopsided())),
        optimizer(model.parameters(), options),
        parallel(std::in_place, (model.to(rank_device()), model),
                 distributed::DataParallelOptions{.group = group, .shard_optimizer_state = shards}) {}

  void train(int steps) {
    for (int step = 0; step < steps; ++step) {
      optimizer.zero_grad();
      const Tensor ids = randint(1536, {40}, Generator(10 * world().rank() + step)).to(rank_device());
      parallel->backward(model(ids).square().mean());
      optimizer.step();
    }
  }

  Lopsided model;
  Optimizer optimizer;
  std::optional<DataParallel> parallel;
  RunParts parts = {{"model", model}, {"optimizer", optimizer}};
};

void check_same_state(const StateDict& actual, const StateDict& expected) {
  CHECK(actual.keys() == expected.keys());
  for (const auto& [name, values] : expected) {
    INFO(name);
    CHECK_CLOSE(actual.at(name), values, 1e-6);
  }
}

template <class Optimizer>
void check_same_run(const Run<Optimizer>& sharded, const Run<Optimizer>& whole) {
  check_same_state(sharded.model.state_dict(), whole.model.state_dict());
  const StateDict state = distributed::full_state_dict(sharded.optimizer);
  if (world().rank() == 0) check_same_state(state, whole.optimizer.state_dict());
}

template <class Optimizer>
void check_follows_whole(const OptionsOf<Optimizer>& options) {
  Run<Optimizer> sharded(true, world(), options);
  Run<Optimizer> whole(false, world(), options);
  sharded.train(3);
  whole.train(3);
  check_same_run(sharded, whole);
}

// It counts storage, so a view of a larger tensor does not pass for a small one.
double state_bytes(const optim::Optimizer& optimizer) {
  int64_t bytes = 0;
  for (const auto& entry : optimizer.state_dict()) bytes += entry.second.impl().storage->size_bytes();
  return static_cast<double>(bytes);
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("with sharded state, each optimizer gives the weights and the state that it gives without") {
  check_follows_whole<optim::SGD>({.lr = 0.1});
  check_follows_whole<optim::SGD>({.lr = 0.1, .momentum = 0.9, .nesterov = true});
  check_follows_whole<optim::Adam>({.amsgrad = true});
  check_follows_whole<optim::AdamW>({});
  check_follows_whole<optim::RMSprop>({.momentum = 0.5, .centered = true});
  check_follows_whole<optim::Adagrad>({.initial_accumulator_value = 0.5});
  check_follows_whole<optim::Adadelta>({});
}

TEST_CASE("the float32 copies of 16-bit parameters are sharded too, and go through a checkpoint") {
  const SharedFolder folder;
  const auto narrow_run = [](bool shards) {
    auto run = std::make_unique<Run<optim::SGD>>(shards, world(), optim::SGDOptions{.lr = 0.01});
    run->model.to(kBFloat16);
    return run;
  };
  const auto whole = narrow_run(false);
  const auto sharded = narrow_run(true);
  const auto resumed = narrow_run(true);
  whole->train(2);
  sharded->train(2);
  CHECK(state_bytes(sharded->optimizer) <= 1.2 / world().size() * state_bytes(whole->optimizer));
  save_checkpoint(folder.path + "/run", sharded->parts, {}, world());
  load_checkpoint(folder.path + "/run", resumed->parts, {}, world());
  resumed->optimizer.load_state_dict(resumed->optimizer.state_dict());
  whole->train(2);
  resumed->train(2);
  check_same_run(*resumed, *whole);
}

TEST_CASE("each rank holds its share of Adam's state, also after a load: on four ranks at most 30%") {
  const SharedFolder folder;
  const std::string path = folder.path + "/run";
  Run whole(false);
  whole.train(1);
  const double limit = 1.2 / world().size() * state_bytes(whole.optimizer);
  Run sharded(true);
  sharded.train(1);
  CHECK(state_bytes(sharded.optimizer) <= limit);

  save_checkpoint(path, whole.parts, {}, world());
  Run resumed(true);
  load_checkpoint(path, resumed.parts, {}, world());
  CHECK(state_bytes(resumed.optimizer) <= limit);
  resumed.train(1);
  whole.train(1);
  check_same_run(resumed, whole);

  // From all ranks to pairs of ranks, and to a run that does not shard.
  save_checkpoint(path, resumed.parts, {}, world());
  for (const bool shards : {true, false}) {
    const Group pair = world().split(world().rank() / 2);
    Run other(shards, pair);
    load_checkpoint(path, other.parts, {}, pair);
    check_same_run(other, whole);
  }
}

TEST_CASE("a rank's shard loads again on that rank, but is not saved, nor taken for the whole") {
  if (world().size() == 1) return;
  Run sharded(true);
  Run whole(false);
  sharded.train(1);
  whole.train(1);
  const StateDict shard = sharded.optimizer.state_dict().clone();
  const StateDict weights = sharded.model.state_dict().clone();
  const TempFolder folder;
  CHECK_ERROR(save(shard, folder / "shard"), "only this rank's part");
  CHECK_ERROR(whole.optimizer.load_state_dict(shard), "'state.0.exp_avg' has shape");
  sharded.train(1);
  // The shard keeps the order that its parameter had then.
  sharded.model.conv.weight.set_data(sharded.model.conv.weight.detach().contiguous());
  sharded.optimizer.load_state_dict(shard);
  sharded.model.load_state_dict(weights);
  check_same_run(sharded, whole);
  sharded.train(1);
  whole.train(1);
  check_same_run(sharded, whole);
}

TEST_CASE("the state follows a parameter that is thawed, and the start and the end of sharding") {
  Run sharded(false);
  Run whole(false);
  const auto both = [&](const auto& change) {
    for (Run<>* run : {&sharded, &whole}) {
      change(*run);
      run->train(1);
    }
    check_same_run(sharded, whole);
  };
  both([](Run<>& run) { run.model.table.requires_grad_(false); });
  sharded.parallel.emplace(sharded.model, distributed::DataParallelOptions{.shard_optimizer_state = true});
  both([](Run<>& run) { run.model.table.requires_grad_(true); });
  CHECK(state_bytes(sharded.optimizer) <= 1.2 / world().size() * state_bytes(whole.optimizer));
  both([](Run<>& run) { run.model.to(kFloat64); });
  sharded.parallel.emplace(sharded.model);
  both([](Run<>& /*run*/) {});
  CHECK(state_bytes(sharded.optimizer) == state_bytes(whole.optimizer));
}

TEST_CASE("Muon, and parameters that share memory, keep their state whole and stay right") {
  const auto weights_with = [](bool shards) {
    manual_seed(0);
    nn::Sequential model{nn::Linear(4, 4, {.bias = false}), nn::Linear(4, 4), nn::Linear(4, 2)};
    model.to(rank_device());
    const Tensor& matrix = model.at<nn::Linear>(0).weight;
    const Tensor& bias = model.at<nn::Linear>(1).bias;
    const Tensor& part_of_bias = model.at<nn::Linear>(2).bias = nn::Parameter(bias.detach().narrow(0, 1, 2));
    optim::Muon muon({matrix});
    optim::Adam adam({bias, part_of_bias});
    DataParallel parallel(model, {.shard_optimizer_state = shards});
    parallel.backward(model(eye(4, rank_device()) + world().rank()).square().sum());
    muon.step();
    adam.step();
    CHECK(muon.state_dict().at("state.0.momentum_buffer").sizes() == matrix.sizes());
    return model.state_dict();
  };
  check_same_state(weights_with(true), weights_with(false));
}

TEST_CASE("ranks that disagree on sharding or on a layout get an error at the start") {
  if (world().size() == 1) return;
  nn::Conv2d model(2, 2, 2);
  const bool odd = world().rank() == 1;
  CHECK_ERROR(DataParallel(model, {.shard_optimizer_state = odd}), "sharding the optimizer's state");
  if (odd) model.weight.set_data(model.weight.detach().contiguous());
  CHECK_ERROR(DataParallel(model), "weight: strides");
}

TEST_SUITE_END();

}  // namespace tenon::test
