// The benchmark's workloads, as a user would write them. pytorch_twin.py has the same ones.

#include "workloads.h"

#include <tenon/tenon.h>

#include <memory>

namespace nn = tenon::nn;
namespace optim = tenon::optim;
using tenon::Tensor;

namespace {

template <class Optimizer, class Options>
Step classifier_step(nn::Sequential network, tenon::IntArrayRef input_sizes, const Options& options,
                     tenon::Device device) {
  const auto model = std::make_shared<nn::Sequential>(std::move(network));
  model->to(device);
  const auto optimizer = std::make_shared<Optimizer>(model->parameters(), options);
  return [model, optimizer, x = tenon::randn(input_sizes, device),
          y = tenon::randint(10, {input_sizes[0]}, device)] {
    optimizer->zero_grad();
    tenon::cross_entropy((*model)(x), y).backward();
    optimizer->step();
  };
}

nn::Conv2d conv(int64_t in, int64_t out, int64_t size, int64_t stride = 1) {
  return {in, out, size, {.stride = stride, .padding = size / 2, .bias = false}};
}

Step mlp(const std::string& device) {
  return classifier_step<optim::Adam>(
      {nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128), nn::ReLU(), nn::Linear(128, 10)}, {64, 784},
      optim::AdamOptions{.lr = 1e-3}, device);
}

Step cnn(const std::string& device) {
  return classifier_step<optim::Adam>(
      {conv(1, 32, 3), nn::BatchNorm2d(32), nn::ReLU(), nn::MaxPool2d(2), conv(32, 64, 3),
       nn::BatchNorm2d(64), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(3136, 128), nn::ReLU(),
       nn::Dropout(0.25), nn::Linear(128, 10)},
      {64, 1, 28, 28}, optim::AdamOptions{.lr = 1e-3}, device);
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

Step resnet(const std::string& device) {
  nn::Sequential model{conv(3, 16, 3), nn::BatchNorm2d(16), nn::ReLU()};
  int64_t channels = 16;
  for (const int64_t width : {16, 16, 16, 32, 32, 32, 64, 64, 64}) {
    model.push_back(Residual(std::exchange(channels, width), width));
  }
  model.push_back(nn::AdaptiveAvgPool2d(1));
  model.push_back(nn::Flatten());
  model.push_back(nn::Linear(64, 10));
  return classifier_step<optim::SGD>(std::move(model), {64, 3, 32, 32},
                                     optim::SGDOptions{.lr = 0.01, .momentum = 0.9, .weight_decay = 1e-4},
                                     device);
}

namespace library = tenon;
#include "overhead.inc"

Step layout(const std::string& device) {
  return [heads = tenon::randn({16, 512, 12, 64}, device), square = tenon::randn({2048, 2048}, device)] {
    const std::pair results(heads.permute({0, 2, 1, 3}).contiguous(), square.t().contiguous());
  };
}

Step knn(const std::string& device) {
  return [candidates = tenon::randint(30, {64, 12, 198, 100}, device)] {
    tenon::dilated_select(candidates, 5, 3, 0);
  };
}

// Both tensors are read and written once.
constexpr double kLayoutBytes = 2.0 * 4 * (16 * 512 * 12 * 64 + 2048 * 2048);
// A row ends after 15 candidates on average, which lie in about three cache lines, and gives five.
constexpr double kKnnBytes = 64.0 * 12 * 198 * (3 * 64 + 5 * 8);

}  // namespace

const std::vector<Workload>& all_workloads() {
  static const std::vector<Workload> workloads = {{"mlp", 0.064, 0, mlp},
                                                  {"cnn", 1.6, 0, cnn},
                                                  {"resnet", 15.6, 0, resnet},
                                                  {"overhead", 0, 0, overhead},
                                                  {"layout", 0, kLayoutBytes / 1e9, layout},
                                                  {"knn", 0, kKnnBytes / 1e9, knn}};
  return workloads;
}
