// ResNet-18 and ResNet-34, with the keys of timm and torchvision.
#pragma once

#include <tenon/tenon.h>

#include "config.h"

namespace nn = tenon::nn;
using tenon::Tensor;

inline nn::Conv2d conv(int64_t in, int64_t out, int64_t size, int64_t stride = 1) {
  return {in, out, size, {.stride = stride, .padding = size / 2, .bias = false}};
}

struct BasicBlock : nn::Module {
  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  nn::Sequential downsample;
  TENON_FIELDS(conv1, bn1, conv2, bn2, downsample)

  /// A block that doubles the channels halves the image.
  BasicBlock(int64_t in, int64_t out)
      : conv1(conv(in, out, 3, out / in)), bn1(out), conv2(conv(out, out, 3)), bn2(out) {
    if (in != out) downsample = {conv(in, out, 1, out / in), nn::BatchNorm2d(out)};
  }

  Tensor operator()(const Tensor& x) const {
    return tenon::add_relu(nn::chain(x, conv1, bn1, nn::ReLU(), conv2, bn2), downsample(x));
  }
};

struct ResNet : nn::Module {
  nn::Conv2d conv1 = conv(3, 64, 7, 2);
  nn::BatchNorm2d bn1{64};
  nn::Sequential layer1;
  nn::Sequential layer2;
  nn::Sequential layer3;
  nn::Sequential layer4;
  nn::Linear fc;
  TENON_FIELDS(conv1, bn1, layer1, layer2, layer3, layer4, fc)

  explicit ResNet(const Config& config)
      : layer1(stage(64, 64, config.blocks[0])),
        layer2(stage(64, 128, config.blocks[1])),
        layer3(stage(128, 256, config.blocks[2])),
        layer4(stage(256, 512, config.blocks[3])),
        fc(512, std::ssize(config.classes)) {}

  Tensor operator()(const Tensor& images) const {
    return nn::chain(images, conv1, bn1, nn::ReLU(), nn::MaxPool2d(3, {.stride = 2, .padding = 1}), layer1,
                     layer2, layer3, layer4, nn::AdaptiveAvgPool2d(1), nn::Flatten(), fc);
  }

  static nn::Sequential stage(int64_t in, int64_t out, int blocks) {
    nn::Sequential sequence;
    for (int i = 0; i < blocks; ++i) sequence.push_back(BasicBlock(i == 0 ? in : out, out));
    return sequence;
  }
};
