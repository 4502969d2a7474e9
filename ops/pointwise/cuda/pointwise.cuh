// What the kinds of pointwise kernel share.
#pragma once

#include "launchers.h"
#include "ops/pointwise/formulas.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda {

template <class Formula, class T, size_t... kInputs, size_t... kParameters>
__device__ T call_formula(const T (&inputs)[3], const T (&parameters)[3],
                          std::index_sequence<kInputs...> /*inputs*/,
                          std::index_sequence<kParameters...> /*parameters*/) {
  return Formula::forward(inputs[kInputs]..., parameters[kParameters]...);
}

/// The formula's result for one element. It reads as many inputs and parameters as it takes.
template <class Formula, class T>
__device__ T evaluate(const T (&inputs)[3], const T (&parameters)[3]) {
  constexpr FormulaTraits kTraits = Formula::kTraits;
  if constexpr (std::is_integral_v<T> ? kTraits.takes_integers() : kTraits.takes_reals()) {
    return call_formula<Formula>(inputs, parameters, std::make_index_sequence<kTraits.inputs>(),
                                 std::make_index_sequence<kTraits.parameters>());
  } else {
    return 0;
  }
}

/// Computes a float32 job four neighbours at a time, as far as its operands allow. Returns the number of
/// elements done, from the start of the walk.
int64_t launch_pointwise_in_fours(const Pointwise& job);

/// Runs the job and returns true if it is a copy that transposes, without a change of dtype.
bool launch_transposition(const Pointwise& job);

}  // namespace tenon::cuda
