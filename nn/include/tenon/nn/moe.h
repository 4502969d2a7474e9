// The Mixture of Experts layer; see docs/moe.md.
#pragma once

#include <optional>
#include <utility>

#include "tenon/nn/moe_experts.h"
#include "tenon/nn/moe_router.h"

namespace tenon::distributed {
class DataParallel;
}

namespace tenon::detail {
struct PendingCounts;
}

namespace tenon::nn {

/// What one call of a layer gives. The output keeps the input's leading dimensions.
struct MoEResult {
  Tensor output;
  /// The balance loss, which is 1 when the load is even, and the mean squared log-sum-exp of the logits.
  Tensor aux_loss;
  Tensor z_loss;
  /// int64 [E]: the tokens that chose each expert, and those that it had the capacity for.
  Tensor counts;
  Tensor kept;
};

/// What every MoE layer does between its router and its experts. `for_each<MoEBase>` finds them all.
class MoEBase : public Module {
 public:
  /// For an input [...,H]. It keeps nothing in the layer.
  MoEResult forward(const Tensor& input) const;
  /// The output alone. A call that records gradients keeps the rest for the functions below.
  Tensor operator()(const Tensor& input) const;

  /// Of the last call that recorded gradients. They throw if there was none.
  Tensor aux_loss() const { return last_call("aux_loss").aux_loss; }
  Tensor z_loss() const { return last_call("z_loss").z_loss; }
  Tensor counts() const { return last_call("counts").counts; }

  int64_t num_experts() const { return num_experts_; }
  const MoEOptions& options() const { return options_; }

 protected:
  MoEBase(int64_t num_experts, const MoEOptions& options);

  /// The counts of the calls in training mode since this was last asked. Undefined before the first.
  Tensor take_training_counts();

 private:
  friend struct tenon::detail::PendingCounts;

  virtual RouterChoices route(const Tensor& tokens) = 0;
  virtual Tensor apply_experts(const Tensor& rows, const moe::Routing& routing) = 0;
  /// The tokens in the dtype that the experts will compute in, if that is known.
  virtual Tensor for_experts(const Tensor& tokens) const { return tokens; }
  /// `routed` plus whatever every token gets.
  virtual Tensor add_shared(const Tensor& /*tokens*/, const Tensor& routed) const { return routed; }

  moe::Routing routing_of(const RouterChoices& choices) const;
  const MoEResult& last_call(const char* asker) const;

  int64_t num_experts_;
  MoEOptions options_;
  mutable std::optional<MoEResult> last_call_;
  mutable Tensor training_counts_;
};

/// A layer of your own parts. The router is a module `RouterChoices(tokens [T,H])`, and the experts are one
/// module `Tensor(rows [N,H], const moe::Routing&)`. Of the options, those of the capacity apply.
template <class Router, class Experts>
struct MoEWith : MoEBase {
  Router gate;
  Experts experts;
  TENON_FIELDS(gate, experts)

  MoEWith(Router gate, Experts experts, int64_t num_experts, const MoEOptions& options = {})
      : MoEBase(num_experts, options), gate(std::move(gate)), experts(std::move(experts)) {
    TENON_CHECK(options.shared_experts == 0,
                "MoEWith: only nn::MoE makes shared experts; add your own to the output");
    TENON_CHECK(options.expert_group.size() == 1, "MoEWith: give the expert group to the SwiGLUExperts");
  }

 protected:
  /// Makes the parts in the order of their keys, so that a seed gives the same weights with any compiler.
  MoEWith(int64_t width, int64_t expert_width, int64_t num_experts, const MoEOptions& options)
      : MoEBase(num_experts, options),
        gate(width, num_experts, options),
        experts(width, expert_width, num_experts, options.expert_group) {}

 private:
  RouterChoices route(const Tensor& tokens) override { return gate(tokens); }
  Tensor apply_experts(const Tensor& rows, const moe::Routing& routing) override {
    return experts(rows, routing);
  }
};

/// SwiGLU experts behind a top-k router, with the keys of Hugging Face's Mixtral, Qwen3-MoE and DeepSeek-V3.
struct MoE : MoEWith<TopKRouter, SwiGLUExperts> {
  std::optional<SwiGLU> shared_experts;
  std::optional<Linear> shared_expert_gate;
  TENON_FIELDS(shared_experts, shared_expert_gate)

  MoE(int64_t width, int64_t expert_width, int64_t num_experts, const MoEOptions& options = {});

  /// With sigmoid scoring, call it after each step of the optimizer. It moves the router's bias against the
  /// load of the training calls since the last update, on all the ranks of a DataParallel.
  void update_bias(double rate = 1e-3);

 private:
  friend class distributed::DataParallel;

  Tensor for_experts(const Tensor& tokens) const override;
  Tensor add_shared(const Tensor& tokens, const Tensor& routed) const override;

  distributed::Group bias_group_;
};

}  // namespace tenon::nn
