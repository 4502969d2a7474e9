// What each rank has of its own must neither be lost nor reach another rank.

#include "ranks.h"

namespace tenon::test {
namespace {

nn::MoE spread_layer() { return nn::MoE(4, 2, 12, {.expert_group = world()}); }

// A part of a user's, whose keys and shapes are not the same on all ranks.
struct Notes {
  StateDict state_dict() const { return entries; }
  void load_state_dict(const StateDict& state) {
    TENON_CHECK(!refuses || !state.contains("saved"), "these notes refuse");
    entries = state;
  }

  StateDict entries;
  bool refuses = false;
};

// Each checkpoint-N-two-ranks.safetensors in tests/fixtures is this run after one step on two ranks, saved by
// a Tenon that wrote format version N. Rank r had the seed r, and 100 + r for its noise.
struct FixtureRun {
  nn::Sequential model{nn::Linear(2, 2), nn::BatchNorm1d(2), nn::MoE(2, 1, 12, {.expert_group = world()})};
  optim::Adam optimizer{model.parameters()};
  Generator noise = Generator(7 + world().rank());
  RunParts parts = {{"model", model}, {"optimizer", optimizer}, {"noise", noise}};
};

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("one rank's experts are not saved as if they were all, but that rank can load them again") {
  if (world().size() == 1) return;
  const TempFolder folder;
  nn::MoE layer = spread_layer();
  optim::Adam optimizer(layer.parameters());
  layer(ones({3, 4})).sum().backward();
  optimizer.step();
  CHECK_ERROR(save(layer.state_dict().clone(), folder / "part"), "'experts.gate_up_proj' is only this rank's",
              "full_state_dict");
  CHECK_ERROR(save_sharded(layer.state_dict(), folder / "shards", 100), "only this rank's part");
  CHECK_ERROR(save(optimizer.state_dict(), folder / "part"), "'state.1.exp_avg' is only this rank's");
  CHECK(std::filesystem::is_empty(folder.path()));

  const StateDict kept = layer.state_dict().clone();
  const StateDict kept_moments = optimizer.state_dict().clone();
  optimizer.step();
  layer.load_state_dict(kept);
  optimizer.load_state_dict(kept_moments);
  CHECK_SAME(layer.experts.down_proj, kept.at("experts.down_proj"));
  CHECK_SAME(optimizer.state_dict().at("state.2.exp_avg"), kept_moments.at("state.2.exp_avg"));
}

TEST_CASE("experts that may be another rank's are refused, and load once they are put together") {
  if (world().size() == 1) return;
  const TempFolder folder;
  const nn::MoE saved = spread_layer();
  save(saved.named_parameters(), folder / "part");
  nn::MoE layer = spread_layer();
  const Tensor before = layer.experts.down_proj.detach().clone();
  StateDict state = load(folder / "part");
  CHECK_ERROR(layer.load_state_dict(state), "'experts.down_proj'", "may be another rank's");
  CHECK_ERROR(load_into(layer, folder / "part"), "may be another rank's");
  StateDict of_next_rank = state;
  for (const char* name : {"experts.gate_up_proj", "experts.down_proj"}) {
    const int next = (world().rank() + 1) % world().size();
    of_next_rank[detail::message("{}@rank_part_{}_of_{}", {name, next, world().size()})] = empty({0});
  }
  CHECK_ERROR(layer.load_state_dict(of_next_rank, {.strict = false}), "may be another rank's");
  CHECK_SAME(layer.experts.down_proj, before);

  for (auto& [name, values] : state) {
    if (name.starts_with("experts.")) values = world().all_gather(values).flatten(0, 1);
  }
  layer.load_state_dict(state);
  CHECK_SAME(layer.experts.down_proj, saved.experts.down_proj);
}

TEST_CASE("each rank gets back its own statistics, generator, numbers and notes") {
  const SharedFolder folder;
  const std::string path = folder.path + "/run";
  const int64_t rank = world().rank();
  nn::BatchNorm1d norm(4);
  norm.to(rank_device());
  Generator noise(100 + rank);
  int64_t rows_seen = 10 * rank;
  Notes notes{{{"saved", arange(rank).to(kBFloat16)}, {"of_" + std::to_string(rank), tensor(true)}}};
  const RunParts parts = {{"norm", norm}, {"noise", noise}, {"rows_seen", rows_seen}, {"notes", notes}};
  norm(randn({8, 4}, noise).to(rank_device()));
  save_checkpoint(path, parts, {}, world());
  const Tensor mean = norm.running_mean.clone();
  const Tensor next_number = rand({1}, noise);
  // What the ranks have in common is there once.
  CHECK(load(path).contains(".rank1.norm.running_mean") == (world().size() > 1));
  CHECK(!load(path).contains(".rank1.norm.weight"));

  norm.reset_running_stats();
  rows_seen = -1;
  notes.entries = {};
  notes.refuses = rank == world().size() - 1;
  CHECK_ERROR(load_checkpoint(path, parts, {}, world()),
              notes.refuses ? "notes refuse" : "could not load it");
  CHECK(rows_seen == -1);
  CHECK_SAME(norm.running_mean, zeros({4}));

  notes.refuses = false;
  load_checkpoint(path, parts, {}, world());
  CHECK_SAME(norm.running_mean, mean);
  CHECK_SAME(rand({1}, noise), next_number);
  CHECK(rows_seen == 10 * rank);
  CHECK(notes.entries.size() == 2);
  CHECK(notes.entries.contains("of_" + std::to_string(rank)));
  CHECK_SAME(notes.entries.at("saved"), arange(rank));

  load_checkpoint(path, parts);
  CHECK_SAME(norm.running_mean, world().all_gather(mean)[0]);
  CHECK(noise.current_seed() == 100);
}

TEST_CASE("a DataParallel that is made after a load leaves each rank its own statistics") {
  const SharedFolder folder;
  nn::BatchNorm1d norm(2);
  norm.to(rank_device());
  norm.running_mean.fill_(world().rank());
  save_checkpoint(folder.path + "/run", {{"norm", norm}}, {}, world());
  norm.reset_running_stats();
  load_checkpoint(folder.path + "/run", {{"norm", norm}}, {}, world());
  {
    const distributed::DataParallel resumed(norm);
  }
  CHECK_VALUES(norm.running_mean[0], world().rank());
  const distributed::DataParallel started_anew(norm);
  CHECK_VALUES(norm.running_mean[0], 0);
}

TEST_CASE("generators that were alike when they were saved are alike again") {
  const SharedFolder folder;
  manual_seed(5);
  save_checkpoint(folder.path + "/run", {}, {}, world());
  manual_seed(world().rank());
  load_checkpoint(folder.path + "/run", {}, {}, world());
  CHECK(default_generator().current_seed() == 5);
}

TEST_CASE("a checkpoint of two ranks in each format version opens whole, on any number of ranks") {
  for (const int version : {1, 2}) {
    const std::string path = fixture_path(detail::message("checkpoint-{}-two-ranks.safetensors", {version}));
    REQUIRE(load_metadata(path).at("tenon.checkpoint.version") == std::to_string(version));
    FixtureRun run;
    load_checkpoint(path, run.parts, {}, world());
    const SharedFolder folder;
    save_checkpoint(folder.path + "/again", run.parts, {}, world());
    const StateDict again = load(folder.path + "/again");
    for (const auto& [name, values] : load(path)) {
      INFO(name);
      const bool of_rank_1 = name.starts_with(".rank1.") || name.ends_with(".ranks");
      if (of_rank_1 && world().size() == 1) continue;
      CHECK_SAME(name.ends_with(".ranks") ? again.at(name).narrow(0, 0, 2) : again.at(name), values);
    }
    // A rank whose generator the file lacks gets a fresh one.
    if (world().rank() < version) CHECK(run.noise.current_seed() == 100 + world().rank());
    CHECK(unique(world().all_gather(rand({}, run.noise, kFloat64))).numel() == world().size());
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
