// The Mixture of Experts layer; see docs/moe.md. tenon/moe.h defines the letters used in the shapes.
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

/// The results of one call of an MoE layer. `output` has the same leading dimensions as the input.
struct MoEResult {
  Tensor output;
  /// `aux_loss` is the load-balancing loss, which is 1 when the load is even. `z_loss` is the mean squared
  /// log-sum-exp of the router's logits.
  Tensor aux_loss;
  Tensor z_loss;
  /// Both are int64 [E]. `counts` is the number of tokens that chose each expert, and `kept` is the number
  /// that the expert accepted within its capacity.
  Tensor counts;
  Tensor kept;
};

/// The base class of every MoE layer. It sends each token to the experts that the router chose, and combines
/// their outputs. `for_each<MoEBase>` finds all the MoE layers of a model.
class MoEBase : public Module {
 public:
  /// Runs the layer on `input` [..., H], and returns all its results. Nothing is stored in the layer.
  MoEResult forward(const Tensor& input) const;
  /// Runs the layer and returns only the output. If gradients are being recorded, the other results are
  /// stored for `aux_loss()`, `z_loss()` and `counts()`.
  Tensor operator()(const Tensor& input) const;

  /// Return the results of the last operator() call that recorded gradients. They throw if
  /// there was no such call.
  Tensor aux_loss() const { return last_call("aux_loss").aux_loss; }
  Tensor z_loss() const { return last_call("z_loss").z_loss; }
  Tensor counts() const { return last_call("counts").counts; }

  int64_t num_experts() const { return num_experts_; }
  const MoEOptions& options() const { return options_; }

 protected:
  MoEBase(int64_t num_experts, const MoEOptions& options);

  /// Returns the tokens per expert, summed over the calls in training mode, and resets the sums. The result
  /// is undefined before the first such call.
  Tensor take_training_counts();

 private:
  friend struct tenon::detail::PendingCounts;

  virtual RouterChoices route(const Tensor& tokens, bool with_losses) = 0;
  virtual Tensor apply_experts(const Tensor& rows, const moe::Routing& routing) = 0;
  /// Converts the tokens to the dtype in which the experts will compute, if that dtype is known.
  virtual Tensor for_experts(const Tensor& tokens) const { return tokens; }
  /// Returns `routed` plus the output of the shared experts, if the layer has any.
  virtual Tensor add_shared(const Tensor& /*tokens*/, const Tensor& routed) const { return routed; }

  MoEResult run(const Tensor& input, bool only_output) const;
  moe::Routing routing_of(const RouterChoices& choices) const;
  const MoEResult& last_call(const char* asker) const;

  int64_t num_experts_;
  MoEOptions options_;
  mutable std::optional<MoEResult> last_call_;
  mutable Tensor training_counts_;
};

/// An MoE layer built from your own modules. The router is called as `RouterChoices(tokens [T,H])`. The
/// experts are a single module, called as `Tensor(rows [N,H], const moe::Routing&)`. Only the options that
/// control the capacity apply.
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
  /// Constructs the router and then the experts, in the order of their keys, so that a seed gives the same
  /// weights with any compiler.
  MoEWith(int64_t width, int64_t expert_width, int64_t num_experts, const MoEOptions& options)
      : MoEBase(num_experts, options),
        gate(width, num_experts, options),
        experts(width, expert_width, num_experts, options.expert_group) {}

 private:
  RouterChoices route(const Tensor& tokens, [[maybe_unused]] bool with_losses) override {
    if constexpr (std::is_same_v<Router, TopKRouter>) {
      return gate(tokens, with_losses);
    } else {
      return gate(tokens);
    }
  }
  Tensor apply_experts(const Tensor& rows, const moe::Routing& routing) override {
    return experts(rows, routing);
  }
};

/// An MoE layer with SwiGLU experts and a top-k router. Its state dict keys match those of Hugging Face's
/// Mixtral, Qwen3-MoE and DeepSeek-V3.
struct MoE : MoEWith<TopKRouter, SwiGLUExperts> {
  std::optional<SwiGLU> shared_experts;
  std::optional<Linear> shared_expert_gate;
  TENON_FIELDS(shared_experts, shared_expert_gate)

  MoE(int64_t width, int64_t expert_width, int64_t num_experts, const MoEOptions& options = {});

  /// Balances the load by updating the router's bias; see TopKRouter::update_bias. With sigmoid scoring, call
  /// it after each optimizer step. It uses the token counts of the training calls since the last update,
  /// summed over all ranks of a DataParallel.
  void update_bias(double rate = 1e-3);

 private:
  friend class distributed::DataParallel;

  Tensor for_experts(const Tensor& tokens) const override;
  Tensor add_shared(const Tensor& tokens, const Tensor& routed) const override;

  distributed::Group bias_group_;
};

}  // namespace tenon::nn
