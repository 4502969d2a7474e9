// Whole models, on each kind of device.

#include "checks.h"
#include "digits.h"
#include "sealed_device.h"

namespace tenon::test {
namespace {

nn::Sequential make_cnn() {
  nn::Sequential model;
  for (const auto& [in, out] : {std::pair(1, 32), std::pair(32, 64)}) {
    model.push_back(nn::Sequential{nn::Conv2d(in, out, 3, {.padding = 1, .bias = false}),
                                   nn::BatchNorm2d(out), nn::ReLU(), nn::MaxPool2d(2)});
  }
  model.push_back(nn::Sequential{nn::Flatten(), nn::Linear(3136, 128), nn::ReLU(), nn::Dropout(0.25),
                                 nn::Linear(128, 10)});
  return model;
}

nn::Sequential make_mlp() {
  return {nn::Flatten(),        nn::Linear(784, 256), nn::ReLU(),
          nn::Linear(256, 128), nn::ReLU(),           nn::Linear(128, 10)};
}

// Everything that a training run consists of.
struct Run {
  Run(nn::Sequential (*make)(), Device device, uint64_t seed)
      : seeded(Generator(seed)),
        model(make()),
        optimizer(model.parameters()),
        schedule(optimizer, 2, 30),
        device(device) {
    model.to(device);
  }

  Tensor train(int steps, const std::function<void()>& at_end = [] {}) {
    std::vector<Tensor> losses;
    while (true) {
      for (const auto& batch : loader) {
        optimizer.zero_grad();
        losses.push_back(cross_entropy(model(batch[0].to(device).unsqueeze(1) / 255), batch[1].to(device)));
        losses.back().backward();
        optimizer.step();
        schedule.step();
        if (std::ssize(losses) < steps) continue;
        at_end();
        return stack(losses).detach().cpu();
      }
    }
  }

  GeneratorGuard seeded;
  data::LabelledImages digits = make_digits(80);
  data::Loader loader{{digits.images, digits.labels}, {.batch_size = 16, .shuffle = true}};
  nn::Sequential model;
  optim::AdamW optimizer;
  optim::WarmupCosineLR schedule;
  Device device;
};

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("the CNN runs forward and backward on kMeta, without memory") {
  nn::Sequential model = make_cnn();
  model.to(kMeta);
  optim::Adam optimizer(model.parameters());
  // A million images would need 100 GB for the first activation alone.
  const Tensor logits = model(randn({1'000'000, 1, 28, 28}, kMeta));
  CHECK(logits.sizes() == IntArrayRef{1'000'000, 10});
  cross_entropy(logits, randint(10, {1'000'000}, kMeta)).backward();
  optimizer.step();
  for (const Tensor& parameter : model.parameters()) {
    CHECK(parameter.grad().is_meta());
    CHECK(parameter.grad().sizes() == parameter.sizes());
  }
}

TEST_CASE("the MLP trains on a device whose memory the host cannot read, as it does on the CPU") {
  const Tensor expected = Run(make_mlp, kCPU, 1).train(25);
  const int64_t calls_before = sealed_kernel_calls();
  Run run(make_mlp, sealed_device(), 1);
  const Tensor losses = run.train(25);
  CHECK(sealed_kernel_calls() > calls_before);
  CHECK(run.model.parameters()[0].device() == sealed_device());
  CHECK_CLOSE(losses, expected, 1e-4);
  CHECK(losses[-1].item<double>() < losses[0].item<double>() / 2);
}

TEST_CASE("a run that is saved and restored goes on bit for bit, at another thread count too") {
  const TempFolder folder;
  Tensor expected;
  {
    Run run(make_cnn, kCPU, 1);
    run.train(3, [&] { save(run.loader.state_dict(), folder / "loader"); });
    save(run.model.state_dict(), folder / "model");
    save(run.optimizer.state_dict(), folder / "optimizer");
    save(run.schedule.state_dict(), folder / "schedule");
    save({{"state", get_rng_state()}}, folder / "random");
    expected = Run(make_cnn, kCPU, 1).train(8).slice(0, 3);
  }
  const ThreadCount count(5);
  Run run(make_cnn, kCPU, 2);
  run.model.load_state_dict(load(folder / "model"));
  run.optimizer.load_state_dict(load(folder / "optimizer"));
  run.schedule.load_state_dict(load(folder / "schedule"));
  run.loader.load_state_dict(load(folder / "loader"));
  set_rng_state(load(folder / "random").at("state"));
  CHECK_SAME(run.train(5), expected);
}

TEST_SUITE_END();

}  // namespace tenon::test
