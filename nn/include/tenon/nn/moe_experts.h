// The expert modules of a Mixture of Experts. In the shapes, E is the number of experts, H the width of a
// token, F an expert's hidden width, and N the number of permuted rows.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tenon/distributed/group.h"
#include "tenon/moe.h"
#include "tenon/nn/linear.h"

namespace tenon::detail {

/// Calls `expert(e, rows of expert e)` for every expert, and concatenates the results.
Tensor apply_to_groups(const Tensor& rows, const moe::Routing& routing, size_t experts,
                       const std::function<Tensor(size_t, const Tensor&)>& expert);

}  // namespace tenon::detail

namespace tenon::nn {

/// `down_proj(silu(gate_proj(x)) * up_proj(x))`, without biases.
struct SwiGLU : Module {
  Linear gate_proj;
  Linear up_proj;
  Linear down_proj;
  TENON_FIELDS(gate_proj, up_proj, down_proj)

  SwiGLU(int64_t width, int64_t hidden_width);
  Tensor operator()(const Tensor& input) const;
};

/// E SwiGLU experts, whose weights are stacked in two tensors so that they are computed together. The module
/// can also load a state with separate matrices for each expert: `0.w1.weight`, `0.w3.weight` and
/// `0.w2.weight`, or `0.gate_proj.weight` and so on.
struct SwiGLUExperts : Module {
  Parameter gate_up_proj;  ///< [E,2F,H], the gate's rows first
  Parameter down_proj;     ///< [E,H,F]
  /// nn::quantize sets these, and leaves the two parameters undefined.
  std::optional<QuantizedWeight> gate_up_quantized;
  std::optional<QuantizedWeight> down_quantized;
  /// nn::add_lora sets these.
  std::optional<LoRA> gate_up_adapter;
  std::optional<LoRA> down_adapter;
  TENON_FIELDS(gate_up_proj, down_proj, gate_up_quantized, down_quantized, gate_up_adapter, down_adapter)

  /// With a `group` of R ranks, each rank holds E / R of the experts, and loads only those from a full state.
  SwiGLUExperts(int64_t width, int64_t expert_width, int64_t experts, const distributed::Group& group = {});
  /// Applies the experts to `rows` [N,H] from moe::permute, and returns [N,H].
  /// `routing` covers all E experts.
  Tensor operator()(const Tensor& rows, const moe::Routing& routing) const;
  void reset_parameters();
  std::string extra_repr() const override;
  void translate_state(StateDict& state, const std::string& prefix) const override;

 private:
  /// The shape of this rank's `down_proj`, whether or not that is quantised.
  IntArrayRef down_sizes() const;

  distributed::Group group_;
};

/// Uses a list of arbitrary tensor-to-tensor modules as experts, and calls them one after another. Their
/// state dict keys are their indices. An expert without tokens is called with zero rows, so that its
/// gradients are zeros instead of undefined.
template <class Expert>
class ExpertList : public Module {
 public:
  explicit ExpertList(std::vector<Expert> experts) : experts_(std::move(experts)) {}

  Tensor operator()(const Tensor& rows, const moe::Routing& routing) {
    return reported(
        tenon::detail::apply_to_groups(rows, routing, experts_.size(),
                                       [this](size_t e, const Tensor& group) { return experts_[e](group); }));
  }
  size_t size() const { return experts_.size(); }
  /// Returns an expert. Throws if `index` is out of range.
  Expert& at(size_t index) {
    TENON_CHECK(index < size(), "ExpertList::at: position {} is out of range for {} experts", index, size());
    return experts_[index];
  }

 private:
  static void list_experts(Module& module, tenon::detail::Fields& fields) {
    auto& experts = static_cast<ExpertList&>(module).experts_;
    for (size_t e = 0; e < experts.size(); ++e)
      fields.push_back({.name = std::to_string(e), .module = &experts[e]});
  }

  std::vector<Expert> experts_;
  tenon::detail::FieldRegistration registration_{*this, list_experts};
};

}  // namespace tenon::nn
