#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "tenon/tensor.h"
#include "tenon/value.h"

namespace tenon {

/// The description of one output, which a shape rule returns.
struct TensorSpec {
  DimVector sizes = {};
  Dtype dtype = kFloat32;
  /// Empty for a contiguous output.
  DimVector strides = {};
  /// For a view: where it starts in the storage of its input.
  int64_t storage_offset = 0;
  /// The dtype that picks the kernel, if not that of the first tensor argument.
  std::optional<Dtype> compute_dtype = std::nullopt;
  /// Where the output goes, if not to the device of the inputs.
  std::optional<Device> device = std::nullopt;
  /// This call does not produce the output; it stays undefined.
  bool absent = false;

  /// The shape and dtype of `tensor`, without gaps, and with the dimensions in the same order in memory.
  static TensorSpec like(const Tensor& tensor);
};

/// What autocast converts an operator's floating-point arguments to: nothing, its 16-bit dtype, float32, or
/// the widest dtype among them.
enum class AutocastClass : uint8_t { Unchanged, Lower, Float32, Widest };

/// The facts about an operator that the dispatcher needs. In the comments, "it" is the operator.
struct OpTraits {
  /// The arguments that it writes, by name.
  std::vector<std::string> writes = {};
  /// Its outputs are views of its first argument, laid out as the shape rule says. It has no kernel.
  bool view = false;
  /// Each output element reads only the matching input elements. So a kernel may be handed its first
  /// argument as its output, and, on any device, a 0-dimensional CPU tensor as an operand.
  bool pointwise = false;
  /// Its result is its first argument with some elements changed. So a kernel may be handed that argument
  /// as its output, with any strides, and need not copy it then.
  bool updates = false;
  /// It draws from a RandomStream argument.
  bool random = false;
  /// Its kernel replaces the outputs, since their shapes depend on the data. It cannot run on kMeta.
  bool data_dependent_shape = false;
  /// Its tensors may be on different devices. The first tensor's device picks the kernel.
  bool mixes_devices = false;
  AutocastClass autocast = AutocastClass::Unchanged;
};

/// Where an operator's gradient comes from.
enum class GradientKind : uint8_t { Undeclared, Rule, ThroughReference, NotDifferentiable };

class Operator;

namespace detail {

using ErasedFunction = void (*)();
inline constexpr int kMaxDeviceTypes = 8;

/// The registry's record of an operator. The functions get their types back in Op<Signature>.
struct OperatorRecord {
  std::string name = {};
  std::vector<std::string> arguments = {};
  OpTraits traits = {};
  ErasedFunction shape = nullptr;
  ErasedFunction reference = nullptr;
  GradientKind gradient_kind = GradientKind::Undeclared;
  ErasedFunction gradient = nullptr;
  ErasedFunction flops = nullptr;
  std::vector<Tensor> (*call_boxed)(const Operator&, ArrayRef<Value>, bool reference) = nullptr;
  const std::type_info* signature = nullptr;

  // Filled by the registry.
  std::string_view label = {};  // the name in messages: built-ins drop their namespace
  uint64_t written_arguments = 0;
  ErasedFunction batch_rule = nullptr;
  ErasedFunction tangent_rule = nullptr;
  std::array<std::array<ErasedFunction, kDtypeCount>, kMaxDeviceTypes> kernels = {};
};

/// Throws if the name is taken or the declaration is incomplete.
Operator& register_operator(OperatorRecord record, size_t argument_count);
/// Throws unless an operator has that name and that signature.
Operator& find_operator(std::string_view name, const std::type_info& signature);
void register_kernel(Operator& op, DeviceType device, DtypeSet dtypes, ErasedFunction kernel);

/// Declares the built-in operators and their kernels, unless that is done.
void ensure_builtins();

}  // namespace detail

/// An entry of the registry. Op<Signature> declares one and is the fast way to call it.
class Operator {
 public:
  explicit Operator(detail::OperatorRecord record) : record_(std::move(record)) {}
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  ~Operator() = default;

  /// With its namespace, as in `tenon::add`.
  const std::string& name() const { return record_.name; }
  /// The rest of what its declaration says.
  const std::vector<std::string>& arguments() const { return record_.arguments; }
  const OpTraits& traits() const { return record_.traits; }
  GradientKind gradient_kind() const { return record_.gradient_kind; }
  bool has_reference() const { return record_.reference != nullptr; }
  /// Whether a kernel was added for exactly that device type and dtype. The reference does not count.
  bool has_kernel(DeviceType device, Dtype dtype) const;

  /// Calls the operator as the typed call does, with dispatch and autograd, and returns all its outputs.
  std::vector<Tensor> call(const std::vector<Value>& arguments) const;
  /// Computes the same outputs from simpler operators. Throws if the operator has no reference.
  std::vector<Tensor> call_reference(const std::vector<Value>& arguments) const;

  /// For Tenon's own use.
  const detail::OperatorRecord& record() const { return record_; }
  detail::OperatorRecord& record() { return record_; }

 private:
  detail::OperatorRecord record_;
};

/// Every declared operator, sorted by name.
std::vector<const Operator*> list_operators();

/// Throws if no operator has that qualified name.
const Operator& find_operator(std::string_view name);

}  // namespace tenon
