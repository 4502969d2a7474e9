// The function transforms, on the GPU and on the CPU.

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("cuda_transforms");

TEST_CASE("per-sample gradients and a Hessian on the GPU are those of the CPU") {
  nn::Sequential model{nn::Conv2d(2, 3, 3), nn::ReLU(),        nn::MaxPool2d(2),
                       nn::Flatten(),       nn::LayerNorm(12), nn::Linear(12, 4)};
  const Tensor images = randn({3, 2, 6, 6});
  const Tensor labels = tensor({3, 0, 1});
  const auto results_on = [&](Device device) {
    model.to(device);
    const auto loss = [&](const Tensor& image, const Tensor& label) {
      return cross_entropy(model(image.unsqueeze(0)), label.unsqueeze(0));
    };
    StateDict results = func::per_sample_grads(model, loss, images.to(device), labels.to(device));
    const Tensor image = images[0].to(device);
    const auto loss_of_gains = [&](const Tensor& gains) {
      return loss(image * gains.view({2, 1, 1}), labels[0].to(device));
    };
    results["hessian"] = func::hessian(loss_of_gains)(ones({2}, device));
    CHECK(results["hessian"].device().type() == device.type());
    return results;
  };
  const StateDict expected = results_on(kCPU);
  for (const auto& [name, result] : results_on(kCUDA)) CHECK_CLOSE(result.cpu(), expected[name], 1e-4);
}

TEST_SUITE_END();

}  // namespace tenon::test
