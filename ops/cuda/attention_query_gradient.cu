// The parts of attention's backward that go query by query.

#include "attention_backward.cuh"
#include "rows.cuh"

namespace tenon::cuda {
namespace {

constexpr int kLanesPerQuery = 8;

// Delta comes from the gradient as it is rounded, so that it cancels dP where one key has all the weight.
template <class Stored>
__global__ void find_terms(const __grid_constant__ Attention job, const __grid_constant__ Walk queries,
                           const float* grad, const float* output, int64_t width) {
  const int64_t query = thread_number() / kLanesPerQuery;
  const bool present = query < queries.count;
  const Offsets at = queries[present ? query : 0];
  const Row<float> dy(const_cast<float*>(grad) + at[1], width);
  const Row<float> y(const_cast<float*>(output) + at[2], width);
  float delta = 0;
  for (int64_t first = thread_number() % kLanesPerQuery * dy.kChunk; present && first < job.grad.width;
       first += int64_t{kLanesPerQuery} * dy.kChunk) {
    auto rounded = converted_items<Stored>(dy.values_at(first));
    const auto values = y.values_at(first);
    for (int i = 0; i < dy.kChunk; ++i) delta += converted<float>(rounded.at[i]) * values.at[i];
    *reinterpret_cast<decltype(rounded)*>(Row<Stored>(job.grad, query).data + first) = rounded;
  }
  delta = sum_of_lanes<kLanesPerQuery>(delta);
  if (!present || thread_number() % kLanesPerQuery != 0) return;
  const float total = job.statistics[2 * query + 1];
  job.terms[query] = {job.statistics[2 * query], total == 0 ? 0 : 1 / total, delta, 0};
}

}  // namespace

void launch_query_terms(const Attention& job, const Walk& queries, const float* grad, const float* output,
                        int64_t width) {
  in_stored_below_double(job.grad.array.dtype, [&]<class Stored>() {
    launch(find_terms<Stored>, grid_for(queries.count * kLanesPerQuery), job, queries, grad, output, width);
  });
}

void launch_query_gradient(const Attention& job) {
  in_instance(job, [&]<class Stored, int kWidth>() {
    launch(differentiate<Stored, kWidth, Gradients::Query>, Scores<Stored, false>::grid_of(job), job);
  });
}

}  // namespace tenon::cuda
