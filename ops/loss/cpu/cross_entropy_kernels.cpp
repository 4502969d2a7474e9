// Cross entropy over class indices. Each direction reads the logits from memory once.

#include <cmath>
#include <numeric>

#include "core/src/cpu/simd.h"
#include "ops/loss/ops.h"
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

template <class T, class P = PackFor<T>>
HWY_INLINE Wide<T> largest_of(const T* x, int64_t count) {
  P even(-INFINITY);
  P odd(-INFINITY);
  for_each_pack<P>(count, [&](auto at) HWY_ATTR {
    // The two take turns, so that each step waits only for the one before last.
    const P next = larger(at.within_row(at.load(x), even), even);
    even = odd;
    odd = next;
  });
  return max_of_lanes(larger(even, odd));
}

}  // namespace

// Writes each row's largest logit, and the logarithm of the sum of exp(logit - largest).
template <class T, class P = PackFor<T>>
void row_statistics(Wide<T>* statistics, const T* logits, int64_t pitch, int64_t rows, int64_t classes) {
  for (int64_t row = 0; row < rows; ++row) {
    Wide<T> largest = -INFINITY;
    double total = 0;
    for (int64_t first = 0; first < classes; first += kBlock) {
      const T* x = logits + row * pitch + first;
      const int64_t count = std::min(kBlock, classes - first);
      if (const Wide<T> own = largest_of(x, count); own > largest) {
        if (total != 0) total *= std::exp(static_cast<double>(largest) - own);
        largest = own;
      }
      const P shift = shift_for(P(largest));
      P sum(0);
      for_each_pack<P>(count, [&](auto at) HWY_ATTR {
        __builtin_prefetch(x + at.index + kBlock);
        sum = sum + at.within_row(softmax_weight(at.within_row(at.load(x) - shift, P(0))), P(0));
      });
      total += sum_of_lanes(sum);
    }
    statistics[2 * row] = largest;
    statistics[2 * row + 1] = static_cast<Wide<T>>(total);
  }
  // Apart from the loop above, so that one short row need not wait for the logarithm of the one before.
  for (int64_t row = 0; row < rows; ++row) statistics[2 * row + 1] = std::log(statistics[2 * row + 1]);
}

// The sum over the classes of weight times log-probability.
template <class T, class P = PackFor<T>>
double weighted_log_probabilities(const T* x, const Wide<T>* weights, int64_t classes,
                                  const Wide<T>* statistics) {
  const P largest(statistics[0]);
  const P log_total(statistics[1]);
  double total = 0;
  for (int64_t first = 0; first < classes; first += kBlock) {
    P sum(0);
    for_each_pack<P>(std::min(kBlock, classes - first), [&](auto at) HWY_ATTR {
      const P term = at.load(x + first) - largest - log_total;
      sum = sum + at.within_row(weights ? term * at.load(weights + first) : term, P(0));
    });
    total += sum_of_lanes(sum);
  }
  return total;
}

// dx = softmax(x) * factor - weights * spread, less `own` at the label.
template <class T, class P = PackFor<T>>
void scaled_softmax(T* dx, const T* x, const Wide<T>* weights, int64_t classes, const Wide<T>* statistics,
                    Wide<T> factor, Wide<T> spread, int64_t label, Wide<T> own) {
  const P largest(statistics[0]);
  const P scale = softmax_weight(P(-statistics[1])) * P(factor);
  const P offset(-spread);
  const auto gradient = [=](auto at) HWY_ATTR {
    const P weight = softmax_weight(at.within_row(at.load(x) - largest, P(0)));
    return fma(weight, scale, weights ? at.load(weights) * offset : offset);
  };
  for_each_pack<P>(classes, [=](auto at) HWY_ATTR { at.store(dx, gradient(at)); });
  // Found again, so that a 16-bit result is rounded only once.
  if (label >= 0) dx[label] = hn::GetLane(gradient(PartialPack<P>{label, 1}).raw) - own;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// The operands as the kernels read them. Rows with gaps between them stay where they are.
template <class T>
struct Classification {
  using Sum = Wide<T>;

  Classification(const Tensor& input, const Tensor& target, const Tensor& weight)
      : staged{input.stride(1) == 1 ? input : contiguous(input, input.dtype()), contiguous(target, kInt64),
               contiguous(weight, dtype_of<Sum>)},
        rows(input.size(0)),
        classes(input.size(1)) {}

  const T* logits(int64_t row) const { return elements<T>(staged[0]) + row * pitch; }

  // The weight of a row's target, which must be a class.
  Sum weight_of(int64_t row) const {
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
  const Sum* weights = elements<Sum>(staged[2]);
};

template <class T, class Sum = Wide<T>>
void forward_kernel(op::TensorTriple& out, const Tensor& input, const Tensor& target,
                    const OptionalTensor& weight, int64_t ignore_index, Reduction reduction,
                    double smoothing) {
  const Classification<T> batch(input, target, weight);
  Sum* losses = elements<Sum>(std::get<0>(out));
  Sum* statistics = elements<Sum>(std::get<1>(out));
  struct Sums {
    double loss = 0;
    double weight = 0;
  };
  std::vector<Sums> pieces(ceil_div(batch.rows, batch.grain));
  parallel_for(0, batch.rows, batch.grain, [&](int64_t begin, int64_t end) {
    const T* logits = batch.logits(begin);
    TENON_FOR_TARGET(row_statistics<T>)(statistics + 2 * begin, logits, batch.pitch, end - begin,
                                        batch.classes);
    Sums sums;
    for (int64_t row = begin; row < end; ++row, logits += batch.pitch) {
      double loss = 0;
      if (batch.labels[row] != ignore_index) {
        const Sum own_weight = batch.weight_of(row);
        const Sum* own = statistics + 2 * row;
        loss = -(logits[batch.labels[row]] - own[0] - own[1]) * own_weight;
        if (smoothing > 0) {
          const double all =
              TENON_FOR_TARGET(weighted_log_probabilities<T>)(logits, batch.weights, batch.classes, own);
          loss = loss * (1 - smoothing) - all * smoothing / static_cast<double>(batch.classes);
        }
        sums = {sums.loss + loss, sums.weight + own_weight};
      }
      if (reduction == Reduction::None) losses[row] = static_cast<Sum>(loss);
    }
    pieces[begin / batch.grain] = sums;
  });
  Sums total;
  for (const Sums& piece : pieces) total = {total.loss + piece.loss, total.weight + piece.weight};
  *elements<Sum>(std::get<2>(out)) = static_cast<Sum>(total.weight);
  if (reduction == Reduction::None) return;
  *losses = static_cast<Sum>(reduction == Reduction::Mean ? total.loss / total.weight : total.loss);
}

template <class T, class Sum = Wide<T>>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Tensor& target,
                     const OptionalTensor& weight, const Tensor& statistics, const Tensor& total_weight,
                     int64_t ignore_index, Reduction reduction, double smoothing) {
  const Classification<T> batch(input, target, weight);
  const Tensor dy = contiguous(grad, dtype_of<Sum>);
  const Tensor saved = contiguous(statistics, dtype_of<Sum>);
  const Sum divisor =
      reduction == Reduction::Mean ? *elements<Sum>(contiguous(total_weight, dtype_of<Sum>)) : 1;
  const Sum* spread_weights = smoothing > 0 ? batch.weights : nullptr;
  const auto classes = static_cast<double>(batch.classes);
  const double all_weights =
      spread_weights ? std::accumulate(spread_weights, spread_weights + batch.classes, 0.0) : classes;
  write_staged(out, MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& gradient) {
    parallel_for(0, batch.rows, batch.grain, [&](int64_t begin, int64_t end) {
      const T* logits = batch.logits(begin);
      for (int64_t row = begin; row < end; ++row, logits += batch.pitch) {
        const bool counts = batch.labels[row] != ignore_index;
        const double factor =
            counts ? elements<Sum>(dy)[reduction == Reduction::None ? row : 0] / divisor : 0;
        const double own = counts ? factor * (1 - smoothing) * batch.weight_of(row) : 0;
        const double spread = smoothing > 0 ? factor * smoothing / classes : 0;
        T* dx = elements<T>(gradient) + row * batch.classes;
        TENON_FOR_TARGET(scaled_softmax<T>)(
            dx, logits, spread_weights, batch.classes, elements<Sum>(saved) + 2 * row,
            static_cast<Sum>(own + spread * all_weights), static_cast<Sum>(spread),
            counts ? batch.labels[row] : -1, static_cast<Sum>(own));
      }
    });
  });
}

}  // namespace

void add_cross_entropy_kernels() {
  for_each_floating([]<class T>() { op::cross_entropy.add_kernel(kCPU, dtype_of<T>, forward_kernel<T>); });
  // The call has the dtype of `grad`, which is wider than that of 16-bit logits.
  op::cross_entropy_backward.add_kernel(
      kCPU, kFloatingDtypes,
      [](Tensor& out, const Tensor& grad, const Tensor& input, const Tensor& target,
         const OptionalTensor& weight, const Tensor& statistics, const Tensor& total_weight,
         auto... options) {
        visit_floating(out.dtype(), [&]<class T>() {
          backward_kernel<T>(out, grad, input, target, weight, statistics, total_weight, options...);
        });
      });
}

}  // namespace tenon::cpu
#endif
