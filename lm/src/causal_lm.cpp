#include "tenon/lm/causal_lm.h"

#include <tenon/ops.h>

#include "settings.h"

namespace tenon::lm {
namespace {

// As `transformers` defines it: over the tokens of all layers together, and k at perfect balance.
Tensor balance_loss(const std::vector<Tensor>& router_logits, const Config& config) {
  const Tensor scores = cat(router_logits).softmax(1);
  const Tensor chosen = std::get<1>(scores.detach().topk(config.num_experts_per_tok));
  const Tensor shares = zeros_like(scores).scatter(1, chosen, 1).mean(0);
  return (shares * scores.mean(0)).sum() * config.num_experts;
}

}  // namespace

CausalLM::CausalLM(Config settings, const distributed::Group& expert_group)
    : config(std::move(settings)),
      model(config, expert_group),
      lm_head(config.hidden_size, config.vocab_size, {.bias = false}),
      expert_group_(expert_group) {
  if (config.tie_word_embeddings) lm_head.weight = model.embed_tokens.weight;
}

// Scaling the hidden states scales the logits, and there are far fewer of them.
Tensor CausalLM::for_head(const Tensor& hidden) const {
  return config.logits_scaling == 1 ? hidden : hidden / config.logits_scaling;
}

Tensor CausalLM::operator()(const Tensor& tokens, const DecoderOptions& options) const {
  return within("CausalLM",
                [&] { return nn::hooked(*this, lm_head(for_head(model(tokens, options).hidden))); });
}

Tensor CausalLM::shifted_loss(const Tensor& tokens, const Tensor& targets,
                              const DecoderOptions& options) const {
  const Decoded decoded = model(tokens, options);
  Tensor rows = decoded.hidden.flatten(0, 1);
  Tensor classes = targets.flatten().to(device());
  // A prompt's rows need no logits.
  const Tensor counted = (classes != kIgnoredLabel).nonzero().squeeze(1);
  rows = rows.index_select(0, counted);
  classes = classes.index_select(0, counted);
  const Tensor loss = nn::linear_cross_entropy(for_head(rows), lm_head, classes);
  return decoded.router_logits.empty()
             ? loss
             : loss.add(balance_loss(decoded.router_logits, config), config.router_aux_loss_coef);
}

Tensor CausalLM::loss(const Tensor& tokens, const Tensor& labels) const {
  return within("CausalLM::loss", [&] {
    TENON_CHECK(tokens.dim() == 2 && labels.sizes() == tokens.sizes() && labels.dtype() == kInt64,
                "needs tokens [B,T] and int64 labels of the same shape, got shape {} and {} of shape {}",
                tokens.sizes(), labels.dtype(), labels.sizes());
    return shifted_loss(tokens, constant_pad_nd(labels.slice(1, 1), {0, 1}, kIgnoredLabel), {});
  });
}

Tensor CausalLM::loss(const std::vector<Example>& examples) const {
  return within("CausalLM::loss", [&] {
    std::vector<int64_t> tokens;
    std::vector<int64_t> targets;
    DecoderOptions packed;
    for (const Example& example : examples) {
      TENON_CHECK(!example.tokens.empty() && example.labels.size() == example.tokens.size(),
                  "example {} has {} tokens and {} labels, but needs at least one token and a label for each",
                  packed.lengths.size(), example.tokens.size(), example.labels.size());
      tokens.insert(tokens.end(), example.tokens.begin(), example.tokens.end());
      targets.insert(targets.end(), example.labels.begin() + 1, example.labels.end());
      targets.push_back(kIgnoredLabel);
      packed.lengths.push_back(std::ssize(example.tokens));
    }
    return shifted_loss(tensor(tokens, kInt64).unsqueeze(0), tensor(targets, kInt64), packed);
  });
}

}  // namespace tenon::lm
