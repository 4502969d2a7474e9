// Cross entropy over class indices, with a block for each row. Each direction reads the logits from memory
// once: in the forward a thread keeps its largest logit so far, and scales its sum down whenever that rises.

#include "launchers.h"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

// The class of this block's row, or -1 if the row does not count.
__device__ int64_t label_of(const CrossEntropy& job) {
  const int64_t label = job.target[blockIdx.x];
  if (label == job.ignore_index) return -1;
  if (label >= 0 && label < job.logits.width) return label;
  report(job.fault, Fault::TargetOutOfRange, label, job.logits.width);
  return -1;
}

__device__ float weight_of(const CrossEntropy& job, int64_t label) {
  return job.class_weights ? job.class_weights[label] : 1;
}

template <class Stored>
__global__ void __launch_bounds__(kBlock)
    row_losses(const __grid_constant__ CrossEntropy job, float* losses, float* weights) {
  const Row<Stored> x(job.logits, blockIdx.x);
  float own_largest = -INFINITY;
  float total = 0;
  x.for_chunks(threadIdx.x, blockDim.x, [&](int64_t first) {
    auto values = x.values_at(first);
    if (!x.holds(first, x.kChunk)) {
      for (int i = 0; i < x.kChunk; ++i) values.at[i] = x.holds(first + i) ? values.at[i] : -INFINITY;
    }
    const float before = own_largest;
    for (const float value : values.at) own_largest = std::fmax(own_largest, value);
    const float shift = shift_for(own_largest);
    total *= fast_exp(before - shift);
    for (const float value : values.at) total += fast_exp(value - shift);
  });
  const float largest = block_reduce(own_largest, [](float a, float b) { return std::fmax(a, b); });
  const float log_total = std::log(block_sum(total * fast_exp(own_largest - shift_for(largest))));
  const auto log_probability = [&](int64_t j) { return converted<float>(x.data[j]) - largest - log_total; };

  const int64_t label = label_of(job);
  const float weight = label >= 0 ? weight_of(job, label) : 0;
  float loss = label >= 0 ? -log_probability(label) * weight : 0;
  if (label >= 0 && job.smoothing > 0) {
    float all = 0;
    for (int64_t j = threadIdx.x; j < x.width; j += blockDim.x) all += log_probability(j) * weight_of(job, j);
    loss = loss * (1 - job.smoothing) - block_sum(all) * job.smoothing / static_cast<float>(x.width);
  }
  if (threadIdx.x != 0) return;
  losses[blockIdx.x] = loss;
  weights[blockIdx.x] = weight;
  job.statistics[2 * int64_t{blockIdx.x}] = x.width > 0 ? largest : 0;
  job.statistics[2 * int64_t{blockIdx.x} + 1] = x.width > 0 ? log_total : 0;
}

__global__ void __launch_bounds__(1024) add_rows(const __grid_constant__ CrossEntropy job,
                                                 const float* losses, const float* weights, float* loss) {
  double total = 0;
  double weight = 0;
  for (int64_t row = threadIdx.x; row < job.logits.rows; row += blockDim.x) {
    total += losses[row];
    weight += weights[row];
  }
  total = block_sum(total);
  weight = block_sum(weight);
  if (threadIdx.x != 0) return;
  *job.total_weight = static_cast<float>(weight);
  if (job.reduces) *loss = static_cast<float>(job.averages ? total / weight : total);
}

// The loss is minus the sum over the classes of a share times the log-probability. Every class has a share of
// `spread` times its weight, and the target `own` more.
template <class Stored>
__global__ void __launch_bounds__(kBlock)
    row_gradients(const __grid_constant__ CrossEntropy job, const float* grad, Matrix out) {
  const Row<Stored> x(job.logits, blockIdx.x);
  const Row<Stored> dx(out, blockIdx.x);
  const int64_t label = label_of(job);
  const float factor =
      label >= 0 ? grad[job.reduces ? 0 : blockIdx.x] / (job.averages ? *job.total_weight : 1) : 0;
  const float own = label >= 0 ? factor * (1 - job.smoothing) * weight_of(job, label) : 0;
  const float spread = job.smoothing > 0 ? factor * job.smoothing / static_cast<float>(x.width) : 0;
  const bool uneven = job.smoothing > 0 && job.class_weights;
  auto all_weights = static_cast<float>(x.width);
  if (uneven) {
    all_weights = 0;
    for (int64_t j = threadIdx.x; j < x.width; j += blockDim.x) all_weights += job.class_weights[j];
    all_weights = block_sum(all_weights);
  }
  const float* statistics = job.statistics + 2 * int64_t{blockIdx.x};
  const float largest = statistics[0];
  const float scale = std::exp(-statistics[1]) * (own + spread * all_weights);
  dx.for_chunks(threadIdx.x, blockDim.x, [&](int64_t first) {
    auto values = x.values_at(first);
    for (float& value : values.at) value = fast_exp(value - largest) * scale - (uneven ? 0 : spread);
    if (uneven || (label >= first && label < first + x.kChunk)) {
      TENON_UNROLLED
      for (int i = 0; i < x.kChunk; ++i) {
        if (uneven && x.holds(first + i)) values.at[i] -= spread * job.class_weights[first + i];
        if (first + i == label) values.at[i] -= own;
      }
    }
    dx.set_values(first, values);
  });
}

template <class T>
__global__ void class_terms(const __grid_constant__ ClassTerms job) {
  const int64_t row = thread_number();
  if (row >= job.rows) return;
  const int64_t label = job.target[row];
  const bool in_range = label >= 0 && label < job.classes;
  if (!in_range && label != job.ignore_index) report(job.fault, Fault::TargetOutOfRange, label, job.classes);
  T weight = 0;
  T loss = 0;
  if (in_range && label != job.ignore_index) {
    weight = job.class_weights.data ? load<T>(job.class_weights, label) : 1;
    loss = -load<T>(job.log_probs, row * job.row_step + label * job.class_step) * weight;
  }
  store(job.losses, row, loss);
  store(job.weights, row, weight);
}

}  // namespace

void launch_cross_entropy(const CrossEntropy& job, float* losses, float* weights, float* loss) {
  if (job.logits.rows > 0) {
    in_stored_below_double(job.logits.array.dtype, [&]<class Stored>() {
      launch(row_losses<Stored>, {job.logits.rows, threads_for(job.logits)}, job, losses, weights);
    });
  }
  launch(add_rows, {1, power_of_two(job.logits.rows / 4, kWarp, 1024)}, job, losses, weights, loss);
}

void launch_cross_entropy_backward(const CrossEntropy& job, const float* grad, const Matrix& out) {
  in_stored_below_double(out.array.dtype, [&]<class Stored>() {
    launch(row_gradients<Stored>, {out.rows, threads_for(out)}, job, grad, out);
  });
}

void launch_class_terms(const ClassTerms& job) {
  launch(job.losses.dtype == kFloat64 ? class_terms<double> : class_terms<float>, grid_for(job.rows), job);
}

}  // namespace tenon::cuda
