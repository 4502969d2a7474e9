// The Identity, Linear and Embedding modules.
#pragma once

#include <optional>
#include <string>

#include "tenon/losses.h"
#include "tenon/nn/lora.h"
#include "tenon/nn/quantize.h"

namespace tenon::nn {

/// Returns its input itself, not a copy.
struct Identity : Module {
  Tensor operator()(const Tensor& input) const { return reported(input); }
};

struct LinearOptions {
  bool bias = true;
};

/// Maps [..., in_features] to [..., out_features] with an affine transformation. Weight and bias are
/// initialised uniformly within ±1 / sqrt(in_features).
struct Linear : Module {
  int64_t in_features;
  int64_t out_features;
  Parameter weight;  ///< [out_features, in_features]
  Parameter bias;
  /// nn::quantize sets this, and leaves `weight` undefined.
  std::optional<QuantizedWeight> quantized;
  /// nn::add_lora sets this.
  std::optional<LoRA> adapter;
  TENON_FIELDS(weight, bias, quantized, adapter)

  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
  void translate_state(StateDict& state, const std::string& prefix) const override;
};

/// Computes `cross_entropy(head(input), target)` without ever holding all the logits; see the function of
/// this name in tenon/losses.h. `head` must stay where it is until the backward pass. If it has a
/// forward hook, all the logits are computed, for the hook to see.
Tensor linear_cross_entropy(const Tensor& input, const Linear& head, const Tensor& target,
                            const CrossEntropyOptions& options = {});

struct EmbeddingOptions {
  /// This row starts as zeros and gets no gradient.
  std::optional<int64_t> padding_idx = {};
  /// If given, each call first rescales the rows that it reads to at most this norm.
  /// This modifies the weight.
  std::optional<double> max_norm = {};
  double norm_type = 2;
  bool scale_grad_by_freq = false;
  /// Tenon has no sparse gradients, so `true` is an error.
  bool sparse = false;
};

/// Looks up integer indices [...] in the weight, and returns the rows as [..., embedding_dim]. The weight is
/// initialised from the standard normal distribution.
struct Embedding : Module {
  int64_t num_embeddings;
  int64_t embedding_dim;
  std::optional<int64_t> padding_idx;  ///< never negative
  std::optional<double> max_norm;
  double norm_type;
  bool scale_grad_by_freq;
  Parameter weight;  ///< [num_embeddings, embedding_dim]
  /// nn::quantize may set this, and then leaves `weight` undefined.
  std::optional<QuantizedWeight> quantized;
  TENON_FIELDS(weight, quantized)

  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& indices) const;
  void reset_parameters();
  std::string extra_repr() const override;
  void translate_state(StateDict& state, const std::string& prefix) const override;
};

}  // namespace tenon::nn
