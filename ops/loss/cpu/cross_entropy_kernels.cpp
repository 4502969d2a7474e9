// Cross entropy over class indices. Each direction reads the logits from memory once.

#include <cmath>
#include <numeric>

#include "core/src/cpu/simd.h"
#include "ops/loss/ops.h"
#include "ops/toolkit/cpu/float_run.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/loss/cpu/cross_entropy_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/softmax_weight-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// A block stays in the first cache between its two passes, and is short enough to sum in floats.
constexpr int64_t kBlock = 128 * kLanes;

HWY_INLINE float largest_of(const float* x, int64_t count) {
  Pack even(-INFINITY);
  Pack odd(-INFINITY);
  for_each_pack(count, [&](auto at) HWY_ATTR {
    // The two take turns, so that each step waits only for the one before last.
    const Pack next = larger(at.within_row(at.load(x), even), even);
    even = odd;
    odd = next;
  });
  return max_of_lanes(larger(even, odd));
}

}  // namespace

// Writes each row's largest logit, and the logarithm of the sum of exp(logit - largest).
void row_statistics(float* statistics, const float* logits, int64_t pitch, int64_t rows, int64_t classes) {
  for (int64_t row = 0; row < rows; ++row) {
    float largest = -INFINITY;
    double total = 0;
    for (int64_t first = 0; first < classes; first += kBlock) {
      const float* x = logits + row * pitch + first;
      const int64_t count = std::min(kBlock, classes - first);
      if (const float own = largest_of(x, count); own > largest) {
        if (total != 0) total *= std::exp(static_cast<double>(largest) - own);
        largest = own;
      }
      const Pack shift = shift_for(Pack(largest));
      Pack sum(0);
      for_each_pack(count, [&](auto at) HWY_ATTR {
        __builtin_prefetch(x + at.index + kBlock);
        sum = sum + at.within_row(softmax_weight(at.within_row(at.load(x) - shift, Pack(0))), Pack(0));
      });
      total += sum_of_lanes(sum);
    }
    statistics[2 * row] = largest;
    statistics[2 * row + 1] = static_cast<float>(total);
  }
  // Apart from the loop above, so that one short row need not wait for the logarithm of the one before.
  for (int64_t row = 0; row < rows; ++row) statistics[2 * row + 1] = std::log(statistics[2 * row + 1]);
}

// The sum over the classes of weight times log-probability.
double weighted_log_probabilities(const float* x, const float* weights, int64_t classes,
                                  const float* statistics) {
  const Pack largest(statistics[0]);
  const Pack log_total(statistics[1]);
  double total = 0;
  for (int64_t first = 0; first < classes; first += kBlock) {
    Pack sum(0);
    for_each_pack(std::min(kBlock, classes - first), [&](auto at) HWY_ATTR {
      const Pack term = at.load(x + first) - largest - log_total;
      sum = sum + at.within_row(weights ? term * at.load(weights + first) : term, Pack(0));
    });
    total += sum_of_lanes(sum);
  }
  return total;
}

// dx = softmax(x) * factor - weights * spread.
void scaled_softmax(float* dx, const float* x, const float* weights, int64_t classes, const float* statistics,
                    float factor, float spread) {
  const Pack largest(statistics[0]);
  const Pack scale = softmax_weight(Pack(-statistics[1])) * Pack(factor);
  const Pack offset(-spread);
  for_each_pack(classes, [=](auto at) HWY_ATTR {
    const Pack weight = softmax_weight(at.within_row(at.load(x) - largest, Pack(0)));
    at.store(dx, fma(weight, scale, weights ? at.load(weights) * offset : offset));
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(row_statistics);
HWY_EXPORT(weighted_log_probabilities);
HWY_EXPORT(scaled_softmax);

// The operands as the kernels read them. Rows with gaps between them stay where they are.
struct Classification {
  Classification(const Tensor& input, const Tensor& target, const Tensor& weight)
      : staged{input.dtype() == kFloat32 && input.stride(1) == 1 ? input : contiguous(input, input.dtype()),
               contiguous(target, kInt64), contiguous(weight)},
        rows(input.size(0)),
        classes(input.size(1)) {}

  FloatRun logits(int64_t begin, int64_t end) const {
    return {staged[0], begin * pitch, (end - begin - 1) * pitch + classes};
  }

  // The weight of a row's target, which must be a class.
  float weight_of(int64_t row) const {
    TENON_CHECK(labels[row] >= 0 && labels[row] < classes,
                "target {} at position {} is out of range for {} classes", labels[row], row, classes);
    return weights ? weights[labels[row]] : 1;
  }

  Tensor staged[3];
  int64_t rows;
  int64_t classes;
  int64_t pitch = classes == 0 ? 0 : staged[0].stride(0);  // empty rows have a stride but no memory
  int64_t grain = std::max<int64_t>(kTaskElements / 2 / (classes + 16), 1);
  const int64_t* labels = elements<int64_t>(staged[1]);
  const float* weights = elements(staged[2]);
};

void forward_kernel(op::TensorTriple& out, const Tensor& input, const Tensor& target,
                    const OptionalTensor& weight, int64_t ignore_index, Reduction reduction,
                    double smoothing) {
  const Classification batch(input, target, weight);
  float* losses = elements(std::get<0>(out));
  float* statistics = elements(std::get<1>(out));
  struct Sums {
    double loss = 0;
    double weight = 0;
  };
  std::vector<Sums> pieces(ceil_div(batch.rows, batch.grain));
  parallel_for(0, batch.rows, batch.grain, [&](int64_t begin, int64_t end) {
    const FloatRun run = batch.logits(begin, end);
    const float* logits = run.read();
    HWY_DYNAMIC_DISPATCH(row_statistics)(statistics + 2 * begin, logits, batch.pitch, end - begin,
                                         batch.classes);
    Sums sums;
    for (int64_t row = begin; row < end; ++row, logits += batch.pitch) {
      double loss = 0;
      if (batch.labels[row] != ignore_index) {
        const float own_weight = batch.weight_of(row);
        const float* own = statistics + 2 * row;
        loss = -(logits[batch.labels[row]] - own[0] - own[1]) * own_weight;
        if (smoothing > 0) {
          const double all =
              HWY_DYNAMIC_DISPATCH(weighted_log_probabilities)(logits, batch.weights, batch.classes, own);
          loss = loss * (1 - smoothing) - all * smoothing / static_cast<double>(batch.classes);
        }
        sums = {sums.loss + loss, sums.weight + own_weight};
      }
      if (reduction == Reduction::None) losses[row] = static_cast<float>(loss);
    }
    pieces[begin / batch.grain] = sums;
  });
  Sums total;
  for (const Sums& piece : pieces) total = {total.loss + piece.loss, total.weight + piece.weight};
  *elements(std::get<2>(out)) = static_cast<float>(total.weight);
  if (reduction == Reduction::None) return;
  *losses = static_cast<float>(reduction == Reduction::Mean ? total.loss / total.weight : total.loss);
}

void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Tensor& target,
                     const OptionalTensor& weight, const Tensor& statistics, const Tensor& total_weight,
                     int64_t ignore_index, Reduction reduction, double smoothing) {
  const Classification batch(input, target, weight);
  const Tensor dy = contiguous(grad);
  const Tensor saved = contiguous(statistics);
  const float divisor = reduction == Reduction::Mean ? *elements(contiguous(total_weight)) : 1;
  const float* spread_weights = smoothing > 0 ? batch.weights : nullptr;
  const auto classes = static_cast<double>(batch.classes);
  const double all_weights =
      spread_weights ? std::accumulate(spread_weights, spread_weights + batch.classes, 0.0) : classes;
  write_staged(out, MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& gradient) {
    parallel_for(0, batch.rows, batch.grain, [&](int64_t begin, int64_t end) {
      const FloatRun run = batch.logits(begin, end);
      const FloatRun result(gradient, begin * batch.classes, (end - begin) * batch.classes);
      const float* logits = run.read();
      for (int64_t row = begin; row < end; ++row, logits += batch.pitch) {
        const bool counts = batch.labels[row] != ignore_index;
        const double factor = counts ? elements(dy)[reduction == Reduction::None ? row : 0] / divisor : 0;
        const double own = counts ? factor * (1 - smoothing) * batch.weight_of(row) : 0;
        const double spread = smoothing > 0 ? factor * smoothing / classes : 0;
        float* dx = result.data() + (row - begin) * batch.classes;
        HWY_DYNAMIC_DISPATCH(scaled_softmax)(
            dx, logits, spread_weights, batch.classes, elements(saved) + 2 * row,
            static_cast<float>(own + spread * all_weights), static_cast<float>(spread));
        if (counts) dx[batch.labels[row]] -= static_cast<float>(own);
      }
      result.write();
    });
  });
}

}  // namespace

void add_cross_entropy_kernels() {
  op::cross_entropy.add_kernel(kCPU, kComputedInFloat32, forward_kernel);
  op::cross_entropy_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel);
}

}  // namespace tenon::cpu
#endif
