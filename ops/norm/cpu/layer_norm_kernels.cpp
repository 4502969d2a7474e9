// Layer and RMS normalisation. A row comes from memory once; its later passes find it in the cache.

#include <array>
#include <cmath>

#include "core/src/cpu/simd.h"
#include "ops/norm/ops.h"
#include "ops/toolkit/cpu/float_run.h"
#include "ops/toolkit/cpu/kernel_support.h"
#include "rows_in_doubles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/cpu/layer_norm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The means along a row of what `add(at, sums)` adds to each sum. Two sets of sums hide the latency of an
// addition, and blocks keep a long row accurate.
template <size_t kCount, class Add>
HWY_INLINE std::array<double, kCount> row_means(int64_t width, const Add& add) {
  constexpr int64_t kBlock = 128 * kLanes;
  std::array<double, kCount> means = {};
  const double share = 1 / static_cast<double>(width);
  for (int64_t first = 0; first < width; first += kBlock) {
    const int64_t end = std::min(first + kBlock, width);
    Pack even[kCount];
    Pack odd[kCount];
    for (size_t k = 0; k < kCount; ++k) even[k] = odd[k] = Pack(0);
    int64_t index = first;
    for (; index + 2 * kLanes <= end; index += 2 * kLanes) {
      add(WholePack{index}, even);
      add(WholePack{index + kLanes}, odd);
    }
    for_each_pack(end - index, [&](auto at) HWY_ATTR {
      at.index += index;
      add(at, even);
    });
    for (size_t k = 0; k < kCount; ++k) means[k] += share * sum_of_lanes(even[k] + odd[k]);
  }
  return means;
}

// Normalises as `(x - centre - drift) * scale`. The drift is what rounding the mean to a float left over.
struct RowScaling {
  HWY_INLINE RowScaling(Pack centre, double drift, double mean_square, double eps)
      : centre(centre),
        drift(drift),
        inverse_deviation(1 /
                          std::sqrt(static_cast<float>(std::max(mean_square - drift * drift, 0.0) + eps))) {}

  HWY_INLINE Pack operator()(Pack x) const { return (x - centre - drift) * Pack(inverse_deviation); }

  Pack centre;
  Pack drift;
  float inverse_deviation;
};

HWY_INLINE Pack centre_of(const float* x, int64_t width, bool centred) {
  if (!centred) return Pack(0);
  return Pack(row_means<1>(width, [&](auto at, Pack* sums) HWY_ATTR { sums[0] = sums[0] + at.load(x); })[0]);
}

}  // namespace

void normalise_rows(float* y, const float* x, const float* weight, const float* bias, int64_t rows,
                    int64_t width, double eps, bool centred) {
  for (int64_t row = 0; row < rows; ++row, x += width, y += width) {
    const Pack centre = centre_of(x, width, centred);
    const auto means = row_means<2>(width, [&](auto at, Pack* sums) HWY_ATTR {
      const Pack deviation = at.within_row(at.load(x) - centre, Pack(0));
      sums[0] = sums[0] + deviation;
      sums[1] = fma(deviation, deviation, sums[1]);
    });
    if (!is_safe_in_floats(means[1], eps)) [[unlikely]] {
      RowInDoubles(x, weight, width, eps, centred).normalise(y, bias);
      continue;
    }
    const RowScaling normalised(centre, centred ? means[0] : 0, means[1], eps);
    for_each_pack(width, [=](auto at) HWY_ATTR {
      Pack value = normalised(at.load(x));
      if (weight) value = value * at.load(weight);
      at.store(y, bias ? value + at.load(bias) : value);
    });
  }
}

// Adds the weight's gradient and then the bias's to `parameter_sums` [2, width], unless that is null.
void row_gradients(float* dx, float* parameter_sums, const float* dy, const float* x, const float* weight,
                   int64_t rows, int64_t width, double eps, bool centred) {
  for (int64_t row = 0; row < rows; ++row, x += width, dy += width, dx += width) {
    const Pack centre = centre_of(x, width, centred);
    const auto means = row_means<4>(width, [&](auto at, Pack* sums) HWY_ATTR {
      const Pack deviation = at.within_row(at.load(x) - centre, Pack(0));
      const Pack weighted = weight ? at.load(dy) * at.load(weight) : at.load(dy);
      sums[0] = sums[0] + deviation;
      sums[1] = fma(deviation, deviation, sums[1]);
      sums[2] = sums[2] + weighted;
      sums[3] = fma(weighted, deviation, sums[3]);
    });
    if (!is_safe_in_floats(means[1], eps) || std::isinf(means[3])) [[unlikely]] {
      RowInDoubles(x, weight, width, eps, centred).differentiate(dx, parameter_sums, dy);
      continue;
    }
    const double drift = centred ? means[0] : 0;
    const RowScaling normalised(centre, drift, means[1], eps);
    const Pack shift(centred ? means[2] : 0);
    const Pack slope((means[3] - drift * means[2]) * normalised.inverse_deviation);
    for_each_pack(width, [=](auto at) HWY_ATTR {
      const Pack value = normalised(at.load(x));
      const Pack grad = at.load(dy);
      const Pack weighted = weight ? grad * at.load(weight) : grad;
      at.store(dx, (weighted - fma(value, slope, shift)) * Pack(normalised.inverse_deviation));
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

HWY_EXPORT(normalise_rows);
HWY_EXPORT(row_gradients);

int64_t row_width(const Tensor& input, int64_t rank) {
  return detail::checked_numel(input.sizes().slice(input.dim() - rank));
}

template <bool kCentred>
void forward_kernel(Tensor& out, const Tensor& input, int64_t rank, const OptionalTensor& weight,
                    const OptionalTensor& bias, double eps) {
  write_staged(out, MemoryFormat::Contiguous, out.dtype(), [&](const Tensor& y) {
    const Tensor x = contiguous(input, input.dtype());
    const Tensor w = contiguous(weight);
    const Tensor b = contiguous(bias);
    const int64_t width = row_width(x, rank);
    parallel_for(0, x.numel() / width, kTaskElements / 2 / width, [&](int64_t begin, int64_t end) {
      const FloatRun from(x, begin * width, (end - begin) * width);
      const FloatRun to(y, begin * width, (end - begin) * width);
      HWY_DYNAMIC_DISPATCH(normalise_rows)(to.data(), from.read(), elements(w), elements(b), end - begin,
                                           width, eps, kCentred);
      to.write();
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
  const Tensor w = contiguous(weight);
  const int64_t width = row_width(x, rank);
  const int64_t rows = x.numel() / width;
  // Each block of rows has parameter sums of its own: enough rows to repay those, and few enough to add well.
  const int64_t block = std::clamp<int64_t>(kTaskElements / 2 / width, affine ? 16 : 1, 256);
  const Tensor sums = affine ? detail::allocate({ceil_div(rows, block), 2 * width}, kFloat32) : Tensor();
  write_staged(out[0], MemoryFormat::Contiguous, out[0].dtype(), [&](const Tensor& dx) {
    parallel_for(0, rows, block, [&](int64_t begin, int64_t end) {
      float* own_sums = affine ? elements(sums) + begin / block * 2 * width : nullptr;
      if (affine) std::fill_n(own_sums, 2 * width, 0.0F);
      const auto run_of = [&](const Tensor& t) { return FloatRun(t, begin * width, (end - begin) * width); };
      const FloatRun to = run_of(dx);
      HWY_DYNAMIC_DISPATCH(row_gradients)(to.data(), own_sums, run_of(dy).read(), run_of(x).read(),
                                          elements(w), end - begin, width, eps, kCentred);
      to.write();
    });
  });
  if (!affine) return;
  const Tensor totals = sums.sum(0);
  std::copy_n(elements(totals), width, elements(out[1]));
  std::copy_n(elements(totals) + width, width, elements(out[2]));
}

}  // namespace

void add_layer_norm_kernels() {
  op::layer_norm.add_kernel(kCPU, kComputedInFloat32, forward_kernel<true>);
  op::rms_norm.add_kernel(kCPU, kComputedInFloat32, forward_kernel<false>);
  op::layer_norm_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel<true>);
  op::rms_norm_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel<false>);
}

}  // namespace tenon::cpu
#endif
