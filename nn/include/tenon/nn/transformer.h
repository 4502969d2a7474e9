// The encoder and the decoder of the original Transformer. Sequences are [length, N, d_model], or
// [N, length, d_model] with `batch_first`, and N may be omitted. The masks are MultiheadAttention's: a bool
// mask is true where attention is not allowed. An `is_causal` flag promises that its mask is the causal one,
// so that half of the work can be skipped.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tenon/nn/attention.h"
#include "tenon/nn/dropout.h"
#include "tenon/nn/norms.h"

namespace tenon::nn {

/// "relu", "gelu", or a function of your own.
using TransformerActivation = std::variant<std::string, std::function<Tensor(const Tensor&)>>;

struct TransformerLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  TransformerActivation activation = "relu";
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// If true, each block normalises its input. Otherwise it normalises the sum of its input and its output.
  bool norm_first = false;
  bool bias = true;
};
using TransformerEncoderLayerOptions = TransformerLayerOptions;
using TransformerDecoderLayerOptions = TransformerLayerOptions;

struct TransformerEncoderLayerForwardOptions {
  OptionalTensor src_mask = {};
  OptionalTensor src_key_padding_mask = {};
  bool is_causal = false;
};

/// Self-attention and then a feed-forward network, each with a residual connection and a layer norm.
struct TransformerEncoderLayer : Module {
  bool norm_first;
  TransformerActivation activation;
  MultiheadAttention self_attn;
  Linear linear1;
  Dropout dropout;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  Dropout dropout1;
  Dropout dropout2;
  TENON_FIELDS(self_attn, linear1, dropout, linear2, norm1, norm2, dropout1, dropout2)

  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerEncoderLayerOptions& options = {});
  Tensor operator()(const Tensor& src, const TransformerEncoderLayerForwardOptions& options = {}) const;
};

/// The `tgt` masks apply to the self-attention, and the `memory` masks to the attention over the memory.
struct TransformerDecoderForwardOptions {
  OptionalTensor tgt_mask = {};
  OptionalTensor memory_mask = {};
  OptionalTensor tgt_key_padding_mask = {};
  OptionalTensor memory_key_padding_mask = {};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

/// Self-attention, attention over the encoder's output `memory`, and then a feed-forward network, each with a
/// residual connection and a layer norm.
struct TransformerDecoderLayer : Module {
  bool norm_first;
  TransformerActivation activation;
  MultiheadAttention self_attn;
  MultiheadAttention multihead_attn;
  Linear linear1;
  Dropout dropout;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  LayerNorm norm3;
  Dropout dropout1;
  Dropout dropout2;
  Dropout dropout3;
  TENON_FIELDS(self_attn, multihead_attn, linear1, dropout, linear2, norm1, norm2, norm3, dropout1, dropout2,
               dropout3)

  TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerDecoderLayerOptions& options = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory,
                    const TransformerDecoderForwardOptions& options = {}) const;
};

struct TransformerStackOptions {
  /// Applied after the last layer.
  std::optional<LayerNorm> norm = {};
};
using TransformerEncoderOptions = TransformerStackOptions;
using TransformerDecoderOptions = TransformerStackOptions;

struct TransformerEncoderForwardOptions {
  OptionalTensor mask = {};
  OptionalTensor src_key_padding_mask = {};
  bool is_causal = false;
};

/// A stack of `num_layers` copies of `encoder_layer`. As in PyTorch, they all start with its weights.
struct TransformerEncoder : Module {
  std::vector<TransformerEncoderLayer> layers;
  std::optional<LayerNorm> norm;
  TENON_FIELDS(layers, norm)

  TransformerEncoder(const TransformerEncoderLayer& encoder_layer, int64_t num_layers,
                     TransformerEncoderOptions options = {});
  Tensor operator()(const Tensor& src, const TransformerEncoderForwardOptions& options = {}) const;
};

/// A stack of `num_layers` copies of `decoder_layer`. As in PyTorch, they all start with its weights.
struct TransformerDecoder : Module {
  std::vector<TransformerDecoderLayer> layers;
  std::optional<LayerNorm> norm;
  TENON_FIELDS(layers, norm)

  TransformerDecoder(const TransformerDecoderLayer& decoder_layer, int64_t num_layers,
                     TransformerDecoderOptions options = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory,
                    const TransformerDecoderForwardOptions& options = {}) const;
};

struct TransformerOptions {
  int64_t d_model = 512;
  int64_t nhead = 8;
  int64_t num_encoder_layers = 6;
  int64_t num_decoder_layers = 6;
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  TransformerActivation activation = "relu";
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;
  bool bias = true;
};

struct TransformerForwardOptions {
  OptionalTensor src_mask = {};
  OptionalTensor tgt_mask = {};
  OptionalTensor memory_mask = {};
  OptionalTensor src_key_padding_mask = {};
  OptionalTensor tgt_key_padding_mask = {};
  OptionalTensor memory_key_padding_mask = {};
  bool src_is_causal = false;
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

/// An encoder and a decoder, each ending in a layer norm. Every weight matrix gets its own Xavier uniform
/// initialisation.
struct Transformer : Module {
  int64_t d_model;
  int64_t nhead;
  bool batch_first;
  TransformerEncoder encoder;
  TransformerDecoder decoder;
  TENON_FIELDS(encoder, decoder)

  Transformer() : Transformer(TransformerOptions()) {}
  explicit Transformer(const TransformerOptions& options);
  /// Encodes `src`, and decodes `tgt` against the result. The output has the shape of `tgt`.
  Tensor operator()(const Tensor& src, const Tensor& tgt,
                    const TransformerForwardOptions& options = {}) const;

  /// Returns the causal mask [size, size], which is minus infinity above the diagonal and 0 elsewhere.
  static Tensor generate_square_subsequent_mask(int64_t size, const TensorOptions& options = {});
};

}  // namespace tenon::nn
