// A GPT over bytes: pre-norm blocks, learned positions, no biases, and the output tied to the embedding.
#pragma once

#include <tenon/tenon.h>

#include <cmath>

#include "flags.h"

namespace nn = tenon::nn;
using tenon::Tensor;

inline constexpr int64_t kSymbols = 256;

struct Attention : nn::Module {
  int64_t heads;
  nn::Linear qkv;
  nn::Linear out;
  TENON_FIELDS(qkv, out)

  Attention(int64_t width, int64_t heads)
      : heads(heads), qkv(width, 3 * width, {.bias = false}), out(width, width, {.bias = false}) {}

  Tensor operator()(const Tensor& x) const {
    const auto parts = qkv(x).view({x.size(0), x.size(1), 3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind(0);
    const Tensor mixed =
        tenon::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, /*is_causal*/ true);
    return out(mixed.transpose(1, 2).reshape(x.sizes()));
  }
};

struct Block : nn::Module {
  nn::LayerNorm norm1;
  Attention attention;
  nn::LayerNorm norm2;
  std::optional<nn::Sequential> dense;
  std::optional<nn::MoE> moe;
  TENON_FIELDS(norm1, attention, norm2, dense, moe)

  Block(const ModelSizes& sizes, nn::MoEOptions options)
      : norm1(sizes.width, {.bias = false}),
        attention(sizes.width, sizes.heads),
        norm2(sizes.width, {.bias = false}) {
    if (sizes.experts == 0) {
      dense = nn::Sequential{nn::Linear(sizes.width, 4 * sizes.width, {.bias = false}), nn::GELU(),
                             nn::Linear(4 * sizes.width, sizes.width, {.bias = false})};
      return;
    }
    // A softmax over one choice is always 1, and would leave the router without a gradient.
    if (sizes.top_k == 1) options.scoring = nn::Scoring::SoftmaxBeforeTopK;
    options.top_k = sizes.top_k;
    moe = nn::MoE(sizes.width, sizes.expert_width, sizes.experts, options);
  }

  /// A mixture adds its balance loss and its counts to `routed`.
  Tensor operator()(Tensor x, std::vector<nn::MoEResult>& routed) const {
    x = x + attention(norm1(x));
    return x + (dense ? (*dense)(norm2(x)) : routed.emplace_back(moe->forward(norm2(x))).output);
  }
};

struct Prediction {
  Tensor logits;                      ///< [batch, length, 256]
  std::vector<nn::MoEResult> routed;  ///< of each MoE block
};

struct Gpt : nn::Module {
  nn::Embedding token;
  nn::Embedding position;
  std::vector<Block> blocks;
  nn::LayerNorm norm;
  TENON_FIELDS(token, position, blocks, norm)

  Gpt(const ModelSizes& sizes, const nn::MoEOptions& options)
      : token(kSymbols, sizes.width),
        position(sizes.context, sizes.width),
        norm(sizes.width, {.bias = false}) {
    for (int64_t i = 0; i < sizes.layers; ++i) blocks.emplace_back(sizes, options);
    // Every block writes twice to the residual stream, whose spread should not grow with the depth.
    const double residual_scale = 1 / std::sqrt(2.0 * static_cast<double>(sizes.layers));
    for (const auto& [name, weight] : named_parameters()) {
      const bool residual =
          name.ends_with("out.weight") || name.ends_with("dense.2.weight") || name.ends_with("down_proj");
      if (weight.dim() >= 2) nn::init::normal_(weight, 0, 0.02 * (residual ? residual_scale : 1));
    }
  }

  Prediction operator()(const Tensor& bytes) const {
    Prediction prediction;
    Tensor x = token(bytes) + position.weight.narrow(0, 0, bytes.size(1));
    for (const Block& block : blocks) x = block(x, prediction.routed);
    prediction.logits = tenon::linear(norm(x), token.weight);
    return prediction;
  }
};
