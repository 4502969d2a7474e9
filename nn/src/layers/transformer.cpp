#include "tenon/nn/transformer.h"

#include <cmath>

#include "layer_support.h"
#include "tenon/nn/activations.h"
#include "tenon/nn/init.h"
#include "tenon/nn/sequential.h"

namespace tenon::nn {
namespace {

using LayerOptions = TransformerLayerOptions;

const TransformerActivation& checked(const TransformerActivation& activation) {
  const auto* name = std::get_if<std::string>(&activation);
  TENON_CHECK(name ? *name == "relu" || *name == "gelu" : std::get<1>(activation) != nullptr,
              "a Transformer layer's activation must be 'relu', 'gelu' or a function, got '{}'",
              name ? *name : "");
  return activation;
}

MultiheadAttention new_attention(int64_t d_model, int64_t nhead, const LayerOptions& options) {
  return {
      d_model, nhead, {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm new_norm(int64_t d_model, const LayerOptions& options) {
  return LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias});
}

Tensor attend(const MultiheadAttention& attention, const Tensor& x, const Tensor& source, const Tensor& mask,
              const Tensor& padding, bool is_causal) {
  return std::get<0>(attention(
      x, source, source,
      {.key_padding_mask = padding, .need_weights = false, .attn_mask = mask, .is_causal = is_causal}));
}

// A named activation goes through chain, which fuses it with the product.
Tensor activated(const Linear& linear, const TransformerActivation& activation, const Tensor& x) {
  const auto* name = std::get_if<std::string>(&checked(activation));
  if (name == nullptr) return std::get<1>(activation)(linear(x));
  return *name == "relu" ? chain(x, linear, ReLU()) : chain(x, linear, GELU());
}

template <class Layer>
Tensor feed_forward(const Layer& layer, const Tensor& x) {
  return layer.linear2(layer.dropout(activated(layer.linear1, layer.activation, x)));
}

Tensor with_residual(const Tensor& x, bool norm_first, const LayerNorm& norm, const Dropout& dropout,
                     const std::function<Tensor(const Tensor&)>& block) {
  return norm_first ? x + dropout(block(norm(x))) : norm(x + dropout(block(x)));
}

// Gives `copy` the weights of `original`, and the settings that may have been changed since it was made.
void copy_layer(Module& copy, const Module& original) {
  const std::vector<Tensor> weights = original.parameters();
  copy.to(weights.front().device(), weights.front().dtype());
  copy.load_state_dict(original.state_dict());
  const StateDict copied = copy.named_parameters();
  for (const auto& [name, weight] : original.named_parameters())
    copied.at(name).requires_grad_(weight.requires_grad());
  const auto sources = original.named_modules();
  const auto targets = copy.named_modules();
  for (size_t i = 0; i < targets.size(); ++i) {
    const Module* source = sources.at(i).second;
    Module* target = targets[i].second;
    target->train(source->is_training());
    if (const auto* dropout = dynamic_cast<const Dropout*>(source)) {
      dynamic_cast<Dropout&>(*target).p = dropout->p;
    } else if (const auto* norm = dynamic_cast<const LayerNorm*>(source)) {
      dynamic_cast<LayerNorm&>(*target).eps = norm->eps;
    } else if (const auto* attention = dynamic_cast<const MultiheadAttention*>(source)) {
      dynamic_cast<MultiheadAttention&>(*target).dropout = attention->dropout;
    }
  }
}

template <class Layer>
std::vector<Layer> copies_of(const Layer& layer, int64_t count) {
  TENON_CHECK(count > 0, "a Transformer's encoder or decoder needs at least one layer, got {}", count);
  TENON_CHECK(typeid(layer) == typeid(Layer),
              "a Transformer's encoder or decoder cannot copy a class that is derived from its layer; keep "
              "such layers in a std::vector of your own");
  const LayerOptions options = {.dim_feedforward = layer.linear1.out_features,
                                .activation = layer.activation,
                                .batch_first = layer.self_attn.batch_first,
                                .norm_first = layer.norm_first,
                                .bias = layer.linear1.bias.defined()};
  std::vector<Layer> copies;
  copies.reserve(count);
  while (std::ssize(copies) < count)
    copy_layer(copies.emplace_back(layer.self_attn.embed_dim, layer.self_attn.num_heads, options), layer);
  return copies;
}

template <class Stack, class Layer>
Stack new_stack(const TransformerOptions& given, int64_t num_layers) {
  const LayerOptions options = {
      given.dim_feedforward, given.dropout,    given.activation, given.layer_norm_eps,
      given.batch_first,     given.norm_first, given.bias};
  return Stack(Layer(given.d_model, given.nhead, options), num_layers, {new_norm(given.d_model, options)});
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead, const LayerOptions& options)
    : norm_first(options.norm_first),
      activation(checked(options.activation)),
      self_attn(new_attention(d_model, nhead, options)),
      linear1(d_model, options.dim_feedforward, {options.bias}),
      dropout(options.dropout),
      linear2(options.dim_feedforward, d_model, {options.bias}),
      norm1(new_norm(d_model, options)),
      norm2(new_norm(d_model, options)),
      dropout1(options.dropout),
      dropout2(options.dropout) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& src,
                                           const TransformerEncoderLayerForwardOptions& options) const {
  const Tensor attended = with_residual(src, norm_first, norm1, dropout1, [&](const Tensor& x) {
    return attend(self_attn, x, x, options.src_mask, options.src_key_padding_mask, options.is_causal);
  });
  return reported(with_residual(attended, norm_first, norm2, dropout2,
                                [&](const Tensor& x) { return feed_forward(*this, x); }));
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead, const LayerOptions& options)
    : norm_first(options.norm_first),
      activation(checked(options.activation)),
      self_attn(new_attention(d_model, nhead, options)),
      multihead_attn(new_attention(d_model, nhead, options)),
      linear1(d_model, options.dim_feedforward, {options.bias}),
      dropout(options.dropout),
      linear2(options.dim_feedforward, d_model, {options.bias}),
      norm1(new_norm(d_model, options)),
      norm2(new_norm(d_model, options)),
      norm3(new_norm(d_model, options)),
      dropout1(options.dropout),
      dropout2(options.dropout),
      dropout3(options.dropout) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& tgt, const Tensor& memory,
                                           const TransformerDecoderForwardOptions& options) const {
  const Tensor attended = with_residual(tgt, norm_first, norm1, dropout1, [&](const Tensor& x) {
    return attend(self_attn, x, x, options.tgt_mask, options.tgt_key_padding_mask, options.tgt_is_causal);
  });
  const Tensor informed = with_residual(attended, norm_first, norm2, dropout2, [&](const Tensor& x) {
    return attend(multihead_attn, x, memory, options.memory_mask, options.memory_key_padding_mask,
                  options.memory_is_causal);
  });
  return reported(with_residual(informed, norm_first, norm3, dropout3,
                                [&](const Tensor& x) { return feed_forward(*this, x); }));
}

TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& encoder_layer, int64_t num_layers,
                                       TransformerEncoderOptions options)
    : layers(copies_of(encoder_layer, num_layers)), norm(std::move(options.norm)) {}

Tensor TransformerEncoder::operator()(const Tensor& src,
                                      const TransformerEncoderForwardOptions& options) const {
  Tensor x = src;
  for (const auto& layer : layers)
    x = layer(x, {options.mask, options.src_key_padding_mask, options.is_causal});
  return reported(norm ? (*norm)(x) : x);
}

TransformerDecoder::TransformerDecoder(const TransformerDecoderLayer& decoder_layer, int64_t num_layers,
                                       TransformerDecoderOptions options)
    : layers(copies_of(decoder_layer, num_layers)), norm(std::move(options.norm)) {}

Tensor TransformerDecoder::operator()(const Tensor& tgt, const Tensor& memory,
                                      const TransformerDecoderForwardOptions& options) const {
  Tensor x = tgt;
  for (const auto& layer : layers) x = layer(x, memory, options);
  return reported(norm ? (*norm)(x) : x);
}

Transformer::Transformer(const TransformerOptions& options)
    : d_model(options.d_model),
      nhead(options.nhead),
      batch_first(options.batch_first),
      encoder(new_stack<TransformerEncoder, TransformerEncoderLayer>(options, options.num_encoder_layers)),
      decoder(new_stack<TransformerDecoder, TransformerDecoderLayer>(options, options.num_decoder_layers)) {
  for (const Tensor& parameter : parameters()) {
    if (parameter.dim() > 1) init::xavier_uniform_(parameter);
  }
}

Tensor Transformer::operator()(const Tensor& src, const Tensor& tgt,
                               const TransformerForwardOptions& options) const {
  const Tensor memory = encoder(src, {options.src_mask, options.src_key_padding_mask, options.src_is_causal});
  return reported(
      decoder(tgt, memory,
              {options.tgt_mask, options.memory_mask, options.tgt_key_padding_mask,
               options.memory_key_padding_mask, options.tgt_is_causal, options.memory_is_causal}));
}

Tensor Transformer::generate_square_subsequent_mask(int64_t size, const TensorOptions& options) {
  return full({size, size}, -INFINITY, options).triu(1);
}

}  // namespace tenon::nn
