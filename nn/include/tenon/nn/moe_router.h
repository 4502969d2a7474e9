// The part of a Mixture of Experts that picks each token's experts.
#pragma once

#include <optional>
#include <string>

#include "tenon/distributed/group.h"
#include "tenon/nn/lora.h"

namespace tenon::nn {

/// A router's output for T tokens, each of which chooses k of the E experts.
struct RouterChoices {
  /// The chosen experts, as integer ids [T,k] or as a bool mask [T,E].
  Tensor experts = {};
  /// The weight of each chosen expert's output, in the same shape as `experts`.
  Tensor probs = {};
  /// The optional auxiliary losses; see MoEResult. The layer reports 0 for a loss that is undefined.
  Tensor aux_loss = {};
  Tensor z_loss = {};
};

/// How a router turns its logits into the weights of the chosen experts.
enum class Scoring : uint8_t {
  SoftmaxAfterTopK,   ///< the chosen weights sum to 1, as in Mixtral
  SoftmaxBeforeTopK,  ///< the softmax covers all the experts, as in Switch
  Sigmoid,            ///< with a bias that affects only the selection, as in DeepSeek-V3
};

/// Which tokens an expert keeps when the number of tokens that choose it exceeds its capacity.
enum class DropPolicy : uint8_t { HighestProbs, EarliestTokens };

/// The options of an MoE layer and of its router. Each of the two reads only the options that concern it.
struct MoEOptions {
  // Options of the router.
  int64_t top_k = 2;
  Scoring scoring = Scoring::SoftmaxAfterTopK;
  /// With sigmoid scoring, divides the chosen weights by their sum, unless top_k is 1.
  bool normalize = true;
  /// A factor that is applied to the weights after any normalisation.
  double scale = 1;
  /// The experts are split into `groups` equal, consecutive groups, and a token chooses only within its
  /// `top_groups` best groups. A group's score is the sum of its `group_top_k` highest expert scores;
  /// Megatron uses top_k / top_groups for that number.
  int64_t groups = 1;
  int64_t top_groups = 1;
  int64_t group_top_k = 2;
  /// In training, the router's input is multiplied by uniform noise in [1 - jitter, 1 + jitter].
  double jitter = 0;
  /// Computes the logits of a 16-bit layer in float32. The scores of such a layer are float32 either way.
  bool float32_logits = false;

  // Options of the layer.
  /// Each expert takes at most `ceil(capacity_factor * T * top_k / E)` tokens.
  std::optional<double> capacity_factor = {};
  DropPolicy drop_policy = DropPolicy::HighestProbs;
  /// Pads every expert's rows to exactly its capacity. This requires a `capacity_factor`.
  bool pad_to_capacity = false;
  /// Adds a dense SwiGLU, as wide as `shared_experts` experts, that processes every token. With
  /// `gate_shared`, its output is multiplied by a learned sigmoid gate.
  int64_t shared_experts = 0;
  bool gate_shared = false;

  // Options for several ranks. All ranks of a group must call the layer together.
  /// Expert parallelism: each rank of this group holds an equal, consecutive range of the experts, and tokens
  /// are sent to the ranks that hold their experts.
  distributed::Group expert_group = {};
  /// In training, the load-balancing loss counts the choices of all ranks in this group, as a single process
  /// would for the combined batch.
  distributed::Group balance_group = {};

  /// Allows softmax after top-k with a top_k of 1, as a published model may have it. Every weight is then 1,
  /// so the task's loss cannot train the router.
  bool allow_constant_weight = false;
};

/// Scores the experts with one linear map, and chooses the `top_k` best for each token. A tie goes to the
/// expert with the lowest index.
struct TopKRouter : Module {
  MoEOptions options;
  Parameter weight;                ///< [E,H]
  Buffer e_score_correction_bias;  ///< float32 [E], with sigmoid scoring
  /// nn::add_lora sets this, if it is given the router's name.
  std::optional<LoRA> adapter;
  TENON_FIELDS(weight, e_score_correction_bias, adapter)

  TopKRouter(int64_t width, int64_t experts, const MoEOptions& options = {});
  /// Chooses the experts for `tokens` [T,H], and returns ids and weights of shape [T, top_k].
  /// Without `with_losses`, the auxiliary losses stay undefined. A forward hook gets the logits [T,E].
  RouterChoices operator()(const Tensor& tokens, bool with_losses = true) const;
  /// Returns the logits [T,E] of `tokens` [T,H], without jitter, in float32 or wider.
  Tensor logits_of(const Tensor& tokens) const;
  /// Raises by `rate` the bias of each expert whose entry in `counts` [E] is below the mean, and lowers by
  /// `rate` the bias of each expert above the mean.
  void update_bias(const Tensor& counts, double rate = 1e-3);
  void reset_parameters();
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
