// Faults planted in kernels, each of which the emulator must show.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "checks.h"
#include "emulator.h"
#include "ops/toolkit/cuda/device.cuh"
#include "ops/toolkit/cuda/operands.h"

namespace tenon::cuda {
namespace {

// Runs a kernel of 64 threads that writes a tensor of as many floats.
Tensor written_by(void (*kernel)(float*)) {
  const Tensor out = empty({64}, kCUDA);
  launch(kernel, {1, 64}, out.data_ptr<float>());
  return out.cpu();
}

// Whether it gives `expected` with the threads in either order.
bool is_right(void (*kernel)(float*), const Tensor& expected) {
  bool right = true;
  for (int order = 0; order < 2; ++order, emulator::reversed = !emulator::reversed)
    right = written_by(kernel).equal(expected) && right;
  return right;
}

template <bool kWaits, unsigned kWriter>
__global__ void broadcast(float* out) {
  TENON_SHARED(float, value, 1);
  if (threadIdx.x == kWriter) value[0] = 7;
  if (kWaits) __syncthreads();
  out[threadIdx.x] = value[0];
}

// The shuffle lines up a warp, and must not stand in for the barrier between warps.
template <bool kWaits>
__global__ void reuse(float* out) {
  TENON_SHARED(float, values, 64);
  values[threadIdx.x] = 1;
  __syncthreads();
  const float other = values[63 - threadIdx.x];
  out[threadIdx.x] = __shfl_xor_sync(~0U, other, 1);
  if (kWaits) __syncthreads();
  values[threadIdx.x] = 2;
}

__global__ void unzeroed_counter(float* out) {
  TENON_SHARED(float, counter, 1);
  if (threadIdx.x == 0) counter[0] += 1;
  __syncthreads();
  out[threadIdx.x] = counter[0];
}

__global__ void skips_the_last(float* out) {
  if (threadIdx.x < 63) out[threadIdx.x] = 1;
}

__global__ void divergent_barrier(float* /*out*/) {
  if (threadIdx.x < 40) __syncthreads();
}

__global__ void divergent_shuffle(float* out) {
  if (threadIdx.x % 2 == 0) out[threadIdx.x] = __shfl_xor_sync(~0U, 1.0F, 2);
}

__global__ void too_much_shared(float* out) {
  TENON_SHARED(float, values, 13000);
  out[threadIdx.x] = values[threadIdx.x];
}

__global__ void one_too_far(float* out) { out[threadIdx.x + 1] = 1; }

// Whether the process is ended, by a signal or a sanitizer.
bool dies(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGSEGV, SIG_DFL);
    close(STDERR_FILENO);
    body();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status != 0;
}

}  // namespace

TEST_SUITE_BEGIN("emulator");

TEST_CASE("a missing barrier gives wrong values") {
  CHECK(is_right(broadcast<true, 0>, full({64}, 7.0)));
  CHECK(is_right(broadcast<true, 63>, full({64}, 7.0)));
  CHECK(!is_right(broadcast<false, 0>, full({64}, 7.0)));
  CHECK(!is_right(broadcast<false, 63>, full({64}, 7.0)));
  CHECK(is_right(reuse<true>, ones({64})));
  CHECK(!is_right(reuse<false>, ones({64})));
}

TEST_CASE("memory that was never written reads as NaN") {
  CHECK(written_by(unzeroed_counter).isnan().all().item<bool>());
  CHECK_VALUES(written_by(skips_the_last).isnan().nonzero(), {{63}});
}

TEST_CASE("divergence, bad launches and foreign pointers are errors") {
  CHECK_ERROR(written_by(divergent_barrier), "same barrier");
  CHECK_ERROR(written_by(divergent_shuffle), "shuffle");
  CHECK_ERROR(written_by(too_much_shared), "48 KiB");
  const Tensor out = empty({64}, kCUDA);
  for (const Grid grid : {Grid{0, 64}, Grid{1, 1025}, Grid{1, 64, 65536}})
    CHECK_ERROR(launch(skips_the_last, grid, out.data_ptr<float>()), "invalid configuration");
  for (const Tensor& foreign : {empty({64}), empty({64}, "cuda:1")}) {
    CHECK_ERROR(launch(skips_the_last, {1, 64}, foreign.data_ptr<float>()), "outside this GPU's memory");
    CHECK_ERROR(array_of(foreign), "was handed a tensor on");
  }
}

TEST_CASE("an overrun and a read from the host end the program, and an early read is stale") {
  CHECK(!dies([] { written_by(skips_the_last); }));
  // The overrun is found by AddressSanitizer, or else when the block is freed.
  CHECK(dies([] {
    written_by(one_too_far);
    if (test::missing_error([] { synchronize(); }, {"wrote outside a block"}).empty()) _exit(1);
  }));
  const Tensor values = ones({4}, kCUDA);
  synchronize();
  CHECK(dies([&] { static_cast<void>(*static_cast<volatile float*>(values.data_ptr<float>())); }));

  float early = 0;
  check(cudaMemcpyAsync(&early, values.data_ptr(), sizeof(float), cudaMemcpyDeviceToHost, stream()),
        "copying");
  CHECK(early == 0);
  synchronize();
  CHECK(early == 1);
}

TEST_CASE("a capture records its work, and is spoiled by the calls that CUDA forbids in it") {
  const Tensor out = zeros({64}, kCUDA);
  const Tensor other = zeros({64}, "cuda:1");
  void* block = nullptr;
  check(cudaMalloc(&block, 4), "allocating");
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  const std::function<cudaError_t()> forbidden[] = {
      [] { return cudaStreamSynchronize(stream()); },
      [&] { return cudaMalloc(&block, 4); },
      [&] { return cudaHostAlloc(&block, 4, cudaHostAllocDefault); },
      [&] { return cudaFree(block); },
      [&] { return cudaMemcpyPeer(other.data_ptr(), 1, out.data_ptr(), 0, 4); },
      [&] {
        return cudaEventRecord(event, stream()) == cudaSuccess ? cudaEventSynchronize(event) : cudaSuccess;
      }};
  cudaGraph_t graph = nullptr;
  for (const auto& call : forbidden) {
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal), "capturing");
    launch(broadcast<true, 0>, {1, 64}, out.data_ptr<float>());
    CHECK(call() != cudaSuccess);
    CHECK_ERROR(launch(broadcast<true, 0>, {1, 64}, out.data_ptr<float>()), "previous error during capture");
    CHECK_ERROR(check(cudaStreamEndCapture(stream(), &graph), "capturing"), "previous error during capture");
  }
  CHECK_SAME(out, zeros({64}));
  check(cudaFree(block), "freeing");
}

TEST_SUITE_END();

}  // namespace tenon::cuda
