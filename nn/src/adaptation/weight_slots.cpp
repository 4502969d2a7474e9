#include "tenon/nn/weight_slots.h"

#include <set>

#include "tenon/nn/moe.h"

namespace tenon::nn {

std::vector<WeightSlot> weight_slots(const Module& module) {
  using enum WeightSlot::Kind;
  std::vector<WeightSlot> slots;
  // Several pointers may lead to one module.
  std::set<const Module*> seen;
  const auto add_slots = [&](const std::string& name, Module& owner) {
    if (!seen.insert(&owner).second) return;
    const std::string prefix = name.empty() ? "" : name + ".";
    if (auto* linear = dynamic_cast<nn::Linear*>(&owner)) {
      slots.push_back({Linear, name, linear, &linear->weight, &linear->quantized, &linear->adapter});
    } else if (auto* table = dynamic_cast<nn::Embedding*>(&owner)) {
      slots.push_back({Embedding, name, table, &table->weight, &table->quantized, nullptr});
    } else if (auto* router = dynamic_cast<TopKRouter*>(&owner)) {
      slots.push_back({Router, prefix + "weight", router, &router->weight, nullptr, &router->adapter});
    } else if (auto* experts = dynamic_cast<SwiGLUExperts*>(&owner)) {
      slots.push_back({Experts, prefix + "gate_up_proj", experts, &experts->gate_up_proj,
                       &experts->gate_up_quantized, &experts->gate_up_adapter});
      slots.push_back({Experts, prefix + "down_proj", experts, &experts->down_proj, &experts->down_quantized,
                       &experts->down_adapter});
    }
  };
  // Like a Tensor's, a module's const is shallow.
  auto& root = const_cast<Module&>(module);
  add_slots("", root);
  root.for_each<Module>(add_slots);
  return slots;
}

}  // namespace tenon::nn
