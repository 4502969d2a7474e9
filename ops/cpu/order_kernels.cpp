#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernel_support.h"

namespace tenon::cpu {
namespace {

// An integer that orders as the value does, so that one sort serves every dtype.
int64_t key_of(int64_t value) { return value; }

template <std::floating_point T>
int64_t key_of(T value) {
  if (std::isnan(value)) return INT64_MAX;
  const auto magnitude = std::bit_cast<int64_t>(std::abs(double{value}));
  return value < 0 ? -magnitude : magnitude;
}

void sorted_indices_kernel(Tensor& out, const Tensor& self, int64_t /*k*/, int64_t dim, bool descending) {
  write_staged(out.movedim(dim, -1), MemoryFormat::Contiguous, kInt64, [&](const Tensor& result) {
    const Tensor rows = contiguous(self.movedim(dim, -1), detail::widened(self.dtype()));
    const int64_t length = rows.dim() == 0 ? 1 : rows.size(-1);
    const int64_t kept = result.dim() == 0 ? 1 : result.size(-1);
    parallel_for(0, rows.numel() / length, kTaskElements / 8 / length, [&](int64_t begin, int64_t end) {
      // The index breaks ties, which makes any sort stable.
      std::vector<std::pair<int64_t, int64_t>> entries(length);
      for (int64_t r = begin; r < end; ++r) {
        detail::visit_widened(rows.dtype(), [&]<class T>() {
          const T* row = elements<T>(rows) + r * length;
          for (int64_t i = 0; i < length; ++i) {
            entries[i] = {descending ? ~key_of(row[i]) : key_of(row[i]), i};
          }
        });
        if (kept < length / 4) {
          std::partial_sort(entries.begin(), entries.begin() + kept, entries.end());
        } else {
          std::sort(entries.begin(), entries.end());
        }
        for (int64_t i = 0; i < kept; ++i) elements<int64_t>(result)[r * kept + i] = entries[i].second;
      }
    });
  });
}

// Two passes over fixed pieces: one counts, and one writes from where the counts say.
void nonzero_kernel(Tensor& out, const Tensor& self) {
  const Tensor flags = contiguous(self, kBool);
  const bool* set = elements<bool>(flags);
  std::vector<int64_t> starts(ceil_div(flags.numel(), kTaskElements) + 1);
  parallel_for(0, flags.numel(), kTaskElements, [&](int64_t begin, int64_t end) {
    starts[begin / kTaskElements + 1] = std::count(set + begin, set + end, true);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const IntArrayRef sizes = self.sizes();
  out = detail::allocate({starts.back(), self.dim()}, kInt64);
  parallel_for(0, flags.numel(), kTaskElements, [&](int64_t begin, int64_t end) {
    int64_t* next = elements<int64_t>(out) + starts[begin / kTaskElements] * std::ssize(sizes);
    for (int64_t i = begin; i < end; ++i) {
      if (!set[i]) continue;
      for (int64_t d = std::ssize(sizes), rest = i; d-- > 0; rest /= sizes[d]) next[d] = rest % sizes[d];
      next += sizes.size();
    }
  });
}

void searchsorted_kernel(Tensor& out, const Tensor& sequence, const Tensor& self, bool right) {
  if (out.numel() == 0) return;
  const int64_t length = sequence.size(-1);
  const int64_t values_per_sequence = sequence.dim() == 1 ? self.numel() : self.size(-1);
  detail::visit_widened(self.dtype(), [&]<class T>() {
    const Tensor sequences = contiguous(sequence, dtype_of<T>);
    const Tensor values = contiguous(self, dtype_of<T>);
    parallel_for(0, out.numel(), kTaskElements / 16, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* row = elements<T>(sequences) + i / values_per_sequence * length;
        const T value = elements<T>(values)[i];
        int64_t low = 0;
        for (int64_t high = length; low < high;) {
          const int64_t middle = (low + high) / 2;
          const bool goes_before = right ? row[middle] > value : row[middle] >= value;
          low = goes_before ? low : middle + 1;
          high = goes_before ? middle : high;
        }
        elements<int64_t>(out)[i] = low;
      }
    });
  });
}

}  // namespace

void add_order_kernels() {
  op::sorted_indices.add_kernel(kCPU, kAllDtypes, sorted_indices_kernel);
  op::searchsorted.add_kernel(kCPU, kAllDtypes, searchsorted_kernel);
  op::nonzero.add_kernel(kCPU, kAllDtypes, nonzero_kernel);
}

}  // namespace tenon::cpu
