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
  /// A dtype that the operator's format prescribes, so that a device without it cannot run the operator.
  std::optional<Dtype> needs = std::nullopt;
};

/// The samples of each operator, by qualified name.
struct SampleTable : std::map<std::string, OpSamples> {
  /// `name` is a built-in operator's, without "tenon::".
  void add(const std::string& name, const Sample& sample) {
    (*this)["tenon::" + name].samples.push_back(sample);
  }
};

/// A float64 leaf of standard normal values that requires grad.
inline Tensor variable(IntArrayRef sizes) { return randn(sizes, dtype(kFloat64).requires_grad(true)); }
/// The same, with these values.
inline Tensor variable_of(const TensorData& values) {
  return tensor(values, dtype(kFloat64).requires_grad(true));
}

const SampleTable& builtin_samples();

}  // namespace tenon::detail
