// Which instruction sets the kernels are built for. Include this before any Highway header.
//
// A file with SIMD kernels includes itself once for each target (hwy/foreach_target.h). Other headers come
// before that point, so that no standard function is compiled for a wider CPU than it may run on.
#pragma once

#include <bit>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "core/src/tensor/visit_dtype.h"

#if defined(__x86_64__)
// AVX-512, AVX2 and a portable fallback.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#else
// NEON on Arm. SVE's vectors have no size, so a Pack could not hold one.
#define HWY_COMPILE_ONLY_STATIC 1
#endif

/// The instance of a function template for the target in use. Highway's own dispatch takes no templates.
#define TENON_FOR_TARGET(instance)                                                 \
  ([] {                                                                            \
    static constexpr decltype(&HWY_STATIC_DISPATCH(instance)) kInstances[] = {     \
        nullptr, HWY_CHOOSE_TARGET_LIST(instance), HWY_CHOOSE_FALLBACK(instance)}; \
    return kInstances[::tenon::cpu::chosen_target()];                              \
  }())

namespace tenon::cpu {

using detail::Wide;

/// The position of the target in use among Highway's.
size_t chosen_target();

/// The targets that this build has and this CPU can run, best first.
std::vector<std::string> simd_targets();

/// For tests: makes the kernels use one of those. No operator may be running.
void use_simd_target(const std::string& name);

}  // namespace tenon::cpu
