// What a run needs to go on, though it is in no state_dict. A checkpoint keeps it under keys that start with
// a dot, in the part that it belongs to, and only where there is any.
#pragma once

#include <functional>
#include <set>

#include "tenon/nn/module.h"
#include "tenon/optim/optimizer.h"

namespace tenon::detail {

/// The storages of the tensors that a checkpoint saves anyway.
using SavedStorages = std::set<const void*>;

/// The counts that MoE::update_bias has yet to use.
StateDict extras_of(const nn::Module& module);
/// Which parameters have a gradient, and the gradients that no step has used yet. Unless `saved` is null,
/// also the parameters that are not in it.
StateDict extras_of(const optim::Optimizer& optimizer, const SavedStorages* saved);

/// Each checks the extras and changes nothing. It returns the function that loads them.
std::function<void()> loader_of_extras(nn::Module& module, StateDict extras);
std::function<void()> loader_of_extras(const optim::Optimizer& optimizer, StateDict extras);

}  // namespace tenon::detail
