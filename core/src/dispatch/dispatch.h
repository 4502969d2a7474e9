#pragma once

#include <utility>

#include "tenon/backend.h"
#include "tenon/detail/call.h"

namespace tenon::detail {

/// Declares every built-in operator and kernel. The ops layer defines it, with explicit calls, so that a
/// static link cannot drop a family.
void declare_builtins();

/// Whether the operator's traits say that it writes to that input.
inline bool is_written(const OperatorRecord& op, const Call::Input& input) {
  return (op.written_arguments >> input.argument & 1) != 0;
}

/// Whether the call writes to that input, by its traits or because it is in place.
inline bool is_target(const Operator& op, const Call& call, const Call::Input& input, bool in_place) {
  return is_written(op.record(), input) || (in_place && &input == call.inputs.data());
}

/// Those that the spec states, or else contiguous ones.
DimVector strides_of(const TensorSpec& spec);

/// Whether `result` lies in the memory of one of the call's tensors. A reference's result may.
bool aliases_an_input(const Tensor& result, const Call& call);

/// See Storage::shadowing_thread.
const void* this_thread_mark();

/// Hands `use` the same call with other tensors, which are given in the order of the call's inputs.
void with_inputs(const Operator& op, const Call& call, TensorList inputs,
                 const std::function<void(const Call&)>& use);

/// For a scope, this thread runs each operator in those dtypes as its reference, down to the primitives. So
/// a test gets a result that owes nothing to the kernels that it checks. The innermost scope counts.
class ForceReference {
 public:
  explicit ForceReference(DtypeSet dtypes = kAllDtypes) : outer_(std::exchange(forced_, dtypes)) {}
  ForceReference(const ForceReference&) = delete;
  ForceReference& operator=(const ForceReference&) = delete;
  ~ForceReference() { forced_ = outer_; }

  static bool applies_to(Dtype dtype) { return forced_.contains(dtype); }

 private:
  static constinit thread_local DtypeSet forced_;
  DtypeSet outer_;
};

/// One call, checked and ready to run. Making it applies the shape rule and picks the kernel, and changes
/// nothing; so autograd can save what it needs before a write.
class Dispatch {
 public:
  Dispatch(const OperatorRecord& op, const Call& call);

  const Specs& specs() const { return specs_; }
  Device device() const { return device_; }

  /// Computes the outputs by the kernel or, where there is none, by the reference.
  void run(Outputs& outputs) const;

  /// Throws unless the result may be written over the first argument.
  void check_writable_in_place() const;
  /// Writes the result over the first argument.
  void run_in_place() const;

 private:
  void find_device();
  void check_transformed_inputs() const;
  Tensor allocate_output(const TensorSpec& spec) const;
  void run_kernel(Outputs& outputs) const;
  void run_reference(Outputs& outputs) const;

  const OperatorRecord& op_;
  const Call& call_;
  Specs specs_;
  Device device_ = kCPU;
  Dtype dtype_ = kFloat32;
  ErasedFunction kernel_ = nullptr;
  bool computes_ = true;  // false where tensors are shapes alone
  bool was_transformed_ = false;
};

}  // namespace tenon::detail
