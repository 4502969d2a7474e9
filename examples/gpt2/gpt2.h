// GPT-2, with the keys of GPT2LMHeadModel in Hugging Face's transformers.
#pragma once

#include <tenon/tenon.h>

#include "config.h"

namespace nn = tenon::nn;
using tenon::Tensor;

/// A linear layer whose weight has the shape [in, out], as in GPT-2's files. In memory it is [out, in], which
/// a single token reads straight through.
struct Projection : nn::Module {
  nn::Parameter weight;
  nn::Parameter bias;
  TENON_FIELDS(weight, bias)

  Projection(int64_t in, int64_t out) : weight(tenon::empty({out, in}).t()), bias(tenon::empty({out})) {}
  Tensor operator()(const Tensor& x) const { return tenon::linear(x, weight.t(), bias); }
};

/// One layer's keys and values of the tokens so far, so that each new token costs one position.
struct KeyValueCache {
  int64_t capacity;
  int64_t length = 0;
  Tensor memory = {};  ///< [2, batch, heads, capacity, head width]

  /// Takes those of the new tokens, and returns those of all.
  Tensor extend(const Tensor& fresh) {
    if (length == 0)
      memory = tenon::empty({2, fresh.size(1), fresh.size(2), capacity, fresh.size(4)}, fresh.options());
    TENON_CHECK(length == 0 || fresh.size(3) == 1, "after the prompt, tokens come one at a time");
    memory.narrow(3, length, fresh.size(3)).copy_(fresh);
    length += fresh.size(3);
    return memory.narrow(3, 0, length);
  }
};

struct Attention : nn::Module {
  int64_t heads;
  double dropout;
  Projection c_attn;
  Projection c_proj;
  TENON_FIELDS(c_attn, c_proj)

  explicit Attention(const Config& config)
      : heads(config.n_head),
        dropout(config.attn_pdrop),
        c_attn(config.n_embd, 3 * config.n_embd),
        c_proj(config.n_embd, config.n_embd) {}

  Tensor operator()(const Tensor& x, KeyValueCache* cache) const {
    const Tensor stacked = c_attn(x).view({x.size(0), x.size(1), 3, heads, -1}).permute({2, 0, 3, 1, 4});
    std::vector<Tensor> parts = stacked.unbind(0);
    if (cache != nullptr) {
      const Tensor all = cache->extend(stacked.slice(0, 1));
      parts = {parts[0], all[0], all[1]};
    }
    // A single new token sees everything.
    const Tensor mixed = tenon::scaled_dot_product_attention(
        parts[0], parts[1], parts[2], {}, is_training() ? dropout : 0, /*is_causal*/ x.size(1) > 1);
    return c_proj(mixed.transpose(1, 2).reshape(x.sizes()));
  }
};

struct Mlp : nn::Module {
  Projection c_fc;
  Projection c_proj;
  TENON_FIELDS(c_fc, c_proj)

  explicit Mlp(const Config& config)
      : c_fc(config.n_embd, config.n_inner), c_proj(config.n_inner, config.n_embd) {}

  Tensor operator()(const Tensor& x) const {
    return c_proj(tenon::linear_activation(x, c_fc.weight.t(), c_fc.bias, tenon::Activation::GELUTanh));
  }
};

struct Block : nn::Module {
  nn::LayerNorm ln_1;
  Attention attn;
  nn::LayerNorm ln_2;
  Mlp mlp;
  nn::Dropout drop;
  TENON_FIELDS(ln_1, attn, ln_2, mlp, drop)

  explicit Block(const Config& config)
      : ln_1(config.n_embd, {.eps = config.layer_norm_epsilon}),
        attn(config),
        ln_2(config.n_embd, {.eps = config.layer_norm_epsilon}),
        mlp(config),
        drop(config.resid_pdrop) {}

  Tensor operator()(Tensor x, KeyValueCache* cache) const {
    x = x + drop(attn(ln_1(x), cache));
    return x + drop(mlp(ln_2(x)));
  }
};

struct Transformer : nn::Module {
  nn::Embedding wte;
  nn::Embedding wpe;
  nn::Dropout drop;
  std::vector<Block> h;
  nn::LayerNorm ln_f;
  TENON_FIELDS(wte, wpe, drop, h, ln_f)

  explicit Transformer(const Config& config)
      : wte(config.vocab_size, config.n_embd),
        wpe(config.n_positions, config.n_embd),
        drop(config.embd_pdrop),
        ln_f(config.n_embd, {.eps = config.layer_norm_epsilon}) {
    for (int64_t i = 0; i < config.n_layer; ++i) h.emplace_back(config);
  }

  /// Tokens [batch, length] become [batch, length, width]. `caches` is empty, or has one for each block.
  Tensor operator()(const Tensor& tokens, std::span<KeyValueCache> caches = {}) const {
    Tensor x =
        drop(wte(tokens) + wpe.weight.narrow(0, caches.empty() ? 0 : caches[0].length, tokens.size(1)));
    for (size_t i = 0; i < h.size(); ++i) x = h[i](x, caches.empty() ? nullptr : &caches[i]);
    return ln_f(x);
  }
};

struct Gpt2 : nn::Module {
  Transformer transformer;
  TENON_FIELDS(transformer)

  explicit Gpt2(const Config& config) : transformer(config) {}

  /// The output layer is the embedding.
  Tensor logits_of(const Tensor& hidden) const { return tenon::linear(hidden, transformer.wte.weight); }
  Tensor operator()(const Tensor& tokens) const { return logits_of(transformer(tokens)); }

  /// Published files may lack the outer name, hold the causal masks, or repeat the embedding.
  void translate_state(tenon::StateDict& state, const std::string& /*prefix*/) const override {
    tenon::StateDict translated;
    for (const auto& [key, tensor] : state) {
      if (key.ends_with(".attn.bias") || key.ends_with(".attn.masked_bias") || key == "lm_head.weight")
        continue;
      translated[key.starts_with("transformer.") ? key : "transformer." + key] = tensor;
    }
    if (!translated.contains("transformer.wte.weight") && state.contains("lm_head.weight")) {
      translated["transformer.wte.weight"] = state.at("lm_head.weight");
    }
    state = translated;
  }
};
