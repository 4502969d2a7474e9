// Note [Stacked adapters]: for E experts, peft stores A as [E * r, in], where expert e owns the rows e * r +
// j, and B as [out, r * E], where it owns the columns j * E + e. The keys leave out the parameter's name. If
// both of a module's parameters have adapters, the keys of gate_up_proj have ".base_layer" in its place.

#include "tenon/lm/adapter.h"

#include <tenon/distributed/data_parallel.h>
#include <tenon/grad_mode.h>
#include <tenon/nn/weight_slots.h>
#include <tenon/ops.h>

#include <algorithm>
#include <cmath>

#include "settings.h"
#include "text/pattern.h"

namespace tenon::lm {
namespace {

using Kind = nn::WeightSlot::Kind;
using Slots = std::vector<nn::WeightSlot>;
// A rank_pattern or an alpha_pattern, in which the first match counts.
using OrderedJson = nlohmann::ordered_json;

constexpr const char* kConfigName = "/adapter_config.json";
constexpr const char* kWeightsName = "/adapter_model.safetensors";
constexpr const char* kKeyPrefix = "base_model.model.";

bool has_adapter(const nn::WeightSlot& slot) { return slot.has_adapter(); }
// peft names these in target_parameters, and the others in target_modules.
bool is_parameter(const nn::WeightSlot& slot) {
  return slot.kind == Kind::Experts || slot.kind == Kind::Router;
}
std::string last_name(const std::string& path) { return path.substr(path.rfind('.') + 1); }
std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('.')); }
bool ends_in(const std::string& path, const std::string& name) {
  return path == name || path.ends_with("." + name);
}

// A slot's name differs only for Granite's router.
std::string in_transformers(const std::string& name) {
  return name.ends_with(".block_sparse_moe.gate.weight") ? parent_of(parent_of(name)) + ".router.weight"
                                                         : name;
}

// What a slot's keys start with. `both` says whether both weights of its experts have adapters.
std::string key_of(const nn::WeightSlot& slot, bool both) {
  if (!is_parameter(slot)) return kKeyPrefix + in_transformers(slot.name);
  return kKeyPrefix + parent_of(in_transformers(slot.name)) +
         (both && last_name(slot.name) == "gate_up_proj" ? ".base_layer" : "");
}

// The shortest name that selects the slot, and none that lacks an adapter.
std::string target_name(const nn::WeightSlot& slot, const Slots& all) {
  if (slot.kind == Kind::Router) return in_transformers(slot.name);
  const std::string name = (slot.kind == Kind::Experts ? "experts." : "") + last_name(slot.name);
  const auto is_selected_wrongly = [&](const nn::WeightSlot& other) {
    // peft takes the names of a dense MLP's layers for the experts too.
    const bool is_confused =
        slot.kind == Kind::Linear && other.kind == Kind::Experts && ends_in(parent_of(slot.name), "mlp");
    return is_confused || (ends_in(other.name, name) && !has_adapter(other));
  };
  return std::ranges::any_of(all, is_selected_wrongly) ? slot.name : name;
}

Json config_for(const CausalLM& model, const Slots& all) {
  const nn::LoRA& first = **std::ranges::find_if(all, has_adapter)->adapter;
  const auto plain = [](double number) {
    return number == std::trunc(number) && std::abs(number) < 1e9 ? Json(static_cast<int64_t>(number))
                                                                  : Json(number);
  };
  Json config = {{"peft_type", "LORA"},
                 {"task_type", "CAUSAL_LM"},
                 {"base_model_name_or_path", model.name_or_path},
                 {"r", first.r()},
                 {"lora_alpha", plain(first.lora_alpha)},
                 {"bias", "none"},
                 {"inference_mode", true},
                 {"rank_pattern", Json::object()},
                 {"alpha_pattern", Json::object()}};
  std::set<std::string> modules;
  std::set<std::string> parameters;
  for (const nn::WeightSlot& slot : all) {
    if (!has_adapter(slot)) continue;
    (is_parameter(slot) ? parameters : modules).insert(target_name(slot, all));
    const nn::LoRA& adapter = **slot.adapter;
    if (adapter.r() != first.r()) config["rank_pattern"][in_transformers(slot.name)] = adapter.r();
    if (adapter.lora_alpha != first.lora_alpha)
      config["alpha_pattern"][in_transformers(slot.name)] = plain(adapter.lora_alpha);
  }
  config["target_modules"] = modules;
  if (!parameters.empty()) config["target_parameters"] = parameters;
  // peft refuses dropout together with stacked experts.
  config["lora_dropout"] = parameters.empty() ? first.lora_dropout : 0.0;
  return config;
}

class AdapterConfig {
 public:
  explicit AdapterConfig(const std::string& text) {
    const Json json = parse_object(text);
    Settings file(json);
    file.require("peft_type", "LORA");
    file.require("bias", "none");
    // The other initialisations, such as PiSSA, change the frozen weights too.
    const Json& start = file["init_lora_weights"];
    if (start != false && start != "gaussian" && start != "eva" && start != "orthogonal")
      file.require("init_lora_weights", true);
    r_ = file.size("r", 8);
    alpha_ = file.number("lora_alpha", 8);
    dropout = file.number("lora_dropout", 0);
    TENON_CHECK(dropout >= 0 && dropout < 1, "'lora_dropout' must be at least 0 and below 1, got {}",
                dropout);
    is_rank_stabilised_ = file.flag("use_rslora");
    for (const Json& name : file["target_parameters"]) parameters_.push_back(name);
    // With these, the weights in the file say which layers have adapters.
    const bool narrows_targets = !file["layers_to_transform"].empty() || !file["exclude_modules"].empty();
    for (const Json& name : file["target_modules"]) {
      if (file["target_modules"].is_array() && !narrows_targets) modules_.push_back(name);
    }
    file.ignore({"alpha_pattern", "auto_mapping", "base_model_name_or_path", "eva_config", "inference_mode",
                 "layers_pattern", "megatron_core", "peft_version", "qalora_group_size", "rank_pattern",
                 "revision", "runtime_config", "task_type"});
    file.refuse_unread();
    const OrderedJson ordered = OrderedJson::parse(text);
    rank_pattern_ = overrides_in(ordered.value("rank_pattern", OrderedJson()));
    alpha_pattern_ = overrides_in(ordered.value("alpha_pattern", OrderedJson()));
  }

  /// Whether the file must have weights for the slot.
  bool targets(const nn::WeightSlot& slot) const {
    return slot.kind != Kind::Embedding &&
           std::ranges::any_of(is_parameter(slot) ? parameters_ : modules_, [&](const std::string& name) {
             return ends_in(in_transformers(slot.name), name);
           });
  }
  double r(const std::string& name) const {
    return value_for(in_transformers(name), rank_pattern_, static_cast<double>(r_));
  }
  /// The alpha that gives the adapter's scale when it is divided by r.
  double alpha(const std::string& name) const {
    return value_for(in_transformers(name), alpha_pattern_, alpha_) *
           (is_rank_stabilised_ ? std::sqrt(r(name)) : 1);
  }

  double dropout;

 private:
  using Overrides = std::vector<std::pair<Pattern, double>>;

  static Overrides overrides_in(const OrderedJson& patterns) {
    Overrides overrides;
    for (const auto& [ending, value] : patterns.items())
      overrides.emplace_back(Pattern("^(?:.*\\.)?(?:" + ending + ")$"), value);
    return overrides;
  }

  static double value_for(const std::string& name, const Overrides& overrides, double otherwise) {
    for (const auto& [pattern, value] : overrides) {
      if (pattern.find(name)) return value;
    }
    return otherwise;
  }

  int64_t r_;
  double alpha_;
  bool is_rank_stabilised_;
  std::vector<std::string> modules_;
  std::vector<std::string> parameters_;
  Overrides rank_pattern_;
  Overrides alpha_pattern_;
};

struct Loaded {
  nn::WeightSlot slot;
  Tensor a;
  Tensor b;
};

Tensor take(StateDict& state, const std::string& key, IntArrayRef sizes) {
  TENON_CHECK(state.contains(key), "'{}' is missing", key);
  Tensor values = state.at(key);
  TENON_CHECK(values.sizes() == sizes && values.is_floating_point(),
              "'{}' is {} of shape {}, but the model and the adapter's rank need shape {}; is this the model "
              "that the adapter was trained on?",
              key, values.dtype(), values.sizes(), sizes);
  state.erase(key);
  return values;
}

std::vector<Loaded> match_to_slots(StateDict state, const AdapterConfig& config, const CausalLM& model) {
  const Slots slots = nn::weight_slots(model);
  std::vector<Loaded> loaded;
  for (const nn::WeightSlot& slot : slots) {
    const bool is_stack = slot.kind == Kind::Experts;
    const auto is_sibling_target = [&](const nn::WeightSlot& other) {
      return other.owner == slot.owner && config.targets(other);
    };
    const std::string key = key_of(slot, is_stack && std::ranges::count_if(slots, is_sibling_target) == 2);
    // peft also saves the frozen weight of an adapted lm_head.
    for (const std::string& copy : {key + ".base_layer.weight", key + ".weight"}) {
      if (state.contains(copy) && slot.weight->defined() &&
          state.at(copy).to(*slot.weight).equal(*slot.weight))
        state.erase(copy);
    }
    if (!config.targets(slot) && (slot.kind != Kind::Linear || !state.contains(key + ".lora_A.weight")))
      continue;

    const double rank = config.r(slot.name);
    TENON_CHECK(rank >= 1 && rank <= INT32_MAX && config.alpha(slot.name) != 0,
                "'{}' has the rank {} and the alpha {}", slot.name, rank, config.alpha(slot.name));
    const auto r = static_cast<int64_t>(rank);
    const int64_t experts = is_stack ? model.config.num_experts : 1;
    const int64_t out = slot.sizes()[is_stack ? 1 : 0];
    const Tensor a = take(state, key + ".lora_A.weight", {experts * r, slot.sizes().back()});
    const Tensor b = take(state, key + ".lora_B.weight", {out, r * experts});
    const distributed::Group& group = model.expert_group();
    loaded.push_back(is_stack ? Loaded{slot, group.part_of(a.unflatten(0, {experts, r})),
                                       group.part_of(b.unflatten(1, {r, experts}).movedim(2, 0))}
                              : Loaded{slot, a, b});
  }
  TENON_CHECK(state.empty(),
              "'{}' is not a LoRA matrix of one of this model's Linear layers, routers or stacked experts",
              state.begin()->first);
  TENON_CHECK(!loaded.empty(), "the file holds no adapter");
  return loaded;
}

}  // namespace

void save_adapter(const CausalLM& model, const std::string& folder) {
  within("save_adapter", [&] {
    const Slots slots = nn::weight_slots(model);
    TENON_CHECK(std::ranges::any_of(slots, has_adapter),
                "the model has no adapter; call nn::add_lora first, and save before nn::merge_lora");
    StateDict state;
    for (const nn::WeightSlot& slot : slots) {
      if (!has_adapter(slot)) continue;
      const auto is_adapted_sibling = [&](const nn::WeightSlot& other) {
        return other.owner == slot.owner && has_adapter(other);
      };
      const std::string key = key_of(slot, std::ranges::count_if(slots, is_adapted_sibling) == 2);
      const StateDict whole = distributed::full_state_dict(**slot.adapter);
      const Tensor& b = whole.at("lora_B");
      state[key + ".lora_A.weight"] = whole.at("lora_A").flatten(0, -2);
      state[key + ".lora_B.weight"] = b.dim() == 3 ? b.movedim(0, 2).flatten(1) : b;
    }
    if (model.expert_group().size() > 1 && distributed::Group::world().rank() > 0) return;
    const std::string config =
        config_for(model, slots).dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
    make_folder(folder);
    save(state, folder + kWeightsName);
    save_bytes(config, folder + kConfigName);
  });
}

void load_adapter(CausalLM& model, const std::string& folder) {
  const AdapterConfig config =
      within(folder + kConfigName, [&] { return AdapterConfig(read_file(folder + kConfigName)); });
  const bool is_pickled = !file_exists(folder + kWeightsName) && file_exists(folder + "/adapter_model.bin");
  const std::string path = folder + (is_pickled ? "/adapter_model.bin" : kWeightsName);
  const StateDict state = load(path);
  const std::vector<Loaded> loaded = within(path, [&] { return match_to_slots(state, config, model); });

  model.requires_grad_(false);
  for (const nn::WeightSlot& slot : nn::weight_slots(model)) {
    if (has_adapter(slot)) slot.adapter->reset();
  }
  // The random start is overwritten, so it must not advance the user's generator.
  const GeneratorGuard own_numbers{Generator()};
  const NoGradGuard no_grad;
  for (const auto& [slot, a, b] : loaded) {
    const nn::LoRA& adapter = slot.make_adapter(a.size(-2), config.alpha(slot.name), config.dropout);
    adapter.lora_A.copy_(a);
    adapter.lora_B.copy_(b);
  }
}

}  // namespace tenon::lm
