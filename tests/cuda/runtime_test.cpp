// Memory, copies, errors and whole training runs on CUDA.

#include "ops/cuda_backend/runtime.h"

#include <thread>

#include "checks.h"

namespace tenon::test {
namespace {

nn::Sequential small_cnn() {
  return {nn::Conv2d(1, 4, 3, {.padding = 1, .bias = false}),
          nn::BatchNorm2d(4),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Flatten(),
          nn::Dropout(0.25),
          nn::Linear(64, 3)};
}

nn::Sequential small_mlp() {
  return {nn::Flatten(), nn::Linear(64, 16), nn::LayerNorm(16), nn::GELU(), nn::Linear(16, 3)};
}

// The loss of each step, on the device. The class is the brightest of the first three rows.
Tensor train(nn::Sequential (*make)(), Device device, int steps) {
  manual_seed(1);
  nn::Sequential model = make();
  model.to(device);
  optim::AdamW optimizer(model.parameters(), {.lr = 0.02});
  std::vector<Tensor> losses;
  for (int step = 0; step < steps; ++step) {
    const Tensor labels = randint(3, {12});
    const Tensor images = randn({12, 1, 8, 8}) + one_hot(labels, 8).view({12, 1, 8, 1}) * 2;
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(model(images.to(device)), labels.to(device));
    loss.backward();
    optimizer.step();
    losses.push_back(loss.detach());
  }
  return stack(losses);
}

}  // namespace

TEST_SUITE_BEGIN("cuda_runtime");

TEST_CASE("training follows the CPU's loss curve, repeats to the bit, and never waits for the GPU") {
  for (const auto make : {small_mlp, small_cnn}) {
    const int64_t waits = cuda::counters.waits;
    const Tensor losses = train(make, kCUDA, 20);
    CHECK(cuda::counters.waits == waits);
    CHECK_CLOSE(losses, train(make, kCPU, 20), 1e-4);
    CHECK(losses.slice(0, 15).mean().item<double>() < losses[0].item<double>() / 2);
    CHECK_SAME(train(make, kCUDA, 5), losses.slice(0, 0, 5));
  }
}

TEST_CASE("one launch steps dozens of parameters") {
  std::vector<Tensor> on_cpu;
  std::vector<Tensor> on_gpu;
  for (int64_t i = 0; i < 70; ++i) {
    on_cpu.push_back(randn({i % 9 == 0 ? 4100 + i : i}).requires_grad_());
    on_gpu.push_back(on_cpu.back().detach().cuda().requires_grad_());
    on_cpu.back().mutable_grad() = randn_like(on_cpu.back());
    on_gpu.back().mutable_grad() = on_cpu.back().grad().cuda();
  }
  optim::Adam here(on_cpu, {.lr = 0.1});
  optim::Adam there(on_gpu, {.lr = 0.1});
  here.step();
  there.step();
  const int64_t launches = cuda::counters.launches;
  here.step();
  there.step();
  CHECK(cuda::counters.launches - launches == 2);
  CHECK_CLOSE(cat(on_gpu), cat(on_cpu), 1e-6);
}

TEST_CASE("bad input in a kernel is an error at the next wait, and the GPU carries on") {
  const Tensor x = arange(6, dtype(kFloat32).device(kCUDA)).view({2, 3});
  const Tensor bad = tensor({0, 7}, kCUDA);
  CHECK_ERROR(x.index_select(1, bad).cpu(), "cuda:0", "index 7 is out of range", "size 3");
  CHECK_ERROR((x.index_add(0, -bad, x), cuda::synchronize()), "index -7 is out of range", "size 2");
  CHECK_ERROR(cross_entropy(x, bad).item(), "target 7 is out of range for 3 classes");
  CHECK_ERROR((bad % bad).cpu(), "divided by 0");
  CHECK_ERROR(x + ones({2, 3}), "one device");
  CHECK_VALUES(x.sum(), 15);
}

TEST_CASE("a new thread can start with a product, and a fault reaches its owner though another waits first") {
  const Tensor x = ones({2, 2}, kCUDA);
  const Tensor spoiled = x.index_select(0, tensor({0, 7}, kCUDA));
  std::thread([&] {
    const Tensor product = mm(x, x);
    CHECK_ERROR(product.cpu(), "index 7");
    CHECK_VALUES(product, {{2, 2}, {2, 2}});
  }).join();
  CHECK_ERROR(spoiled.cpu(), "index 7");
  CHECK_VALUES(x.sum(), 4);
}

TEST_CASE("an upload has read the host's memory when it returns, even one larger than the ring") {
  const Tensor source = arange(5 << 20);
  const Tensor uploaded = source.cuda();
  source.zero_();
  CHECK(uploaded.cpu().equal(arange(5 << 20)));
}

TEST_CASE("every GPU has its own memory, and the caller's current GPU stays") {
  const Device last(kCUDA, cuda::device_count() - 1);
  const Tensor x = arange(12, kFloat32).view({3, 4}).requires_grad_();
  const Tensor there = x.cuda().t().to(last);
  CHECK(there.device() == last);
  mm(there, there.t()).softmax(0).amax(1).sum().backward();
  CHECK_SAME(there, x.t());
  CHECK(x.grad().is_cpu());
  CHECK(cuda::current_device() == 0);
  CHECK_ERROR(x.to(Device(kCUDA, cuda::device_count())), "is not available");
}

TEST_SUITE_END();

TEST_CASE("the allocator reuses blocks, frees its cache before it gives up, and says what it holds" *
          doctest::test_suite("cuda_cache")) {
  empty_cache(kCUDA);
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  REQUIRE(cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess);
  const auto block = [&](double share) {
    return empty({static_cast<int64_t>(share * static_cast<double>(free_bytes))},
                 dtype(kUInt8).device(kCUDA));
  };
  const void* first = block(0.5).data_ptr();
  CHECK(memory_stats(kCUDA).cached_bytes >= static_cast<int64_t>(free_bytes / 2));
  CHECK(block(0.5).data_ptr() == first);

  // It fits only once the cached block is gone.
  const Tensor larger = block(0.7);
  CHECK(memory_stats(kCUDA).cached_bytes == 0);
  CHECK_ERROR(block(0.5), "out of memory: asked for",
              std::to_string(memory_stats(kCUDA).live_bytes) + " in use", "bytes free");
  CHECK_VALUES(ones({3}, kCUDA).sum(), 3);
}

TEST_CASE("kernels reach past 2^32 elements" * doctest::test_suite("cuda_huge")) {
  constexpr int64_t kRows = (int64_t{1} << 31) + 3;
  const Tensor x = zeros({kRows, 3}, dtype(kUInt8).device(kCUDA));
  x.slice(1, 0, 2).add_(1);
  x[-1][2] = 9;
  CHECK(x.sum().item<int64_t>() == 2 * kRows + 9);
  CHECK(x.argmax().item<int64_t>() == 3 * kRows - 1);
}

}  // namespace tenon::test
