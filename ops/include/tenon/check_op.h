// The generic test of an operator: the one that every built-in passes.
#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "tenon/op.h"

namespace tenon {

/// The arguments of one call. Keep the tensors small, and make those to be differentiated require grad.
using OpSample = std::vector<Value>;

/// The properties that check_op tests.
enum class OpCheck : uint8_t {
  /// It declares a gradient or the lack of one. A sample has an empty tensor, and one requires grad.
  Coverage,
  /// In each dtype its results are close to the reference's in float64, or else to its own.
  Values,
  /// Kernel and reference give the same dtypes, and write to no argument but the declared ones.
  Effects,
  /// Gaps and permuted memory change neither results nor gradients.
  Strides,
  /// In float64, first and second derivatives match finite differences.
  Derivatives,
  /// Gradients in float32 are close to those in float64.
  Float32Gradients,
  /// kMeta gives the CPU's shapes, strides and dtypes, forward and backward.
  Meta,
  /// CheckOpOptions::device gives the CPU's results and gradients.
  OtherDevice,
};

/// What check_op may assume of the operator, and what it runs.
struct CheckOpOptions {
  /// The floating-point dtypes that it accepts. Each sample is converted to each.
  std::vector<Dtype> dtypes = {kFloat64, kFloat32, kFloat16, kBFloat16};
  /// Its result depends on its inputs' strides by definition, as that of `view` does.
  bool reads_strides = false;
  /// False if its gradient is not meant to be differentiated again.
  bool second_derivatives = true;
  /// A device to compare with the CPU.
  std::optional<Device> device = std::nullopt;
  /// Runs one check instead of all.
  std::optional<OpCheck> only = std::nullopt;
};

/// Converts to true if nothing failed.
struct CheckOpResult {
  std::string name = {};
  /// Each names the check, the sample, the dtype and the values seen.
  std::vector<std::string> failures = {};
  /// Dtypes that were left out, since the operator has neither a CPU kernel for them nor a reference.
  std::vector<Dtype> skipped = {};

  operator bool() const { return failures.empty(); }
};

/// The verdict and the skipped dtypes, then a line for each failure.
std::string to_string(const CheckOpResult& result);
std::ostream& operator<<(std::ostream& out, const CheckOpResult& result);

/// Runs each OpCheck on each sample. An error that the operator throws counts as a failure. The samples,
/// which are on the CPU, stay as they are.
CheckOpResult check_op(const Operator& op, const std::vector<OpSample>& samples,
                       const CheckOpOptions& options = {});

template <class Signature>
CheckOpResult check_op(const Op<Signature>& op, const std::vector<OpSample>& samples,
                       const CheckOpOptions& options = {}) {
  return check_op(op.entry(), samples, options);
}

}  // namespace tenon
