// The parts of attention's backward that go query by query.

#include "attention_backward.cuh"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

constexpr int kLanesPerQuery = 8;

template <class Stored>
__global__ void find_terms(const __grid_constant__ Attention job, const __grid_constant__ Walk queries,
                           const float* output, int64_t width) {
  const int64_t query = thread_number() / kLanesPerQuery;
  const bool present = query < queries.count;
  const Offsets at = queries[present ? query : 0];
  const Row<Stored> dy(static_cast<Stored*>(job.grad.array.data) + at[1], job.grad.width);
  const Row<float> y(const_cast<float*>(output) + at[2], width);
  float delta = 0;
  for (int64_t first = thread_number() % kLanesPerQuery * dy.kChunk; present && first < width;
       first += int64_t{kLanesPerQuery} * dy.kChunk) {
    const Chunk chunk = dy.chunk_at(first);
    constexpr int kParts = sizeof(Stored) == 2 ? 2 : 1;
    Chunk outputs[kParts];
    for (int part = 0; part < kParts; ++part) outputs[part] = y.chunk_at(first + int64_t{part} * y.kChunk);
    const auto grad = dy.values_of(chunk);
    for (int i = 0; i < dy.kChunk; ++i)
      delta += grad.at[i] * y.values_of(outputs[i / y.kChunk]).at[i % y.kChunk];
  }
  delta = sum_of_lanes<kLanesPerQuery>(delta);
  if (!present || thread_number() % kLanesPerQuery != 0) return;
  const float total = job.statistics[2 * query + 1];
  job.terms[query] = {job.statistics[2 * query], total == 0 ? 0 : 1 / total, delta, 0};
}

}  // namespace

void launch_query_terms(const Attention& job, const Walk& queries, const float* output, int64_t width) {
  in_stored_below_double(job.grad.array.dtype, [&]<class Stored>() {
    launch(find_terms<Stored>, grid_for(queries.count * kLanesPerQuery), job, queries, output, width);
  });
}

void launch_query_gradient(const Attention& job) {
  in_instance(job, [&]<class Stored, int kWidth, bool kPlain>() {
    launch_gradients<Stored, kWidth, kPlain, Gradients::Query>(job);
  });
}

}  // namespace tenon::cuda
