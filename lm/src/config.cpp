#include "tenon/lm/config.h"

#include <algorithm>
#include <cmath>

#include "families.h"
#include "rope.h"

namespace tenon::lm {
namespace {

// clang-format off
constexpr Family kFamilies[] = {
    {.model_type = "llama", .max_position_embeddings = 2048},
    {.model_type = "mistral", .biases = Biases::Never, .sliding = Sliding::All, .sliding_window = 4096,
     .num_key_value_heads = 8, .max_position_embeddings = 131072},
    {.model_type = "qwen2", .biases = Biases::AlwaysQkv, .sliding = Sliding::SomeSwitched, .sliding_window = 4096,
     .num_key_value_heads = 32},
    {.model_type = "qwen3", .query_key_norm = QueryKeyNorm::EachHead, .sliding = Sliding::SomeSwitched,
     .sliding_window = 4096, .head_dim = 128, .num_key_value_heads = 32},
    {.model_type = "mixtral", .biases = Biases::Never, .sliding = Sliding::All, .experts = ExpertFiles::Mixtral,
     .num_key_value_heads = 8, .num_experts_per_tok = 2, .max_position_embeddings = 131072, .rms_norm_eps = 1e-5,
     .rope_theta = 1e6},
    {.model_type = "qwen3_moe", .query_key_norm = QueryKeyNorm::EachHead, .sliding = Sliding::AllSwitched,
     .experts = ExpertFiles::OneByOne, .sliding_window = 4096, .num_key_value_heads = 4, .num_experts_per_tok = 8},
    {.model_type = "olmoe", .query_key_norm = QueryKeyNorm::AllHeads, .experts = ExpertFiles::OneByOne,
     .num_experts_per_tok = 8, .max_position_embeddings = 4096, .rms_norm_eps = 1e-5, .router_aux_loss_coef = 1e-2},
    {.model_type = "granitemoe", .experts = ExpertFiles::Granite, .num_experts_per_tok = 2,
     .max_position_embeddings = 2048},
};
// clang-format on

constexpr int64_t kMostLayers = 4096;
constexpr int64_t kWidestHead = 1 << 16;

// Published files carry notes of their tools, such as "unsloth_version". A key that nothing reads is taken
// for a setting if its name speaks of a part of the model.
bool may_change_the_model(const std::string& key) {
  constexpr std::string_view kParts[] = {
      "act",   "alibi", "attention", "attn",   "bias",   "cap",      "causal", "clip",
      "dim",   "drop",  "embed",     "expert", "group",  "head",     "layer",  "logit",
      "mlp",   "moe",   "multipl",   "norm",   "parall", "position", "qk",     "quant",
      "resid", "rope",  "rotary",    "rout",   "scal",   "shared",   "window"};
  return !key.starts_with('_') && std::ranges::any_of(kParts, [&](std::string_view part) {
    return key.find(part) != std::string::npos;
  });
}

void check_kind_of_model(Settings& file) {
  for (const Json& name : file["architectures"]) {
    TENON_CHECK(name.is_string() && name.get<std::string>().ends_with("ForCausalLM"),
                "'architectures' has {}, but only causal language models are implemented", name.dump());
  }
  if (file["hidden_act"] != "swish") file.require("hidden_act", "silu");
  // Some files repeat what their model type implies.
  file.require("activation_function", "silu");
  file.require("position_embedding_type", "rope");
  file.require("is_causal", true);
  TENON_CHECK(!file.has("quantization_config"),
              "the setting 'quantization_config' is not implemented; load the original model, which Tenon "
              "can quantise itself");
  file.ignore({"attn_implementation", "experts_implementation", "output_attentions"});
}

void read_attention(Settings& file, const Family& family, Config& config) {
  const int64_t heads = config.num_attention_heads = file.size("num_attention_heads");
  const bool has_default = family.num_key_value_heads > 0 && !file.mentions("num_key_value_heads");
  config.num_key_value_heads =
      file.size("num_key_value_heads", has_default ? family.num_key_value_heads : heads);
  TENON_CHECK(heads % config.num_key_value_heads == 0,
              "'num_key_value_heads' must divide the {} attention heads, got {}", heads,
              config.num_key_value_heads);
  config.head_dim = file.size("head_dim", family.head_dim > 0 ? family.head_dim : config.hidden_size / heads);
  TENON_CHECK(config.head_dim > 0 && config.head_dim <= kWidestHead && config.head_dim % 2 == 0,
              "'head_dim' must be an even number from 2 to {}, got {}", kWidestHead, config.head_dim);
  config.o_bias = family.biases == Biases::IfAttentionBias && file.flag("attention_bias");
  config.qkv_bias = config.o_bias || family.biases == Biases::AlwaysQkv;
  if (family.biases == Biases::AlwaysQkv) file.ignore({"attention_bias"});
  config.query_key_norm = family.query_key_norm;
  file.require("use_qk_norm", family.query_key_norm != QueryKeyNorm::None);
  if (family.model_type == "olmoe" && file.has("clip_qkv")) config.clip_qkv = file.positive("clip_qkv");
  config.attention_dropout = file.number("attention_dropout", 0);
  config.attention_multiplier = 1 / std::sqrt(static_cast<double>(config.head_dim));
  read_rope(file, family.rope_theta, config);
}

void read_windows(Settings& file, const Family& family, Config& config) {
  std::optional<int64_t> window;
  if (family.sliding != Sliding::Never) {
    const int64_t size =
        file.size("sliding_window", file.mentions("sliding_window") ? 0 : family.sliding_window, 0);
    if (size > 0 && (family.sliding == Sliding::All || file.flag("use_sliding_window"))) window = size;
    file.ignore({"use_sliding_window", "max_window_layers"});
  }
  const bool by_layer = family.sliding == Sliding::SomeSwitched;
  const int64_t first_sliding = by_layer ? file.size("max_window_layers", 28, 0) : 0;
  const Json& types = file["layer_types"];
  TENON_CHECK(types.is_null() || (types.is_array() && types.size() == config.layers.size()),
              "'layer_types' must be a list with an entry for each of the {} layers", config.layers.size());
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    const bool slides =
        window && (by_layer && !types.is_null() ? types[i] == "sliding_attention" : i >= first_sliding);
    TENON_CHECK(types.is_null() || types[i] == (slides ? "sliding_attention" : "full_attention"),
                "'layer_types' has {} for layer {}, which is not implemented for {} with these settings",
                types[i].dump(), i, config.model_type);
    if (slides) config.layers[i].sliding_window = window;
  }
}

void read_experts(Settings& file, const Family& family, Config& config) {
  const bool is_qwen = family.model_type == "qwen3_moe";
  config.num_experts = file.size(file.has("num_experts") ? "num_experts" : "num_local_experts");
  file.require("num_local_experts", config.num_experts);
  config.num_experts_per_tok = file.size("num_experts_per_tok", family.num_experts_per_tok);
  TENON_CHECK(config.num_experts_per_tok <= config.num_experts,
              "'num_experts_per_tok' must not exceed the {} experts, got {}", config.num_experts,
              config.num_experts_per_tok);
  config.moe_intermediate_size = is_qwen ? file.size("moe_intermediate_size") : config.intermediate_size;
  config.norm_topk_prob = family.experts != ExpertFiles::OneByOne || file.flag("norm_topk_prob");
  if (family.experts == ExpertFiles::Mixtral)
    config.router_jitter_noise = file.number("router_jitter_noise", 0);
  const double balance = file.number("router_aux_loss_coef", family.router_aux_loss_coef);
  config.router_aux_loss_coef = file.flag("output_router_logits") ? balance : 0;

  const int64_t step = is_qwen ? file.size("decoder_sparse_step", 1) : 1;
  const std::vector<int64_t> dense = is_qwen ? file.integers("mlp_only_layers") : std::vector<int64_t>();
  for (int64_t i = 0; i < std::ssize(config.layers); ++i)
    config.layers[i].has_experts = (i + 1) % step == 0 && std::ranges::count(dense, i) == 0;
}

Config read_config(Settings& file) {
  Config config;
  config.model_type = file.text("model_type");
  const Family& family = family_of(config.model_type);
  check_kind_of_model(file);
  config.vocab_size = file.size("vocab_size");
  config.hidden_size = file.size("hidden_size");
  config.intermediate_size = file.size("intermediate_size");
  config.max_position_embeddings = file.size("max_position_embeddings", family.max_position_embeddings);
  const int64_t layers = file.size("num_hidden_layers");
  TENON_CHECK(layers <= kMostLayers, "'num_hidden_layers' must be at most {}, got {}", kMostLayers, layers);
  config.layers.resize(layers);
  config.rms_norm_eps = file.positive("rms_norm_eps", family.rms_norm_eps);
  config.tie_word_embeddings = file.flag("tie_word_embeddings");
  config.mlp_bias = family.model_type == "llama" && file.flag("mlp_bias");
  for (const int64_t id : file.integers("pad_token_id")) {
    if (id >= -config.vocab_size && id < config.vocab_size) config.pad_token_id = id;
  }
  read_attention(file, family, config);
  read_windows(file, family, config);
  if (family.experts != ExpertFiles::NoExperts) read_experts(file, family, config);
  if (family.experts == ExpertFiles::Granite) {
    config.attention_multiplier = file.number("attention_multiplier", 1);
    config.embedding_multiplier = file.number("embedding_multiplier", 1);
    config.residual_multiplier = file.number("residual_multiplier", 1);
    config.logits_scaling = file.positive("logits_scaling", 1);
  }
  file.refuse_unread(may_change_the_model);
  return config;
}

}  // namespace

const Family& family_of(const std::string& model_type) {
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (family.model_type == model_type) return family;
    known.push_back(family.model_type);
  }
  TENON_FAIL("the model_type '{}' is not implemented; the types are {}", model_type,
             fmt::to_string(fmt::join(known, ", ")));
}

Config Config::from_pretrained(const std::string& folder) {
  const std::string path = folder + "/config.json";
  return within(path, [&] {
    const Json json = parse_object(read_file(path));
    Settings file(json);
    return read_config(file);
  });
}

}  // namespace tenon::lm
