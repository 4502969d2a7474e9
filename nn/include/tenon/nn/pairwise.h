// The modules that combine two inputs, vector by vector.
#pragma once

#include <string>

#include "tenon/detail/configured.h"

namespace tenon::nn {

struct BilinearOptions {
  bool bias = true;
};

/// Maps [..., in1_features] and [..., in2_features] to [..., out_features], with a bilinear form for each
/// output feature. Weight and bias are initialised uniformly within ±1 / sqrt(in1_features).
struct Bilinear : Module {
  int64_t in1_features;
  int64_t in2_features;
  int64_t out_features;
  Parameter weight;  ///< [out_features, in1_features, in2_features]
  Parameter bias;
  TENON_FIELDS(weight, bias)

  Bilinear(int64_t in1_features, int64_t in2_features, int64_t out_features,
           const BilinearOptions& options = {});
  Tensor operator()(const Tensor& input1, const Tensor& input2) const;
  void reset_parameters();
  std::string extra_repr() const override;
};

struct CosineSimilarityOptions {
  int64_t dim = 1;
  double eps = 1e-8;
};

/// The cosine of the angle between the vectors along `dim`.
struct CosineSimilarity : detail::Configured<CosineSimilarityOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& x1, const Tensor& x2) const;
};

struct PairwiseDistanceOptions {
  double p = 2;
  double eps = 1e-6;
  bool keepdim = false;
};

/// The p-norm of `x1 - x2 + eps` along the last dimension.
struct PairwiseDistance : detail::Configured<PairwiseDistanceOptions> {
  using Configured::Configured;
  Tensor operator()(const Tensor& x1, const Tensor& x2) const;
};

}  // namespace tenon::nn
