// Walking a module's fields.
#pragma once

#include "tenon/nn/module.h"

namespace tenon::nn {

/// Whether a list includes undefined tensors, such as the bias of a layer without one.
enum class Absent : uint8_t { Skipped, Listed };

/// The module's own fields. Listing them changes nothing, and like a Tensor's, a module's const is shallow.
detail::Fields fields_of(const Module& module, Absent absent = Absent::Skipped);

/// Every parameter and buffer at any depth, under its full name, in the order of PyTorch's state_dict.
detail::Fields all_tensors(const Module& module, Absent absent = Absent::Skipped);

/// Throws if a member requires grad, and neither `listed` nor anything else holds its tensor too. See Note
/// [Unlisted members].
void check_nothing_unlisted(const Module& module, const StateDict& listed);

inline Tensor& tensor_of(const detail::Field& field) {
  return field.parameter ? static_cast<Tensor&>(*field.parameter) : *field.buffer;
}

/// Module::to(device), for all but the tensors on kMeta.
void move_values(Module& module, Device device);

/// The module's class, without namespaces.
std::string class_name(const Module& module);

/// Whether this thread is making an nn::summary, which wants every module's own output.
bool is_summarising();

/// Drops or zeroes the gradients.
void zero_gradients(TensorList parameters, bool set_to_none);

}  // namespace tenon::nn
