// Finding out what went wrong in a graph.
#pragma once

#include <string>

#include "tenon/state_dict.h"

namespace tenon::autograd {

/// While it is on, the first operator on this thread whose result or gradient holds a NaN throws an error
/// that names it. It reads every result, so it is slow.
struct AnomalyMode {
  static bool is_enabled();
  static void set_enabled(bool enabled);
};

/// Sets this thread's AnomalyMode for a scope.
class DetectAnomalyGuard {
 public:
  [[nodiscard]] explicit DetectAnomalyGuard(bool check_nan = true) { AnomalyMode::set_enabled(check_nan); }
  DetectAnomalyGuard(const DetectAnomalyGuard&) = delete;
  DetectAnomalyGuard& operator=(const DetectAnomalyGuard&) = delete;
  ~DetectAnomalyGuard() { AnomalyMode::set_enabled(previous_); }

 private:
  bool previous_ = AnomalyMode::is_enabled();
};

/// The graph behind `outputs` in Graphviz's language. Tensors in `names`, such as a module's
/// named_parameters(), appear under those names.
std::string to_dot(TensorList outputs, const StateDict& names = {});

}  // namespace tenon::autograd
