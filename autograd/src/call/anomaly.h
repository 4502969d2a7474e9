// The checks of AnomalyMode.
#pragma once

#include <utility>

#include "tenon/tensor.h"

namespace tenon::detail {

/// AnomalyMode is on, and no operator or gradient rule is running: those may make a NaN and mask it again.
extern constinit thread_local bool looking_for_nan;

/// Turns the checks off for a scope.
class InsideOperator {
 public:
  InsideOperator() = default;
  InsideOperator(const InsideOperator&) = delete;
  InsideOperator& operator=(const InsideOperator&) = delete;
  ~InsideOperator() { looking_for_nan = was_looking_; }

 private:
  bool was_looking_ = std::exchange(looking_for_nan, false);
};

bool has_nan(const Tensor& tensor);

/// Throws if one of `results` holds a NaN. `source` is the argument that had one before, or empty.
void check_results(TensorList results, std::string_view source);

}  // namespace tenon::detail
