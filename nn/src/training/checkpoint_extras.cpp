#include "checkpoint_extras.h"

#include <algorithm>

#include "saved_state.h"
#include "tenon/grad_mode.h"
#include "tenon/nn/moe.h"
#include "tenon/ops.h"

namespace tenon::detail {

struct PendingCounts {
  static Tensor& of(const nn::MoEBase& layer) { return layer.training_counts_; }
};

namespace {

// The layers whose counts may be used, by their keys.
std::vector<std::pair<std::string, const nn::MoEBase*>> counting_layers(const nn::Module& module) {
  std::vector<std::pair<std::string, const nn::MoEBase*>> layers;
  const auto add = [&](const std::string& name, const nn::MoEBase& layer) {
    const auto* built_in = dynamic_cast<const nn::MoE*>(&layer);
    if (built_in == nullptr || built_in->gate.e_score_correction_bias.defined())
      layers.emplace_back(".counts." + name, &layer);
  };
  if (const auto* layer = dynamic_cast<const nn::MoEBase*>(&module)) add("", *layer);
  module.for_each<nn::MoEBase>(add);
  return layers;
}

constexpr const char* kHasGrad = ".has_grad";

std::string key_of(const char* kind, size_t parameter) { return message(".{}.{}", {kind, parameter}); }

bool has_nonzero(const Tensor& tensor) { return tensor.defined() && tensor.any().item<bool>(); }

Tensor take_if_present(StateDict& unread, const std::string& key, IntArrayRef sizes) {
  return unread.contains(key) ? take_tensor(unread, key, sizes) : Tensor();
}

}  // namespace

StateDict extras_of(const nn::Module& module) {
  StateDict extras;
  for (const auto& [key, layer] : counting_layers(module)) {
    if (has_nonzero(PendingCounts::of(*layer))) extras[key] = PendingCounts::of(*layer);
  }
  return extras;
}

StateDict extras_of(const optim::Optimizer& optimizer, const SavedStorages* saved) {
  const std::vector<Tensor> params = optimizer.parameters();
  const bool keeps_gradients =
      optimizer.may_have_unused_gradients() &&
      std::ranges::any_of(params, [](const Tensor& param) { return has_nonzero(param.grad()); });
  StateDict extras;
  // A step treats a gradient of zeros unlike none, and zero_grad(false) leaves one only where there was one.
  const Tensor has_grad = zeros({std::ssize(params)}, kBool);
  for (size_t i = 0; i < params.size(); ++i) {
    has_grad.data_ptr<bool>()[i] = params[i].grad().defined();
    if (keeps_gradients && params[i].grad().defined()) extras[key_of("grad", i)] = params[i].grad().detach();
    if (saved != nullptr && !saved->contains(params[i].impl().storage.get()))
      extras[key_of("param", i)] = params[i].detach();
  }
  if (has_nonzero(has_grad)) extras[kHasGrad] = has_grad;
  return extras;
}

std::function<void()> loader_of_extras(nn::Module& module, StateDict extras) {
  std::vector<std::pair<const nn::MoEBase*, Tensor>> loaded;
  for (const auto& [key, layer] : counting_layers(module)) {
    loaded.emplace_back(layer, take_if_present(extras, key, layer->num_experts()));
  }
  check_all_read(extras);
  // In place where it can be, so that a captured step goes on counting.
  return [loaded] {
    for (const auto& [layer, saved] : loaded) {
      Tensor& counts = PendingCounts::of(*layer);
      if (counts.defined()) counts.zero_();
      if (saved.defined()) counts = counts.defined() ? counts.copy_(saved) : saved.to(kInt64);
    }
  };
}

std::function<void()> loader_of_extras(const optim::Optimizer& optimizer, StateDict extras) {
  struct Loaded {
    Tensor param;
    Tensor values;
    Tensor grad;
  };
  const std::vector<Tensor> params = optimizer.parameters();
  const Tensor has_grad = take_if_present(extras, kHasGrad, std::ssize(params));
  std::vector<Loaded> loaded;
  for (const Tensor& param : params) {
    const size_t i = loaded.size();
    loaded.push_back({param, take_if_present(extras, key_of("param", i), param.sizes()),
                      take_if_present(extras, key_of("grad", i), param.sizes())});
    Tensor& grad = loaded.back().grad;
    if (!grad.defined() && has_grad.defined() && has_grad[static_cast<int64_t>(i)].item<bool>())
      grad = zeros({});
  }
  check_all_read(extras);
  return [loaded] {
    const NoGradGuard no_grad;
    for (const auto& [param, values, grad] : loaded) {
      if (values.defined()) param.copy_(values);
      param.mutable_grad() = grad.defined() ? empty_like(param).copy_(grad) : Tensor();
    }
  };
}

}  // namespace tenon::detail
