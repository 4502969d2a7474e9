// Running a module's forward hooks.
//
// Note [Hook sites]: a module's operator() is called directly, so its hooks run where the output passes
// through Tenon. An output may pass several such sites, as that of a Linear in a Sequential does. The
// module's exact class selects one of them, so that each hook runs once for each call.
#pragma once

#include "tenon/nn/module.h"

namespace tenon::nn {

enum class HookSite : uint8_t {
  Reported,  ///< Module::reported, for a built-in class
  Hooked,    ///< nn::hooked, for a class that calls it
  Stage,     ///< the Sequential that calls the module, for any other class
};

/// Code that would compute the module's output without calling the module must ask this first.
bool has_forward_hooks(const Module& module);

/// Returns `output`, or what the module's hooks replace it with if `site` is theirs. During a summary, it
/// records the shape instead.
Tensor pass_output(const Module& module, HookSite site, Tensor output);

}  // namespace tenon::nn
