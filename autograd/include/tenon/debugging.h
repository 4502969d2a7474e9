// Tools for debugging an autograd graph.
#pragma once

#include <string>

#include "tenon/state_dict.h"

namespace tenon::autograd {

/// While anomaly mode is on, the first operator on this thread whose result or gradient contains a NaN throws
/// an error that names the operator. The mode is slow, because it reads every result.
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

/// Returns the autograd graph that produced `outputs`, in Graphviz's DOT language. Tensors listed in `names`,
/// such as a module's named_parameters(), are labelled with their names.
std::string to_dot(TensorList outputs, const StateDict& names = {});

}  // namespace tenon::autograd
