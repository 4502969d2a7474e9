// The benchmark's workloads, with the public API alone. pytorch_twin.py has the same ones.

#include "workloads.h"

#include <memory>

#include "models.h"

namespace optim = tenon::optim;
using Device = const std::string&;

namespace {

// `loss_of` takes the model.
template <class Optimizer, class Model, class Options, class Loss>
Step training(Model network, const Options& options, Device device, const Loss& loss_of) {
  const auto model = std::make_shared<Model>(std::move(network));
  model->to(tenon::Device(device));
  return [model, loss_of, optimizer = std::make_shared<Optimizer>(model->parameters(), options),
          parallel = std::make_shared<tenon::distributed::DataParallel>(*model)] {
    optimizer->zero_grad();
    parallel->backward(loss_of(*model));
    optimizer->step();
  };
}

auto classification(tenon::IntArrayRef input_sizes, Device device) {
  return [x = tenon::randn(input_sizes, device), y = tenon::randint(10, {input_sizes[0]}, device)](
             const nn::Sequential& model) { return tenon::cross_entropy(model(x), y); };
}

Step with_adam(nn::Sequential model, tenon::IntArrayRef input_sizes, Device device) {
  return training<optim::Adam>(std::move(model), optim::AdamOptions{.lr = 1e-3}, device,
                               classification(input_sizes, device));
}

Step resnet(int64_t batch, int64_t side, int64_t channels, Device device) {
  return training<optim::SGD>(make_resnet(channels),
                              optim::SGDOptions{.lr = 0.01, .momentum = 0.9, .weight_decay = 1e-4}, device,
                              classification({batch, 3, side, side}, device));
}

Step gpt(int64_t batch, int64_t length, int64_t width, int64_t heads, Device device) {
  return training<optim::AdamW>(
      Gpt(65, length, width, heads), optim::AdamWOptions{.lr = 1e-3}, device,
      [x = tenon::randint(65, {batch, length}, device), y = tenon::randint(65, {batch * length}, device)](
          const Gpt& model) { return tenon::cross_entropy(model(x).flatten(0, 1), y); });
}

Step moe(int64_t tokens, int64_t width, int64_t hidden, int64_t experts, int64_t k, Device device) {
  return training<optim::AdamW>(
      nn::MoE(width, hidden, experts, {.top_k = k}), optim::AdamWOptions{.lr = 1e-4}, device,
      [x = tenon::randn({tokens, width}, device).requires_grad_(), y = tenon::randn({tokens, width}, device)](
          const nn::MoE& layer) { return tenon::mse_loss(layer(x), y); });
}

Step inference(nn::Sequential network, tenon::IntArrayRef input_sizes, Device device) {
  network.to(tenon::Device(device));
  network.eval();
  return
      [model = std::make_shared<nn::Sequential>(std::move(network)), x = tenon::randn(input_sizes, device)] {
        const tenon::NoGradGuard no_grad;
        (*model)(x);
      };
}

namespace library = tenon;
#include "overhead.inc"

Step layout(Device device) {
  return [heads = tenon::randn({16, 512, 12, 64}, device), square = tenon::randn({2048, 2048}, device)] {
    const std::pair results(heads.permute({0, 2, 1, 3}).contiguous(), square.t().contiguous());
  };
}

Step knn(Device device) {
  return [candidates = tenon::randint(30, {64, 12, 198, 100}, device)] {
    tenon::dilated_select(candidates, 5, 3, 0);
  };
}

// Both tensors are read and written once.
constexpr double kLayoutBytes = 2.0 * 4 * (16 * 512 * 12 * 64 + 2048 * 2048);
// Each way, the tokens and their four copies are moved once. The backward pass reads the copies again, too.
constexpr double kPermuteBytes = 4.0 * 4096 * 1024 * (4 * 5 + 4);
// Two inputs and an output; then those inputs, a gradient in and two out.
constexpr double kFusionBytes = 4.0 * 2048 * 2048 * (3 + 5);
// A row ends after 15 candidates on average, which lie in about three cache lines, and gives five.
constexpr double kKnnBytes = 64.0 * 12 * 198 * (3 * 64 + 5 * 8);

}  // namespace

Step permute(int64_t tokens, int64_t width, int64_t experts, int64_t k, bool in_bfloat16, Device device) {
  const auto options = tenon::dtype(in_bfloat16 ? tenon::kBFloat16 : tenon::kFloat32).device(device);
  return [experts, x = tenon::randn({tokens, width}, options).requires_grad_(),
          probs = tenon::rand({tokens, k}, options).requires_grad_(),
          choices = std::get<1>(tenon::rand({tokens, experts}, device).topk(k)),
          upstream = tenon::randn({tokens, width}, options)] {
    const auto routing = tenon::moe::Routing::from_indices(choices, experts);
    tenon::autograd::grad({tenon::moe::unpermute(tenon::moe::permute(x, routing), routing, probs)},
                          {x, probs}, {upstream});
  };
}

Step fusion(int64_t side, Device device) {
  const auto variable = [&] { return tenon::randn({side, side}, device).requires_grad_(); };
  return [f = tenon::fuse([](const auto& x, const auto& y) { return x * y.sigmoid() - y * x.tanh(); }),
          x = variable(), y = variable(), upstream = tenon::randn({side, side}, device)] {
    tenon::autograd::grad({f(x, y)}, {x, y}, {upstream});
  };
}

const std::vector<Workload>& all_workloads() {
  static const std::vector<Workload> workloads = {
      {"mlp", 0.064, 0, [](Device d) { return with_adam(make_mlp(784, 256, 128), {64, 784}, d); }},
      {"cnn", 1.6, 0, [](Device d) { return with_adam(make_cnn(32, 3), {64, 1, 28, 28}, d); }},
      {"resnet", 15.6, 0, [](Device d) { return resnet(64, 32, 16, d); }},
      {"gpt", 10.6, 0, [](Device d) { return gpt(16, 128, 128, 4, d); }},
      {"moe", 4.9, 0, [](Device d) { return moe(2048, 256, 128, 32, 4, d); }},
      {"permute", 0, kPermuteBytes / 1e9,
       [](Device d) { return permute(4096, 1024, 32, 4, /*in_bfloat16*/ false, d); }},
      {"fusion", 0, kFusionBytes / 1e9, [](Device d) { return fusion(2048, d); }},
      {"overhead", 0, 0, overhead},
      {"layout", 0, kLayoutBytes / 1e9, layout},
      {"knn", 0, kKnnBytes / 1e9, knn},
      {"mlp_odd", 0, 0, [](Device d) { return with_adam(make_mlp(501, 333, 77), {37, 501}, d); }},
      {"cnn_odd", 0, 0, [](Device d) { return with_adam(make_cnn(21, 3), {37, 1, 28, 28}, d); }},
      {"cnn_5x5", 0, 0, [](Device d) { return with_adam(make_cnn(32, 5), {64, 1, 28, 28}, d); }},
      {"resnet_odd", 0, 0, [](Device d) { return resnet(23, 35, 20, d); }},
      {"gpt_odd", 0, 0, [](Device d) { return gpt(7, 99, 150, 5, d); }},
      {"gpt_long", 0, 0, [](Device d) { return gpt(2, 1024, 128, 4, d); }},
      {"moe_few", 0, 0, [](Device d) { return moe(1000, 256, 768, 4, 2, d); }},
      {"mlp_infer", 0, 0, [](Device d) { return inference(make_mlp(784, 256, 128), {1, 784}, d); }},
      {"cnn_infer", 0, 0, [](Device d) { return inference(make_cnn(32, 3), {1, 1, 28, 28}, d); }}};
  return workloads;
}
