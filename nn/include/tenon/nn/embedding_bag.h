#pragma once

#include <optional>
#include <string>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// `max_norm`, `norm_type`, `scale_grad_by_freq` and `sparse` are as in EmbeddingOptions.
struct EmbeddingBagOptions {
  std::optional<double> max_norm = {};
  double norm_type = 2;
  bool scale_grad_by_freq = false;
  /// "sum", "mean" or "max".
  std::string mode = "mean";
  bool sparse = false;
  /// Whether the offsets also list where the last bag ends.
  bool include_last_offset = false;
  /// This row starts as zeros, and is left out of every bag.
  std::optional<int64_t> padding_idx = {};
};

/// Looks up groups of rows, the bags, and combines each into one row. An empty bag gives zeros. The weight is
/// initialised from the standard normal distribution.
struct EmbeddingBag : Module, EmbeddingBagOptions {
  int64_t num_embeddings;
  int64_t embedding_dim;
  Parameter weight;  ///< [num_embeddings, embedding_dim]
  TENON_FIELDS(weight)

  EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingBagOptions& options = {});
  /// `input` is a matrix with one bag in each row, or a vector in which the bags start at `offsets`. A sum
  /// may scale the rows by `per_sample_weights`, which has the shape of `input`. Returns
  /// [bags, embedding_dim].
  Tensor operator()(const Tensor& input, const OptionalTensor& offsets = {},
                    const OptionalTensor& per_sample_weights = {}) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

}  // namespace tenon::nn
