// The decoder, against what transformers made of tiny random models.

#include <map>
#include <set>

#include "fixtures.h"

namespace tenon::test {
namespace {

const std::vector<std::string> kTypes = {"llama",   "mistral",   "qwen2", "qwen3",
                                         "mixtral", "qwen3_moe", "olmoe", "granitemoe"};

Tensor first_gradient(const lm::CausalLM& model) {
  return model.model.layers[0].self_attn.q_proj.weight.grad();
}

void check_config_refused(const std::string& type, const json& patch, const std::string& cause) {
  CAPTURE(patch.dump());
  CHECK_ERROR(lm::CausalLM::from_pretrained(ChangedFolder("models/" + type).with("config.json", patch)),
              cause);
}

}  // namespace

TEST_SUITE_BEGIN("lm");

TEST_CASE("each type of model gives the logits, loss, gradient and greedy text of transformers") {
  for (const std::string& type : kTypes) {
    CAPTURE(type);
    const StateDict expected = expected_of(type);
    const lm::CausalLM model = tiny_model(type);
    CHECK(!model.is_training());
    CHECK_CLOSE(model(expected["tokens"]).slice(2, 0, 41), expected["logits"], 1e-5);
    const Tensor loss = model.loss(expected["tokens"], expected["labels"]);
    CHECK_CLOSE(loss, expected["loss"], 1e-5);
    loss.backward();
    CHECK_CLOSE(first_gradient(model), expected["gradient"], 1e-5);
    const std::vector<int64_t> prompt = list_of(expected["tokens"][0]);
    CHECK(lm::generate(model, prompt, {.max_new_tokens = 12, .min_new_tokens = 6}) ==
          list_of(expected["greedy"]));
    CHECK(
        lm::generate(model, prompt, {.max_new_tokens = 12, .min_new_tokens = 6, .repetition_penalty = 1.8}) ==
        list_of(expected["penalised"]));
  }
}

TEST_CASE("a cache, packed sequences and recomputation change no result") {
  for (const std::string& type : kTypes) {
    CAPTURE(type);
    lm::CausalLM model = tiny_model(type);
    model.config.router_aux_loss_coef = 0;
    const Tensor tokens = randint(3, 41, {2, 90}, Generator(1));
    {
      const NoGradGuard no_grad;
      lm::Cache cache;
      std::vector<Tensor> pieces;
      for (const Tensor& piece : tokens.split_with_sizes({3, 1, 7, 1, 78}, 1))
        pieces.push_back(model(piece, {.cache = &cache}));
      CHECK_CLOSE(cat(pieces, 1), model(tokens), 1e-5);
      CHECK_CLOSE(model(tokens, {.only_last = true}), model(tokens).slice(1, -1), 1e-5);
      CHECK_ERROR(model(tokens[0].unsqueeze(0), {.cache = &cache}), "start with a new Cache");
    }
    const Tensor labels = tokens.slice(1, 0, 12).clone();
    labels[1].slice(0, 5).fill_(lm::kIgnoredLabel);
    model.loss(tokens.slice(1, 0, 12), labels).backward();
    const Tensor padded = first_gradient(model);
    const std::vector<lm::Example> examples = {
        {list_of(labels[0]), list_of(labels[0])},
        {list_of(labels[1].slice(0, 0, 5)), list_of(labels[1].slice(0, 0, 5))}};
    model.zero_grad();
    model.loss(examples).backward();
    const Tensor packed = first_gradient(model);
    CHECK_CLOSE(packed, padded, 1e-5);
    model.zero_grad();
    model.model.recompute = true;
    model.loss(examples).backward();
    CHECK_SAME(first_gradient(model), packed);
  }
}

TEST_CASE("a hook on any module of a model runs once for the logits, and once for the loss") {
  for (const std::string& type : kTypes) {
    CAPTURE(type);
    lm::CausalLM model = tiny_model(type);
    const StateDict expected = expected_of(type);
    std::map<std::string, int> calls;
    for (const auto& entry : model.named_modules())
      model.register_forward_hook(entry.first, [&count = calls[entry.first]](const Tensor&) { ++count; });
    CHECK_CLOSE(model(expected["tokens"]).slice(2, 0, 41), expected["logits"], 1e-5);
    CHECK_CLOSE(model.loss(expected["tokens"], expected["labels"]), expected["loss"], 1e-5);
    // `loss` does not call the model's own operator().
    for (const auto& entry : calls) CHECK_MESSAGE(entry.second == (entry.first.empty() ? 1 : 2), entry.first);

    const std::string last_layer = "model.layers." + std::to_string(model.model.layers.size() - 1);
    model.register_forward_hook(last_layer, [](const Tensor& hidden) { return zeros_like(hidden); });
    CHECK(model(expected["tokens"]).abs().max().item<float>() == 0);
  }
}

TEST_CASE("a model is saved with the keys, dtype and values of its published file") {
  for (const std::string& type : kTypes) {
    CAPTURE(type);
    const TempFolder folder;
    const auto model = lm::CausalLM::from_pretrained(lm_fixture("models/" + type));
    CHECK(model.dtype() == kBFloat16);
    model.save_pretrained(folder / "new/model");
    const StateDict original = load(lm_fixture("models/" + type));
    const StateDict saved = load(folder / "new/model");
    REQUIRE(saved.size() == original.size());
    for (const auto& [name, values] : original) CHECK_SAME(saved.at(name), values);

    // The layout in memory loads too.
    save(model.state_dict(), folder / "new/model/model.safetensors");
    const Tensor tokens = expected_of(type)["tokens"];
    CHECK_SAME(lm::CausalLM::from_pretrained(folder / "new/model")(tokens), model(tokens));
  }
}

TEST_CASE("a model that is quantised while it loads computes with its rounded weights") {
  for (const std::string type : {"llama", "mixtral", "granitemoe"}) {
    for (const nn::Quantization bits : {nn::Quantization::Int8, nn::Quantization::Int4}) {
      CAPTURE(type);
      const Tensor tokens = expected_of(type)["tokens"];
      lm::CausalLM model = tiny_model(type, bits);
      CHECK(model.model.layers[1].self_attn.q_proj.quantized->quantization() == bits);
      CHECK(model.lm_head.quantized->codes.is_same(model.model.embed_tokens.quantized->codes) ==
            model.config.tie_word_embeddings);
      const Tensor original = tiny_model(type)(tokens);
      CHECK((model(tokens) - original).norm().item<double>() <
            (bits == nn::Quantization::Int8 ? 0.1 : 0.7) * original.norm().item<double>());

      const TempFolder folder;
      model.save_pretrained(folder.path());
      model.for_each<nn::QuantizedWeight>(
          [](const std::string& /*name*/, nn::QuantizedWeight& weight) { weight.round_inputs = false; });
      CHECK_CLOSE(lm::CausalLM::from_pretrained(folder.path())(tokens), model(tokens), 1e-5);
    }
  }
}

TEST_CASE("the older keys of config.json mean the same") {
  const ChangedFolder folder("models/llama");
  json scaling = json::parse(read_file(folder / "config.json"))["rope_parameters"];
  scaling.erase("rope_theta");
  folder.with("config.json", {{"rope_parameters", nullptr},
                              {"rope_scaling", scaling},
                              {"rope_theta", 50},
                              {"head_dim", nullptr},
                              {"trainer_version", "1.2"}});
  CHECK(lm::Config::from_pretrained(folder.path()).rope_frequencies ==
        tiny_model("llama").config.rope_frequencies);
}

TEST_CASE("a setting that is not implemented, or a file that does not fit, is refused by name") {
  check_config_refused("llama", {{"model_type", "gemma"}},
                       "'gemma' is not implemented; the types are llama, mistral");
  check_config_refused("llama", {{"hidden_act", "gelu"}}, "config.json: 'hidden_act' is \"gelu\"");
  check_config_refused("llama", {{"rope_parameters", {{"rope_type", "longrope"}}}},
                       "'longrope' is not implemented");
  check_config_refused("qwen2", {{"rope_parameters", {{"partial_rotary_factor", 0.5}}}},
                       "'partial_rotary_factor'");
  check_config_refused("llama", {{"attn_logit_softcapping", 30}},
                       "'attn_logit_softcapping' is not implemented");
  check_config_refused("llama", {{"sliding_window", 8}}, "'sliding_window' is not implemented");
  check_config_refused("llama", {{"quantization_config", {{"bits", 4}}}}, "'quantization_config'");
  check_config_refused("qwen3", {{"layer_types", {"full_attention", "linear_attention"}}},
                       "\"linear_attention\" for layer 1");
  check_config_refused("olmoe", {{"num_experts_per_tok", 9}}, "must not exceed the 3 experts");
  check_config_refused("mistral", {{"hidden_size", "24"}}, "'hidden_size' must be a whole number");
  check_config_refused("mistral", {{"num_hidden_layers", 1}},
                       "'model.layers.1.input_layernorm.weight' is unexpected");
  check_config_refused("mistral", {{"tie_word_embeddings", true}}, "one tied tensor");
  CHECK_ERROR(lm::CausalLM::from_pretrained(
                  ChangedFolder("models/mistral").with("config.json", {{"tie_word_embeddings", true}}),
                  {.quantize = nn::Quantization::Int4}),
              "one tied tensor");
  CHECK_ERROR(lm::CausalLM::from_pretrained("/no/such/folder"), "config.json: there is no such file");
  CHECK_ERROR(tiny_model("llama")(tensor({{1, 41}})), "41");
  CHECK_ERROR(tiny_model("llama")(tensor({1, 2})), "int64 [B,T]");
}

TEST_CASE("generation samples within top-k and top-p, streams, stops and reuses a prompt") {
  const lm::CausalLM model = tiny_model("mistral");
  const std::vector<int64_t> prompt = {5, 9, 7};
  const auto [probabilities, likeliest] =
      (model(tensor(prompt).unsqueeze(0))[0][-1].detach() / 2).softmax(0).sort(0, true);
  const auto drawn = [&](int64_t top_k, double top_p) {
    std::set<int64_t> tokens;
    for (int i = 0; i < 60; ++i)
      tokens.insert(lm::generate(
          model, prompt,
          {.max_new_tokens = 1, .do_sample = true, .temperature = 2, .top_k = top_k, .top_p = top_p})[0]);
    return tokens;
  };
  manual_seed(0);
  const std::vector<int64_t> best = list_of(likeliest.slice(0, 0, 3));
  CHECK(drawn(3, 1) == std::set(best.begin(), best.end()));
  CHECK(drawn(0, probabilities[0].item<double>() + 1e-4) == std::set{best[0], best[1]});
  CHECK(drawn(0, 1).size() > 10);

  CHECK(lm::generate(model, prompt, {.eos_token_id = best}) == std::vector{best[0]});
  CHECK(lm::generate(model, prompt, {.min_new_tokens = 1, .eos_token_id = std::vector{best[0]}})[0] ==
        best[1]);
  std::vector<int64_t> streamed;
  lm::PromptCache cache;
  const auto take_four = [&](int64_t token) { return streamed.push_back(token), streamed.size() < 4; };
  CHECK(lm::generate(model, prompt, {.min_new_tokens = 9, .on_token = take_four, .prompt_cache = &cache})
            .size() == 4);
  const std::vector<int64_t> longer = {5, 9, 7, streamed[0], 30, 31};
  CHECK(lm::generate(model, longer, {.prompt_cache = &cache}) == lm::generate(model, longer));

  CHECK_ERROR(lm::generate(model, {}), "at least one token");
  CHECK_ERROR(lm::generate(model, {41}), "the token 41");
  CHECK_ERROR(lm::generate(model, prompt, {.do_sample = true, .temperature = 0}),
              "temperature must be positive");
  const ChangedFolder folder("models/mistral");
  CHECK(lm::generate(lm::CausalLM::from_pretrained(folder.with(
                         "generation_config.json", {{"max_new_tokens", 2}, {"min_new_tokens", 2}})),
                     prompt)
            .size() == 2);
  CHECK_ERROR(
      lm::generate(lm::CausalLM::from_pretrained(folder.with("generation_config.json", {{"num_beams", 4}})),
                   prompt),
      "'num_beams'");
}

TEST_CASE("peft's adapters load, save with the same keys and values, and merge") {
  for (const std::string type : {"llama", "mixtral", "qwen3_moe", "olmoe", "granitemoe"}) {
    CAPTURE(type);
    const StateDict expected = expected_of(type);
    const auto check_adapted = [&](const lm::CausalLM& model) {
      CHECK_CLOSE(model(expected["tokens"]).slice(2, 0, 41), expected["adapted"], 1e-5);
    };
    const std::string theirs = lm_fixture("models/" + type + "/adapter");
    lm::CausalLM model = tiny_model(type);
    lm::load_adapter(model, theirs);
    check_adapted(model);

    const TempFolder folder;
    lm::save_adapter(model, folder / "adapter");
    const StateDict original = load(theirs + "/adapter_model.safetensors");
    const StateDict saved = load(folder / "adapter/adapter_model.safetensors");
    REQUIRE(saved.size() == original.size());
    for (const auto& [name, values] : original) CHECK_SAME(saved.at(name), values);
    lm::load_adapter(model, folder / "adapter");
    check_adapted(model);

    CHECK_ERROR(model.save_pretrained(folder / "merged"), "merge_lora");
    nn::merge_lora(model);
    model.save_pretrained(folder / "merged");
    check_adapted(lm::CausalLM::from_pretrained(folder / "merged"));
  }
}

TEST_CASE("an adapter that does not fit is refused, and the model stays as it was") {
  lm::CausalLM model = tiny_model("llama");
  const auto load_with = [&](const json& patch) {
    lm::load_adapter(model, ChangedFolder("models/llama/adapter").with("adapter_config.json", patch));
  };
  CHECK_ERROR(load_with({{"use_dora", true}}), "'use_dora' is not implemented");
  CHECK_ERROR(load_with({{"init_lora_weights", "pissa"}}), "'init_lora_weights'");
  CHECK_ERROR(load_with({{"modules_to_save", {"lm_head"}}}), "'modules_to_save'");
  CHECK_ERROR(load_with({{"r", 4}}), "need shape [4, 24]");
  CHECK_ERROR(load_with({{"target_modules", {"q_proj", "k_proj"}}}), "k_proj.lora_A.weight' is missing");
  CHECK_ERROR(lm::load_adapter(model, lm_fixture("models/olmoe/adapter")), "is not a LoRA matrix");
  CHECK(nn::LoraParameters(model).tensors.empty());
  CHECK(model.lm_head.weight.requires_grad());
  CHECK_ERROR(lm::save_adapter(model, "unused"), "has no adapter");
}

TEST_SUITE_END();

}  // namespace tenon::test
