// A type of device whose kernels compute nothing, and instead note what they were asked to compute. It has
// the pointwise formulas, conversions and sums. So whatever runs on it, be it a composed operator or a
// gradient rule, leaves the very steps that it would take on the CPU.
#pragma once

#include "terms.h"

namespace tenon::fusion {

/// Registers it on first use.
Device tracing_device();

/// For a scope, the tracing device writes this thread's work to `terms`.
class RecordTerms {
 public:
  explicit RecordTerms(Terms& terms);
  RecordTerms(const RecordTerms&) = delete;
  RecordTerms& operator=(const RecordTerms&) = delete;
  ~RecordTerms();

  static bool is_active();
};

/// A tensor on the tracing device that stands for an input.
Tensor traced_input(int64_t position, Dtype dtype, IntArrayRef sizes);

/// What a traced tensor holds now. A CPU tensor of one element is a constant.
TermId term_of(const Tensor& tensor);

}  // namespace tenon::fusion
