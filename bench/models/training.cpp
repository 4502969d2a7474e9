#include "training.h"

#include <fmt/format.h>

#include "../workloads.h"
#include "task.h"

namespace optim = tenon::optim;

namespace {

struct Model {
  const char* name;
  Task (*make)(double scale);
  bool has_layouts = false;
  const char* dtype = "float32";
};

constexpr Model kModels[] = {{"llama", llama},
                             {"experts", experts},
                             {"vit", vit},
                             {"resnet", resnet, true},
                             {"mobilenet", mobilenet, true},
                             {"unet", unet, true},
                             {"lstm", lstm},
                             {"gat", gat},
                             {"pinn", pinn, false, "float64"}};

void convert(Task& task, bool to_float64, bool to_channels_last, tenon::Device device) {
  task.network->to(device);
  if (to_float64) task.network->to(tenon::kFloat64);
  if (to_channels_last) task.network->to(tenon::MemoryFormat::ChannelsLast);
  for (auto& [name, tensor] : task.batch) {
    tensor = tensor.to(device);
    if (to_float64 && tensor.is_floating_point()) tensor = tensor.to(tenon::kFloat64);
    if (to_channels_last && tensor.dim() == 4) tensor = tensor.contiguous(tenon::MemoryFormat::ChannelsLast);
  }
}

void save_for_peers(const Task& task, const std::string& path) {
  StateDict tensors;
  for (const auto& [name, tensor] : task.network->state_dict()) tensors["state/" + name] = tensor;
  for (const auto& [name, tensor] : task.batch) tensors["batch/" + name] = tensor;
  tenon::Metadata metadata = {{"optimizer", task.uses_sgd ? "sgd" : "adamw"},
                              {"learning_rate", fmt::to_string(task.learning_rate)}};
  for (const auto& [name, size] : task.sizes) metadata["sizes/" + name] = std::to_string(size);
  tenon::save(tensors, path, metadata);
}

/// Returns a function that takes one training step and returns its loss.
template <class Optimizer, class Options>
std::function<Tensor()> training(const Task& task, const Options& options, bool in_bfloat16) {
  return [&task, in_bfloat16, optimizer = std::make_shared<Optimizer>(task.network->parameters(), options)] {
    std::optional<tenon::AutocastGuard> autocast;
    if (in_bfloat16) autocast.emplace(tenon::kBFloat16);
    optimizer->zero_grad();
    const Tensor loss = task.loss(task.batch);
    loss.backward();
    optimizer->step();
    if (loss.is_cuda()) tenon::cuda::synchronize();
    return loss.detach();
  };
}

double gradient_norm(const nn::Module& network) {
  double squares = 0;
  for (const Tensor& parameter : network.parameters())
    squares += parameter.grad().to(tenon::kFloat64).square().sum().item<double>();
  return std::sqrt(squares);
}

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const Model& model : kModels) names.emplace_back(model.name);
  return names;
}

void measure(const std::string& name, const Settings& settings) {
  const Model* model = std::ranges::find(kModels, name, &Model::name);
  TENON_CHECK(model != std::end(kModels), "there is no model '{}'", name);
  const std::string dtype = settings.dtype.empty() ? model->dtype : settings.dtype;
  const std::string layout = model->has_layouts ? settings.layout : "plain";
  tenon::set_num_threads(settings.threads);
  tenon::manual_seed(0);
  Task task = model->make(settings.scale);
  convert(task, dtype == "float64", layout == "channels_last", tenon::Device(settings.device));
  if (!settings.save.empty()) save_for_peers(task, settings.save);

  const bool in_bfloat16 = dtype == "bfloat16";
  const auto step =
      task.uses_sgd
          ? training<optim::SGD>(task, optim::SGDOptions{.lr = task.learning_rate, .momentum = 0.9},
                                 in_bfloat16)
          : training<optim::AdamW>(task, optim::AdamWOptions{.lr = task.learning_rate}, in_bfloat16);
  const auto first_loss = step().item<double>();
  const double norm = gradient_norm(*task.network);
  const auto second_loss = step().item<double>();
  TENON_CHECK(std::isfinite(first_loss + norm + second_loss),
              "{} in {} gave the losses {} and {}, and a gradient of norm {}", name, dtype, first_loss,
              second_loss, norm);
  step();  // Every side takes three steps before it is timed.
  const double ms = median_ms(step, settings.seconds);
  if (settings.profile) {
    const tenon::Profiler profiler;
    step();
    fmt::print(stderr, "{}", profiler.table({.by_shapes = settings.by_shapes}));
  }
  fmt::print(
      "{{\"model\": \"{}\", \"dtype\": \"{}\", \"layout\": \"{}\", \"ms\": {:.3f}, \"first_loss\": {}, "
      "\"gradient_norm\": {}, \"second_loss\": {}}}\n",
      name, dtype, layout, ms, first_loss, norm, second_loss);
  std::fflush(stdout);
}
