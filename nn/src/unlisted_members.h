// Finding the members that TENON_FIELDS forgot, where their addresses show whose they are: those inside a
// module's own bytes, and the elements of a std::vector there. stray_members.h covers the rest.
#pragma once

#include <vector>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// `model` and all the modules in it. That includes the forgotten ones without tensors, such as a Dropout,
/// which need nothing but their mode switched. Throws if a forgotten member holds a tensor.
std::vector<Module*> checked_modules(const Module& model);

/// Whether the class is a user's, and has members beside its fields that are large enough to be a pointer.
bool is_roomy(const Module& module);

}  // namespace tenon::nn
