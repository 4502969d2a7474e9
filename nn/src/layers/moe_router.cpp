#include "tenon/nn/moe_router.h"

#include <algorithm>
#include <cmath>

#include "autograd/src/call/autocasting.h"
#include "layer_support.h"
#include "nn/src/data/batch_share.h"
#include "ops/support/rules.h"

namespace tenon::nn {
namespace {

void check_options(int64_t experts, const MoEOptions& o) {
  TENON_CHECK(o.top_k >= 1 && o.top_k <= experts, "MoE: top_k must be from 1 to the {} experts, got {}",
              experts, o.top_k);
  TENON_CHECK(
      o.top_k > 1 || o.scoring != Scoring::SoftmaxAfterTopK || o.allow_constant_weight,
      "MoE: with top_k = 1, softmax after top-k always gives the weight 1, so the router could never learn; "
      "use softmax before top-k: {{.top_k = 1, .scoring = nn::Scoring::SoftmaxBeforeTopK}}");
  TENON_CHECK(o.groups >= 1 && experts % o.groups == 0, "MoE: {} experts do not form {} equal groups",
              experts, o.groups);
  TENON_CHECK(o.top_groups >= 1 && o.top_groups <= o.groups,
              "MoE: top_groups must be from 1 to the {} groups, got {}", o.groups, o.top_groups);
  const int64_t group_size = experts / o.groups;
  TENON_CHECK(o.top_k <= o.top_groups * group_size,
              "MoE: top_k is {}, but the {} groups that top_groups allows hold only {} experts; lower top_k, "
              "or raise top_groups",
              o.top_k, o.top_groups, o.top_groups * group_size);
  TENON_CHECK(o.top_groups == o.groups || (o.group_top_k >= 1 && o.group_top_k <= group_size),
              "MoE: group_top_k must be from 1 to a group's {} experts, got {}", group_size, o.group_top_k);
  TENON_CHECK(std::isfinite(o.scale), "MoE: the scale must be finite, got {}", o.scale);
  TENON_CHECK(o.jitter >= 0 && o.jitter <= 1, "MoE: jitter must be from 0 to 1, got {}", o.jitter);
}

Tensor best_of(const Tensor& scores, int64_t k) { return std::get<1>(scores.topk(k)); }

// `scores`, with minus infinity outside each token's best groups.
Tensor within_best_groups(const Tensor& scores, const MoEOptions& options) {
  const Tensor grouped = scores.unflatten(1, {options.groups, scores.size(1) / options.groups});
  const Tensor best = best_of(std::get<0>(grouped.topk(options.group_top_k)).sum(-1), options.top_groups);
  const Tensor excluded = best.new_ones({scores.size(0), options.groups}, kBool).scatter(1, best, false);
  return grouped.masked_fill(excluded.unsqueeze(2), -INFINITY).flatten(1);
}

Tensor normalised(const Tensor& scores) { return scores / (scores.sum(-1, true) + 1e-20); }

// E times the sum over the experts of the share of the choices and the mean share of the scores.
Tensor balance_loss(const Tensor& shares, const Tensor& choices, const distributed::Group& group) {
  const Tensor listed = choices.flatten();
  const Tensor counts = listed.new_zeros({shares.size(1)}).scatter_add(0, listed, ones_like(listed));
  if (group.size() > 1) {
    if (detail::rows_stand_in()) counts.zero_();
    group.all_reduce(counts);
    return (shares.sum(0) * counts).sum() * shares.size(1) / (counts.sum() * shares.size(0)).clamp_min(1);
  }
  const auto pairs = static_cast<double>(std::max<int64_t>(shares.size(0) * listed.numel(), 1));
  return (shares.sum(0) * counts).sum() * (static_cast<double>(shares.size(1)) / pairs);
}

}  // namespace

TopKRouter::TopKRouter(int64_t width, int64_t experts, const MoEOptions& options) : options(options) {
  TENON_CHECK(width >= 0, "MoE: the width must not be negative, got {}", width);
  check_options(experts, options);
  weight = Parameter(empty({experts, width}));
  if (options.scoring == Scoring::Sigmoid)
    e_score_correction_bias = Buffer(empty({experts}), {.keeps_dtype = true});
  reset_parameters();
}

void TopKRouter::reset_parameters() {
  initialise_by_fan_in(weight, {});
  if (e_score_correction_bias.defined()) e_score_correction_bias.zero_();
}

Tensor TopKRouter::logits_of(const Tensor& tokens) const {
  // Near ties between experts would fall to the rounding of 16-bit logits.
  const detail::AutocastAs autocast(AutocastClass::Unchanged);
  const bool widens = options.float32_logits || autocast;
  const Tensor x = widens ? widen(tokens) : tokens;
  const Tensor logits = linear(x, widens ? widen(weight) : Tensor(weight));
  return widen(adapter ? (*adapter)(x, logits) : logits);
}

RouterChoices TopKRouter::operator()(const Tensor& tokens, bool with_losses) const {
  check_options(weight.size(0), options);
  TENON_CHECK(tokens.dim() == 2, "the router takes a matrix of shape [tokens, width], got shape {}",
              tokens.sizes());
  const bool noisy = is_training() && options.jitter > 0;
  const Tensor x =
      noisy ? tokens * empty_like(tokens).uniform_(1 - options.jitter, 1 + options.jitter) : tokens;
  const Tensor logits = reported(logits_of(x));
  const detail::NoAutocast in_given_dtypes;
  const bool sigmoid = options.scoring == Scoring::Sigmoid;
  const bool needs_scores = with_losses || options.scoring != Scoring::SoftmaxAfterTopK ||
                            options.top_groups < options.groups || e_score_correction_bias.defined();
  Tensor scores;
  if (needs_scores) scores = sigmoid ? logits.sigmoid() : logits.softmax(1);

  // The logits rank the experts as the scores do, without the ties that rounding adds.
  const Tensor unbiased = best_of(logits.detach(), options.top_k);
  Tensor chosen = unbiased;
  if (const bool limited = options.top_groups < options.groups;
      limited || e_score_correction_bias.defined()) {
    Tensor ranked = scores.detach();
    if (e_score_correction_bias.defined()) ranked = ranked + e_score_correction_bias;
    chosen = best_of(limited ? within_best_groups(ranked, options) : ranked, options.top_k);
  }
  Tensor probs = options.scoring == Scoring::SoftmaxAfterTopK ? logits.gather(1, chosen).softmax(1)
                                                              : scores.gather(1, chosen);
  if (sigmoid && options.normalize && options.top_k > 1) probs = normalised(probs);
  if (options.scale != 1) probs = probs * options.scale;
  if (!with_losses) return {.experts = chosen, .probs = probs};
  return {.experts = chosen,
          .probs = probs,
          .aux_loss = balance_loss(sigmoid ? normalised(scores) : scores, unbiased,
                                   is_training() ? options.balance_group : distributed::Group()),
          .z_loss = logits.logsumexp(1).square().sum() / std::max<int64_t>(logits.size(0), 1)};
}

void TopKRouter::update_bias(const Tensor& counts, double rate) {
  TENON_CHECK(e_score_correction_bias.defined(),
              "update_bias: only a router with sigmoid scoring has a bias");
  TENON_CHECK(counts.sizes() == e_score_correction_bias.sizes(),
              "update_bias: needs a count for each of {} experts, got shape {}", weight.size(0),
              counts.sizes());
  TENON_CHECK(rate >= 0 && std::isfinite(rate),
              "update_bias: the rate must be finite and not negative, got {}", rate);
  const NoGradGuard no_grad;
  // Times E, so that integers compare exactly; a narrow dtype would overflow.
  const Tensor loads = counts.is_floating_point() ? widen(counts) : counts.to(kInt64);
  const Tensor shortfall = loads.sum() - loads * loads.numel();
  e_score_correction_bias.add_(shortfall.sign().to(e_score_correction_bias), rate);
}

std::string TopKRouter::extra_repr() const {
  static constexpr const char* kNames[] = {"softmax after top-k", "softmax before top-k", "sigmoid"};
  return message("{}, {}, top_k={}, {}",
                 {weight.size(1), weight.size(0), options.top_k, kNames[static_cast<int>(options.scoring)]});
}

}  // namespace tenon::nn
