// The operator calls of a function, recorded so that they can be inspected, translated or run again.
#pragma once

#include <functional>
#include <map>
#include <optional>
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
    /// See `attach_to_next_step`.
    std::optional<Id> attached = {};
  };

  struct Constant {
    Tensor tensor;
    /// The function made it and may write to it, so each run starts from a copy. Any other constant, such as
    /// a parameter, is shared with its owner.
    bool is_local;
  };

  /// Repeats the steps on arguments with the traced shapes and dtypes. Each run draws new random numbers.
  std::vector<Tensor> run(TensorList arguments) const;

  /// Each has the strides and the offset that its tensor had.
  std::vector<TensorSpec> values;
  std::map<Id, Constant> constants;
  std::vector<Step> steps;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  /// The ranges of random numbers that the steps' arguments lie in.
  std::vector<Draw> draws;
};

/// What a moe::Routing does if its ids are traced, so that the host must not learn how many rows each expert
/// has.
enum class TracedRouting : uint8_t {
  /// It reads them all the same, and so the trace fails.
  None,
  /// Each expert gets rows for the worst case, and one more, so that code that sees the padding shows it on
  /// any input. That suits any experts, but most of their work is on padding.
  Padded,
  /// There is one row for each choice, with the dropped ones last, and the offsets on the host are made up.
  /// So the function's results are wrong, and only the tensor that grouped_linear attaches has the true
  /// offsets. If both settings give the same translation, nothing else has used the offsets.
  Evenly,
  AllToLast,
};

struct TraceOptions {
  /// Whether to record a call of an operator that has a reference. Otherwise the reference's calls are
  /// recorded.
  std::function<bool(const Operator&, ArrayRef<Value> arguments)> keeps = {};
  /// The graph is for a file, where tensors from outside the function keep their present values. So the
  /// function may read any value that does not depend on its arguments, and it may not write to a tensor from
  /// outside.
  bool freezes_state = false;
  TracedRouting routing = TracedRouting::None;
};

/// Calls `function` once and records its calls. An operator whose arguments cannot be stored is recorded as
/// its reference. Throws if a run on other values could take other steps, as it could after `item()`.
CallGraph trace(const std::function<std::vector<Tensor>(TensorList)>& function, TensorList arguments,
                const TraceOptions& options = {});

/// Whether this thread's next operator call will be recorded. A function that picks its method by the
/// batch size must then pick one that suits all sizes.
bool is_tracing();
/// Whether a trace forbids reading the tensor's values. A check of those values can then be left out.
bool is_traced(const Tensor& tensor);
TracedRouting traced_routing(const Tensor& ids);
/// While tracing, notes that the next call's list of integers stands for the values of `tensor`.
void attach_to_next_step(const Tensor& tensor);

}  // namespace tenon::detail
