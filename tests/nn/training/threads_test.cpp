// What the manual lets several threads do at once. CI also runs these under ThreadSanitizer.

#include <atomic>
#include <future>

#include "checks.h"

namespace tenon::test {
namespace {

nn::Sequential make_model() {
  return {nn::Conv2d(16, 16, 3, {.padding = 1}),
          nn::BatchNorm2d(16),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Flatten(),
          nn::Linear(16 * 16, 32),
          nn::Dropout(0.2),
          nn::MoE(32, 16, 4),
          nn::LayerNorm(32),
          nn::Linear(32, 3)};
}

Tensor train_own_model(uint64_t seed) {
  const GeneratorGuard own((Generator(seed)));
  nn::Sequential model = make_model();
  optim::AdamW optimizer(model.parameters());
  const auto squash = fuse([](const auto& x) { return x * x.sigmoid(); });
  data::Loader loader({randn({96, 16, 8, 8}), randint(3, {96})},
                      {.batch_size = 32, .shuffle = true, .num_workers = 2});
  for (const auto& batch : loader) {
    optimizer.zero_grad();
    cross_entropy(squash(model(batch[0])), batch[1]).backward();
    nn::clip_grad_norm_(model.parameters(), 1);
    optimizer.step();
  }
  return model.parameters().front();
}

template <class Body>
void check_at_once(const Body& body) {
  const ThreadCount pool(3);
  std::vector<std::future<Tensor>> results(4);
  for (size_t i = 0; i < results.size(); ++i) results[i] = std::async(std::launch::async, body, i);
  for (size_t i = 0; i < results.size(); ++i) CHECK_SAME(results[i].get(), body(i));
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("threads that each train a model get the bits that they would get alone") {
  check_at_once(train_own_model);
}

TEST_CASE("threads may run one model without gradients") {
  nn::Sequential model = make_model();
  model.eval();
  check_at_once([&](uint64_t seed) {
    const NoGradGuard no_grad;
    return model(randn({40, 16, 8, 8}, Generator(seed)));
  });
}

TEST_CASE("threads may run one model with hooks, and add and remove hooks meanwhile") {
  nn::Sequential model = make_model();
  model.eval();
  std::atomic<int> calls = 0;
  model.register_forward_hook("1", [&](const Tensor& output) { return ++calls, output * 2; });
  check_at_once([&](uint64_t seed) {
    const NoGradGuard no_grad;
    const auto handle = model.register_forward_hook("7.gate", [](const Tensor& /*output*/) {});
    Tensor output = model(randn({40, 16, 8, 8}, Generator(seed)));
    handle.remove();
    return output;
  });
  CHECK(calls == 8);
}

TEST_SUITE_END();

}  // namespace tenon::test
