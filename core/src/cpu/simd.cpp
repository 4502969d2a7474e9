#include "simd.h"

#include <hwy/targets.h>

#include "tenon/error.h"

namespace tenon::cpu {
namespace {

// Asked once, since choosing a target hides the others from Highway.
const std::vector<int64_t>& available_targets() {
  static const auto* const targets = new std::vector<int64_t>(hwy::SupportedAndGeneratedTargets());
  return *targets;
}

}  // namespace

size_t chosen_target() {
  hwy::ChosenTarget& chosen = hwy::GetChosenTarget();
  if (!chosen.IsInitialized()) chosen.Update(hwy::SupportedTargets());
  return chosen.GetIndex();
}

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const int64_t target : available_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

void use_simd_target(const std::string& name) {
  for (const int64_t target : available_targets()) {
    if (name == hwy::TargetName(target)) return hwy::SetSupportedTargetsForTest(target);
  }
  TENON_FAIL("this CPU cannot run the SIMD target '{}'; simd_targets() lists the targets that are available",
             name);
}

}  // namespace tenon::cpu
