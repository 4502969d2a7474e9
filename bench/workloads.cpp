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

Step gpt(const std::string& device) {
  const auto model = std::make_shared<Gpt>(65, 128, 128, 4);
  model->to(tenon::Device(device));
  const auto optimizer = std::make_shared<optim::AdamW>(model->parameters(), optim::AdamWOptions{.lr = 1e-3});
  return
      [model, optimizer, x = tenon::randint(65, {16, 128}, device), y = tenon::randint(65, {2048}, device)] {
        optimizer->zero_grad();
        tenon::cross_entropy((*model)(x).flatten(0, 1), y).backward();
        optimizer->step();
      };
}

Step moe(const std::string& device) {
  const auto model = std::make_shared<nn::MoE>(256, 128, 32, nn::MoEOptions{.top_k = 4});
  model->to(tenon::Device(device));
  const auto optimizer = std::make_shared<optim::AdamW>(model->parameters(), optim::AdamWOptions{.lr = 1e-4});
  return [model, optimizer, x = tenon::randn({2048, 256}, device).requires_grad_(),
          y = tenon::randn({2048, 256}, device)] {
    optimizer->zero_grad();
    tenon::mse_loss((*model)(x), y).backward();
    optimizer->step();
  };
}

Step permute(const std::string& device) {
  return [x = tenon::randn({4096, 1024}, device).requires_grad_(),
          probs = tenon::rand({4096, 4}, device).requires_grad_(),
          experts = std::get<1>(tenon::rand({4096, 32}, device).topk(4)),
          upstream = tenon::randn({4096, 1024}, device)] {
    const auto routing = tenon::moe::Routing::from_indices(experts, 32);
    tenon::autograd::grad({tenon::moe::unpermute(tenon::moe::permute(x, routing), routing, probs)},
                          {x, probs}, {upstream});
  };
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
// Each way, the tokens and their four copies are moved once. The backward pass reads the copies again, too.
constexpr double kPermuteBytes = 4.0 * 4096 * 1024 * (4 * 5 + 4);
// A row ends after 15 candidates on average, which lie in about three cache lines, and gives five.
constexpr double kKnnBytes = 64.0 * 12 * 198 * (3 * 64 + 5 * 8);

}  // namespace

const std::vector<Workload>& all_workloads() {
  static const std::vector<Workload> workloads = {{"mlp", 0.064, 0, mlp},
                                                  {"cnn", 1.6, 0, cnn},
                                                  {"resnet", 15.6, 0, resnet},
                                                  {"gpt", 10.6, 0, gpt},
                                                  {"moe", 4.9, 0, moe},
                                                  {"permute", 0, kPermuteBytes / 1e9, permute},
                                                  {"overhead", 0, 0, overhead},
                                                  {"layout", 0, kLayoutBytes / 1e9, layout},
                                                  {"knn", 0, kKnnBytes / 1e9, knn}};
  return workloads;
}
