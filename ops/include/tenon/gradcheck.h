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
  /// Also compares the Jacobian from forward mode with the finite differences.
  bool check_forward_ad = false;
  /// Also checks the Jacobians that `vmap` gives in one pass, of the backward pass and, with
  /// `check_forward_ad`, of forward mode.
  bool check_batched_grad = false;
  /// Compares one random projection of each input's Jacobian, which takes a few calls of `f` however large
  /// the input is. Where a projection is wrong, it searches for the worst element.
  bool fast_mode = false;
};

/// Says whether a check passed, and identifies the Jacobian entry whose error was largest relative to its
/// tolerance. Elements are numbered in row-major order.
struct GradcheckResult {
  bool passed = true;
  /// -1 if the fast mode had no reason to look at any entry.
  int64_t input = 0;
  int64_t input_element = 0;
  int64_t output_element = 0;
  double analytical = 0;
  double numerical = 0;
  /// Where `analytical` comes from.
  const char* method = "reverse mode";

  operator bool() const { return passed; }
};

/// Formats the verdict and the worst entry on one line.
std::string to_string(const GradcheckResult& result);
std::ostream& operator<<(std::ostream& out, const GradcheckResult& result);

using GradcheckFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// Compares autograd's Jacobian of `f` with finite differences, for each input that requires grad. The inputs
/// are perturbed in place and then restored, so they may be the parameters of a module.
GradcheckResult gradcheck(const GradcheckFunction& f, const std::vector<Tensor>& inputs,
                          const GradcheckOptions& options = {});

/// Checks second derivatives, by running gradcheck on the gradient of `f`. The incoming gradient counts
/// as an extra, last input.
GradcheckResult gradgradcheck(const GradcheckFunction& f, const std::vector<Tensor>& inputs,
                              const GradcheckOptions& options = {});

}  // namespace tenon
