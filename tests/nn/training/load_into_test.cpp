#include <fmt/format.h>

#include "checks.h"

namespace tenon::test {
namespace {

struct Model : nn::Module {
  nn::Conv2d conv{3, 4, 3};
  nn::BatchNorm2d norm{4};
  nn::Linear first{5, 5};
  nn::Linear second{5, 5};
  nn::Buffer table{arange(3), {.persistent = false}};
  TENON_FIELDS(conv, norm, first, second, table)

  Model() { second.weight = first.weight; }
};

// Its files hold the weight transposed, under another name.
struct Renaming : nn::Linear {
  using Linear::Linear;
  void translate_state(StateDict& state, const std::string& prefix) const override {
    state[prefix + "weight"] = state.at(prefix + "kernel").t();
    state.erase(prefix + "kernel");
  }
};

void check_same_state(const nn::Module& module, const StateDict& expected) {
  for (const auto& [name, values] : module.state_dict())
    CHECK_SAME(values, expected.at(name).to(values.dtype()));
}

// The most memory that tensors took while `body` ran, beyond what they take after it.
int64_t spare_bytes_of(const std::function<void()>& body) {
  reset_peak_memory_stats();
  body();
  return memory_stats().peak_bytes - memory_stats().live_bytes;
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("load_into fills a model, keeping its strides, dtype, ties and handles") {
  const TempFolder folder;
  StateDict state = Model().state_dict();
  save_sharded(state, folder.path(), 100);

  Model plain;
  plain.to(kFloat64);
  Model built = nn::on_meta([] { return Model(); });
  CHECK(built.conv.weight.is_meta());
  CHECK(!Model().conv.weight.is_meta());
  Model moved;
  moved.to(kMeta);
  for (Model* model : {&plain, &built, &moved}) {
    const Tensor handle = model->conv.weight;
    load_into(*model, folder.path());
    check_same_state(*model, state);
    CHECK(handle.is_same(model->conv.weight));
    CHECK(handle.requires_grad());
    CHECK(handle.is_contiguous(MemoryFormat::ChannelsLast));
    CHECK(model->first.weight.is_same(model->second.weight));
  }
  CHECK(plain.conv.weight.dtype() == kFloat64);
  CHECK_SAME(built.table, arange(3));

  built.first(ones({5}, requires_grad())).sum().backward();
  CHECK_VALUES(built.first.bias.grad(), {1, 1, 1, 1, 1});
  const Tensor stale = built.first(ones({5}, requires_grad())).sum();
  load_into(built, folder.path());
  CHECK_ERROR(stale.backward(), "in place");
}

TEST_CASE("a load_into that fails lists every fault and changes nothing") {
  const TempFolder folder;
  StateDict state = Model().state_dict();
  state.erase("conv.bias");
  state.erase("first.weight");
  state["extra"] = ones({1});
  save(state, folder / "loose");
  state["norm.weight"] = ones({7});
  save(state, folder / "wrong");

  Model model;
  const StateDict before = model.state_dict().clone();
  CHECK_ERROR(load_into(model, folder / "wrong"), "load_into: " + folder / "wrong", "'conv.bias' is missing",
              "'extra' is unexpected", "'norm.weight' has shape [7]");
  std::filesystem::resize_file(folder / "wrong", std::filesystem::file_size(folder / "wrong") - 1);
  CHECK_ERROR(load_into(model, folder / "wrong", {.strict = false}), "cut short");
  check_same_state(model, before);

  Model empty = nn::on_meta([] { return Model(); });
  CHECK_ERROR(empty.load_state_dict(before), "load_into");
  const nn::LoadResult result = load_into(empty, folder / "loose", {.strict = false, .device = kCPU});
  CHECK(result.missing_keys == std::vector<std::string>{"conv.bias"});
  CHECK(result.unexpected_keys == std::vector<std::string>{"extra"});
  CHECK(empty.conv.bias.is_meta());
  CHECK_SAME(empty.first.weight, state["second.weight"]);
}

TEST_CASE("load_into takes little more memory than the model") {
  const TempFolder folder;
  const auto build = [] {
    return nn::Sequential{nn::Linear(1000, 3000), nn::Linear(700'000, 3), nn::Conv2d(300, 300, 3)};
  };
  const StateDict state = build().state_dict();
  save(state, folder / "large");
  nn::Sequential model = nn::on_meta(build);
  CHECK(spare_bytes_of([&] { load_into(model, folder / "large"); }) <= 1 << 20);
  for (const auto& [name, values] : model.state_dict()) CHECK(values.equal(state.at(name)));
}

TEST_CASE("load_into follows modules that translate their keys, a layer at a time") {
  const TempFolder folder;
  const auto build = [] {
    nn::Sequential model{Renaming(64, 32)};
    for (int layer = 0; layer < 8; ++layer) model.push_back(nn::MoE(64, 32, 4, {.top_k = 2}));
    return model;
  };
  const StateDict expected = build().state_dict();
  StateDict stored = expected;
  stored["0.kernel"] = stored["0.weight"].t();
  stored.erase("0.weight");
  for (int layer = 1; layer <= 8; ++layer) {
    const std::string prefix = fmt::format("{}.experts.", layer);
    for (int expert = 0; expert < 4; ++expert) {
      const auto halves = stored[prefix + "gate_up_proj"][expert].chunk(2);
      stored[fmt::format("{}{}.w1.weight", prefix, expert)] = halves[0];
      stored[fmt::format("{}{}.w3.weight", prefix, expert)] = halves[1];
      stored[fmt::format("{}{}.w2.weight", prefix, expert)] = stored[prefix + "down_proj"][expert];
    }
    stored.erase(prefix + "gate_up_proj");
    stored.erase(prefix + "down_proj");
  }
  save(stored, folder / "apart");
  nn::Sequential model = nn::on_meta(build);
  constexpr int64_t kLayerBytes = int64_t{4} * 3 * 64 * 32 * 4;
  CHECK(spare_bytes_of([&] { load_into(model, folder / "apart"); }) <= 2 * kLayerBytes);
  check_same_state(model, expected);

  for (const char* key : {"1.experts.0.w1.weight", "1.experts.2.w3.weight", "2.gate.weight"})
    stored.erase(key);
  CHECK_ERROR(model.load_state_dict(stored), "'1.experts.0.w1.weight' is missing",
              "'1.experts.2.w3.weight' is missing", "'2.gate.weight' is missing");
}

TEST_CASE("chain fuses named modules as a Sequential does") {
  Model model;
  const Tensor x = randn({2, 3, 7, 7});
  const Profiler profiler;
  const Tensor fused = nn::chain(x, model.conv, model.norm, nn::ReLU(), model.first);
  CHECK(profiler.table().find("conv2d_batch_norm") != std::string::npos);
  CHECK_VALUES(model.norm.num_batches_tracked, 1);
  CHECK_CLOSE(fused, model.first(relu(model.norm(model.conv(x)))), 1e-5);
  CHECK_ERROR(nn::chain(x, nn::ReLU(), model.first), "chain[1] (Linear)");
}

TEST_SUITE_END();

}  // namespace tenon::test
