#include "checks.h"

namespace tenon::test {
namespace {

using Loss = std::function<Tensor(const Tensor&, const Tensor&)>;

void check_like_loop(const nn::Module& model, const Loss& loss_of_one, const Tensor& inputs,
                     const Tensor& targets) {
  const StateDict each = func::per_sample_grads(model, loss_of_one, inputs, targets);
  size_t trained = 0;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (!parameter.requires_grad()) continue;
    ++trained;
    std::vector<Tensor> expected(inputs.size(0));
    for (int64_t i = 0; i < inputs.size(0); ++i)
      expected[i] = autograd::grad({loss_of_one(inputs[i], targets[i])}, {parameter})[0];
    CHECK_CLOSE(each[name], stack(expected), 1e-10);
    CHECK_FALSE(each[name].requires_grad());
    CHECK_FALSE(parameter.grad().defined());
  }
  CHECK(each.size() == trained);
}

struct Language : nn::Module {
  nn::Embedding token{7, 8, {.padding_idx = 0}};
  nn::LayerNorm norm{8};
  nn::MultiheadAttention attention{8, 2};
  nn::LSTM lstm{8, 8};
  TENON_FIELDS(token, norm, attention, lstm)

  Tensor operator()(const Tensor& ids) const {
    const Tensor x = norm(token(ids)).unsqueeze(1);
    return std::get<0>(lstm(x + std::get<0>(attention(x, x, x)))).squeeze(1);
  }
};

}  // namespace

TEST_SUITE_BEGIN("transforms");

TEST_CASE("per-sample gradients of a convolutional network are those of a loop") {
  nn::Sequential model{nn::Conv2d(2, 4, 3, {.padding = 1}),
                       nn::BatchNorm2d(4),
                       nn::ReLU(),
                       nn::MaxPool2d(2),
                       nn::Conv2d(4, 6, 2, {.stride = 2, .groups = 2}),
                       nn::GroupNorm(2, 6),
                       nn::Flatten(),
                       nn::Linear(24, 5),
                       nn::GELU(),
                       nn::Linear(5, 3)};
  model.to(kFloat64);
  model.at<nn::Linear>(7).bias.requires_grad_(false);
  const Loss loss = [&](const Tensor& image, const Tensor& label) {
    return cross_entropy(model(image.unsqueeze(0)), label.unsqueeze(0));
  };
  const Tensor images = randn({3, 2, 8, 8}, kFloat64);
  const Tensor labels = tensor({2, 0, 1});
  CHECK_ERROR(func::per_sample_grads(model, loss, images, labels), "per_sample_grads", "eval()");
  model.eval();
  check_like_loop(model, loss, images, labels);
  model.to(MemoryFormat::ChannelsLast);
  check_like_loop(model, loss, images, labels);
}

TEST_CASE("per-sample gradients of a language model are those of a loop") {
  Language model;
  model.to(kFloat64);
  const Loss loss = [&](const Tensor& ids, const Tensor& next) {
    return linear_cross_entropy(model(ids), model.token.weight, next);
  };
  check_like_loop(model, loss, tensor({{0, 1, 1, 6}, {3, 0, 2, 2}}), tensor({{1, 1, 6, -100}, {0, 2, 2, 5}}));
}

TEST_CASE("per-sample gradients have derivatives on request, and inside another transform") {
  const nn::Linear model(2, 1, {.bias = false});
  const Tensor xs = tensor({{1.0, 2.0}, {3.0, 0.0}});
  const Loss loss = [&](const Tensor& x, const Tensor& /*target*/) { return model(x).square(); };
  const auto total = [&](const func::PerSampleOptions& options) {
    return func::per_sample_grads(model, loss, xs, xs, options)["weight"].sum();
  };
  CHECK_VALUES(autograd::grad({total({.create_graph = true})}, {model.weight})[0], {{24, 12}});
  const auto at = [&](const Tensor& weight) {
    const nn::SubstituteParameters guard(model, {{"weight", weight}});
    return total({});
  };
  CHECK_VALUES(func::grad(at)(ones({1, 2})), {{24, 12}});
}

TEST_CASE("each sample gets its own dropout") {
  const nn::Sequential model{nn::Dropout(0.5), nn::Linear(100, 1)};
  const NoGradGuard no_grad;
  const Loss loss = [&](const Tensor& x, const Tensor& /*target*/) { return model(x); };
  const Tensor each = func::per_sample_grads(model, loss, ones({2, 100}), ones({2}))["1.weight"];
  CHECK_VALUES(unique(each), {0, 2});
  CHECK_FALSE(each[0].equal(each[1]));
}

TEST_SUITE_END();

}  // namespace tenon::test
