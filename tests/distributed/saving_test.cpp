// What each rank has of its own must neither be lost nor reach another rank.

#include "ranks.h"

namespace tenon::test {
namespace {

nn::MoE spread_layer() { return nn::MoE(4, 2, 12, {.expert_group = world()}); }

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

TEST_SUITE_END();

}  // namespace tenon::test
