// Layer and RMS normalisation. A row comes from memory once; its later passes find it in the cache.

#include <array>
#include <cmath>

#include "core/src/cpu/simd.h"
#include "ops/norm/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"
#include "rows_in_long_doubles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/cpu/layer_norm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The means along a row of what `add(at, sums)` adds to each sum. Two sets of sums hide the latency of an
// addition, and blocks keep a long row accurate.
template <class P, size_t kCount, class Add>
HWY_INLINE std::array<double, kCount> row_means(int64_t width, const Add& add) {
  constexpr int64_t kBlock = 128 * P::kLanes;
  std::array<double, kCount> means = {};
  const double share = 1 / static_cast<double>(width);
  for (int64_t first = 0; first < width; first += kBlock) {
    const int64_t end = std::min(first + kBlock, width);
    P even[kCount];
    P odd[kCount];
    for (size_t k = 0; k < kCount; ++k) even[k] = odd[k] = P(0);
    int64_t index = first;
    for (; index + 2 * P::kLanes <= end; index += 2 * P::kLanes) {
      add(WholePack<P>{index}, even);
      add(WholePack<P>{index + P::kLanes}, odd);
    }
    for_each_pack<P>(end - index, [&](auto at) HWY_ATTR {
      at.index += index;
      add(at, even);
    });
    for (size_t k = 0; k < kCount; ++k) means[k] += share * sum_of_lanes(even[k] + odd[k]);
  }
  return means;
}

// Normalises as `(x - centre - drift) * scale`. The drift is what rounding the mean left over.
template <class P>
struct RowScaling {
  HWY_INLINE RowScaling(P centre, double drift, double mean_square, double eps)
      : centre(centre),
        drift(drift),
        inverse_deviation(
            1 / std::sqrt(static_cast<typename P::Value>(std::max(mean_square - drift * drift, 0.0) + eps))) {
  }

  HWY_INLINE P operator()(P x) const { return (x - centre - drift) * P(inverse_deviation); }

  P centre;
  P drift;
  typename P::Value inverse_deviation;
};

template <class T, class P = PackFor<T>>
HWY_INLINE P centre_of(const T* x, int64_t width, bool centred) {
  if (!centred) return P(0);
  return P(row_means<P, 1>(width, [&](auto at, P* sums) HWY_ATTR { sums[0] = sums[0] + at.load(x); })[0]);
}

}  // namespace

template <class T, class P = PackFor<T>>
void normalise_rows(T* y, const T* x, const Wide<T>* weight, const Wide<T>* bias, int64_t rows, int64_t width,
                    double eps, bool centred) {
  for (int64_t row = 0; row < rows; ++row, x += width, y += width) {
    const P centre = centre_of(x, width, centred);
    const auto means = row_means<P, 2>(width, [&](auto at, P* sums) HWY_ATTR {
      const P deviation = at.within_row(at.load(x) - centre, P(0));
      sums[0] = sums[0] + deviation;
      sums[1] = fma(deviation, deviation, sums[1]);
    });
    if (!is_in_safe_range<Wide<T>>(means[1], eps)) [[unlikely]] {
      RowInLongDoubles<T>(x, weight, width, eps, centred).normalise(y, bias);
      continue;
    }
    const RowScaling<P> normalised(centre, centred ? means[0] : 0, means[1], eps);
    for_each_pack<P>(width, [=](auto at) HWY_ATTR {
      P value = normalised(at.load(x));
      if (weight) value = value * at.load(weight);
      at.store(y, bias ? value + at.load(bias) : value);
    });
  }
}

// Adds the weight's gradient and then the bias's to `parameter_sums` [2, width], unless that is null.
template <class T, class P = PackFor<T>>
void row_gradients(T* dx, Wide<T>* parameter_sums, const T* dy, const T* x, const Wide<T>* weight,
                   int64_t rows, int64_t width, double eps, bool centred) {
  for (int64_t row = 0; row < rows; ++row, x += width, dy += width, dx += width) {
    const P centre = centre_of(x, width, centred);
    const auto means = row_means<P, 4>(width, [&](auto at, P* sums) HWY_ATTR {
      const P deviation = at.within_row(at.load(x) - centre, P(0));
      const P weighted = weight ? at.load(dy) * at.load(weight) : at.load(dy);
      sums[0] = sums[0] + deviation;
      sums[1] = fma(deviation, deviation, sums[1]);
      sums[2] = sums[2] + weighted;
      sums[3] = fma(weighted, deviation, sums[3]);
    });
    if (!is_in_safe_range<Wide<T>>(means[1], eps) || std::isinf(means[3])) [[unlikely]] {
      RowInLongDoubles<T>(x, weight, width, eps, centred).differentiate(dx, parameter_sums, dy);
      continue;
    }
    const double drift = centred ? means[0] : 0;
    const RowScaling<P> normalised(centre, drift, means[1], eps);
    const P shift(centred ? means[2] : 0);
    const P slope((means[3] - drift * means[2]) * normalised.inverse_deviation);
    for_each_pack<P>(width, [=](auto at) HWY_ATTR {
      const P value = normalised(at.load(x));
      const P grad = at.load(dy);
      const P weighted = weight ? grad * at.load(weight) : grad;
      at.store(dx, (weighted - fma(value, slope, shift)) * P(normalised.inverse_deviation));
      if (!parameter_sums) return;
      at.store(parameter_sums, fma(grad, value, at.load(parameter_sums)));
      at.store(parameter_sums + width, grad + at.load(parameter_sums + width));
    });
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

int64_t row_width(const Tensor& input, int64_t rank) {
  return detail::checked_numel(input.sizes().slice(input.dim() - rank));
}

template <bool kCentred>
void forward_kernel(Tensor& out, const Tensor& input, int64_t rank, const OptionalTensor& weight,
                    const OptionalTensor& bias, double eps) {
  write_staged(out, MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& y) {
    const Tensor x = contiguous(input, input.dtype());
    const Tensor w = contiguous(weight, widened(x.dtype()));
    const Tensor b = contiguous(bias, widened(x.dtype()));
    const int64_t width = row_width(x, rank);
    parallel_for(0, x.numel() / width, kTaskElements / 2 / width, [&](int64_t begin, int64_t end) {
      visit_floating(x.dtype(), [&]<class T>() {
        TENON_FOR_TARGET(normalise_rows<T>)(elements<T>(y) + begin * width, elements<T>(x) + begin * width,
                                            elements<Wide<T>>(w), elements<Wide<T>>(b), end - begin, width,
                                            eps, kCentred);
      });
    });
  });
}

template <bool kCentred>
void backward_kernel(std::vector<Tensor>& out, const Tensor& grad, const Tensor& input, int64_t rank,
                     const OptionalTensor& weight, double eps, bool affine) {
  if (input.numel() == 0) {
    for (const Tensor& gradient : out) detail::fill_elements(gradient, 0);
    return;
  }
  const Tensor x = contiguous(input, input.dtype());
  const Tensor dy = contiguous(grad, grad.dtype());
  const Tensor w = contiguous(weight, widened(x.dtype()));
  const int64_t width = row_width(x, rank);
  const int64_t rows = x.numel() / width;
  // Each block of rows has parameter sums of its own: enough rows to repay those, and few enough to add well.
  const int64_t block = std::clamp<int64_t>(kTaskElements / 2 / width, affine ? 16 : 1, 256);
  const Tensor sums =
      affine ? detail::allocate({ceil_div(rows, block), 2 * width}, widened(x.dtype())) : Tensor();
  write_staged(out[0], MemoryFormat::Contiguous, out[0].dtype(), [&](const Tensor& dx) {
    parallel_for(0, rows, block, [&](int64_t begin, int64_t end) {
      visit_floating(x.dtype(), [&]<class T>() {
        Wide<T>* own_sums = affine ? elements<Wide<T>>(sums) + begin / block * 2 * width : nullptr;
        if (affine) std::fill_n(own_sums, 2 * width, 0);
        const auto rows_of = [&](const Tensor& t) { return elements<T>(t) + begin * width; };
        TENON_FOR_TARGET(row_gradients<T>)(rows_of(dx), own_sums, rows_of(dy), rows_of(x),
                                           elements<Wide<T>>(w), end - begin, width, eps, kCentred);
      });
    });
  });
  if (!affine) return;
  const Tensor totals = sums.sum(0);
  std::memcpy(elements<char>(out[1]), elements<char>(totals), out[1].nbytes());
  std::memcpy(elements<char>(out[2]), elements<char>(totals) + out[1].nbytes(), out[2].nbytes());
}

}  // namespace

void add_layer_norm_kernels() {
  op::layer_norm.add_kernel(kCPU, kFloatingDtypes, forward_kernel<true>);
  op::rms_norm.add_kernel(kCPU, kFloatingDtypes, forward_kernel<false>);
  op::layer_norm_backward.add_kernel(kCPU, kFloatingDtypes, backward_kernel<true>);
  op::rms_norm_backward.add_kernel(kCPU, kFloatingDtypes, backward_kernel<false>);
}

}  // namespace tenon::cpu
#endif
