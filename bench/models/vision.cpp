// The models that take images: a vision transformer, a bottleneck ResNet, a MobileNet and a U-Net.

#include "task.h"

namespace {

constexpr int64_t kClasses = 100;

Task classifier(nn::Sequential model, Sizes sizes, int64_t batch, int64_t side) {
  sizes["classes"] = kClasses;
  return {std::move(model),
          std::move(sizes),
          {{"images", tenon::randn({batch, 3, side, side})}, {"labels", tenon::randint(kClasses, {batch})}},
          [](const nn::Sequential& network, const StateDict& data) {
            return tenon::cross_entropy(network(data["images"]), data["labels"]);
          }};
}

/// Turns images into a class token and one token for each patch.
struct Patches : nn::Module {
  nn::Conv2d project;
  nn::Parameter class_token;
  nn::Parameter positions;
  TENON_FIELDS(project, class_token, positions)

  Patches(int64_t side, int64_t patch, int64_t width)
      : project(3, width, patch, {.stride = patch}),
        class_token(0.02 * tenon::randn({1, 1, width})),
        positions(0.02 * tenon::randn({1 + (side / patch) * (side / patch), width})) {}

  Tensor operator()(const Tensor& images) const {
    const Tensor patches = project(images).flatten(2).transpose(1, 2);
    return tenon::cat({class_token.expand({images.size(0), -1, -1}), patches}, 1) + positions;
  }
};

struct EncoderLayer : nn::Module {
  nn::LayerNorm norm;
  nn::MultiheadAttention attention;
  nn::Sequential mlp;
  TENON_FIELDS(norm, attention, mlp)

  EncoderLayer(int64_t width, int64_t heads)
      : norm(width),
        attention(width, heads, {.batch_first = true}),
        mlp{nn::LayerNorm(width), nn::Linear(width, 4 * width), nn::GELU(), nn::Linear(4 * width, width)} {}

  Tensor operator()(Tensor x) const {
    const Tensor normed = norm(x);
    x = x + std::get<0>(attention(normed, normed, normed, {.need_weights = false}));
    return x + mlp(x);
  }
};

struct ClassToken : nn::Module {
  Tensor operator()(const Tensor& tokens) const { return tokens.select(1, 0); }
};

nn::Conv2d conv(int64_t in, int64_t out, int64_t size, int64_t stride = 1, int64_t groups = 1) {
  return {in, out, size, {.stride = stride, .padding = size / 2, .groups = groups, .bias = false}};
}

nn::Sequential pooled_head(int64_t channels) {
  return {nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(channels, kClasses)};
}

struct Bottleneck : nn::Module {
  nn::Sequential body;
  nn::Sequential skip;
  TENON_FIELDS(body, skip)

  Bottleneck(int64_t in, int64_t width, int64_t stride)
      : body{conv(in, width, 1),
             nn::BatchNorm2d(width),
             nn::ReLU(),
             conv(width, width, 3, stride),
             nn::BatchNorm2d(width),
             nn::ReLU(),
             conv(width, 4 * width, 1),
             nn::BatchNorm2d(4 * width)} {
    if (in != 4 * width) skip = {conv(in, 4 * width, 1, stride), nn::BatchNorm2d(4 * width)};
  }
  Tensor operator()(const Tensor& x) const { return tenon::relu(body(x) + skip(x)); }
};

struct Hardswish : nn::Module {
  Tensor operator()(const Tensor& x) const { return tenon::hardswish(x); }
};

/// The width of the output is counted in units, which are eight channels at scale 1.
struct MobileStage {
  int64_t expansion;
  int64_t units;
  int64_t size;
  int64_t stride;
};

template <class Activation>
struct InvertedResidual : nn::Module {
  bool adds_input;
  nn::Sequential body;
  TENON_FIELDS(body)

  InvertedResidual(int64_t in, int64_t out, const MobileStage& stage)
      : adds_input(in == out && stage.stride == 1) {
    const int64_t wide = in * stage.expansion;
    body = {conv(in, wide, 1),     nn::BatchNorm2d(wide),
            Activation(),          conv(wide, wide, stage.size, stage.stride, /*groups*/ wide),
            nn::BatchNorm2d(wide), Activation(),
            conv(wide, out, 1),    nn::BatchNorm2d(out)};
  }
  Tensor operator()(const Tensor& x) const { return adds_input ? x + body(x) : body(x); }
};

constexpr int64_t kGroups = 8;

nn::Conv2d conv3x3(int64_t in, int64_t out, int64_t stride = 1) {
  return {in, out, 3, {.stride = stride, .padding = 1}};
}

/// The residual block of a diffusion model's U-Net.
struct UNetBlock : nn::Module {
  nn::Sequential body;
  nn::Sequential skip;
  TENON_FIELDS(body, skip)

  UNetBlock(int64_t in, int64_t out)
      : body{nn::GroupNorm(kGroups, in),  nn::SiLU(), conv3x3(in, out),
             nn::GroupNorm(kGroups, out), nn::SiLU(), conv3x3(out, out)} {
    if (in != out) skip.push_back(nn::Conv2d(in, out, 1));
  }
  Tensor operator()(const Tensor& x) const { return body(x) + skip(x); }
};

/// One resolution of a U-Net, with the `depth` coarser ones inside it.
struct UNetLevel : nn::Module {
  UNetBlock before;
  nn::Sequential coarser;
  UNetBlock after;
  TENON_FIELDS(before, coarser, after)

  UNetLevel(int64_t width, int64_t depth) : before(width, width), after(3 * width, width) {
    coarser.push_back(conv3x3(width, 2 * width, /*stride*/ 2));
    if (depth > 1) {
      coarser.push_back(UNetLevel(2 * width, depth - 1));
    } else {
      coarser.push_back(UNetBlock(2 * width, 2 * width));
    }
    coarser.push_back(nn::Upsample({.scale_factor = 2}));
  }
  Tensor operator()(const Tensor& input) const {
    const Tensor x = before(input);
    return after(tenon::cat({x, coarser(x)}, 1));
  }
};

}  // namespace

Task vit(double scale) {
  constexpr int64_t kSide = 64;
  constexpr int64_t kPatch = 8;
  constexpr int64_t kHeads = 3;
  constexpr int64_t kLayers = 4;
  const int64_t width = scaled(192, scale, kHeads);
  nn::Sequential model{Patches(kSide, kPatch, width)};
  for (int64_t layer = 0; layer < kLayers; ++layer) model.push_back(EncoderLayer(width, kHeads));
  model.push_back(nn::Sequential{ClassToken(), nn::LayerNorm(width), nn::Linear(width, kClasses)});
  return classifier(
      std::move(model),
      {{"side", kSide}, {"patch", kPatch}, {"width", width}, {"heads", kHeads}, {"layers", kLayers}},
      scaled(32, scale), kSide);
}

Task resnet(double scale) {
  const int64_t width = scaled(32, scale);
  nn::Sequential model{conv(3, width, 7, 2), nn::BatchNorm2d(width), nn::ReLU(),
                       nn::MaxPool2d(3, {.stride = 2, .padding = 1})};
  int64_t channels = width;
  for (const int64_t growth : {1, 2, 4, 8}) {
    model.push_back(Bottleneck(channels, growth * width, growth == 1 ? 1 : 2));
    channels = 4 * growth * width;
    model.push_back(Bottleneck(channels, growth * width, 1));
  }
  model.push_back(pooled_head(channels));
  Task task = classifier(std::move(model), {{"width", width}}, scaled(16, scale), 128);
  task.uses_sgd = true;
  task.learning_rate = 1e-3;
  return task;
}

Task mobilenet(double scale) {
  // As in MobileNetV3, only the later stages use hardswish.
  constexpr MobileStage kEarly[] = {{4, 3, 3, 2}, {3, 3, 3, 1}, {3, 5, 5, 2}, {3, 5, 5, 1}};
  constexpr MobileStage kLate[] = {{6, 10, 3, 2}, {3, 10, 3, 1}, {6, 14, 3, 1}, {6, 20, 5, 2}, {6, 20, 5, 1}};
  const int64_t unit = scaled(8, scale);
  int64_t channels = 2 * unit;
  nn::Sequential model{conv(3, channels, 3, 2), nn::BatchNorm2d(channels), Hardswish()};
  for (const MobileStage& stage : kEarly) {
    model.push_back(InvertedResidual<nn::ReLU6>(channels, stage.units * unit, stage));
    channels = stage.units * unit;
  }
  for (const MobileStage& stage : kLate) {
    model.push_back(InvertedResidual<Hardswish>(channels, stage.units * unit, stage));
    channels = stage.units * unit;
  }
  model.push_back(
      nn::Sequential{conv(channels, 6 * channels, 1), nn::BatchNorm2d(6 * channels), Hardswish()});
  model.push_back(pooled_head(6 * channels));
  Task task = classifier(std::move(model), {{"unit", unit}}, scaled(16, scale), 128);
  task.uses_sgd = true;
  task.learning_rate = 1e-2;
  return task;
}

Task unet(double scale) {
  constexpr int64_t kDepth = 2;
  const int64_t width = scaled(32, scale, kGroups);
  const std::vector<int64_t> shape = {scaled(4, scale), 3, 64, 64};
  nn::Sequential model{conv3x3(3, width), UNetLevel(width, kDepth), nn::GroupNorm(kGroups, width), nn::SiLU(),
                       conv3x3(width, 3)};
  return {std::move(model),
          {{"width", width}, {"groups", kGroups}, {"depth", kDepth}},
          {{"images", tenon::randn(shape)}, {"noise", tenon::randn(shape)}},
          [](const nn::Sequential& network, const StateDict& batch) {
            return tenon::mse_loss(network(batch["images"] + batch["noise"]), batch["noise"]);
          }};
}
