// Walking a module's fields.
#pragma once

#include "tenon/nn/module.h"

/// The private settings of a Module.
struct tenon::detail::ModuleAccess {
  static bool training(const nn::Module& module) { return module.training_; }
  static bool& has_buffers_of_rank(nn::Module& module) { return module.has_buffers_of_rank_; }
  /// Whether Module::to has asked for channels-last outputs.
  static bool channels_last(const nn::Module& module) { return module.channels_last_; }
  static auto& hooks(const nn::Module& module) { return module.hooks_; }
  static std::atomic<bool>& has_hook_list(const nn::Module& module) { return module.has_hook_list_; }
};

namespace tenon::nn {

/// Whether a list includes undefined tensors, such as the bias of a layer without one.
enum class Absent : uint8_t { Skipped, Listed };

/// The module's own fields. Listing them changes nothing, and like a Tensor's, a module's const is shallow.
detail::Fields fields_of(const Module& module, Absent absent = Absent::Skipped);

/// Every parameter and buffer at any depth, under its full name, in the order of PyTorch's state_dict.
detail::Fields all_tensors(const Module& module, Absent absent = Absent::Skipped);

inline Tensor& tensor_of(const detail::Field& field) {
  return field.parameter ? static_cast<Tensor&>(*field.parameter) : *field.buffer;
}

/// Module::to(device), for all but the tensors on kMeta.
void move_values(Module& module, Device device);

/// The module's class, without namespaces.
std::string class_name(const Module& module);

/// Whether the module's class is one of Tenon's own, and not derived from one.
bool is_built_in(const Module& module);

/// Whether this thread is making an nn::summary, which wants every module's own output.
bool is_summarising();
/// If this thread is making an nn::summary, records the shape of the module's output and returns true.
bool note_in_summary(const Module& module, const Tensor& output);

/// Drops or zeroes the gradients.
void zero_gradients(TensorList parameters, bool set_to_none);

}  // namespace tenon::nn
