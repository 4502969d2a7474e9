// The modules that are one matrix, or nothing at all.
#pragma once

#include <optional>
#include <string>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// Returns its input itself, not a copy.
struct Identity : Module {
  Tensor operator()(const Tensor& input) const { return reported(input); }
};

struct LinearOptions {
  bool bias = true;
};

/// Acts on the last dimension. Weight and bias start uniform within 1 / sqrt(in_features) of 0.
struct Linear : Module {
  int64_t in_features;
  int64_t out_features;
  Parameter weight;  ///< [out_features, in_features]
  Parameter bias;
  TENON_FIELDS(weight, bias)

  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

struct EmbeddingOptions {
  /// This row starts as zeros and gets no gradient.
  std::optional<int64_t> padding_idx = {};
  /// Each call first shrinks the rows that it reads to at most this norm, in the weight itself.
  std::optional<double> max_norm = {};
  double norm_type = 2;
  bool scale_grad_by_freq = false;
  /// Tenon has no sparse gradients, so `true` is an error.
  bool sparse = false;
};

/// From integer indices [...] to rows of the weight, [..., embedding_dim]. The weight starts standard normal.
struct Embedding : Module {
  int64_t num_embeddings;
  int64_t embedding_dim;
  std::optional<int64_t> padding_idx;  ///< never negative
  std::optional<double> max_norm;
  double norm_type;
  bool scale_grad_by_freq;
  Parameter weight;  ///< [num_embeddings, embedding_dim]
  TENON_FIELDS(weight)

  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& indices) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
