// silu(gate) * up and its gradients, with a thread for each chunk.

#include "launchers.h"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

template <class Stored>
__global__ void __launch_bounds__(kBlock)
    swiglu(const __grid_constant__ SwiGlu job, int64_t threads_per_row) {
  const int64_t row = thread_number() / threads_per_row;
  if (row >= job.out.rows) return;
  const Row<Stored> out(job.out, row);
  out.for_chunks(thread_number() - row * threads_per_row, threads_per_row, [&](int64_t first) {
    const bool backward = job.grad.array.data != nullptr;
    const Chunk chunks[] = {Row<Stored>(job.gate, row).chunk_at(first),
                            Row<Stored>(job.up, row).chunk_at(first),
                            backward ? Row<Stored>(job.grad, row).chunk_at(first) : Chunk{}};
    auto gate = out.values_of(chunks[0]);
    auto up = out.values_of(chunks[1]);
    if (!backward) {
      for (int i = 0; i < out.kChunk; ++i) up.at[i] *= gate.at[i] / (1 + fast_exp(-gate.at[i]));
      return out.set_values(first, up);
    }
    const auto grad = out.values_of(chunks[2]);
    for (int i = 0; i < out.kChunk; ++i) {
      const float x = gate.at[i];
      const float sigmoid = 1 / (1 + fast_exp(-x));
      gate.at[i] = grad.at[i] * up.at[i] * sigmoid * (1 + x * (1 - sigmoid));
      up.at[i] = grad.at[i] * (x * sigmoid);
    }
    out.set_values(first, gate);
    Row<Stored>(job.up_grad, row).set_values(first, up);
  });
}

}  // namespace

void launch_swiglu(const SwiGlu& job) {
  in_stored_below_double(job.out.array.dtype, [&]<class Stored>() {
    const int64_t chunks = blocks_for(job.out.width, Row<Stored>::kChunk);
    launch(swiglu<Stored>, grid_for(job.out.rows * chunks), job, chunks);
  });
}

}  // namespace tenon::cuda
