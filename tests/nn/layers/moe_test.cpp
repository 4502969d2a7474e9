#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using nn::Scoring;

// What fixtures/make_moe_fixture.py computed with Hugging Face transformers.
StateDict fixture_under(const std::string& prefix) {
  return entries_under(load(fixture_path("moe.safetensors")), prefix);
}

void check_against_transformers(const std::string& name, int64_t experts, const nn::MoEOptions& options) {
  CAPTURE(name);
  const StateDict expected = fixture_under(name);
  CHECK(fixture_under(name + "/separate").size() > fixture_under(name + "/stacked").size());
  for (const char* layout : {"/stacked", "/separate"}) {
    nn::MoE layer(12, 5, experts, options);
    layer.load_state_dict(fixture_under(name + layout));
    const Tensor x = expected["x"].clone().requires_grad_();
    const Tensor output = layer(x);
    output.backward(expected["upstream"]);
    CHECK_CLOSE(output, expected["output"], 2e-6);
    CHECK_CLOSE(x.grad(), expected["x_gradient"], 2e-6);
    for (const auto& [key, parameter] : layer.named_parameters()) {
      CHECK_CLOSE(parameter.grad(), expected["gradient/" + key], 2e-6);
    }
    // Theirs is top_k at perfect balance.
    if (options.scoring != Scoring::Sigmoid)
      CHECK_CLOSE(layer.aux_loss() * options.top_k, expected["balance_loss"], 1e-6);
  }
}

// Token t goes to the experts whose number divides t + 1.
struct DivisorRouter : nn::Module {
  nn::Parameter weights{ones({3})};
  TENON_FIELDS(weights)

  nn::RouterChoices operator()(const Tensor& tokens) const {
    const Tensor map = arange(1, tokens.size(0) + 1).unsqueeze(1) % tensor({2, 3, 50}) == 0;
    return {.experts = map, .probs = weights.expand_as(map)};
  }
};

struct Network : nn::Module {
  nn::Linear first{4, 8};
  std::vector<nn::MoE> layers;
  TENON_FIELDS(first, layers)
};

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("MoE gives the outputs and gradients of Hugging Face's blocks, from both weight layouts") {
  check_against_transformers("mixtral", 4, {.top_k = 2});
  check_against_transformers("qwen3", 6, {.top_k = 3});
  check_against_transformers("qwen3_raw", 6, {.top_k = 3, .scoring = Scoring::SoftmaxBeforeTopK});
  check_against_transformers("deepseek", 12,
                             {.top_k = 3,
                              .scoring = Scoring::Sigmoid,
                              .scale = 2.5,
                              .groups = 4,
                              .top_groups = 2,
                              .shared_experts = 2});
}

TEST_CASE("separate experts load at any depth, and a faulty set changes nothing") {
  Network network;
  network.layers.emplace_back(12, 5, 4);
  StateDict state = network.first.state_dict();
  state = {{"first.weight", state["weight"]}, {"first.bias", state["bias"]}};
  for (const auto& [key, value] : fixture_under("mixtral/separate")) state["layers.0." + key] = value;
  const Tensor before = network.layers[0].gate.weight.clone();
  StateDict faulty = state;
  faulty.erase("layers.0.experts.3.w3.weight");
  CHECK_ERROR(network.load_state_dict(faulty), "'layers.0.experts.3.w3.weight' is missing");
  faulty["layers.0.experts.3.w3.weight"] = ones({12, 5});
  CHECK_ERROR(network.load_state_dict(faulty), "'layers.0.experts.3.w3.weight' has shape [12, 5]");
  CHECK_SAME(network.layers[0].gate.weight, before);
  network.load_state_dict(state);
  CHECK_SAME(network.layers[0].experts.gate_up_proj,
             fixture_under("mixtral/stacked")["experts.gate_up_proj"]);
}

TEST_CASE("MoE's output and losses have first and second derivatives under each scoring") {
  for (const Scoring scoring : {Scoring::SoftmaxAfterTopK, Scoring::SoftmaxBeforeTopK, Scoring::Sigmoid}) {
    manual_seed(1);
    nn::MoE layer(3, 2, 4,
                  {.scoring = scoring, .capacity_factor = 0.8, .shared_experts = 1, .gate_shared = true});
    layer.to(kFloat64);
    const auto all = [&](const std::vector<Tensor>& in) {
      const nn::MoEResult result = layer.forward(in[0]);
      return cat({result.output.flatten(), stack({result.aux_loss, result.z_loss})});
    };
    CHECK(gradcheck(all, {variable({5, 3})}));
    CHECK(gradgradcheck(all, {variable({5, 3})}));
  }
}

TEST_CASE("the balance loss is 1 when even and E when one expert takes all; ties go to the lowest expert") {
  nn::MoE layer(4, 2, 4, {.top_k = 1, .scoring = Scoring::SoftmaxBeforeTopK});
  layer.gate.weight.data().copy_(eye(4) * 50);
  CHECK_VALUES(layer.forward(eye(4)).aux_loss, 1);
  CHECK_VALUES(layer.forward(eye(4)).z_loss, 2500);
  CHECK_VALUES(layer.forward(eye(4)[2].expand({6, 4})).aux_loss, 4);
  CHECK_VALUES(layer.forward(zeros({3, 4})).counts, {3, 0, 0, 0});
}

TEST_CASE("capacity drops by probability or position, and padding changes no output") {
  const Tensor x = tensor({{1.0, 0.0}, {3.0, 0.0}, {2.0, 0.0}, {0.0, 1.0}});
  const auto run = [&](nn::DropPolicy policy, bool pad) {
    manual_seed(0);
    const nn::MoE layer(2, 3, 2,
                        {.top_k = 1,
                         .scoring = Scoring::SoftmaxBeforeTopK,
                         .capacity_factor = 0.9,
                         .drop_policy = policy,
                         .pad_to_capacity = pad});
    layer.gate.weight.data().copy_(eye(2));
    return layer.forward(x);
  };
  const nn::MoEResult best = run(nn::DropPolicy::HighestProbs, false);
  CHECK_VALUES(best.counts, {3, 1});
  CHECK_VALUES(best.kept, {2, 1});
  CHECK_VALUES(best.output.any(1), {0, 1, 1, 1});
  CHECK_VALUES(run(nn::DropPolicy::EarliestTokens, false).output.any(1), {1, 1, 0, 1});
  CHECK_CLOSE(run(nn::DropPolicy::HighestProbs, true).output, best.output, 1e-6);
}

TEST_CASE("the bias moves against the load of training calls alone, and stays float32") {
  nn::MoE layer(3, 2, 3, {.top_k = 1, .scoring = Scoring::Sigmoid});
  layer.gate.weight.data().copy_(eye(3));
  const Tensor x = eye(3).index({tensor({0, 0, 1})});
  autograd::recompute(layer, x.clone().requires_grad_()).sum().backward();
  layer(eye(3).index({tensor({2, 2, 1})}));
  layer(eye(3).index(
      {tensor({0, 2, 1, 1, 0, 0})}));  // 5, 4 and 3 in all; a replay that counted would make the mean 5
  layer.forward(x);
  layer.eval();
  layer(x);
  layer.update_bias(0.5);
  layer.update_bias(0.5);
  CHECK_VALUES(layer.state_dict()["gate.e_score_correction_bias"], {-0.5, 0.0, 0.5});
  CHECK_VALUES(layer.forward(x).counts, {0, 0, 3});
  layer.gate.update_bias(tensor({100, 1, 1}, kUInt8), 0.5);
  CHECK_VALUES(layer.gate.e_score_correction_bias, {-1.0, 0.5, 1.0});
  CHECK_ERROR(layer.update_bias(NAN), "update_bias:", "finite");
  layer.to(kBFloat16);
  CHECK(layer.gate.e_score_correction_bias.dtype() == kFloat32);
  CHECK(layer(x.to(kBFloat16)).dtype() == kBFloat16);
  CHECK_ERROR(nn::MoE(3, 2, 3).update_bias(), "sigmoid");
}

TEST_CASE("aux_loss belongs to the last call that recorded gradients") {
  const nn::MoE layer(4, 3, 4);
  CHECK_ERROR(layer.aux_loss(), "order of operands");
  const Tensor output = layer(randn({6, 4}));
  const Tensor loss = layer.aux_loss();
  {
    const NoGradGuard no_grad;
    layer(randn({2, 4}));
  }
  layer.forward(randn({2, 4}));
  CHECK(layer.aux_loss().is_same(loss));
  CHECK(layer.counts().sum().item<int64_t>() == 12);
  output.sum().backward();
  CHECK_ERROR((layer(randn({6, 4})).sum() + loss).backward(), "freed");
}

TEST_CASE("a recomputed layer gives the same gradients, those of its losses included") {
  nn::MoE layer(4, 3, 4, {.jitter = 0.1});
  const Tensor x = randn({9, 4}).requires_grad_();
  const auto router_gradient = [&](bool recomputed) {
    manual_seed(3);
    const Tensor output = recomputed ? autograd::recompute(layer, x) : layer(x);
    return autograd::grad({output.sum() + layer.aux_loss() + layer.z_loss()}, {layer.gate.weight})[0];
  };
  CHECK_SAME(router_gradient(true), router_gradient(false));
}

TEST_CASE("a layer takes one's own router and experts") {
  std::vector<nn::Linear> experts;
  experts.reserve(3);
  for (int e = 0; e < 3; ++e) experts.emplace_back(4, 2);
  nn::MoEWith layer(DivisorRouter(), nn::ExpertList(std::move(experts)), 3);
  const Tensor x = randn({6, 4});
  const Tensor output = layer(x);
  CHECK_SAME(output[0], zeros({2}));
  CHECK_CLOSE(output[5], layer.experts.at(0)(x[5]) + layer.experts.at(1)(x[5]), 1e-6);
  CHECK_VALUES(layer.counts(), {3, 2, 0});
  CHECK_VALUES(layer.aux_loss(), 0);
  output.sum().backward();
  CHECK_SAME(layer.named_parameters()["experts.2.weight"].grad(), zeros({2, 4}));
  CHECK(layer.gate.weights.grad().defined());
}

TEST_CASE("no tokens, NaN scores and meta go through MoE") {
  for (const nn::MoEOptions& options :
       {nn::MoEOptions{},
        {.scoring = Scoring::Sigmoid, .groups = 2, .capacity_factor = 1, .pad_to_capacity = true}}) {
    nn::MoE layer(4, 3, 6, options);
    const nn::MoEResult none = layer.forward(ones({2, 0, 4}));
    CHECK(none.output.sizes() == IntArrayRef{2, 0, 4});
    CHECK_VALUES(none.aux_loss + none.z_loss + none.counts.sum(), 0);
    (none.output.sum() + none.aux_loss).backward();
    CHECK_SAME(layer.experts.down_proj.grad(), zeros({6, 4, 3}));

    const Tensor x = randn({3, 4});
    x[1][0] = NAN;
    const Tensor output = layer(x);
    output.sum().backward();
    CHECK_VALUES(output.isnan().any(1), {0, 1, 0});

    layer.to(kMeta);
    CHECK(layer(empty({5, 2, 4}, kMeta)).sizes() == IntArrayRef{5, 2, 4});
  }
}

TEST_CASE("MoE refuses options that cannot work") {
  CHECK_ERROR(nn::MoE(4, 3, 2, {.top_k = 3}), "top_k", "2 experts", "3");
  CHECK_ERROR(nn::MoE(4, 3, 2, {.top_k = 1}), "never learn",
              "{.top_k = 1, .scoring = nn::Scoring::SoftmaxBeforeTopK}");
  CHECK_ERROR(nn::MoE(4, 3, 0), "at least one expert");
  CHECK_ERROR(nn::MoE(4, -3, 2), "-3");
  CHECK_ERROR(nn::MoE(4, 3, 6, {.groups = 4}), "equal groups");
  CHECK_ERROR(nn::MoE(4, 3, 6, {.top_k = 3, .groups = 3}), "hold only 2");
  CHECK_ERROR(nn::MoE(4, 3, 6, {.capacity_factor = NAN}), "capacity_factor");
  CHECK_ERROR(nn::MoE(4, 3, 6, {.pad_to_capacity = true}), "capacity_factor");
  CHECK_ERROR(nn::MoE(4, 3, 6)(ones({2, 5})), "MoE", "4 features", "[2, 5]");
}

TEST_CASE("memory stays flat while the token counts differ, and the weights do not depend on the threads") {
  const auto train = [](int threads, int64_t steps) {
    const ThreadCount count(threads);
    manual_seed(0);
    nn::MoE layer(32, 24, 8);
    optim::AdamW optimizer(layer.parameters());
    int64_t live_early = 0;
    for (int64_t step = 1; step <= steps; ++step) {
      optimizer.zero_grad();
      const Tensor output = layer(randn({step * 331 % 997, 32}));
      (output.square().sum() + layer.aux_loss()).backward();
      optimizer.step();
      layer(ones({1, 32}));
      if (step == 1) live_early = memory_stats().live_bytes - output.nbytes();
    }
    // Only the threads' working memory may have grown.
    CHECK(memory_stats().live_bytes < live_early + (1 << 20));
    return layer.state_dict();
  };
  const StateDict alone = train(1, 100);
  for (const auto& [name, weights] : train(3, 100)) CHECK_SAME(weights, alone[name]);
}

TEST_SUITE_END();

}  // namespace tenon::test
