#pragma once

#include <functional>

#include "tenon/nn/module.h"

namespace tenon::func {

struct PerSampleOptions {
  /// Lets `backward` differentiate the gradients with respect to the parameters, which is slower. Inside
  /// another transform, that is always possible.
  bool create_graph = false;
};

/// The gradient of each sample's loss, as [N, parameter's shape...], under the name of each parameter that
/// requires grad. `inputs` and `targets` are [N, ...], and `loss_of_one` takes one of each without that
/// dimension. Each sample gets its own dropout. No grad() changes.
StateDict per_sample_grads(
    const nn::Module& model,
    const std::function<Tensor(const Tensor& input, const Tensor& target)>& loss_of_one, const Tensor& inputs,
    const Tensor& targets, const PerSampleOptions& options = {});

}  // namespace tenon::func
