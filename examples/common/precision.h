// What --precision means.
#pragma once

#include <tenon/dtype.h>

#include "run_flags.h"

/// The dtype for an AutocastGuard.
inline tenon::Dtype precision_of(const RunFlags& flags) {
  if (flags.precision == "bfloat16") return tenon::kBFloat16;
  return flags.precision == "float16" ? tenon::kFloat16 : tenon::kFloat32;
}
