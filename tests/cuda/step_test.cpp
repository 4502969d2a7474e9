// Whole training steps: what they launch, how often they wait, and what they leave to references.

#include <algorithm>
#include <set>

#include "../../bench/models.h"
#include "checks.h"
#include "ops/cuda_backend/runtime.h"

namespace tenon::test {
namespace {

struct SparseModel : nn::Module {
  nn::Embedding token{11, 16};
  nn::RMSNorm norm{16};
  nn::MoE experts{16, 8, 4, {.top_k = 2}};
  nn::Linear head{16, 11};
  TENON_FIELDS(token, norm, experts, head)

  Tensor operator()(const Tensor& ids) const {
    const Tensor x = token(ids);
    return head(x + experts(norm(x)));
  }
};

// The step returns its loss.
template <class Model, class Loss>
std::function<Tensor()> step_of(Model network, Device device, const Loss& loss_of) {
  const auto model = std::make_shared<Model>(std::move(network));
  model->to(device);
  return
      [=, optimizer = std::make_shared<optim::AdamW>(model->parameters(), optim::AdamWOptions{.lr = 0.03})] {
        optimizer->zero_grad();
        const Tensor loss = loss_of(*model);
        loss.backward();
        optimizer->step();
        return loss.detach();
      };
}

std::function<Tensor()> sparse_step(Device device) {
  manual_seed(0);
  const Tensor ids = randint(11, {40}).to(device);
  return step_of(SparseModel(), device, [ids, next = (3 * ids + 1) % 11](const SparseModel& model) {
    const Tensor loss = cross_entropy(model(ids), next);
    return loss + 0.01 * model.experts.aux_loss();
  });
}

// `composed` lists the operators that may run their references, beside those that only arrange one kernel's
// call.
void check_step(const std::function<Tensor()>& step, int64_t most_launches, int64_t waits,
                std::set<std::string> composed) {
  composed.insert({"matmul", "embedding", "index_select", "cat"});
  step();
  const int64_t launches_before = cuda::counters.launches;
  const int64_t waits_before = cuda::counters.waits;
  step();
  CHECK(cuda::counters.launches - launches_before <= most_launches);
  CHECK(cuda::counters.waits - waits_before == waits);

  Profiler profiler;
  step();
  profiler.stop();
  int64_t kernel_calls = 0;
  for (const Profiler::Row& row : profiler.rows()) {
    INFO(row.name);
    CHECK((row.reference_calls == 0 || composed.contains(row.name)));
    kernel_calls += row.kernel_calls;
  }
  CHECK(kernel_calls > 10);
}

}  // namespace

TEST_SUITE_BEGIN("cuda_steps");

TEST_CASE("a step of a convolutional network keeps to its kernels") {
  const auto loss = [x = randn({3, 1, 28, 28}, kCUDA), y = randint(10, {3}, kCUDA)](
                        const nn::Sequential& model) { return cross_entropy(model(x), y); };
  check_step(step_of(make_cnn(4, 3), kCUDA, loss), 49, 0, {});
}

TEST_CASE("a step of a GPT keeps to its kernels") {
  const auto loss = [x = randint(11, {2, 9}, kCUDA), y = randint(11, {18}, kCUDA)](const Gpt& model) {
    return cross_entropy(model(x).flatten(0, 1), y);
  };
  check_step(step_of(Gpt(11, 9, 16, 2), kCUDA, loss), 200, 0, {});
}

TEST_CASE("a step of a Mixture of Experts keeps to its kernels, and waits once") {
  check_step(sparse_step(kCUDA), 84, 1, {"logsumexp", "pow_scalar", "masked_fill_"});
}

TEST_CASE("a Mixture of Experts follows the CPU's loss curve, and repeats to the bit") {
  const auto losses_on = [](Device device) {
    std::vector<Tensor> losses(15);
    std::ranges::generate(losses, sparse_step(device));
    return stack(losses);
  };
  const Tensor losses = losses_on(kCUDA);
  CHECK_CLOSE(losses, losses_on(kCPU), 1e-4);
  CHECK(losses[-1].item<double>() < losses[0].item<double>() / 4);
  CHECK_SAME(losses_on(kCUDA), losses);
}

TEST_CASE("a 16-bit parameter on the GPU adds up small updates as on the CPU") {
  const auto trained = [](Device device) {
    const Tensor x = ones({5, 3}, TensorOptions(kBFloat16).device(device)).requires_grad_();
    optim::Adam optimizer({x}, {.lr = 1e-3});
    for (int step = 0; step < 20; ++step) {
      x.mutable_grad() = full_like(x, 0.5);
      optimizer.step();
    }
    return x.detach().cpu();
  };
  CHECK_SAME(trained(kCUDA), full({5, 3}, 0.98).to(kBFloat16));
  CHECK_SAME(trained(kCPU), trained(kCUDA));
}

TEST_CASE("a convolution's output on the GPU is laid out as its input is") {
  nn::Sequential model{nn::Conv2d(3, 8, 3), nn::BatchNorm2d(8), nn::ReLU(), nn::ConvTranspose2d(8, 2, 2)};
  const Tensor x = randn({2, 3, 6, 5});
  const Tensor expected = model(x);
  model.to(kCUDA);
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
    const Tensor y = model(x.to(format).cuda());
    CHECK(y.is_contiguous(format));
    CHECK_CLOSE(y, expected, 2e-3);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
