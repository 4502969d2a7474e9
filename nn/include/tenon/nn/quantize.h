// Storing a model's frozen weights in 8 or 4 bits; see docs/fine-tuning.md.
#pragma once

#include "tenon/nn/module.h"
#include "tenon/quantized.h"

namespace tenon::nn {

using tenon::Quantization;

/// What a layer holds in place of a weight that has been quantised. A copy that `share` makes uses the same
/// memory.
struct QuantizedWeight : Module {
  Buffer codes;
  Buffer scales;
  /// An empty tensor in the dtype of the weight, so that Module::to can change that dtype.
  Buffer dtype_marker;
  TENON_FIELDS(codes, scales, dtype_marker)

  /// The shape of the weight.
  std::vector<int64_t> sizes;
  /// Whether products round their inputs to 8 bits; see quantized_linear.
  bool round_inputs = true;

  QuantizedWeight(const Tensor& weight, Quantization quantization);
  QuantizedWeight share() const;

  Quantization quantization() const { return codes.size(-3) == 8 ? Quantization::Int8 : Quantization::Int4; }
  QuantizedTensor tensor() const { return {codes, scales, sizes[sizes.size() - 2], sizes.back()}; }
  /// Returns the values that the codes stand for.
  Tensor dequantized() const { return dequantize(tensor(), dtype_marker.dtype()); }

  /// If `state` has the full weight under `key`, replaces it by codes and scales whose keys start with
  /// `prefix`.
  void quantize_entry(StateDict& state, const std::string& key, const std::string& prefix) const;
  std::string extra_repr() const override;

 private:
  QuantizedWeight() = default;
};

struct QuantizeOptions {
  /// Whether products round their inputs to 8 bits, which makes them several times as fast on a CPU.
  bool round_inputs = true;
  /// Whether embeddings are quantised too. One that is tied to a Linear layer always is. Embeddings, and the
  /// layers that are tied to them, take 8 bits even when the others take 4.
  bool embeddings = false;
};

/// Replaces the weight of every Linear layer and of all SwiGLUExperts in `module` by a QuantizedWeight, and
/// leaves the parameter undefined. Gradients still flow to the layers' inputs. Biases, norms and routers stay
/// as they are.
///
/// The module can still load a state with full weights, and quantises them as they arrive. So quantising a
/// module from `on_meta` before `load_into` never holds more than one layer at full width.
void quantize(Module& module, Quantization quantization, const QuantizeOptions& options = {});

}  // namespace tenon::nn
