// Kernels whose results are positions: sorting, searchsorted and nonzero.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/ordering/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

// An integer that orders as the value does, so that one sort serves every dtype.
int64_t key_of(int64_t value) { return value; }

template <std::floating_point T>
int64_t key_of(T value) {
  if (std::isnan(value)) return int64_t{0x7FF8} << 48;  // just above infinity
  const auto magnitude = std::bit_cast<int64_t>(std::abs(double{value}));
  return value < 0 ? -magnitude : magnitude;
}

using Entries = std::vector<std::pair<int64_t, int64_t>>;

// By the key's bytes from the lowest, each pass stable. A byte that all keys share needs no pass, which
// spares most of them for floats and small integers.
void radix_sort(Entries& entries, Entries& spare) {
  uint64_t differing = 0;
  for (const auto& entry : entries) differing |= entry.first ^ entries[0].first;
  spare.resize(entries.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 0xFF) == 0) continue;
    const auto digit = [shift](const auto& entry) {
      return (static_cast<uint64_t>(entry.first) ^ uint64_t{1} << 63) >> shift & 0xFF;
    };
    std::array<size_t, 256> starts = {};
    for (const auto& entry : entries) ++starts[digit(entry)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const auto& entry : entries) spare[starts[digit(entry)]++] = entry;
    entries.swap(spare);
  }
}

// Moves the `count` least entries to the front, in order. A few are found sooner this way than through a
// heap.
void select_by_insertion(Entries& entries, int64_t count) {
  for (int64_t i = 1; i < std::ssize(entries); ++i) {
    const auto entry = entries[i];
    if (i >= count && entry.first >= entries[count - 1].first) continue;
    int64_t place = std::min(i, count - 1);
    for (; place > 0 && entry.first < entries[place - 1].first; --place) entries[place] = entries[place - 1];
    entries[place] = entry;
  }
}

void sorted_indices_kernel(Tensor& out, const Tensor& self, int64_t /*k*/, int64_t dim, bool descending) {
  write_staged(out.movedim(dim, -1), MemoryFormat::Contiguous, kInt64, [&](const Tensor& result) {
    const Tensor rows = contiguous(self.movedim(dim, -1), detail::widened(self.dtype()));
    const int64_t length = rows.dim() == 0 ? 1 : rows.size(-1);
    const int64_t kept = result.dim() == 0 ? 1 : result.size(-1);
    parallel_for(0, rows.numel() / length, kTaskElements / 8 / length, [&](int64_t begin, int64_t end) {
      // The index breaks ties, which makes any sort stable.
      Entries entries(length);
      Entries spare;
      for (int64_t r = begin; r < end; ++r) {
        detail::visit_widened(rows.dtype(), [&]<class T>() {
          const T* row = elements<T>(rows) + r * length;
          for (int64_t i = 0; i < length; ++i) {
            entries[i] = {descending ? ~key_of(row[i]) : key_of(row[i]), i};
          }
        });
        if (kept <= 8) {
          select_by_insertion(entries, kept);
        } else if (kept <= length / (length < 64 ? 4 : 16)) {
          std::partial_sort(entries.begin(), entries.begin() + kept, entries.end());
        } else if (length >= 64) {
          radix_sort(entries, spare);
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
