#include "tenon/nn/pairwise.h"

#include <cmath>

#include "layer_support.h"
#include "tenon/bilinear.h"

namespace tenon::nn {

Bilinear::Bilinear(int64_t in1_features, int64_t in2_features, int64_t out_features,
                   const BilinearOptions& options)
    : in1_features(in1_features), in2_features(in2_features), out_features(out_features) {
  TENON_CHECK(in1_features > 0 && in2_features >= 0 && out_features >= 0,
              "Bilinear: in1_features must be positive and the other sizes must not be negative, got {}, {} "
              "and {}",
              in1_features, in2_features, out_features);
  weight = Parameter(empty({out_features, in1_features, in2_features}));
  if (options.bias) bias = Parameter(empty({out_features}));
  reset_parameters();
}

Tensor Bilinear::operator()(const Tensor& input1, const Tensor& input2) const {
  return reported(bilinear(input1, input2, weight, bias));
}

void Bilinear::reset_parameters() {
  const double bound = 1 / std::sqrt(static_cast<double>(in1_features));
  for (const Tensor& parameter : parameters()) parameter.detach().uniform_(-bound, bound);
}

std::string Bilinear::extra_repr() const {
  return message("in1_features={}, in2_features={}, out_features={}, bias={}",
                 {in1_features, in2_features, out_features, text(bias.defined())});
}

Tensor CosineSimilarity::operator()(const Tensor& x1, const Tensor& x2) const {
  return reported(cosine_similarity(x1, x2, dim, eps));
}

Tensor PairwiseDistance::operator()(const Tensor& x1, const Tensor& x2) const {
  return reported(pairwise_distance(x1, x2, p, eps, keepdim));
}

}  // namespace tenon::nn
