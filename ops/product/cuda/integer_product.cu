// cuBLAS has no exact integer products. They are rare, so a thread simply computes each element.

#include "launchers.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda {
namespace {

__global__ void multiply(const __grid_constant__ IntegerProduct job) {
  const int64_t i = thread_number();
  if (i >= job.batch * job.m * job.n) return;
  const int64_t batch = i / (job.m * job.n);
  const int64_t row = batch * job.a_steps[0] + i / job.n % job.m * job.a_steps[1];
  const int64_t column = batch * job.b_steps[0] + i % job.n * job.b_steps[2];
  int64_t sum = 0;
  for (int64_t k = 0; k < job.k; ++k)
    sum += load<int64_t>(job.a, row + k * job.a_steps[2]) * load<int64_t>(job.b, column + k * job.b_steps[1]);
  store(job.out, i, sum);
}

}  // namespace

void launch_integer_product(const IntegerProduct& job) {
  launch(multiply, grid_for(job.batch * job.m * job.n), job);
}

}  // namespace tenon::cuda
