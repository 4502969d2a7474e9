// The part of a Mixture of Experts that picks each token's experts.
#pragma once

#include <optional>
#include <string>

#include "tenon/distributed/group.h"
#include "tenon/nn/module.h"

namespace tenon::nn {

/// What a router says of T tokens.
struct RouterChoices {
  /// Integer ids [T,k], or a bool map [T,E].
  Tensor experts = {};
  /// The weight of each expert's output, in the same shape.
  Tensor probs = {};
  /// Without these the layer reports 0.
  Tensor aux_loss = {};
  Tensor z_loss = {};
};

/// How a router turns its logits into the weights of the chosen experts.
enum class Scoring : uint8_t {
  SoftmaxAfterTopK,   ///< the chosen weights sum to 1, as in Mixtral
  SoftmaxBeforeTopK,  ///< they are shares of all the experts, as in Switch
  Sigmoid,            ///< with a bias that only selects, as in DeepSeek-V3
};

/// Which tokens an expert keeps when more choose it than its capacity.
enum class DropPolicy : uint8_t { HighestProbs, EarliestTokens };

/// One set for the layer and its router, each of which reads its own part.
struct MoEOptions {
  // The router's.
  int64_t top_k = 2;
  Scoring scoring = Scoring::SoftmaxAfterTopK;
  /// Divides sigmoid weights by their sum, unless top_k is 1.
  bool normalize = true;
  /// Multiplies the weights last of all.
  double scale = 1;
  /// The experts form `groups` equal runs, and a token chooses within its `top_groups` best. A group scores
  /// the sum of its `group_top_k` best experts; Megatron takes top_k / top_groups of them.
  int64_t groups = 1;
  int64_t top_groups = 1;
  int64_t group_top_k = 2;
  /// In training, the router sees its input times noise within this much of 1.
  double jitter = 0;
  /// Computes the logits of a 16-bit layer in float32. The scores always are.
  bool float32_logits = false;

  // The layer's.
  /// Each expert takes at most `ceil(capacity_factor * T * top_k / E)` tokens.
  std::optional<double> capacity_factor = {};
  DropPolicy drop_policy = DropPolicy::HighestProbs;
  /// Gives every expert exactly that many rows. It needs a `capacity_factor`.
  bool pad_to_capacity = false;
  /// So many experts' worth of a dense layer sees every token; with `gate_shared`, behind a sigmoid.
  int64_t shared_experts = 0;
  bool gate_shared = false;

  // For several ranks, all of which must then call the layer together.
  /// Each of these ranks holds an equal run of the experts, and the tokens travel to them.
  distributed::Group expert_group = {};
  /// In training, the balance loss counts the choices of all these ranks, as one process would for their
  /// batch.
  distributed::Group balance_group = {};
};

/// Scores the experts with one matrix, and takes the best. Of equal scores the lowest expert wins.
struct TopKRouter : Module {
  MoEOptions options;
  Parameter weight;                ///< [E,H]
  Buffer e_score_correction_bias;  ///< float32 [E], with sigmoid scoring
  TENON_FIELDS(weight, e_score_correction_bias)

  TopKRouter(int64_t width, int64_t experts, const MoEOptions& options = {});
  /// For tokens [T,H].
  RouterChoices operator()(const Tensor& tokens) const;
  /// Raises by `rate` the bias of each expert whose count is below the mean, and lowers those above it.
  void update_bias(const Tensor& counts, double rate = 1e-3);
  void reset_parameters();
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
