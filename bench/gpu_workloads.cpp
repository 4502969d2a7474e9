// pytorch_gpu_twin.py and pytorch_cold.py have the same workloads.

#include "gpu_workloads.h"

#include <cstdlib>
#include <memory>

#include "gpu_models.h"

namespace optim = tenon::optim;
using Device = const std::string&;

namespace {

// For a step that is bound by its launches.
Step replayed(Step step, Device device) {
  const auto graph = std::make_shared<tenon::cuda::Graph>(
      tenon::Device(device), [step = std::move(step)](tenon::TensorList /*inputs*/) {
        step();
        return std::vector<Tensor>();
      });
  return [graph] { (*graph)(); };
}

template <class Optimizer, class Model, class Options, class Loss>
Step training(Model network, const Options& options, tenon::Dtype precision, Device device,
              const Loss& loss_of) {
  const auto model = std::make_shared<Model>(std::move(network));
  model->to(tenon::Device(device));
  return [=, optimizer = std::make_shared<Optimizer>(model->parameters(), options)] {
    optimizer->zero_grad();
    const tenon::AutocastGuard autocast(precision);
    loss_of(*model).backward();
    optimizer->step();
  };
}

auto classification(tenon::IntArrayRef image_sizes, int64_t classes, Device device) {
  return [x = tenon::randn(image_sizes, device).contiguous(tenon::MemoryFormat::ChannelsLast),
          y = tenon::randint(classes, {image_sizes[0]}, device)](const nn::Sequential& model) {
    return tenon::cross_entropy(model(x), y);
  };
}

Step cnn(Device device) {
  return replayed(training<optim::Adam>(make_cnn(32, 3), optim::AdamOptions{.lr = 1e-3}, tenon::kFloat32,
                                        device, classification({64, 1, 28, 28}, 10, device)),
                  device);
}

Step resnet18(int64_t batch, int64_t side, int64_t channels, Device device) {
  return training<optim::SGD>(make_resnet18(channels, 1000),
                              optim::SGDOptions{.lr = 0.01, .momentum = 0.9, .weight_decay = 1e-4},
                              tenon::kBFloat16, device, classification({batch, 3, side, side}, 1000, device));
}

Step gpt2(int64_t batch, int64_t length, int64_t width, int64_t symbols, Device device) {
  return training<optim::AdamW>(Gpt2(symbols, length, width), optim::AdamWOptions{.lr = 1e-4},
                                tenon::kBFloat16, device,
                                [x = tenon::randint(symbols, {batch, length}, device),
                                 y = tenon::randint(symbols, {batch * length}, device)](const Gpt2& model) {
                                  return tenon::cross_entropy(model(x).flatten(0, 1), y);
                                });
}

Step moe(int64_t tokens, int64_t width, Device device) {
  return training<optim::AdamW>(
      nn::MoE(width, width / 2, 64, {.top_k = 8}), optim::AdamWOptions{.lr = 1e-4}, tenon::kBFloat16, device,
      [x = tenon::randn({tokens, width}, device).requires_grad_(), y = tenon::randn({tokens, width}, device)](
          const nn::MoE& layer) { return tenon::mse_loss(layer(x), y); });
}

double accuracy(nn::Sequential& model, const Tensor& images, const Tensor& labels) {
  const tenon::NoGradGuard no_grad;
  model.eval();
  std::vector<Tensor> guesses;
  for (const Tensor& batch : images.split(1000)) guesses.push_back(model(batch).argmax(1));
  model.train();
  return (tenon::cat(guesses) == labels).sum().item<double>() / static_cast<double>(labels.size(0));
}

}  // namespace

std::vector<Workload> gpu_workloads(bool tiny) {
  const int64_t tokens = tiny ? 128 : 16384;
  const int64_t width = tiny ? 32 : 2048;
  const int64_t side = tiny ? 64 : 8192;
  // As in workloads.cpp, with eight copies of each token, in bfloat16.
  const double permute_gigabytes = 2e-9 * static_cast<double>(tokens * width) * (8 * 5 + 4);
  const double fusion_gigabytes = 4e-9 * static_cast<double>(side * side) * (3 + 5);
  return {
      {"gpu_cnn", 0, 0, cnn},
      {"resnet18", 0, 0, [=](Device d) { return tiny ? resnet18(2, 64, 8, d) : resnet18(256, 224, 64, d); }},
      // GPT-2's 50,257 symbols, rounded up to a multiple of 128.
      {"gpt2", 0, 0,
       [=](Device d) { return tiny ? gpt2(2, 16, 64, 128, d) : gpt2(16, 1024, 768, 50304, d); }},
      {"gpu_moe", 0, 0, [=](Device d) { return moe(tokens, width, d); }},
      {"gpu_permute", 0, permute_gigabytes,
       [=](Device d) { return permute(tokens, width, 64, 8, /*in_bfloat16*/ true, d); }},
      {"gpu_fusion", 0, fusion_gigabytes, [=](Device d) { return fusion(side, d); }}};
}

void train_from_cold(Device device, bool tiny) {
  const char* const root = std::getenv("TENON_DATA");
  TENON_CHECK(root, "cold: set TENON_DATA to the folder that holds mnist");
  const auto load = [&](tenon::data::Split split) {
    const auto [images, labels] = tenon::data::mnist(std::string(root) + "/mnist", split);
    const int64_t count = tiny ? 2560 : labels.size(0);
    return std::pair(images.narrow(0, 0, count).to(tenon::Device(device)),
                     labels.narrow(0, 0, count).to(tenon::Device(device)));
  };
  const auto [images, labels] = load(tenon::data::Split::Train);
  const auto [test_images, test_labels] = load(tenon::data::Split::Test);

  constexpr int64_t kEpochs = 3;
  tenon::manual_seed(0);
  nn::Sequential model = make_cnn(32, 3);
  model.to(tenon::Device(device));
  optim::Adam optimizer(model.parameters(), {.lr = 1e-3});
  optim::WarmupCosineLR schedule(optimizer, 100, kEpochs * ((labels.size(0) + 63) / 64));
  tenon::cuda::Graph step(images.device(), [&, images = images, labels = labels](tenon::TensorList batch) {
    optimizer.zero_grad();
    tenon::cross_entropy(model(images.index_select(0, batch[0])), labels.index_select(0, batch[0]))
        .backward();
    optimizer.step();
    return std::vector<Tensor>();
  });
  double reached = 0;
  for (int64_t epoch = 0; epoch < kEpochs; ++epoch) {
    for (const Tensor& batch : tenon::randperm(labels.size(0), device).split(64)) {
      step({batch});
      schedule.step();
    }
    reached = accuracy(model, test_images, test_labels);
    if (reached >= (tiny ? 0.5 : 0.99)) return;
  }
  TENON_FAIL("cold: the accuracy reached only {}", reached);
}
