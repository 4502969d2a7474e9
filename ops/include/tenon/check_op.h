// A generic test for an operator. Every built-in operator passes it.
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
  /// The operator declares a gradient, or declares that it has none. At least one sample has an empty tensor,
  /// and at least one requires grad.
  Coverage,
  /// In each dtype, the results are close to those of the reference implementation in float64. An operator
  /// without a reference is compared with its own float64 results.
  Values,
  /// The kernel and the reference give the same dtypes, and modify only the arguments declared as written.
  Effects,
  /// Non-contiguous and permuted inputs give the same results and gradients as contiguous ones.
  Strides,
  /// In float64, first and second derivatives match finite differences.
  Derivatives,
  /// Gradients in float32 are close to those in float64.
  Float32Gradients,
  /// The kMeta device gives the same shapes, strides and dtypes as the CPU, forward and backward.
  Meta,
  /// CheckOpOptions::device gives the same results and gradients as the CPU.
  OtherDevice,
  /// In float64, forward mode and batched gradients match finite differences, also for the gradient itself.
  ForwardMode,
  /// `vmap` over any one tensor, or all of them, gives the results and the gradients of a loop.
  Batching,
};

/// Describes the operator to check_op, and selects the checks to run.
struct CheckOpOptions {
  /// The floating-point dtypes that the operator accepts. Every sample is tested in each of them.
  std::vector<Dtype> dtypes = {kFloat64, kFloat32, kFloat16, kBFloat16};
  /// True if the result depends on the inputs' strides by definition, as for `view`. This
  /// skips OpCheck::Strides.
  bool reads_strides = false;
  /// False if the operator's gradient is not meant to be differentiated again.
  bool second_derivatives = true;
  /// A device to compare with the CPU.
  std::optional<Device> device = std::nullopt;
  /// Runs one check instead of all.
  std::optional<OpCheck> only = std::nullopt;
};

/// The result of check_op. It converts to true if no check failed.
struct CheckOpResult {
  std::string name = {};
  /// One message for each failure, which names the check, the sample, the dtype and the offending values.
  std::vector<std::string> failures = {};
  /// The dtypes that were not tested, because the operator has neither a CPU kernel for them nor a reference.
  std::vector<Dtype> skipped = {};

  operator bool() const { return failures.empty(); }
};

/// Formats the verdict and the skipped dtypes, followed by one line for each failure.
std::string to_string(const CheckOpResult& result);
std::ostream& operator<<(std::ostream& out, const CheckOpResult& result);

/// Runs every OpCheck on every sample. An exception from the operator counts as a failure. The samples must
/// be on the CPU, and are not modified.
CheckOpResult check_op(const Operator& op, const std::vector<OpSample>& samples,
                       const CheckOpOptions& options = {});

template <class Signature>
CheckOpResult check_op(const Op<Signature>& op, const std::vector<OpSample>& samples,
                       const CheckOpOptions& options = {}) {
  return check_op(op.entry(), samples, options);
}

}  // namespace tenon
