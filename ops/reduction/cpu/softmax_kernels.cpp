#include <cmath>

#include "core/src/cpu/simd.h"
#include "ops/reduction/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduction/cpu/softmax_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The sum of `term(at)` along a row, in blocks, so that a long row stays accurate.
template <class P, class Term>
HWY_INLINE typename P::Value row_sum(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 64 * P::kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    P sum(0);
    for_each_pack<P>(std::min(kBlock, count - first), [&](auto at) HWY_ATTR {
      at.index += first;
      sum = sum + at.within_row(term(at), P(0));
    });
    total += sum_of_lanes(sum);
  }
  return static_cast<typename P::Value>(total);
}

// Folds `term(at, row)` down each column into `totals`, a few rows at a time. That reads memory nearly in
// order, and keeps the chains of additions short.
template <class P, class Term, class Combine>
HWY_INLINE void fold_columns(typename P::Value* totals, int64_t count, int64_t width, const Term& term,
                             const Combine& combine) {
  constexpr int64_t kRowsAtOnce = 16;
  for (int64_t top = 0; top < count; top += kRowsAtOnce) {
    for_each_pack<P>(width, [&](auto at) HWY_ATTR {
      P part = term(at, top);
      for (int64_t row = top + 1; row < std::min(top + kRowsAtOnce, count); ++row)
        part = combine(part, term(at, row));
      store(totals + at.index, top == 0 ? part : combine(load(totals + at.index), part));
    });
  }
}

}  // namespace

// `weights` has room for a row.
template <class T, class P = PackFor<T>>
void softmax_rows(T* y, const T* x, int64_t rows, int64_t count, Wide<T>* weights, bool logarithm) {
  for (int64_t row = 0; row < rows; ++row, x += count, y += count) {
    if constexpr (std::is_same_v<T, Wide<T>>) weights = y;
    // A NaN may miss the maximum, but it reaches the sum.
    P largest(-INFINITY);
    for_each_pack<P>(
        count, [&](auto at) HWY_ATTR { largest = larger(at.within_row(at.load(x), largest), largest); });
    const P shift(max_of_lanes(largest));
    const Wide<T> sum = row_sum<P>(count, [&](auto at) HWY_ATTR {
      const P weight = exp(at.within_row(at.load(x) - shift, P(0)));
      if (!logarithm) at.store(weights, weight);
      return weight;
    });
    const P factor(logarithm ? std::log(sum) : 1 / sum);
    for_each_pack<P>(count, [&](auto at) HWY_ATTR {
      at.store(y, logarithm ? at.load(x) - shift - factor : at.load(weights) * factor);
    });
  }
}

template <class T, class P = PackFor<T>>
void softmax_backward_rows(T* dx, const T* dy, const T* y, int64_t rows, int64_t count, bool logarithm) {
  for (int64_t row = 0; row < rows; ++row, dx += count, dy += count, y += count) {
    const P sum(row_sum<P>(
        count, [&](auto at) HWY_ATTR { return logarithm ? at.load(dy) : at.load(dy) * at.load(y); }));
    for_each_pack<P>(count, [&](auto at) HWY_ATTR {
      at.store(dx, logarithm ? at.load(dy) - exp(at.load(y)) * sum : (at.load(dy) - sum) * at.load(y));
    });
  }
}

// Down `width` neighbouring columns of `count` values, which lie `step` apart.
template <class T, class P = PackFor<T>>
void softmax_columns(T* y, const T* x, int64_t count, int64_t step, int64_t width, bool logarithm) {
  const int64_t pitch = round_up(width, P::kLanes);
  Wide<T>* shifts = task_scratch<Wide<T>>((logarithm ? 2 : count + 2) * pitch);
  Wide<T>* factors = shifts + pitch;
  Wide<T>* weights = factors + pitch;
  fold_columns<P>(
      shifts, count, width, [=](auto at, int64_t row) HWY_ATTR { return at.load(x + row * step); },
      [](P a, P b) HWY_ATTR { return larger(a, b); });
  const auto weigh = [=](auto at, int64_t row) HWY_ATTR {
    const P weight = exp(at.load(x + row * step) - load(shifts + at.index));
    if (!logarithm) store(weights + row * pitch + at.index, weight);
    return weight;
  };
  fold_columns<P>(factors, count, width, weigh, [](P a, P b) HWY_ATTR { return a + b; });
  for (int64_t i = 0; i < width; i += P::kLanes)
    store(factors + i, logarithm ? log(load(factors + i)) : P(1) / load(factors + i));
  for (int64_t row = 0; row < count; ++row, x += step, y += step, weights += pitch) {
    for_each_pack<P>(width, [=](auto at) HWY_ATTR {
      const P factor = load(factors + at.index);
      at.store(y,
               logarithm ? at.load(x) - load(shifts + at.index) - factor : load(weights + at.index) * factor);
    });
  }
}

template <class T, class P = PackFor<T>>
void softmax_backward_columns(T* dx, const T* dy, const T* y, int64_t count, int64_t step, int64_t width,
                              bool logarithm) {
  Wide<T>* sums = task_scratch<Wide<T>>(round_up(width, P::kLanes));
  const auto term = [=](auto at, int64_t row) HWY_ATTR {
    return logarithm ? at.load(dy + row * step) : at.load(dy + row * step) * at.load(y + row * step);
  };
  fold_columns<P>(sums, count, width, term, [](P a, P b) HWY_ATTR { return a + b; });
  for (int64_t row = 0; row < count; ++row, dx += step, dy += step, y += step) {
    for_each_pack<P>(width, [=](auto at) HWY_ATTR {
      const P sum = load(sums + at.index);
      at.store(dx, logarithm ? at.load(dy) - exp(at.load(y)) * sum : (at.load(dy) - sum) * at.load(y));
    });
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// A contiguous tensor as [outer, length, step], where the softmax runs along `length`.
struct Lines {
  Lines(const Tensor& out, int64_t dim)
      : dim(detail::wrap_dim(dim, out.dim())),
        length(out.dim() == 0 ? 1 : out.size(dim)),
        step(out.dim() == 0 ? 1 : detail::checked_numel(out.sizes().slice(this->dim + 1))),
        // Columns must fill a vector, and be short enough to stay in the cache and to sum accurately.
        by_columns(step >= 8 && length <= 4096) {}

  Tensor arranged(const Tensor& tensor) const {
    return by_columns || step == 1 ? tensor : tensor.movedim(dim, -1);
  }
  Tensor dense(const Tensor& tensor) const { return contiguous(arranged(tensor), tensor.dtype()); }

  // Calls `of_rows(offset, rows)` or `of_columns(offset, width)` for each task's part of the result.
  template <class OfRows, class OfColumns>
  void for_each_part(int64_t numel, const OfRows& of_rows, const OfColumns& of_columns) const {
    if (!by_columns) {
      return parallel_for(0, numel / length, kTaskElements / 4 / length,
                          [&](int64_t begin, int64_t end) { of_rows(begin * length, end - begin); });
    }
    const int64_t width = std::min(step, length <= 256 ? int64_t{256} : 64);
    const int64_t strips = ceil_div(step, width);
    parallel_for(0, numel / (length * step) * strips, kTaskElements / 4 / (length * width),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t strip = begin; strip < end; ++strip) {
                     const int64_t column = strip % strips * width;
                     of_columns(strip / strips * length * step + column, std::min(width, step - column));
                   }
                 });
  }

  int64_t dim;
  int64_t length;
  int64_t step;
  bool by_columns;
};

template <bool kLogarithm>
void forward_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  const Lines lines(out, dim);
  write_staged(lines.arranged(out), MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& result) {
    const Tensor input = lines.dense(self);
    visit_floating(out.dtype(), [&]<class T>() {
      T* y = elements<T>(result);
      const T* x = elements<T>(input);
      lines.for_each_part(
          out.numel(),
          [&](int64_t at, int64_t rows) {
            Wide<T>* weights =
                std::is_class_v<T> && !kLogarithm ? task_scratch<Wide<T>>(lines.length) : nullptr;
            TENON_FOR_TARGET(softmax_rows<T>)(y + at, x + at, rows, lines.length, weights, kLogarithm);
          },
          [&](int64_t at, int64_t width) {
            TENON_FOR_TARGET(softmax_columns<T>)(y + at, x + at, lines.length, lines.step, width, kLogarithm);
          });
    });
  });
}

template <bool kLogarithm>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& output, int64_t dim) {
  const Lines lines(out, dim);
  write_staged(lines.arranged(out), MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& result) {
    const Tensor grads = lines.dense(grad);
    const Tensor outputs = lines.dense(output);
    visit_floating(out.dtype(), [&]<class T>() {
      T* dx = elements<T>(result);
      const T* dy = elements<T>(grads);
      const T* y = elements<T>(outputs);
      lines.for_each_part(
          out.numel(),
          [&](int64_t at, int64_t rows) {
            TENON_FOR_TARGET(softmax_backward_rows<T>)(dx + at, dy + at, y + at, rows, lines.length,
                                                       kLogarithm);
          },
          [&](int64_t at, int64_t width) {
            TENON_FOR_TARGET(softmax_backward_columns<T>)(dx + at, dy + at, y + at, lines.length, lines.step,
                                                          width, kLogarithm);
          });
    });
  });
}

}  // namespace

void add_softmax_kernels() {
  op::softmax.add_kernel(kCPU, kFloatingDtypes, forward_kernel<false>);
  op::log_softmax.add_kernel(kCPU, kFloatingDtypes, forward_kernel<true>);
  op::softmax_backward.add_kernel(kCPU, kFloatingDtypes, backward_kernel<false>);
  op::log_softmax_backward.add_kernel(kCPU, kFloatingDtypes, backward_kernel<true>);
}

}  // namespace tenon::cpu
#endif
