// LoRA, quantised modules, the fused cross entropy, and the loading that they rely on.

#include "checks.h"

namespace tenon::test {
namespace {

struct Network : nn::Module {
  nn::Embedding embed{50, 40};
  nn::Sequential body{nn::Linear(40, 40), nn::GELU()};
  nn::MoE moe{40, 12, 4};
  nn::Linear head{40, 50, {.bias = false}};
  TENON_FIELDS(embed, body, moe, head)

  Network() { head.weight = embed.weight; }
  Tensor operator()(const Tensor& tokens) { return head(moe(body(embed(tokens)))); }
};

void disturb_adapters(const nn::Module& model) {
  const NoGradGuard no_grad;
  for (const Tensor& matrix : nn::LoraParameters(model).parameters()) matrix.normal_(0, 0.2);
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("an adapter adds alpha / r times B A, and drops only its own inputs") {
  nn::Linear layer(5, 3);
  const Tensor x = randn({64, 5});
  const Tensor before = layer(x);
  nn::add_lora(layer, {.r = 2, .lora_alpha = 6, .target_modules = {"all-linear"}, .lora_dropout = 0.5});
  CHECK_SAME(layer(x), before);
  disturb_adapters(layer);
  const Tensor change = 3 * x.mm(layer.adapter->lora_A.t()).mm(layer.adapter->lora_B.t());
  CHECK(!layer(x).allclose(before + change, 1e-3, 1e-3));
  layer.eval();
  CHECK_CLOSE(layer(x), before + change, 1e-6);
}

TEST_CASE("only adapters train, and merging keeps the function, on full and on quantised weights") {
  for (const nn::Quantization bits : {nn::Quantization::None, nn::Quantization::Int4}) {
    manual_seed(3);
    Network model;
    const Tensor tokens = randint(50, {2, 9});
    nn::quantize(model, bits, {.round_inputs = false});
    const Tensor embedded = model.embed(tokens).detach();
    const Tensor before = model(tokens);
    nn::add_lora(model, {.r = 3, .target_modules = {"body.0", "experts", "head"}});
    CHECK_CLOSE(model(tokens), before, 1e-6);
    disturb_adapters(model);
    const Tensor adapted = model(tokens);
    adapted.square().sum().backward();
    int trained = 0;
    for (const auto& [name, parameter] : model.named_parameters()) {
      CHECK(parameter.grad().defined() == (name.find("lora_") != std::string::npos));
      trained += parameter.grad().defined() && parameter.grad().any().item<bool>();
    }
    CHECK(trained == 8);
    nn::merge_lora(model);
    CHECK(nn::LoraParameters(model).tensors.empty());
    CHECK_CLOSE(model(tokens), adapted, 1e-5);
    CHECK_SAME(model.embed(tokens), embedded);
  }
}

TEST_CASE("add_lora names a wrong target, and changes nothing") {
  Network model;
  CHECK_ERROR(nn::add_lora(model, {.target_modules = {"head", "ead"}}), "'ead' matches nothing",
              "0, experts, head");
  CHECK_ERROR(nn::add_lora(model, {.r = 0}), "rank");
  CHECK((model.head.weight.requires_grad() && !model.head.adapter));
  model.to(kBFloat16);
  nn::add_lora(model, {.target_modules = {"gate_proj", "up_proj"}});
  CHECK(model.moe.experts.gate_up_adapter->r() == 16);
  CHECK(model.moe.experts.gate_up_adapter->lora_A.dtype() == kFloat32);
  CHECK(model(tensor({1, 2})).dtype() == kBFloat16);
  CHECK_ERROR(nn::add_lora(model, {.target_modules = {"experts"}}), "has an adapter already");
}

TEST_CASE("a quantised module loads full weights, its own state, and from kMeta") {
  const TempFolder folder;
  Network model;
  save(model.state_dict(), folder / "full");
  nn::quantize(model, nn::Quantization::Int4);
  CHECK(model.head.quantized->quantization() == nn::Quantization::Int8);
  CHECK(model.moe.gate.weight.defined());
  save(model.state_dict(), folder / "rounded");
  const Tensor tokens = randint(50, {7});
  for (const char* file : {"full", "rounded"}) {
    Network streamed = nn::on_meta([] { return Network(); });
    nn::quantize(streamed, nn::Quantization::Int4);
    load_into(streamed, folder / file);
    CHECK_SAME(streamed(tokens), model(tokens));
    Network loaded;
    nn::quantize(loaded, nn::Quantization::Int4);
    loaded.load_state_dict(load(folder / file));
    CHECK_SAME(loaded(tokens), model(tokens));
  }
  model.to(kFloat16);
  CHECK(model(tokens).dtype() == kFloat16);
  CHECK_ERROR(nn::quantize(model, nn::Quantization::Int8), "at full width");
}

TEST_CASE("load_into takes a dtype, and two different copies of a tied weight are an error") {
  const TempFolder folder;
  const Network source;
  StateDict state = source.state_dict().clone();
  save(state, folder / "file");
  CHECK(load_shapes(folder / "file").at("head.weight").is_meta());
  Network narrow = nn::on_meta([] { return Network(); });
  load_into(narrow, folder / "file", {.dtype = kBFloat16});
  CHECK(narrow.head.weight.dtype() == kBFloat16);
  CHECK_SAME(narrow.head.weight, source.head.weight.to(kBFloat16));

  state["head.weight"] = state["head.weight"].clone();
  state["head.weight"][49][39].add_(1);
  save(state, folder / "file");
  Network model;
  const Tensor before = model.moe.gate.weight.clone();
  CHECK_ERROR(model.load_state_dict(state), "'embed.weight' and 'head.weight' are one tied tensor");
  CHECK_ERROR(load_into(model, folder / "file"), "'embed.weight' and 'head.weight' are one tied tensor");
  CHECK_SAME(model.moe.gate.weight, before);
}

TEST_CASE("linear_cross_entropy gives the loss and gradients of its two halves") {
  manual_seed(4);
  nn::Linear head(12, 30);
  head.to(kFloat64);
  const Tensor x = randn({3, 70, 12}, kFloat64).requires_grad_();
  const Tensor target = randint(30, {3, 70}).masked_fill(rand({3, 70}) < 0.3, -100);
  const auto check = [&](const CrossEntropyOptions& options) {
    std::vector<Tensor> inputs = head.parameters();
    std::erase_if(inputs, [](const Tensor& parameter) { return !parameter.requires_grad(); });
    inputs.push_back(x);
    const Tensor fused = nn::linear_cross_entropy(x, head, target, options);
    const Tensor plain = cross_entropy(head(x).movedim(2, 1), target, options);
    CHECK_CLOSE(fused, plain, 1e-12);
    const std::vector<Tensor> expected = autograd::grad({plain.square().sum()}, inputs);
    const std::vector<Tensor> gradients = autograd::grad({fused.square().sum()}, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) CHECK_CLOSE(gradients[i], expected[i], 1e-12);
  };
  for (const Reduction reduction : {Reduction::Mean, Reduction::Sum, Reduction::None})
    check({.weight = rand({30}, kFloat64), .reduction = reduction, .label_smoothing = 0.1});
  CHECK_CLOSE(linear_cross_entropy(x, head.weight, target),
              cross_entropy(linear(x, head.weight).movedim(2, 1), target), 1e-12);
  nn::quantize(head, nn::Quantization::Int8);
  check({});
  head.requires_grad_(false);
  check({});
  nn::add_lora(head, {.target_modules = {"all-linear"}});
  disturb_adapters(head);
  check({});
  CHECK(nn::linear_cross_entropy(x, head, full_like(target, -100)).isnan().item<bool>());
  CHECK_ERROR(nn::linear_cross_entropy(x, head, target + 200), "linear_cross_entropy", "out of range");
}

TEST_CASE("linear_cross_entropy never holds all the logits") {
  const Tensor x = randn({2048, 8}).requires_grad_();
  const Tensor weight = randn({2000, 8}).requires_grad_();
  const int64_t all_logits = int64_t{2048} * 2000 * 4;
  for (const Reduction reduction : {Reduction::Mean, Reduction::None}) {
    reset_peak_memory_stats();
    const int64_t before = memory_stats().live_bytes;
    linear_cross_entropy(x, weight, randint(2000, {2048}), {.reduction = reduction}).sum().backward();
    CHECK(memory_stats().peak_bytes - before < all_logits / 2);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
