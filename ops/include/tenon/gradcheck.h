#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// An entry of the Jacobian passes if it is within `atol + rtol * |numerical|` of the finite difference.
struct GradcheckOptions {
  /// The step of the central differences. The defaults suit float64.
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
};

/// Whether a check passed, and the entry of the Jacobian that came nearest its tolerance or went furthest
/// past it. Elements are counted in row-major order.
struct GradcheckResult {
  bool passed = true;
  int64_t input = 0;
  int64_t input_element = 0;
  int64_t output_element = 0;
  double analytical = 0;
  double numerical = 0;

  operator bool() const { return passed; }
};

/// The verdict and that entry, on one line.
std::string to_string(const GradcheckResult& result);
std::ostream& operator<<(std::ostream& out, const GradcheckResult& result);

using GradcheckFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// Compares autograd's Jacobian of `f` with finite differences, for each input that requires grad.
/// It nudges those inputs in place and restores them, so they may be the parameters of a module.
GradcheckResult gradcheck(const GradcheckFunction& f, const std::vector<Tensor>& inputs,
                          const GradcheckOptions& options = {});

/// The same check of the gradient of `f`. The incoming gradient counts as one more input, the last.
GradcheckResult gradgradcheck(const GradcheckFunction& f, const std::vector<Tensor>& inputs,
                              const GradcheckOptions& options = {});

}  // namespace tenon
