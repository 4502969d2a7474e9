// The operator calls of a function, recorded so that they can be inspected, translated or run again.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "core/src/random/random_tape.h"
#include "tenon/detail/call.h"

namespace tenon::detail {

struct CallGraph {
  /// A position in `values`.
  using Id = int32_t;

  struct Step {
    struct Input {
      Id value;
      uint8_t argument;
    };
    /// Its tensor arguments are empty, and `inputs` says what goes there. A null operator means `detach`.
    OwnedCall call;
    std::vector<Input> inputs = {};
    /// An absent output has a value too, which nothing reads. A call in place has no outputs.
    std::vector<Id> outputs = {};
    /// The function had turned gradients off around this call.
    bool without_gradient = false;
  };

  struct Constant {
    Tensor tensor;
    /// The function made it and may write to it, so each run starts from a copy. Any other constant, such as
    /// a parameter, is shared with its owner.
    bool is_local;
  };

  /// Repeats the steps on arguments with the traced shapes and dtypes. Each run draws new random numbers.
  std::vector<Tensor> run(TensorList arguments) const;

  std::vector<TensorSpec> values;
  std::map<Id, Constant> constants;
  std::vector<Step> steps;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  /// The ranges of random numbers that the steps' arguments lie in.
  std::vector<Draw> draws;
};

/// Calls `function` once and records its calls. An operator that has a reference is recorded as that
/// reference's calls if `keeps` rejects it, or if its arguments cannot be stored. Throws if a run on other
/// values could take other steps, as it could after `item()`.
CallGraph trace(const std::function<std::vector<Tensor>(TensorList)>& function, TensorList arguments,
                const std::function<bool(const Operator&)>& keeps = {});

}  // namespace tenon::detail
