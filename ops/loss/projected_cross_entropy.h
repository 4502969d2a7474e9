// What the two forms of linear_cross_entropy share.
#pragma once

#include <functional>

#include "tenon/losses.h"

namespace tenon::detail {

/// How hidden states [N,H] become logits [N,classes].
struct Projection {
  /// It is called with `weight` and `bias`, or with stand-ins for them. Either may be undefined.
  std::function<Tensor(const Tensor& rows, const Tensor& weight, const Tensor& bias)> apply;
  Tensor weight;
  Tensor bias;
  int64_t classes;
  /// Whether `apply` reads further tensors that may need a gradient.
  bool has_other_parameters = false;
};

Tensor projected_cross_entropy(const Tensor& input, const Projection& projection, const Tensor& target,
                               const CrossEntropyOptions& options);

}  // namespace tenon::detail
