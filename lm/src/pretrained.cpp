// Between a CausalLM and a folder as Hugging Face publishes it.

#include <tenon/distributed/data_parallel.h>
#include <tenon/nn/load_into.h>
#include <tenon/nn/weight_slots.h>
#include <tenon/ops.h>

#include "families.h"
#include "settings.h"
#include "tenon/lm/causal_lm.h"

namespace tenon::lm {
namespace {

constexpr const char* kSmallFiles[] = {"config.json",       "generation_config.json",
                                       "tokenizer.json",    "tokenizer_config.json",
                                       "tokenizer.model",   "special_tokens_map.json",
                                       "added_tokens.json", "chat_template.jinja",
                                       "vocab.json",        "merges.txt"};
constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kHead = "lm_head.weight";

struct Renaming {
  std::string_view in_file;
  std::string_view in_module;
};

// Saving uses the first spelling of each name.
std::vector<Renaming> renamings_of(const Config& config) {
  const ExpertFiles files = family_of(config.model_type).experts;
  if (files == ExpertFiles::Mixtral) return {{".block_sparse_moe.", ".mlp."}};
  if (files != ExpertFiles::Granite) return {};
  return {{".router.layer.weight", ".gate.weight"},
          {".router.weight", ".gate.weight"},
          {".input_linear.weight", ".experts.gate_up_proj"},
          {".output_linear.weight", ".experts.down_proj"}};
}

// It never overwrites an entry, so that a file with both spellings has an unexpected key.
void rename(StateDict& state, const std::string& prefix, std::string_view from, std::string_view to) {
  for (const std::string& key : state.keys()) {
    const size_t place = key.starts_with(prefix) ? key.find(from, prefix.size()) : std::string::npos;
    if (place == std::string::npos) continue;
    const std::string renamed = std::string(key).replace(place, from.size(), to);
    if (state.contains(renamed)) continue;
    state[renamed] = state.at(key);
    state.erase(key);
  }
}

// Replaces the stacks by views of each expert's gate, up and down matrices.
void unstack_experts(StateDict& state, const std::array<const char*, 3>& names) {
  constexpr std::string_view kStack = "gate_up_proj";
  for (const std::string& key : state.keys()) {
    if (!key.ends_with(kStack)) continue;
    const std::string experts = key.substr(0, key.size() - kStack.size());
    std::vector<Tensor> stacks = state.at(key).chunk(2, 1);
    stacks.push_back(state.at(experts + "down_proj"));
    for (int64_t e = 0; e < stacks[0].size(0); ++e) {
      for (size_t i = 0; i < names.size(); ++i)
        state[fmt::format("{}{}.{}.weight", experts, e, names[i])] = stacks[i][e];
    }
    state.erase(key);
    state.erase(experts + "down_proj");
  }
}

StateDict full_width_state(const CausalLM& model) {
  StateDict state = distributed::full_state_dict(model);
  for (const std::string& key : state.keys()) {
    if (key.ends_with("quantized.codes") || key.ends_with("quantized.scales")) state.erase(key);
  }
  for (const nn::WeightSlot& slot : nn::weight_slots(model)) {
    TENON_CHECK(
        !slot.has_adapter(),
        "'{}' has an adapter; call nn::merge_lora first, or write the adapters alone with lm::save_adapter",
        slot.name);
    if (slot.is_quantized())
      state[slot.kind == nn::WeightSlot::Kind::Experts ? slot.name : slot.name + ".weight"] = slot.values();
  }
  return state;
}

Dtype stored_dtype(const std::string& folder) {
  for (const auto& entry : load_shapes(folder)) {
    if (entry.second.dim() == 2 && entry.second.is_floating_point()) return entry.second.dtype();
  }
  TENON_FAIL("{}: the file of weights holds no floating-point matrix", folder);
}

}  // namespace

void CausalLM::translate_state(StateDict& state, const std::string& prefix) const {
  for (const Renaming& renaming : renamings_of(config))
    rename(state, prefix, renaming.in_file, renaming.in_module);
  // Old files hold a copy of the rotary frequencies, which config.json determines.
  for (const std::string& key : state.keys()) {
    if (key.starts_with(prefix) && key.ends_with(".rotary_emb.inv_freq")) state.erase(key);
  }
}

CausalLM CausalLM::from_pretrained(const std::string& folder, const PretrainedOptions& options) {
  TENON_CHECK(file_exists(folder + "/config.json") || !file_exists(folder + "/adapter_config.json"),
              "{} holds an adapter, not a model; load the model that it was trained on, and then the adapter",
              folder);
  const Config config = Config::from_pretrained(folder);
  CausalLM made = nn::on_meta([&] { return CausalLM(config, options.expert_group); });
  if (options.quantize != nn::Quantization::None) {
    for (DecoderLayer& layer : made.model.layers) {
      // The values are a small share of the weights, and lose the most by rounding.
      nn::quantize(layer.self_attn.v_proj, nn::Quantization::Int8);
      nn::quantize(layer, options.quantize);
    }
    nn::quantize(made, nn::Quantization::Int8, {.embeddings = true});
  }
  load_into(made, folder,
            {.device = options.device, .dtype = options.dtype ? *options.dtype : stored_dtype(folder)});
  made.eval();
  made.name_or_path = folder;
  for (const char* name : kSmallFiles) {
    const std::string path = folder + "/" + name;
    if (file_exists(path)) made.files[name] = within(path, [&] { return read_file(path); });
  }
  return made;
}

void CausalLM::save_pretrained(const std::string& folder) const {
  within("save_pretrained", [&] {
    TENON_CHECK(files.contains("config.json"),
                "the model has no config.json to write, because it did not come from from_pretrained");
    StateDict state = full_width_state(*this);
    if (expert_group_.size() > 1 && distributed::Group::world().rank() > 0) return;
    TENON_CHECK(
        !file_exists(folder + "/adapter_config.json"),
        "{} holds an adapter, which `transformers` would apply to the model again; choose another folder",
        folder);

    // Merging an adapter into lm_head unties it.
    const bool is_tied = config.tie_word_embeddings && state.at(kHead).equal(state.at(kEmbedding));
    if (is_tied) state.erase(kHead);
    const ExpertFiles layout = family_of(config.model_type).experts;
    if (layout == ExpertFiles::Mixtral) unstack_experts(state, {"w1", "w3", "w2"});
    if (layout == ExpertFiles::OneByOne) unstack_experts(state, {"gate_proj", "up_proj", "down_proj"});
    for (const Renaming& renaming : renamings_of(config))
      rename(state, "", renaming.in_module, renaming.in_file);

    Json settings = parse_object(files.at("config.json"));
    settings["tie_word_embeddings"] = is_tied;
    settings["dtype"] = to_string(dtype());
    if (settings.contains("torch_dtype")) settings["torch_dtype"] = settings["dtype"];
    make_folder(folder);
    save(state, folder + "/model.safetensors");
    for (const auto& [name, bytes] : files)
      save_bytes(name == "config.json" ? settings.dump(2) + "\n" : bytes, fmt::format("{}/{}", folder, name));
  });
}

}  // namespace tenon::lm
