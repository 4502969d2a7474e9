// Short training runs in each precision, for the CPU's tests and the GPU's.
#pragma once

#include "checks.h"

namespace tenon::test {

inline nn::Sequential mixed_cnn() {
  return {nn::Conv2d(1, 4, 3, {.padding = 1}),
          nn::BatchNorm2d(4),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Flatten(),
          nn::Linear(64, 16),
          nn::GELU(),
          nn::Dropout(0.1),
          nn::LayerNorm(16),
          nn::Linear(16, 3)};
}

/// The loss of each step. The class is the brightest of an image's first three rows.
inline Tensor mixed_losses(Device device, Dtype precision, int steps) {
  manual_seed(1);
  nn::Sequential model = mixed_cnn();
  model.to(device);
  optim::AdamW optimizer(model.parameters(), {.lr = 0.005});
  optim::GradScaler scaler({.init_scale = 1024, .enabled = precision == kFloat16});
  std::vector<Tensor> losses;
  const AutocastGuard autocast(precision);
  for (int step = 0; step < steps; ++step) {
    const Tensor labels = randint(3, {8});
    const Tensor images = randn({8, 1, 8, 8}) + one_hot(labels, 8).view({8, 1, 8, 1}) * 3;
    const Tensor logits = model(images.to(device));
    CHECK(logits.dtype() == precision);
    const Tensor loss = cross_entropy(logits, labels.to(device));
    optimizer.zero_grad();
    scaler.scale(loss).backward();
    CHECK(scaler.step(optimizer));
    scaler.update();
    losses.push_back(loss.detach());
  }
  return stack(losses).cpu();
}

inline void check_mixed_training(Device device, int steps) {
  const Tensor expected = mixed_losses(kCPU, kFloat32, steps);
  CHECK(expected.slice(0, -3).mean().item<double>() < expected[0].item<double>() / 2);
  CHECK_CLOSE(mixed_losses(device, kBFloat16, steps), expected, 0.03);
  CHECK_CLOSE(mixed_losses(device, kFloat16, steps), expected, 0.01);
}

}  // namespace tenon::test
