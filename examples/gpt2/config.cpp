#include "config.h"

#include "model_folder.h"

Config read_config(const std::string& folder) {
  using Json = nlohmann::json;
  constexpr int64_t kMost = 1 << 24;
  Config config{};
  read_json(folder + "/config.json", [&](const Json& json) {
    const Json fixed = {{"model_type", "gpt2"},         {"activation_function", "gelu_new"},
                        {"scale_attn_weights", true},   {"scale_attn_by_inverse_layer_idx", false},
                        {"add_cross_attention", false}, {"tie_word_embeddings", true}};
    for (const auto& [key, value] : fixed.items()) {
      TENON_CHECK(!json.contains(key) || json[key] == value, "'{}' must be {}", key, value.dump());
    }
    const int64_t width = size_in(json, "n_embd", kMost);
    const bool has_inner = json.contains("n_inner") && !json["n_inner"].is_null();
    config = {.vocab_size = size_in(json, "vocab_size", kMost),
              .n_positions = size_in(json, "n_positions", kMost),
              .n_embd = width,
              .n_layer = size_in(json, "n_layer", 1000),
              .n_head = size_in(json, "n_head", kMost),
              .n_inner = has_inner ? size_in(json, "n_inner", kMost) : 4 * width,
              .layer_norm_epsilon = json.value("layer_norm_epsilon", 1e-5),
              .embd_pdrop = json.value("embd_pdrop", 0.1),
              .attn_pdrop = json.value("attn_pdrop", 0.1),
              .resid_pdrop = json.value("resid_pdrop", 0.1)};
    TENON_CHECK(width % config.n_head == 0, "n_embd {} is not a multiple of n_head {}", width, config.n_head);
  });
  return config;
}
