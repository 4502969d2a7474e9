// Loads a pretrained ResNet, fine-tunes it if given a folder of classes, and classifies images.

#include <fmt/format.h>

#include <filesystem>

#include "checkpointer.h"
#include "dashboard.h"
#include "flags.h"
#include "model_folder.h"
#include "program.h"
#include "resnet.h"
#include "training_profile.h"

namespace data = tenon::data;

namespace {

constexpr int64_t kHoldOutEvery = 5;

Tensor prepare(const Tensor& image, const Config& config) {
  const auto side = static_cast<int64_t>(static_cast<double>(config.image_size) / config.crop_share);
  const Tensor resized = data::resize_shorter_side(image, side, {.interpolation = config.interpolation});
  return data::normalize_image(data::center_crop(resized, config.image_size), config.mean, config.std);
}

Tensor augment(const Tensor& image, const Config& config) {
  const Tensor part = data::random_resized_crop(image, config.image_size,
                                                {.scale = {0.35, 1}, .interpolation = config.interpolation});
  return data::normalize_image(data::random_horizontal_flip(part), config.mean, config.std);
}

// Takes every fifth image of each class out of `training`, from the second on.
data::ImageFolder hold_out(data::ImageFolder& training) {
  data::ImageFolder held_out = training;
  held_out.samples.clear();
  std::vector<int64_t> seen(training.classes.size());
  for (const data::ImageFolder::Sample& sample : std::exchange(training.samples, {})) {
    (seen[sample.label]++ % kHoldOutEvery == 1 ? held_out : training).samples.push_back(sample);
  }
  return held_out;
}

Tensor balancing_weights(const data::ImageFolder& set) {
  std::vector<int64_t> labels;
  labels.reserve(set.samples.size());
  for (const data::ImageFolder::Sample& sample : set.samples) labels.push_back(sample.label);
  return 1.0 / tenon::bincount(tenon::tensor(labels)).index({tenon::tensor(labels)});
}

std::string listing_of(const data::ImageFolder& set, const std::string& root) {
  std::string listing;
  for (const data::ImageFolder::Sample& sample : set.samples) {
    listing += std::filesystem::path(sample.path).lexically_relative(root).string() + '\n';
  }
  return listing;
}

// Prints the loss and the accuracy, and returns the loss.
double evaluate(ResNet& model, const data::ImageFolder& set, const Flags& flags, const char* when) {
  const tenon::NoGradGuard no_grad;
  model.eval();
  double loss = 0;
  double correct = 0;
  for (const auto& batch :
       data::Loader(set, {.batch_size = flags.batch_size, .seed = 0, .num_workers = flags.workers})) {
    const Tensor logits = model(batch[0].to(tenon::Device(flags.device))).cpu();
    loss += tenon::cross_entropy(logits, batch[1], {.reduction = tenon::Reduction::Sum}).item<double>();
    correct += (logits.argmax(1) == batch[1]).sum().item<double>();
  }
  const auto count = static_cast<double>(set.size());
  fmt::print("held-out loss {} {:.4f}  accuracy {:.2f}%\n", when, loss / count, 100 * correct / count);
  return loss / count;
}

void train(ResNet& model, const data::ImageFolder& set, const Config& config, const Flags& flags,
           Dashboard& dashboard) {
  // A last batch of a few images would upset the batch norms.
  const int64_t batch_size = std::min(flags.batch_size, set.size());
  data::Loader loader(set, {.batch_size = batch_size,
                            .shuffle = true,
                            .drop_last = true,
                            .weights = flags.balance ? balancing_weights(set) : Tensor(),
                            .num_workers = flags.workers,
                            .group = world()});
  const int64_t steps = flags.epochs * loader.size();
  tenon::optim::AdamW optimizer(model.parameters(), {.lr = flags.lr});
  tenon::optim::WarmupCosineLR schedule(optimizer, steps / 10, steps);
  tenon::optim::GradScaler scaler({.enabled = precision_of(flags) == tenon::kFloat16});
  tenon::distributed::DataParallel parallel(model, {.shard_optimizer_state = flags.shard_optimizer});
  Checkpointer run(flags, steps,
                   {{"model", model},
                    {"optimizer", optimizer},
                    {"schedule", schedule},
                    {"scaler", scaler},
                    {"loader", loader},
                    {"curves", dashboard}},
                   {{"program", "resnet"},
                    {"--model", fingerprint(model.conv1.weight.cpu())},
                    {"--data", fingerprint(listing_of(set, flags.data))},
                    {"--image-size", std::to_string(config.image_size)},
                    {"--batch-size", std::to_string(batch_size)},
                    {"--balance", fmt::to_string(flags.balance)},
                    {"--lr", fmt::to_string(flags.lr)}});

  const tenon::Device device(flags.device);
  auto progress = tenon::ProgressBar::of_epochs(flags.epochs, loader.size() * batch_size, "images");
  progress.skip(run.steps_done() * batch_size);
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
      progress.advance(batch_size, value);
      run.end_step();
    }
    progress.report();
  }
}

void fine_tune(ResNet& model, Config& config, const Flags& flags) {
  data::ImageFolder training(flags.data, [&](const Tensor& image) { return prepare(image, config); });
  const data::ImageFolder held_out = hold_out(training);
  training.transform = [&](const Tensor& image) { return augment(image, config); };
  TENON_CHECK(training.classes.size() > 1 && held_out.size() > 0,
              "{} needs at least two classes, and a class of two images so that one can be held out",
              flags.data);
  fmt::print("fine-tuning on {} images of {} classes, with {} held out\n", training.size(),
             training.classes.size(), held_out.size());
  if (!training.skipped.empty()) {
    fmt::print("left out {} files that are not images of a known kind, such as {}\n", training.skipped.size(),
               training.skipped[0]);
  }
  if (config.classes != training.classes) {
    config.classes = training.classes;
    model.fc = nn::Linear(model.fc.in_features, std::ssize(config.classes));
    model.to(tenon::Device(flags.device));
  }

  evaluate(model, held_out, flags, "before");
  Dashboard dashboard(flags, flags.model + " on " + flags.data);
  TrainingProfile profile(flags.profile);
  train(model, training, config, flags, dashboard);
  profile.report();
  dashboard.finish("loss/held out", evaluate(model, held_out, flags, "after"));
}

void classify(ResNet& model, const Config& config, const Flags& flags) {
  const tenon::NoGradGuard no_grad;
  model.eval();
  tenon::StateDict dump;
  for (const std::string& path : flags.images) {
    const Tensor input = prepare(data::read_image(path, {.channels = 3, .as_uint8 = true}), config);
    const Tensor logits = model(input.unsqueeze(0).to(tenon::Device(flags.device)))[0].cpu();
    TENON_CHECK(logits.isfinite().all().item<bool>(), "the model's outputs for {} are not finite", path);
    const auto [shares, classes] = logits.softmax(0).topk(std::min(flags.top, logits.numel()));
    fmt::print("{}\n", path);
    for (int64_t i = 0; i < shares.numel(); ++i) {
      fmt::print("  {:5.1f}%  {}\n", 100 * shares[i].item<double>(),
                 config.classes[classes[i].item<int64_t>()]);
    }
    if (flags.dump.empty()) continue;
    const size_t index = dump.size() / 2;
    dump[fmt::format("{}.input", index)] = input;
    dump[fmt::format("{}.logits", index)] = logits;
  }
  if (!flags.dump.empty()) tenon::save(dump, flags.dump);
}

void run(Flags flags) {
  const tenon::Device device = set_up(flags);
  Config config = read_config(flags.model);
  if (flags.image_size > 0) config.image_size = flags.image_size;
  ResNet model = nn::on_meta([&] { return ResNet(config); });
  model.to(tenon::MemoryFormat::ChannelsLast);
  tenon::load_into(model, flags.model, {.device = device});
  fmt::print("loaded {} (device {}, threads {})\n", flags.model, device.str(), tenon::get_num_threads());

  if (!flags.data.empty()) fine_tune(model, config, flags);
  if (!flags.save.empty())
    save_model(model.state_dict(), {{"config.json", updated_config(flags.model, config)}}, flags.save);
  if (!flags.onnx.empty()) {
    model.eval();
    const Tensor example = tenon::zeros({1, 3, config.image_size, config.image_size}, device);
    tenon::onnx::save(model, {example}, flags.onnx, {.dynamic_batch = true});
  }
  classify(model, config, flags);
}

}  // namespace

int main(int argc, char** argv) {
  return run_program([&] { run(parse_flags(argc, argv)); });
}
