// A binary search for each value. It halves as the CPU's does, so that they agree around NaN.

#include "launchers.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda {
namespace {

template <class T>
__global__ void search(const __grid_constant__ Search job) {
  if (thread_number() >= job.walk.count) return;
  const Offsets at = job.walk[thread_number()];
  const T wanted = load<T>(job.values, at[1]);
  int64_t low = 0;
  for (int64_t high = job.length; low < high;) {
    const int64_t middle = (low + high) / 2;
    const T probe = load<T>(job.sequences, at[2] + middle * job.step);
    (job.right ? probe > wanted : probe >= wanted) ? high = middle : low = middle + 1;
  }
  job.out[at[0]] = low;
}

}  // namespace

void launch_search(const Search& job) {
  in_widened(job.values.dtype, [&]<class T>() { launch(search<T>, grid_for(job.walk.count), job); });
}

}  // namespace tenon::cuda
