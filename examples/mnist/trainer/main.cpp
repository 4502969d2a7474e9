// Trains a small network on MNIST. PyTorch loads the saved file into the same nn.Sequential as it is.

#include <fmt/format.h>
#include <tenon/tenon.h>

#include <algorithm>

#include "checkpointer.h"
#include "dashboard.h"
#include "flags.h"
#include "program.h"
#include "training_profile.h"

namespace nn = tenon::nn;
namespace data = tenon::data;
using tenon::Tensor;

namespace {

constexpr int64_t kWarmupSteps = 100;

nn::Sequential make_cnn() {
  return {nn::Conv2d(1, 32, 3, {.padding = 1, .bias = false}),
          nn::BatchNorm2d(32),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Conv2d(32, 64, 3, {.padding = 1, .bias = false}),
          nn::BatchNorm2d(64),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Flatten(),
          nn::Linear(64 * 7 * 7, 128),
          nn::ReLU(),
          nn::Dropout(0.25),
          nn::Linear(128, 10)};
}

nn::Sequential make_mlp() {
  return {nn::Flatten(), nn::Linear(28 * 28, 256), nn::ReLU(), nn::Linear(256, 128),
          nn::ReLU(),    nn::Linear(128, 10)};
}

void train(nn::Sequential& model, const data::LabelledImages& set, const Flags& flags, Dashboard& dashboard) {
  data::Loader loader({set.images, set.labels},
                      {.batch_size = flags.batch_size, .shuffle = true, .group = world()});
  const int64_t steps = flags.epochs * loader.size();
  tenon::optim::Adam optimizer(model.parameters(), {.lr = flags.lr});
  tenon::optim::WarmupCosineLR schedule(optimizer, std::min(kWarmupSteps, steps), steps);
  tenon::optim::GradScaler scaler({.enabled = precision_of(flags) == tenon::kFloat16});
  tenon::distributed::DataParallel parallel(model, {.shard_optimizer_state = flags.shard_optimizer});
  Checkpointer run(flags, steps,
                   {{"model", model},
                    {"optimizer", optimizer},
                    {"schedule", schedule},
                    {"scaler", scaler},
                    {"loader", loader},
                    {"curves", dashboard}},
                   {{"program", "mnist"},
                    {"--model", flags.model},
                    {"--data", fingerprint(set.labels)},
                    {"--batch-size", std::to_string(flags.batch_size)},
                    {"--lr", fmt::to_string(flags.lr)}});

  const tenon::Device device(flags.device);
  const int64_t images = set.labels.size(0);
  auto progress = tenon::ProgressBar::of_epochs(flags.epochs, images, "images");
  const auto images_after = [&](int64_t done) {
    return done / loader.size() * images + done % loader.size() * flags.batch_size;
  };
  progress.skip(images_after(run.steps_done()));
  model.train();
  while (!run.finished()) {
    for (const auto& batch : loader) {
      const tenon::AutocastGuard autocast(precision_of(flags));
      optimizer.zero_grad();
      const Tensor loss =
          tenon::cross_entropy(model(batch[0].to(device)), batch[1].to(device)) * loader.weight();
      parallel.backward(scaler.scale(loss));
      scaler.step(optimizer);
      scaler.update();
      schedule.step();

      const double value = mean_over_ranks(loss);
      dashboard.record_loss(run.steps_done() + 1, value);
      progress.advance(images_after(run.steps_done() + 1) - images_after(run.steps_done()), value);
      run.end_step();
    }
    progress.report();
  }
}

double accuracy(nn::Sequential& model, const data::LabelledImages& set, tenon::Device device) {
  const tenon::NoGradGuard no_grad;
  model.eval();
  int64_t correct = 0;
  for (const auto& batch : data::Loader({set.images, set.labels}, {.batch_size = 100})) {
    const Tensor logits = model(batch[0].to(device)).cpu();
    TENON_CHECK(logits.isfinite().all().item<bool>(),
                "the trained model's outputs are not finite; try a lower --lr");
    correct += (logits.argmax(1) == batch[1]).sum().item<int64_t>();
  }
  return static_cast<double>(correct) / static_cast<double>(set.labels.size(0));
}

void run(Flags flags) {
  const tenon::Device device = set_up(flags);
  nn::Sequential model = flags.model == "cnn" ? make_cnn() : make_mlp();
  model.to(device);

  const data::LabelledImages training = data::mnist(flags.data, data::Split::Train);
  const data::LabelledImages test = data::mnist(flags.data, data::Split::Test);
  fmt::print("training the {} on {} images from {} (device {}, threads {})\n", flags.model,
             training.labels.size(0), flags.data, device.str(), tenon::get_num_threads());

  Dashboard dashboard(flags, "the " + flags.model + " on " + flags.data);
  TrainingProfile profile(flags.profile);
  train(model, training, flags, dashboard);
  profile.report();
  const double share = accuracy(model, test, device);
  if (!flags.save.empty()) tenon::save(model.state_dict(), flags.save);
  if (!flags.onnx.empty())
    tenon::onnx::save(model, {test.images.slice(0, 0, 1).to(device)}, flags.onnx, {.dynamic_batch = true});
  dashboard.finish("accuracy/test", share);
  fmt::print("test accuracy {:.2f}%\n", 100 * share);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program([&] { run(parse_flags(argc, argv)); });
}
