// Each rank also trains alone, and compares.

#include "ranks.h"

namespace tenon::test {
namespace {

constexpr int64_t kExperts = 12;

struct Model : nn::Module {
  nn::Conv2d conv{2, 3, 2};
  nn::MoE moe;
  nn::Linear out{12, 3};
  TENON_FIELDS(conv, moe, out)

  Model(const Group& data, const Group& experts)
      : moe(12, 4, kExperts,
            {.scoring = nn::Scoring::Sigmoid,
             .shared_experts = 1,
             .expert_group = experts,
             .balance_group = data}) {
    nn::init::xavier_normal_(moe.experts.down_proj);
  }
  Tensor operator()(const Tensor& x) const { return out(moe(conv(x).flatten(1))); }
};

struct Run {
  Group group;
  Model model;
  data::Loader loader;
  optim::SGD optimizer{model.parameters(), {.lr = 0.3, .momentum = 0.9}};
  DataParallel parallel;
  RunParts parts = {{"model", model}, {"optimizer", optimizer}, {"loader", loader}};

  // The last batch of an epoch has one row, so most ranks have none.
  Run(const Group& group, const Group& experts, Dtype dtype = kFloat64, bool shards = false)
      : group(group),
        model((manual_seed(0), group), experts),
        loader({randn({15, 2, 3, 3}, dtype), arange(15) % 3},
               {.batch_size = 7, .shuffle = true, .group = group}),
        parallel((model.to(rank_device(), dtype), model),
                 {.group = group, .bucket_bytes = 300, .shard_optimizer_state = shards}) {}

  // Returns each step's gradient norm.
  Tensor train_epoch() {
    std::vector<Tensor> norms;
    for (const auto& batch : loader) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(model(batch[0].to(rank_device())), batch[1].to(rank_device()));
      parallel.backward((loss + 0.1 * model.moe.aux_loss()) * loader.weight());
      norms.push_back(nn::clip_grad_norm_(model.parameters(), 0.1));
      optimizer.step();
      if (norms.size() == 1) model.moe.update_bias(0.01);
    }
    model.moe.update_bias(0.01);
    return stack(norms);
  }
};

std::vector<Group> expert_groups() {
  std::vector<Group> groups;
  for (int size = 1; size <= world().size(); ++size) {
    if (world().size() % size == 0) groups.push_back(world().split(world().rank() / size));
  }
  return groups;
}

void check_same_model(const Run& run, const Run& alone, double tolerance) {
  const Group& experts = run.model.moe.options().expert_group;
  for (const auto& [name, expected] : alone.model.state_dict()) {
    INFO(name, " with experts on ", experts.size(), " ranks");
    CHECK_CLOSE(run.model.state_dict().at(name),
                name.starts_with("moe.experts") ? experts.part_of(expected) : expected, tolerance);
  }
}

struct InnerPass : autograd::Function<InnerPass> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& x, const Tensor* weight) {
    context->saved_data["weight"] = *weight;
    return x.clone();
  }
  static autograd::variable_list backward(autograd::AutogradContext* context,
                                          const autograd::variable_list& grads) {
    const AutoGradMode recording(true);
    context->saved_data["weight"].toTensor().sum().backward();
    return {grads[0], {}};
  }
};

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("data and expert parallelism follow one process on the same batches") {
  Run alone({}, {});
  const Tensor first_norms = alone.train_epoch();
  REQUIRE(first_norms.min().item<double>() > 0.1);
  const Tensor second_norms = alone.train_epoch();
  for (const Group& experts : expert_groups()) {
    Run run(world(), experts);
    CHECK(run.model.moe.experts.down_proj.size(0) == kExperts / experts.size());
    CHECK_CLOSE(run.train_epoch(), first_norms, 1e-11);
    CHECK_CLOSE(run.train_epoch(), second_norms, 1e-11);
    check_same_model(run, alone, 1e-11);
  }
}

TEST_CASE("in float32 a repeated run gives the same bits, and so does every rank") {
  for (const Group& experts : expert_groups()) {
    Run first(world(), experts, kFloat32);
    Run second(world(), experts, kFloat32);
    CHECK_SAME(first.train_epoch(), second.train_epoch());
    for (const auto& [name, values] : first.model.state_dict())
      CHECK_SAME(second.model.state_dict().at(name), values);
    const Tensor weights = world().all_gather(first.model.conv.weight.detach());
    CHECK_SAME(weights, weights[0].expand_as(weights));
  }
}

TEST_CASE("a checkpoint of any number of ranks loads on any other") {
  const SharedFolder folder;
  const std::string path = folder.path + "/run";
  Run alone({}, {});
  alone.train_epoch();
  alone.train_epoch();
  for (const Group& saving : expert_groups()) {
    Run saved(world(), saving);
    saved.train_epoch();
    manual_seed(world().rank());
    save_checkpoint(path, saved.parts, {}, world());
    const Tensor next_number = rand({1});
    for (const Group& loading : expert_groups()) {
      Run resumed(world(), loading);
      load_checkpoint(path, resumed.parts, {}, world());
      CHECK_SAME(rand({1}), next_number);
      resumed.train_epoch();
      check_same_model(resumed, alone, 1e-11);
    }
    Run single({}, {});
    load_checkpoint(path, single.parts);
    single.train_epoch();
    check_same_model(single, alone, 1e-11);
    if (saving.size() > 1) CHECK_ERROR(save_checkpoint(path, saved.parts), "other ranks hold experts");
    CHECK_ERROR(save_checkpoint(folder.path + "/absent/run", saved.parts, {}, world()),
                world().rank() == 0 ? "No such file" : "rank 0 could not");
  }
}

TEST_CASE("sharded optimizer state goes with spread experts, and its checkpoint with any other run") {
  const SharedFolder folder;
  const std::string path = folder.path + "/run";
  Run alone({}, {});
  for (int epoch = 0; epoch < 3; ++epoch) alone.train_epoch();
  for (const Group& experts : expert_groups()) {
    Run sharded(world(), experts, kFloat64, /*shards*/ true);
    sharded.train_epoch();
    save_checkpoint(path, sharded.parts, {}, world());
    if (world().size() > 1) CHECK_ERROR(save_checkpoint(path, sharded.parts), "all must call this");

    Run single({}, {});
    load_checkpoint(path, single.parts);
    single.train_epoch();
    world().barrier();
    if (world().rank() == 0) save_checkpoint(path, single.parts);

    Run resumed(world(), experts, kFloat64, /*shards*/ true);
    load_checkpoint(path, resumed.parts, {}, world());
    resumed.train_epoch();
    check_same_model(resumed, alone, 1e-11);
  }
}

TEST_CASE("ranks with generators of their own keep them apart after the checkpoint of one process") {
  const SharedFolder folder;
  if (world().rank() == 0) save_checkpoint(folder.path + "/run", {});
  for (const int spread : {0, 1}) {
    manual_seed(static_cast<uint64_t>(spread) * world().rank());
    load_checkpoint(folder.path + "/run", {}, {}, world());
    CHECK(unique(world().all_gather(rand({}, kFloat64))).numel() == (spread == 0 ? 1 : world().size()));
  }
}

TEST_CASE("ranks that were seeded alike draw their own dropout masks, and the same again in a second run") {
  const auto masks_of_ranks = [](uint64_t seed) {
    manual_seed(seed);
    nn::Sequential model{nn::Linear(1, 64), nn::Dropout(0.5)};
    model.to(rank_device());
    const DataParallel parallel(model);
    return world().all_gather(model(ones({1}, rank_device())) == 0);
  };
  const Tensor masks = masks_of_ranks(3);
  CHECK((masks.unsqueeze(0) == masks.unsqueeze(1)).all(2).sum().item<int>() == world().size());
  CHECK_SAME(masks_of_ranks(3), masks);
  // Rank 0 keeps its seed, and so does a rank that had one of its own.
  if (world().rank() == 0) CHECK(default_generator().current_seed() == 3);
  masks_of_ranks(world().rank());
  CHECK(default_generator().current_seed() == world().rank());
}

TEST_CASE("ranks that are seeded alike later are apart again after a step") {
  nn::Linear model(1, 1);
  DataParallel parallel(model);
  manual_seed(3);
  parallel.backward(model(ones({1})).sum());
  const uint64_t seed = default_generator().current_seed();
  CHECK((seed == 3) == (world().rank() == 0));
  CHECK(unique(world().all_gather(rand({}, kFloat64))).numel() == world().size());
  parallel.backward(model(ones({1})).sum());
  CHECK(default_generator().current_seed() == seed);
}

TEST_CASE("a rank without tokens takes part, and accumulation keeps the experts' scale") {
  const auto gradients_with = [](const Group& group) {
    manual_seed(0);
    nn::MoE layer(6, 4, kExperts, {.top_k = 3, .expert_group = group});
    layer.to(rank_device(), kFloat64);
    const Tensor tokens = randn({9, 6}, kFloat64).to(rank_device());
    DataParallel parallel(layer, {.group = group});
    const bool has_all = group.rank() == group.size() - 1;
    const auto loss = [&] {
      return layer(tokens.slice(0, 0, has_all ? 9 : 0)).square().sum() * group.size();
    };
    loss().backward();
    parallel.backward(loss());
    parallel.backward(loss());
    return std::pair(layer.gate.weight.grad(), layer.experts.gate_up_proj.grad());
  };
  const auto [router, experts] = gradients_with({});
  const auto [own_router, own_experts] = gradients_with(world());
  CHECK_CLOSE(own_router, router, 1e-12);
  CHECK_CLOSE(own_experts, world().part_of(experts), 1e-12);
}

TEST_CASE("parameters may be unused on some ranks or on all, frozen for a while, or of 16 bits") {
  manual_seed(world().rank());
  nn::Sequential model{nn::Linear(1, 1), nn::Linear(1, 1), nn::Linear(1, 1), nn::BatchNorm1d(1)};
  model.to(rank_device());
  model.at<nn::Linear>(1).to(kBFloat16);
  const Tensor& everywhere = model.at<nn::Linear>(0).bias;
  const Tensor& on_last = model.at<nn::Linear>(1).bias;
  const Tensor& nowhere = model.at<nn::Linear>(2).bias;
  model.at<nn::BatchNorm1d>(3).running_mean.fill_(world().rank() + 1);
  everywhere.requires_grad_(false);
  DataParallel parallel(model, {.bucket_bytes = 1});
  CHECK_VALUES(model.at<nn::BatchNorm1d>(3).running_mean, {1});
  CHECK_SAME(world().all_gather(everywhere)[0], everywhere);

  everywhere.requires_grad_(true);
  const int ranks = world().size();
  const Tensor loss = everywhere.sum() * world().rank();
  parallel.backward(world().rank() == ranks - 1 ? loss + on_last.sum() * ranks : loss);
  CHECK_VALUES(everywhere.grad(), {(ranks - 1) / 2.0});
  CHECK_SAME(on_last.grad(), ones({1}, kBFloat16));
  CHECK(!nowhere.grad().defined());
}

// Rank 0 has its first bucket before the pass reaches the experts, and the others only at the end. With NCCL,
// sending it at once would put the two communicators' calls in different orders.
TEST_CASE("a parameter that only one rank uses does not get in the way of the experts' tokens") {
  nn::Sequential model{nn::MoE(6, 4, kExperts, {.expert_group = world()}), nn::Linear(6, 1)};
  model.to(rank_device());
  DataParallel parallel(model, {.bucket_bytes = 1});
  const Tensor hidden = model.at<nn::MoE>(0)(ones({2, 6}, rank_device()));
  const nn::Linear& head = model.at<nn::Linear>(1);
  parallel.backward((world().rank() == 0 ? head(hidden) : hidden).sum());
  CHECK_VALUES(head.bias.grad(), {2.0 / world().size()});
}

TEST_CASE("a gradient that a pass inside the pass adds to later is still averaged whole") {
  nn::Linear model(1, 1, {.bias = false});
  model.to(rank_device());
  DataParallel parallel(model);
  const Tensor early = ones({1}, device(rank_device()).requires_grad(true));
  const Tensor* weight = &model.weight;
  const Tensor inner = world().rank() == 0 ? InnerPass::apply(early, weight) : early;
  parallel.backward(inner.sum() + model.weight.sum());
  CHECK_VALUES(model.weight.grad(), {{1 + 1.0 / world().size()}});
}

TEST_CASE("ranks skip a step together when one's experts overflow") {
  nn::MoE layer(6, 4, kExperts, {.expert_group = world()});
  layer.to(rank_device());
  optim::SGD optimizer(layer.parameters());
  optim::GradScaler scaler;
  for (const Tensor& parameter : layer.parameters()) parameter.mutable_grad() = ones_like(parameter);
  if (world().rank() == 0) layer.experts.down_proj.grad().fill_(INFINITY);
  CHECK(!scaler.step(optimizer));
}

TEST_CASE("ranks whose models or data differ get an error at the start") {
  if (world().size() == 1) return;
  const int64_t odd = world().rank() == 1 ? 1 : 0;
  nn::Sequential model{nn::Linear(2, 2), nn::Linear(2, 3 + odd)};
  CHECK_ERROR(DataParallel(model),
              "rank 0 has '1.weight: float32 [3, 2]', but rank 1 has '1.weight: float32 [4, 2]'");
  CHECK_ERROR(data::Loader({ones({5 + odd})}, {.group = world()}), "a Loader of 5 rows",
              "a Loader of 6 rows");
  CHECK_ERROR(nn::MoE(2, 2, 7, {.expert_group = world()}), "7 experts do not divide");

  DataParallel parallel(model.at<nn::Linear>(0));
  model.at<nn::Linear>(0).bias.requires_grad_(odd == 0);
  CHECK_ERROR(parallel.backward(model(ones({2})).sum()), "a gradient for bias");
}

TEST_CASE("a DataParallel that was moved from says so") {
  nn::Linear model(2, 2);
  DataParallel parallel(model);
  const DataParallel taker = std::move(parallel);
  // NOLINTBEGIN(bugprone-use-after-move)
  CHECK_ERROR(parallel.backward(model(ones({2})).sum()), "moved from");
  CHECK_ERROR(parallel.broadcast_buffers(), "moved from");
  // NOLINTEND(bugprone-use-after-move)
}

TEST_SUITE_END();

}  // namespace tenon::test
