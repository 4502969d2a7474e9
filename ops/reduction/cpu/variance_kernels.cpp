// Variance and standard deviation, in doubles: the squares of float32 may overflow though their mean does
// not.

#include <cmath>

#include "ops/reduction/ops.h"
#include "reduction_slabs.h"

namespace tenon::cpu {
namespace {

struct Moments {
  double count = 0;
  double mean = 0;
  double squared_deviations = 0;

  // The pairwise update of Chan, Golub and LeVeque.
  void merge(const Moments& other) {
    const double gap = other.mean - mean;
    const double share = other.count / (count + other.count);
    squared_deviations += other.squared_deviations + gap * gap * count * share;
    mean += gap * share;
    count += other.count;
  }
};

template <class Term>
double sum_of(int64_t count, const Term& term) {
  constexpr int64_t kWays = 8;
  double ways[kWays] = {};
  int64_t done = 0;
  for (; done + kWays <= count; done += kWays) {
    for (int64_t i = 0; i < kWays; ++i) ways[i] += term(done + i);
  }
  double total = 0;
  for (; done < count; ++done) total += term(done);
  for (const double way : ways) total += way;
  return total;
}

template <class T>
Moments moments_of(const T* values, int64_t count) {
  // Measured from the first value, equal values have no spread at all.
  const double first = values[0];
  const double offset = sum_of(count, [=](int64_t i) { return values[i] - first; }) / count;
  const double squares = sum_of(count, [=](int64_t i) {
    const double deviation = values[i] - first - offset;
    return deviation * deviation;
  });
  return {static_cast<double>(count), first + offset, squares};
}

// Where the squares of float64 may have left its range, the power of two in which to measure them again;
// else 1.
double rescaling(const Moments& moments) {
  if (!std::isfinite(moments.squared_deviations)) return 0x1p-600;
  return moments.squared_deviations < 0x1p-900 && std::abs(moments.mean) < 0x1p-300 ? 0x1p600 : 1;
}

template <bool kRoot>
void find_spread(const Tensor& out, const Tensor& self, IntArrayRef dims, double correction) {
  const auto reduced = dim_mask(dims, self.dim());
  DimVector order;
  for (const bool last : {false, true}) {
    for (int64_t d = 0; d < self.dim(); ++d) {
      if (reduced[d] == last) order.push_back(d);
    }
  }
  const Tensor rows = contiguous(self.permute(order), detail::widened(self.dtype()));
  const int64_t length = self.numel() / out.numel();
  const int64_t blocks = ceil_div(length, kTaskElements);
  std::vector<Moments> parts(out.numel() * blocks);
  parallel_for(0, std::ssize(parts), kTaskElements / length, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t column = part % blocks * kTaskElements;
      const int64_t at = part / blocks * length + column;
      const int64_t count = std::min(kTaskElements, length - column);
      parts[part] = rows.dtype() == kFloat64 ? moments_of(elements<double>(rows) + at, count)
                                             : moments_of(elements(rows) + at, count);
    }
  });
  write_staged(out, MemoryFormat::Contiguous, kFloat64, [&](const Tensor& result) {
    for (int64_t row = 0; row < out.numel(); ++row) {
      Moments whole = parts[row * blocks];
      for (int64_t block = 1; block < blocks; ++block) whole.merge(parts[row * blocks + block]);
      const double scale = rows.dtype() == kFloat64 ? rescaling(whole) : 1;
      if (scale != 1) {
        std::vector<double> scaled(elements<double>(rows) + row * length,
                                   elements<double>(rows) + (row + 1) * length);
        for (double& value : scaled) value *= scale;
        whole = moments_of(scaled.data(), length);
      }
      const double variance = whole.squared_deviations / std::max(whole.count - correction, 0.0);
      elements<double>(result)[row] = (kRoot ? std::sqrt(variance) : variance / scale) / scale;
    }
  });
}

template <bool kRoot>
void spread_kernel(Tensor& out, const Tensor& self, IntArrayRef dims, double correction, bool /*keepdim*/) {
  if (self.numel() == 0) return detail::fill_elements(out, NAN);
  for_each_slab(out, self, dims, [&](const Tensor& results, const Tensor& input) {
    find_spread<kRoot>(results, input, dims, correction);
  });
}

}  // namespace

void add_variance_kernels() {
  op::variance.add_kernel(kCPU, kFloatingDtypes, spread_kernel<false>);
  op::deviation.add_kernel(kCPU, kFloatingDtypes, spread_kernel<true>);
}

}  // namespace tenon::cpu
