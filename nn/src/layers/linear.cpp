#include "tenon/nn/linear.h"

#include "layer_support.h"
#include "nn/src/module/forward_hooks.h"
#include "ops/loss/projected_cross_entropy.h"

namespace tenon::nn {
namespace {

// The layer's result, with these tensors in place of its parameters.
Tensor apply_with(const Linear& layer, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  Tensor output = layer.quantized
                      ? quantized_linear(input, layer.quantized->tensor(), layer.quantized->round_inputs)
                      : linear(input, weight, bias);
  if (layer.quantized && bias.defined()) output = output + bias.to(output.dtype());
  return layer.adapter ? (*layer.adapter)(input, output) : output;
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : in_features(in_features), out_features(out_features) {
  TENON_CHECK(in_features >= 0 && out_features >= 0,
              "Linear: in_features and out_features must not be negative, got {} and {}", in_features,
              out_features);
  weight = Parameter(empty({out_features, in_features}));
  if (options.bias) bias = Parameter(empty({out_features}));
  reset_parameters();
}

Tensor Linear::operator()(const Tensor& input) const {
  return reported(apply_with(*this, input, weight, bias));
}

void Linear::reset_parameters() {
  TENON_CHECK(!quantized, "Linear: a quantised weight cannot be reset");
  initialise_by_fan_in(weight, bias);
}

void Linear::translate_state(StateDict& state, const std::string& prefix) const {
  if (quantized) quantized->quantize_entry(state, prefix + "weight", prefix + "quantized.");
}

Tensor linear_cross_entropy(const Tensor& input, const Linear& head, const Tensor& target,
                            const CrossEntropyOptions& options) {
  if (has_forward_hooks(head) || (head.adapter && has_forward_hooks(*head.adapter))) {
    // A hook sees all the logits at once, so nothing is left to project.
    const Tensor logits = head(input);
    const auto unchanged = [](const Tensor& rows, const auto&... /*parameters*/) { return rows; };
    return detail::projected_cross_entropy(logits, {unchanged, {}, {}, logits.size(-1)}, target, options);
  }
  const auto apply = [&head](const auto&... tensors) { return apply_with(head, tensors...); };
  return detail::projected_cross_entropy(
      input,
      {apply, head.weight, head.bias, head.out_features, /*has_other_parameters*/ head.adapter.has_value()},
      target, options);
}

std::string Linear::extra_repr() const {
  return message("in_features={}, out_features={}, bias={}",
                 {in_features, out_features, text(bias.defined())});
}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : num_embeddings(num_embeddings),
      embedding_dim(embedding_dim),
      padding_idx(options.padding_idx),
      max_norm(options.max_norm),
      norm_type(options.norm_type),
      scale_grad_by_freq(options.scale_grad_by_freq) {
  TENON_CHECK(num_embeddings >= 0 && embedding_dim >= 0,
              "Embedding: num_embeddings and embedding_dim must not be negative, got {} and {}",
              num_embeddings, embedding_dim);
  TENON_CHECK(!options.sparse, "Embedding: Tenon has no sparse gradients; leave the option sparse false");
  if (padding_idx) {
    TENON_CHECK(*padding_idx >= -num_embeddings && *padding_idx < num_embeddings,
                "Embedding: padding_idx {} is out of range for {} rows", *padding_idx, num_embeddings);
    if (*padding_idx < 0) *padding_idx += num_embeddings;
  }
  weight = Parameter(empty({num_embeddings, embedding_dim}));
  reset_parameters();
}

Tensor Embedding::operator()(const Tensor& indices) const {
  if (quantized)
    return reported(quantized_embedding(quantized->tensor(), indices, quantized->dtype_marker.dtype()));
  if (max_norm) {
    Tensor table = weight;
    embedding_renorm_(table, indices, *max_norm, norm_type);
  }
  return reported(embedding(weight, indices, padding_idx.value_or(-1), scale_grad_by_freq));
}

void Embedding::translate_state(StateDict& state, const std::string& prefix) const {
  if (quantized) quantized->quantize_entry(state, prefix + "weight", prefix + "quantized.");
}

void Embedding::reset_parameters() {
  TENON_CHECK(!quantized, "Embedding: a quantised weight cannot be reset");
  const NoGradGuard no_grad;
  weight.normal_();
  if (padding_idx) weight[*padding_idx].zero_();
}

std::string Embedding::extra_repr() const {
  return message("{}, {}", {num_embeddings, embedding_dim}) +
         setting_if(padding_idx.has_value(), "padding_idx", text(padding_idx)) +
         setting_if(max_norm.has_value(), "max_norm", text(max_norm)) +
         setting_if(norm_type != 2, "norm_type", text(norm_type)) +
         setting_if(scale_grad_by_freq, "scale_grad_by_freq", text(true));
}

}  // namespace tenon::nn
