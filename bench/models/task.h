// What each model of the benchmark provides. The models use the public API alone, as a user's would.
// pytorch_networks.py and jax_networks.py have the same ones, with the same names for their parameters.
#pragma once

#include <tenon/tenon.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

namespace nn = tenon::nn;
using tenon::StateDict;
using tenon::Tensor;

using Sizes = std::map<std::string, int64_t>;

/// A network, the batch on which it trains, and its loss.
struct Task {
  /// `loss_of` takes the network and the batch.
  template <class Network, class Loss>
  Task(Network built, Sizes sizes, StateDict batch, const Loss& loss_of)
      : sizes(std::move(sizes)), batch(std::move(batch)) {
    const auto typed = std::make_shared<Network>(std::move(built));
    network = typed;
    loss = [typed, loss_of](const StateDict& data) { return loss_of(*typed, data); };
  }

  std::shared_ptr<nn::Module> network;
  /// The peers build their networks from these, so that the sizes are chosen in one place.
  Sizes sizes;
  StateDict batch;
  std::function<Tensor(const StateDict& batch)> loss;
  /// SGD with momentum takes the place of AdamW, as is usual for convolutional classifiers.
  bool uses_sgd = false;
  /// The first step must change the loss by more than rounding to bfloat16 does, or that change checks
  /// nothing.
  double learning_rate = 1e-4;
};

/// The positive multiple of `multiple` that is nearest to `size * scale`.
inline int64_t scaled(int64_t size, double scale, int64_t multiple = 1) {
  const double multiples = static_cast<double>(size) * scale / static_cast<double>(multiple);
  return multiple * std::max<int64_t>(1, std::llround(multiples));
}

// `scale` multiplies the batch and the widths.
Task llama(double scale);
Task experts(double scale);
Task lstm(double scale);
Task vit(double scale);
Task resnet(double scale);
Task mobilenet(double scale);
Task unet(double scale);
Task gat(double scale);
Task pinn(double scale);
