// The translations of Tenon's operators. An operator without one is traced as its reference.
//
// A rule may put sizes into constants, which are later fitted to the batch size. It must not let a size that
// may be the batch size decide which nodes it adds, or put one into an attribute.
#pragma once

#include <map>

#include "graph.h"
#include "tenon/operator.h"

namespace tenon::onnx {

/// The dtype in which the graph holds such values. Runtimes have few kernels for bfloat16.
constexpr Dtype held(Dtype dtype) { return dtype == kBFloat16 ? kFloat32 : dtype; }

/// The dtype in which the graph computes on such values. Runtimes have little arithmetic for the narrow ones.
constexpr Dtype computed(Dtype dtype) {
  if (element_size(dtype) >= 4) return dtype;
  return is_floating_point(dtype) ? kFloat32 : kInt32;
}

/// One call of an operator, with its arguments in the order of the operator's declaration.
struct Step {
  /// The tensors among them show only shapes and dtypes.
  std::vector<Value> arguments = {};
  /// For each argument, the values of its tensors.
  std::vector<std::vector<Wire>> wires = {};
  /// See `attach_to_next_step`.
  Wire attached = {};
  /// The first result.
  TensorSpec result = {};
  /// The rule's `type`.
  const char* type = nullptr;

  Wire operator[](size_t i) const { return wires[i].empty() ? Wire() : wires[i][0]; }
  const Tensor& tensor(size_t i) const { return arguments[i].toTensor(); }
  int64_t integer(size_t i) const { return arguments[i].toInt(); }
  double real(size_t i) const { return arguments[i].toDouble(); }
  std::vector<int64_t> integers(size_t i) const { return arguments[i].toIntVector(); }
};

using Wires = std::vector<Wire>;

struct Rule {
  /// Gives the results, in any dtype. It may leave out the last ones if only a backward pass reads them.
  Wires (*translate)(Graph&, const Step&);
  /// Whether `translate` can take these arguments. Null means that it takes all.
  bool (*accepts)(ArrayRef<Value>) = nullptr;
  /// The ONNX operator, where one `translate` serves several rules.
  const char* type = nullptr;
};

/// By the operator's name without "tenon::".
using Rules = std::map<std::string_view, Rule>;

/// Conditions for `accepts`, on the first argument. Runtimes lack most layers and functions in float64.
bool is_real(ArrayRef<Value> arguments);
bool is_at_most_float32(ArrayRef<Value> arguments);
/// The same, and not empty, since runtimes treat an empty input of a layer in their own ways.
bool is_plain_layer(ArrayRef<Value> arguments);

void add_pointwise_rules(Rules& rules);
void add_axis_rules(Rules& rules);
void add_product_rules(Rules& rules);
void add_image_rules(Rules& rules);
void add_norm_rules(Rules& rules);
void add_recurrent_rule(Rules& rules);

}  // namespace tenon::onnx
