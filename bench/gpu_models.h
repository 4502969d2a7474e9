// The GPU benchmark's networks, from the parts in models.h. pytorch_gpu_models.py has the same ones.
#pragma once

#include "models.h"

/// ResNet-18 has 64 channels in its first stage.
inline nn::Sequential make_resnet18(int64_t channels, int64_t classes) {
  nn::Sequential model{conv(3, channels, 7, 2), nn::BatchNorm2d(channels), nn::ReLU(),
                       nn::MaxPool2d(3, {.stride = 2, .padding = 1})};
  for (const int64_t growth : {1, 1, 2, 1, 2, 1, 2, 1}) {
    model.push_back(Residual(channels, channels * growth));
    channels *= growth;
  }
  model.push_back(nn::AdaptiveAvgPool2d(1));
  model.push_back(nn::Flatten());
  model.push_back(nn::Linear(channels, classes));
  return model;
}

/// Twelve blocks, with heads of width 64 and the output tied to the embedding.
struct Gpt2 : nn::Module {
  nn::Embedding token;
  nn::Embedding position;
  nn::Sequential body;
  TENON_FIELDS(token, position, body)

  Gpt2(int64_t symbols, int64_t length, int64_t width) : token(symbols, width), position(length, width) {
    nn::init::normal_(token.weight, 0, 0.02);
    nn::init::normal_(position.weight, 0, 0.02);
    for (int layer = 0; layer < 12; ++layer) body.push_back(Block(width, width / 64));
    body.push_back(nn::LayerNorm(width));
  }
  Tensor operator()(const Tensor& ids) const {
    return tenon::linear(body(token(ids) + position.weight), token.weight);
  }
};
