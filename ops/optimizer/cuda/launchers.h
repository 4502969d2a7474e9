#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/arrays.h"
#include "tenon/step_options.h"

namespace tenon::cuda {

/// No two parameters overlap.
void launch_step(const AnyStep& any_step, const StepRows* rows, size_t count);

}  // namespace tenon::cuda
