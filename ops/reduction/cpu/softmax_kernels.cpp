#include <cmath>

#include "core/src/cpu/simd.h"
#include "ops/reduction/ops.h"
#include "ops/toolkit/cpu/float_run.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduction/cpu/softmax_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The sum of `term(at)` along a row, in blocks, so that a long row stays accurate.
template <class Term>
HWY_INLINE float row_sum(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 64 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    Pack sum(0);
    for_each_pack(std::min(kBlock, count - first), [&](auto at) HWY_ATTR {
      at.index += first;
      sum = sum + at.within_row(term(at), Pack(0));
    });
    total += sum_of_lanes(sum);
  }
  return static_cast<float>(total);
}

}  // namespace

void softmax_row(float* y, const float* x, int64_t count, bool logarithm) {
  // A NaN may miss the maximum, but it reaches the sum.
  Pack largest(-INFINITY);
  for_each_pack(count, [&](auto at) HWY_ATTR {
    const Pack value = at.within_row(at.load(x), largest);
    largest = select(value > largest, value, largest);
  });
  const Pack shift(max_of_lanes(largest));
  const float sum = row_sum(count, [&](auto at) HWY_ATTR {
    const Pack weight = exp(at.within_row(at.load(x) - shift, Pack(0)));
    if (!logarithm) at.store(y, weight);
    return weight;
  });
  const Pack factor(logarithm ? std::log(sum) : 1 / sum);
  for_each_pack(count, [&](auto at) HWY_ATTR {
    at.store(y, logarithm ? at.load(x) - shift - factor : at.load(y) * factor);
  });
}

void softmax_backward_row(float* dx, const float* dy, const float* y, int64_t count, bool logarithm) {
  const Pack sum(
      row_sum(count, [&](auto at) HWY_ATTR { return logarithm ? at.load(dy) : at.load(dy) * at.load(y); }));
  for_each_pack(count, [&](auto at) HWY_ATTR {
    at.store(dx, logarithm ? at.load(dy) - exp(at.load(y)) * sum : (at.load(dy) - sum) * at.load(y));
  });
}

// Down `width` neighbouring columns of `count` values, which lie `step` apart.
void softmax_columns(float* y, const float* x, int64_t count, int64_t step, int64_t width, bool logarithm) {
  const int64_t end = count * step;
  for_each_pack(width, [=](auto at) HWY_ATTR {
    Pack shift(-INFINITY);
    for (int64_t i = 0; i < end; i += step) shift = select(at.load(x + i) > shift, at.load(x + i), shift);
    Pack sum(0);
    for (int64_t i = 0; i < end; i += step) {
      const Pack weight = exp(at.load(x + i) - shift);
      if (!logarithm) at.store(y + i, weight);
      sum = sum + weight;
    }
    const Pack factor = logarithm ? log(sum) : Pack(1) / sum;
    for (int64_t i = 0; i < end; i += step) {
      at.store(y + i, logarithm ? at.load(x + i) - shift - factor : at.load(y + i) * factor);
    }
  });
}

void softmax_backward_columns(float* dx, const float* dy, const float* y, int64_t count, int64_t step,
                              int64_t width, bool logarithm) {
  const int64_t end = count * step;
  for_each_pack(width, [=](auto at) HWY_ATTR {
    Pack sum(0);
    for (int64_t i = 0; i < end; i += step) {
      sum = sum + (logarithm ? at.load(dy + i) : at.load(dy + i) * at.load(y + i));
    }
    for (int64_t i = 0; i < end; i += step) {
      const Pack grad = at.load(dy + i);
      at.store(dx + i, logarithm ? grad - exp(at.load(y + i)) * sum : (grad - sum) * at.load(y + i));
    }
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(softmax_row);
HWY_EXPORT(softmax_backward_row);
HWY_EXPORT(softmax_columns);
HWY_EXPORT(softmax_backward_columns);

Tensor with_dim_last(const Tensor& tensor, int64_t dim) {
  return detail::wrap_dim(dim, tensor.dim()) >= tensor.dim() - 1 ? tensor : tensor.movedim(dim, -1);
}

// Calls `body(floats of out, offset, count, length)` for each task's run of whole rows along `dim`.
template <class Body>
void for_each_run(const Tensor& out, int64_t dim, const Body& body) {
  write_staged(with_dim_last(out, dim), MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& rows) {
    const int64_t length = rows.dim() == 0 ? 1 : rows.size(-1);
    parallel_for(0, rows.numel() / length, kTaskElements / 4 / length, [&](int64_t begin, int64_t end) {
      const FloatRun result(rows, begin * length, (end - begin) * length);
      body(result.data(), begin * length, (end - begin) * length, length);
      result.write();
    });
  });
}

int64_t elements_after(const Tensor& tensor, int64_t dim) {
  return detail::checked_numel(tensor.sizes().slice(detail::wrap_dim(dim, tensor.dim()) + 1));
}

// As rows, a few classes at each of many pixels would leave most lanes idle, and be transposed twice.
bool suits_columns(const Tensor& out, int64_t dim) {
  return out.dim() > 1 && out.size(dim) <= 32 && elements_after(out, dim) >= 16;
}

// Calls `body(column of out, its offset, length, step, width)` for each strip of columns along `dim`.
template <class Body>
void for_each_strip(const Tensor& out, int64_t dim, const Body& body) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& result) {
    constexpr int64_t kWidth = 256;
    const int64_t length = out.size(dim);
    const int64_t step = elements_after(out, dim);
    const int64_t strips = ceil_div(step, kWidth);
    const int64_t grain = kTaskElements / 4 / (length * std::min(step, kWidth));
    parallel_for(0, out.numel() / (length * step) * strips, grain, [&](int64_t begin, int64_t end) {
      for (int64_t strip = begin; strip < end; ++strip) {
        const int64_t column = strip % strips * kWidth;
        const int64_t offset = strip / strips * length * step + column;
        body(elements(result) + offset, offset, length, step, std::min(kWidth, step - column));
      }
    });
  });
}

template <bool kLogarithm>
void forward_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  if (suits_columns(out, dim)) {
    return for_each_strip(out, dim, [x = contiguous(self)](float* y, int64_t offset, auto... sizes) {
      HWY_DYNAMIC_DISPATCH(softmax_columns)(y, elements(x) + offset, sizes..., kLogarithm);
    });
  }
  const Tensor rows = contiguous(with_dim_last(self, dim), self.dtype());
  for_each_run(out, dim, [&](float* y, int64_t offset, int64_t count, int64_t length) {
    const FloatRun input(rows, offset, count);
    const float* x = input.read();
    for (int64_t i = 0; i < count; i += length) {
      HWY_DYNAMIC_DISPATCH(softmax_row)(y + i, x + i, length, kLogarithm);
    }
  });
}

template <bool kLogarithm>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& output, int64_t dim) {
  if (suits_columns(out, dim)) {
    const Tensor dy = contiguous(grad);
    const Tensor y = contiguous(output);
    return for_each_strip(out, dim, [&](float* dx, int64_t offset, auto... sizes) {
      HWY_DYNAMIC_DISPATCH(softmax_backward_columns)(dx, elements(dy) + offset, elements(y) + offset,
                                                     sizes..., kLogarithm);
    });
  }
  const Tensor grad_rows = contiguous(with_dim_last(grad, dim), grad.dtype());
  const Tensor output_rows = contiguous(with_dim_last(output, dim), output.dtype());
  for_each_run(out, dim, [&](float* dx, int64_t offset, int64_t count, int64_t length) {
    const FloatRun grads(grad_rows, offset, count);
    const FloatRun outputs(output_rows, offset, count);
    const float* dy = grads.read();
    const float* y = outputs.read();
    for (int64_t i = 0; i < count; i += length) {
      HWY_DYNAMIC_DISPATCH(softmax_backward_row)(dx + i, dy + i, y + i, length, kLogarithm);
    }
  });
}

}  // namespace

void add_softmax_kernels() {
  op::softmax.add_kernel(kCPU, kComputedInFloat32, forward_kernel<false>);
  op::log_softmax.add_kernel(kCPU, kComputedInFloat32, forward_kernel<true>);
  op::softmax_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel<false>);
  op::log_softmax_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel<true>);
}

}  // namespace tenon::cpu
#endif
