// Finding the members that TENON_FIELDS forgot.
#pragma once

#include <vector>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// `model` and all the modules in it. That includes the forgotten ones without tensors, such as a Dropout,
/// which need nothing but their mode switched. Throws if a forgotten member holds a tensor, or is behind a
/// pointer.
std::vector<Module*> checked_modules(const Module& model);

/// Makes the same check, and returns the parameters and buffers that may stay unlisted because they are tied.
std::vector<Tensor*> unlisted_tensors(const Module& model);

}  // namespace tenon::nn
