#include "tenon/nn/embedding_bag.h"

#include "layer_support.h"
#include "tenon/embedding_bag.h"

namespace tenon::nn {
namespace {

int64_t code_of(const std::string& mode) {
  if (mode == "sum") return 0;
  TENON_CHECK(mode == "mean" || mode == "max", "EmbeddingBag: mode must be 'sum', 'mean' or 'max', got '{}'",
              mode);
  return mode == "mean" ? 1 : 2;
}

}  // namespace

EmbeddingBag::EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingBagOptions& options)
    : EmbeddingBagOptions(options), num_embeddings(num_embeddings), embedding_dim(embedding_dim) {
  TENON_CHECK(num_embeddings >= 0 && embedding_dim >= 0,
              "EmbeddingBag: num_embeddings and embedding_dim must not be negative, got {} and {}",
              num_embeddings, embedding_dim);
  TENON_CHECK(!sparse, "EmbeddingBag: Tenon has no sparse gradients; leave the option sparse false");
  code_of(mode);
  if (padding_idx) {
    TENON_CHECK(*padding_idx >= -num_embeddings && *padding_idx < num_embeddings,
                "EmbeddingBag: padding_idx {} is out of range for {} rows", *padding_idx, num_embeddings);
    if (*padding_idx < 0) *padding_idx += num_embeddings;
  }
  weight = Parameter(empty({num_embeddings, embedding_dim}));
  reset_parameters();
}

Tensor EmbeddingBag::operator()(const Tensor& input, const OptionalTensor& offsets,
                                const OptionalTensor& per_sample_weights) const {
  TENON_CHECK(
      input.dim() == (offsets.defined() ? 1 : 2),
      "EmbeddingBag: the input must be a vector with offsets or a matrix without them, got shape {} {}",
      input.sizes(), offsets.defined() ? "with offsets" : "alone");
  TENON_CHECK(!per_sample_weights.defined() || per_sample_weights.sizes() == input.sizes(),
              "EmbeddingBag: per_sample_weights must have the input's shape {}, got {}", input.sizes(),
              per_sample_weights.sizes());
  if (max_norm) {
    Tensor table = weight;
    embedding_renorm_(table, input, *max_norm, norm_type);
  }
  const Tensor starts =
      offsets.defined() ? Tensor(offsets) : arange(input.size(0), device(input.device())) * input.size(1);
  const Tensor scales = per_sample_weights.defined() ? per_sample_weights.flatten() : Tensor();
  return reported(
      std::get<0>(embedding_bag(weight, input.flatten(), starts, scale_grad_by_freq, code_of(mode), sparse,
                                scales, include_last_offset && offsets.defined(), padding_idx)));
}

void EmbeddingBag::reset_parameters() {
  const NoGradGuard no_grad;
  weight.normal_();
  if (padding_idx) weight[*padding_idx].zero_();
}

std::string EmbeddingBag::extra_repr() const {
  return message("{}, {}", {num_embeddings, embedding_dim}) +
         setting_if(max_norm.has_value(), "max_norm", text(max_norm)) +
         setting_if(norm_type != 2, "norm_type", text(norm_type)) +
         setting_if(scale_grad_by_freq, "scale_grad_by_freq", text(true)) + message(", mode='{}'", {mode}) +
         setting_if(padding_idx.has_value(), "padding_idx", text(padding_idx));
}

}  // namespace tenon::nn
