// Whole models on kMeta, and the summary that rests on it.

#include "checks.h"

namespace tenon::test {
namespace {

using Shapes = std::vector<std::vector<int64_t>>;

struct Residual : nn::Module {
  nn::LayerNorm norm{8, {.eps = 1e-6}};
  nn::Linear project{8, 8};
  TENON_FIELDS(norm, project)

  Tensor operator()(const Tensor& x) const { return x + project(norm(x)); }
};

struct Tagger : nn::Module {
  nn::Embedding words{10, 8, {.max_norm = 1}};
  Residual block;
  nn::LSTM lstm{8, 4, {.batch_first = true, .bidirectional = true}};
  nn::Tanh squash;
  nn::Linear head{8, 10, {.bias = false}};
  nn::Linear unused{1, 1};
  nn::Buffer cache;
  TENON_FIELDS(words, block, lstm, squash, head, unused, cache)

  Tagger() { head.weight = words.weight; }
  Tensor operator()(const Tensor& ids, double temperature) {
    if (!cache.defined()) cache = ones({8}, words.weight.options());
    const Tensor features = squash(std::get<0>(lstm(block(words(ids) * cache))));
    return squash(head(features) / temperature);
  }
};

struct Growing : nn::Module {
  std::vector<nn::Dropout> stages = std::vector<nn::Dropout>(1);
  TENON_FIELDS(stages)

  Tensor operator()(const Tensor& x) {
    stages.resize(stages.capacity() + 1);
    return stages[0](x);
  }
};

nn::Sequential image_model() {
  return {nn::Conv2d(3, 8, 3, {.padding = 1, .padding_mode = "reflect"}),
          nn::BatchNorm2d(8),
          nn::GELU(),
          nn::MaxPool2d(2),
          nn::ConvTranspose2d(8, 4, 2, {.stride = 2}),
          nn::GroupNorm(2, 4),
          nn::Dropout2d(0.1),
          nn::Upsample({.scale_factor = 0.5, .mode = "bilinear"}),
          nn::InstanceNorm2d(4, {.affine = true, .track_running_stats = true}),
          nn::Flatten({.start_dim = 2}),
          nn::Conv1d(4, 8, 3),
          nn::AdaptiveAvgPool1d(1),
          nn::Flatten(),
          Residual(),
          nn::RMSNorm(8)};
}

void check_meta_gradients(const nn::Module& model) {
  for (const auto& entry : model.named_parameters()) {
    CAPTURE(entry.first);
    const Tensor& grad = entry.second.grad();
    REQUIRE(grad.defined() == !entry.first.starts_with("unused"));
    if (grad.defined()) CHECK((grad.is_meta() && grad.sizes() == entry.second.sizes()));
  }
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("whole models run forward and backward on kMeta, at sizes that no memory could hold") {
  nn::Sequential images = image_model();
  images.to(kMeta);
  const Tensor logits = images(empty({1 << 24, 3, 512, 512}, kMeta));
  CHECK(logits.sizes() == IntArrayRef{1 << 24, 8});
  const Tensor target = empty_like(logits);
  (binary_cross_entropy(logits.sigmoid(), target) + huber_loss(logits, target)).backward();
  check_meta_gradients(images);

  Tagger tagger;
  tagger.to(kMeta);
  const Tensor ids = empty({int64_t{1} << 36, 3}, dtype(kInt64).device(kMeta));
  nn::CrossEntropyLoss()(tagger(ids, 1).mT(), ids).backward();
  check_meta_gradients(tagger);
}

TEST_CASE("a summary finds the layers inside users' modules, and counts tied parameters once") {
  Tagger model;
  model.block.requires_grad_(false);
  CHECK(to_string(nn::summary(model, zeros({2, 5}, kInt64), 0.5)) ==
        "Layer                       Output shape          Parameters\n"
        "Tagger                      [2, 5, 10]                   618\n"
        "  words (Embedding)         [2, 5, 8]                     80\n"
        "  block (Residual)          -                             88\n"
        "    block.norm (LayerNorm)  [2, 5, 8]                     16\n"
        "    block.project (Linear)  [2, 5, 8]                     72\n"
        "  lstm (LSTM)               [2, 5, 8]                    448\n"
        "  squash (Tanh)             [2, 5, 8] [2, 5, 10]           0\n"
        "  head (Linear)             [2, 5, 10]                    80\n"
        "  unused (Linear)           -                              2\n"
        "618 parameters, 530 trainable");
  CHECK(!model.cache.defined());
  CHECK(model.head.weight.is_same(model.words.weight));
}

TEST_CASE("a summary leaves the model as it was, also when the model fails") {
  nn::Sequential model = image_model();
  model.to(kFloat64);
  model.at<nn::Dropout2d>(6).eval();
  model(randn({2, 3, 8, 8}, kFloat64)).sum().backward();
  const std::vector<Tensor> handles = model.parameters();
  const StateDict before = model.state_dict().clone();

  const nn::Summary summary = nn::summary(model, {1, 3, 16, 16});
  CHECK(summary.layers[1].output_shapes == Shapes{{1, 8, 16, 16}});
  // A Sequential reports for its stages, so a module of the user's has a shape there.
  CHECK(summary.layers[14].type == "Residual");
  CHECK(summary.layers[14].output_shapes == Shapes{{1, 8}});
  CHECK_ERROR(nn::summary(model, {1, 5, 16, 16}), "summary: Sequential[0] (Conv2d)");

  for (size_t i = 0; i < handles.size(); ++i) {
    CHECK((model.parameters()[i].is_same(handles[i]) && handles[i].grad().is_cpu()));
  }
  for (const auto& entry : model.state_dict()) CHECK_SAME(entry.second, before.at(entry.first));
  CHECK(model.at<nn::BatchNorm2d>(1).is_training());
  CHECK(!model.at<nn::Dropout2d>(6).is_training());
}

TEST_CASE("a summary restores the mode of a module that the forward pass moves") {
  Growing model;
  model.stages[0].eval();
  nn::summary(model, {2, 3});
  CHECK(model.is_training());
  CHECK(!model.stages[0].is_training());
}

TEST_CASE("a summary gives back a buffer that the forward pass drops") {
  struct Dropping : nn::Module {
    nn::Buffer cache{ones({2})};
    TENON_FIELDS(cache)
    Tensor operator()(const Tensor& x) { return cache.reset(), x; }
  } model;
  nn::summary(model, {2});
  CHECK_VALUES(model.cache, {1, 1});
}

TEST_SUITE_END();

}  // namespace tenon::test
