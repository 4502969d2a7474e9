// MultiheadAttention. Most cases replay what fixtures/make_attention_fixture.py computed with PyTorch.

#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

void replay(const std::string& name, const nn::MultiheadAttentionOptions& settings,
            nn::MultiheadAttentionForwardOptions options) {
  CAPTURE(name);
  static const StateDict fixture = load(fixture_path("attention.safetensors"));
  const auto recorded = [&](const std::string& key) {
    return fixture.contains(name + "/" + key) ? fixture.at(name + "/" + key) : Tensor();
  };
  nn::MultiheadAttention module(4, 2, settings);
  module.eval();
  std::string text = to_string(module);
  for (const auto& [key, tensor] : module.state_dict()) {
    text += " " + key;
    REQUIRE(tensor.sizes() == recorded(key).sizes());
    tensor.copy_(recorded(key));
  }
  const Tensor bytes = recorded("text");
  CHECK(text == std::string(bytes.data_ptr<uint8_t>(), bytes.data_ptr<uint8_t>() + bytes.numel()));

  StateDict leaves = module.named_parameters();
  std::vector<Tensor> inputs;
  for (const std::string key : {"input0", "input1", "input2"}) {
    if (recorded(key).defined()) leaves[key] = recorded(key).clone().requires_grad_();
    inputs.push_back(leaves.contains(key) ? leaves.at(key) : inputs.back());
  }
  options.attn_mask = recorded("attn_mask");
  options.key_padding_mask = recorded("key_padding_mask");
  const auto [output, weights] = module(inputs[0], inputs[1], inputs[2], options);
  CHECK_CLOSE(output, recorded("output"), 2e-6);
  REQUIRE(weights.defined() == options.need_weights);
  if (weights.defined()) CHECK_CLOSE(weights, recorded("weights"), 2e-6);
  (weights.defined() ? output.square().sum() + weights.square().sum() : output.square().sum()).backward();
  for (const auto& leaf : leaves) {
    CAPTURE(leaf.first);
    CHECK_CLOSE(leaf.second.grad(), recorded(leaf.first + ".grad"), 5e-6);
  }
  options.need_weights = false;
  CHECK_CLOSE(std::get<0>(module(inputs[0], inputs[1], inputs[2], options)), recorded("output"), 2e-6);
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("MultiheadAttention has PyTorch's keys, outputs, weights and gradients") {
  replay("self", {.dropout = 0.5}, {});
  replay("causal", {.batch_first = true}, {.is_causal = true});
  replay("cross", {.bias = false}, {.average_attn_weights = false});
  replay("appended", {.add_bias_kv = true, .add_zero_attn = true, .kdim = 3, .vdim = 2, .batch_first = true},
         {});
  replay("unbatched", {.add_bias_kv = true}, {.average_attn_weights = false});
  replay("fused", {}, {.need_weights = false, .is_causal = true});
  replay("fused_causal", {}, {.need_weights = false, .is_causal = true});
}

TEST_CASE("MultiheadAttention starts as PyTorch's does") {
  manual_seed(6);
  const nn::MultiheadAttention packed(256, 4, {.add_bias_kv = true});
  CHECK_CLOSE(packed.in_proj_weight.abs().max() / std::sqrt(6.0 / 1024), tensor(1.0), 1e-3);
  CHECK_CLOSE(packed.out_proj.weight.abs().max() * 16, tensor(1.0), 1e-3);
  CHECK_SAME(cat({packed.in_proj_bias, packed.out_proj.bias}), zeros({1024}));
  CHECK_CLOSE(cat({packed.bias_k, packed.bias_v}).std() * 16, tensor(1.0), 0.1);
  const nn::MultiheadAttention apart(256, 4, {.kdim = 128});
  CHECK_CLOSE(apart.k_proj_weight.abs().max() / std::sqrt(6.0 / 384), tensor(1.0), 1e-3);
}

TEST_CASE("MultiheadAttention drops weights while it trains, fused or not") {
  manual_seed(7);
  nn::MultiheadAttention module(4, 2, {.dropout = 1});
  const Tensor x = randn({5, 4});
  for (const bool need_weights : {true, false}) {
    module.train();
    CHECK_SAME(std::get<0>(module(x, x, x, {.need_weights = need_weights})), zeros({5, 4}));
    module.eval();
    CHECK(std::get<0>(module(x, x, x, {.need_weights = need_weights})).ne(0).all().item<bool>());
  }
}

TEST_CASE("MultiheadAttention names what is wrong with a call") {
  CHECK_ERROR(nn::MultiheadAttention(10, 4), "multiple of num_heads", "10 and 4");
  CHECK_ERROR(nn::MultiheadAttention(4, 2, {.dropout = 2}), "dropout");
  const nn::MultiheadAttention module(4, 2);
  const Tensor x = ones({5, 3, 4});
  CHECK_ERROR(module(x, x, ones({4, 3, 4})), "MultiheadAttention:", "[S,N,4]", "[4, 3, 4]");
  CHECK_ERROR(module(ones({5, 1, 4}), x, x), "[5, 1, 4]");
  CHECK_ERROR(module(x, x, x, {.key_padding_mask = ones({5, 3})}), "'key_padding_mask'", "[3, 5]");
  CHECK_ERROR(module(x, x, x, {.attn_mask = ones({3, 5, 5})}), "'attn_mask'", "[5, 5] or [6, 5, 5]");
  CHECK_ERROR(module(x, x, x, {.attn_mask = ones({5, 5}, kUInt8)}), "bool or floating point");
  CHECK_ERROR(module(x, x, x, {.is_causal = true}), "is_causal", "'attn_mask'");
}

TEST_CASE("a query that sees nothing attends to nothing, whether or not the weights are wanted") {
  const nn::MultiheadAttention attention(4, 2);
  const Tensor x = randn({3, 2, 4}, requires_grad());
  const Tensor padding = tensor({{false, false, true}, {true, true, true}});
  const auto [output, weights] = attention(x, x, x, {.key_padding_mask = padding});
  CHECK_SAME(weights[1], zeros({3, 3}));
  CHECK_CLOSE(output, std::get<0>(attention(x, x, x, {.key_padding_mask = padding, .need_weights = false})),
              1e-5);
  CHECK(autograd::grad({output.sum()}, {x})[0].isfinite().all().item<bool>());
}

TEST_SUITE_END();

}  // namespace tenon::test
