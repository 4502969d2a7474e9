// Replays what fixtures/make_pytorch_fixture.py computed with PyTorch.

#include "checks.h"

namespace tenon::test {
namespace {

const StateDict& fixture() {
  static const StateDict tensors = load(fixture_path("pytorch.safetensors"));
  return tensors;
}

template <class Optimizer, class Options>
void check_training(const std::string& name, const Options& options) {
  CAPTURE(name);
  nn::Sequential model{
      nn::Conv2d(2, 6, 3, {.padding = 1, .bias = false}),
      nn::BatchNorm2d(6),
      nn::ReLU(),
      nn::MaxPool2d(3, {.stride = 2, .padding = 1}),
      nn::Conv2d(6, 4, {2, 3}, {.stride = {1, 2}, .padding = {1, 2}, .dilation = {2, 1}, .groups = 2}),
      nn::AdaptiveAvgPool2d({3, 2}),
      nn::Flatten(),
      nn::Linear(24, 8),
      nn::BatchNorm1d(8, {.momentum = 0.3}),
      nn::Linear(8, 5)};
  model.load_state_dict(entries_under(fixture(), "start"));
  Optimizer optimizer(model.parameters(), options);
  for (int step = 0; step < 4; ++step) {
    optimizer.zero_grad();
    cross_entropy(model(fixture()["images"]), fixture()["labels"]).backward();
    optimizer.step();
  }
  const StateDict state = model.state_dict();
  for (const auto& [key, expected] : entries_under(fixture(), name))
    CHECK_CLOSE(state.at(key), expected, 2e-5);
  model.eval();
  CHECK_CLOSE(model(fixture()["images"]), fixture()[name + ".logits"], 2e-5);
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("a convolutional network follows PyTorch's weights under each optimizer") {
  on_each_simd_target([] {
    check_training<optim::SGD>(
        "sgd", optim::SGDOptions{.lr = 0.05, .momentum = 0.9, .dampening = 0.1, .weight_decay = 0.01});
    check_training<optim::SGD>(
        "nesterov", optim::SGDOptions{.lr = 0.05, .momentum = 0.8, .nesterov = true, .maximize = true});
    check_training<optim::Adam>(
        "adam", optim::AdamOptions{
                    .lr = 0.01, .betas = {0.8, 0.5}, .eps = 1e-3, .weight_decay = 0.1, .amsgrad = true});
    check_training<optim::AdamW>("adamw", optim::AdamWOptions{.lr = 0.01, .eps = 1e-3, .weight_decay = 0.2});
  });
}

TEST_CASE("functions with options give PyTorch's values and gradients") {
  const Tensor x = fixture()["x"].detach().requires_grad_();
  const Tensor& target = fixture()["target"];
  const Tensor& weight = fixture()["weight"];
  const Tensor& probabilities = fixture()["probabilities"];
  using namespace indexing;
  const Tensor rows = tensor({{2}, {-3}});
  const Tensor columns = tensor({4, -1, 0, 4});
  const StateDict outputs = {
      {"smoothed", cross_entropy(x, target, {.weight = weight, .ignore_index = 1, .label_smoothing = 0.1})},
      {"unreduced", cross_entropy(x, target, {.reduction = Reduction::None})},
      {"soft", cross_entropy(x, probabilities, {.weight = weight, .label_smoothing = 0.2})},
      {"nll", nll_loss(x, target, {.weight = weight, .reduction = Reduction::Sum})},
      {"mse", mse_loss(x, probabilities)},
      {"average", avg_pool2d(x, 3, 2, 1, true)},
      {"average_inside", avg_pool2d(x, {2, 3}, {}, 1, false, false)},
      {"average_by_7", avg_pool2d(x, 2, {}, 0, false, true, 7)},
      {"maximum", max_pool2d(x, 2, 2, 1, 2, true)},
      {"same", conv2d(x, fixture()["filters"], {}, 1, "same")},
      {"deviation", x.std({0, 2}, Scalar(2), true)},
      {"norm", x.norm(3, 1)},
      {"softmax", x.softmax(2)},
      {"top", std::get<0>(x.topk(2, 2))},
      {"sorted", std::get<0>(x.sort(1))},
      {"picked_together", x.index({Slice(), rows, columns, Slice(1)})},
      {"picked_apart", x.index({None, Slice(), rows, Slice(), columns})},
      {"picked_around_integer", x.index({Slice(), rows, 2, columns})},
      {"masked", x.index({1, Slice(), target[0] == 1})},
      {"selected", x.masked_select(probabilities[0] > 0.5)},
      {"put", x.index_put({Slice(), rows, Slice(), columns.slice(0, 0, 2)}, x[0][0].select(1, 0))},
      {"put_under_mask", x.clone().index_put_({Ellipsis, target[0][0] == 1}, 3)},
      {"accumulated", x.index_put({tensor({1, 1, 0}), tensor({2, -1, 0})}, x[0][0], true)},
  };
  for (const auto& entry : outputs) {
    CAPTURE(entry.first);
    const StateDict expected = entries_under(fixture(), entry.first);
    CHECK_CLOSE(entry.second, expected["output"], 2e-6);
    CHECK_CLOSE(autograd::grad({entry.second.square().sum()}, {x})[0], expected["gradient"], 2e-6);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
