#pragma once

#include <tenon/tenon.h>

#include <map>
#include <string>
#include <vector>

namespace tenon::detail {

/// The arguments of one call. Floating-point tensors are float64; those to be differentiated require grad.
using Sample = std::vector<Value>;

struct OpSamples {
  /// An operator that takes tensors needs one sample with an empty tensor.
  std::vector<Sample> samples = {};
  /// What it returns depends on its input's strides by definition.
  bool reads_strides = false;
};

/// A float64 leaf of standard normal values that requires grad.
inline Tensor variable(IntArrayRef sizes) { return randn(sizes, dtype(kFloat64).requires_grad(true)); }
/// The same, with these values.
inline Tensor variable_of(const TensorData& values) {
  return tensor(values, dtype(kFloat64).requires_grad(true));
}

void add_layer_samples(std::map<std::string, OpSamples>& table);
void add_attention_samples(std::map<std::string, OpSamples>& table);
void add_fused_samples(std::map<std::string, OpSamples>& table);
void add_moe_samples(std::map<std::string, OpSamples>& table);

/// By qualified name.
const std::map<std::string, OpSamples>& builtin_samples();

}  // namespace tenon::detail
