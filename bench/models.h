// The benchmark's networks, as a user would write them. pytorch_models.py has the same ones.
#pragma once

#include <tenon/tenon.h>

#include <utility>

namespace nn = tenon::nn;
using tenon::Tensor;

inline nn::Sequential make_mlp(int64_t inputs, int64_t first, int64_t second) {
  return {nn::Linear(inputs, first), nn::ReLU(), nn::Linear(first, second), nn::ReLU(),
          nn::Linear(second, 10)};
}

inline nn::Conv2d conv(int64_t in, int64_t out, int64_t size, int64_t stride = 1) {
  return {in, out, size, {.stride = stride, .padding = size / 2, .bias = false}};
}

/// For images of 28 by 28.
inline nn::Sequential make_cnn(int64_t channels, int64_t size) {
  return {conv(1, channels, size),
          nn::BatchNorm2d(channels),
          nn::ReLU(),
          nn::MaxPool2d(2),
          conv(channels, 2 * channels, size),
          nn::BatchNorm2d(2 * channels),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Flatten(),
          nn::Linear(2 * channels * 49, 128),
          nn::ReLU(),
          nn::Dropout(0.25),
          nn::Linear(128, 10)};
}

struct Residual : nn::Module {
  nn::Sequential body;
  nn::Sequential skip;
  TENON_FIELDS(body, skip)

  Residual(int64_t in, int64_t out)
      : body(conv(in, out, 3, out / in), nn::BatchNorm2d(out), nn::ReLU(), conv(out, out, 3),
             nn::BatchNorm2d(out)) {
    if (in != out) skip = {conv(in, out, 1, out / in), nn::BatchNorm2d(out)};
  }
  Tensor operator()(const Tensor& x) const { return tenon::relu(body(x) + skip(x)); }
};

/// ResNet-20, whose three stages have 1, 2 and 4 times that many channels.
inline nn::Sequential make_resnet(int64_t channels) {
  nn::Sequential model{conv(3, channels, 3), nn::BatchNorm2d(channels), nn::ReLU()};
  for (const int64_t growth : {1, 1, 1, 2, 1, 1, 2, 1, 1}) {
    model.push_back(Residual(channels, channels * growth));
    channels *= growth;
  }
  model.push_back(nn::AdaptiveAvgPool2d(1));
  model.push_back(nn::Flatten());
  model.push_back(nn::Linear(channels, 10));
  model.to(tenon::MemoryFormat::ChannelsLast);
  return model;
}

struct Block : nn::Module {
  int64_t heads;
  nn::LayerNorm norm;
  nn::Linear qkv;
  nn::Linear out;
  nn::Sequential mlp;
  TENON_FIELDS(norm, qkv, out, mlp)

  Block(int64_t width, int64_t heads)
      : heads(heads),
        norm(width),
        qkv(width, 3 * width),
        out(width, width),
        mlp{nn::LayerNorm(width), nn::Linear(width, 4 * width), nn::GELU({.approximate = "tanh"}),
            nn::Linear(4 * width, width)} {}

  Tensor operator()(Tensor x) const {
    const auto parts =
        qkv(norm(x)).view({x.size(0), x.size(1), 3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind(0);
    const Tensor mixed =
        tenon::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, /*is_causal*/ true);
    x = x + out(mixed.transpose(1, 2).reshape(x.sizes()));
    return x + mlp(x);
  }
};

struct Gpt : nn::Module {
  nn::Embedding token;
  nn::Embedding position;
  nn::Sequential body;
  TENON_FIELDS(token, position, body)

  Gpt(int64_t symbols, int64_t length, int64_t width, int64_t heads)
      : token(symbols, width), position(length, width) {
    for (int layer = 0; layer < 4; ++layer) body.push_back(Block(width, heads));
    body.push_back(nn::LayerNorm(width));
    body.push_back(nn::Linear(width, symbols));
  }
  Tensor operator()(const Tensor& ids) const { return body(token(ids) + position.weight); }
};
