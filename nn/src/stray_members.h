// Finding the members that TENON_FIELDS forgot behind a pointer, or in a container other than a std::vector.
//
// Their addresses do not show whose they are, so they are told by their fate. A stray is a module, Parameter
// or Buffer on the heap that no module lists, that no optimizer trains, and on which the program has never
// called train, eval, to, zero_grad, requires_grad_, state_dict or a load. It is an error once the neglect
// starts to matter, provided that a model of this thread has room to hold it.
#pragma once

#include <memory>
#include <vector>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// checked_modules, for a call which shows that the program looks after them.
std::vector<Module*> take_care_of(const Module& model);

/// An optimizer's parameters are no strays while the result lives.
std::shared_ptr<const void> note_optimized(TensorList parameters);

/// A quick test that is true if there may be strays.
bool may_have_strays();

/// Throws if a stray has a gradient, or is a Buffer.
void refuse_strays();

/// Call it when these modules have gone into evaluation mode. A stray that then reads its own mode throws.
void doubt_modes_of_strays(const std::vector<Module*>& modules);

}  // namespace tenon::nn
