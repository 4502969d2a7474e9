// Kernels that look for positions: searchsorted and nonzero.

#include <algorithm>
#include <numeric>

#include "ops/ordering/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

// Writes the coordinates of the flags that are set among [begin, end), without a branch on the flags.
void list_set_flags(int64_t* next, const uint8_t* set, int64_t begin, int64_t end, IntArrayRef sizes) {
  constexpr int64_t kAtOnce = 512;
  const int64_t rank = std::ssize(sizes);
  DimVector at(rank, 0);
  for (int64_t d = rank, rest = begin; d-- > 0; rest /= sizes[d]) at[d] = rest % sizes[d];
  while (begin < end) {
    const int64_t length = std::min({kAtOnce, end - begin, sizes.back() - at.back()});
    int64_t columns[kAtOnce];
    int64_t count = 0;
    for (int64_t i = 0, first = at.back(); i < length; ++i) {
      columns[count] = first + i;
      count += set[begin + i];
    }
    for (int64_t d = 0; d + 1 < rank; ++d) {
      for (int64_t i = 0, value = at[d]; i < count; ++i) next[i * rank + d] = value;
    }
    for (int64_t i = 0; i < count; ++i) next[i * rank + rank - 1] = columns[i];
    next += count * rank;
    begin += length;
    at.back() += length;
    for (int64_t d = rank - 1; d > 0 && at[d] == sizes[d]; --d)
      at[d - 1] += std::exchange(at[d], 0) / sizes[d];
  }
}

// Two passes over fixed pieces: one counts, and one writes from where the counts say.
void nonzero_kernel(Tensor& out, const Tensor& self) {
  const Tensor flags = contiguous(self, kBool);
  const uint8_t* set = elements<uint8_t>(flags);
  std::vector<int64_t> starts(ceil_div(flags.numel(), kTaskElements) + 1);
  parallel_for(0, flags.numel(), kTaskElements, [&](int64_t begin, int64_t end) {
    starts[begin / kTaskElements + 1] = std::accumulate(set + begin, set + end, uint32_t{0});
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  out = detail::allocate({starts.back(), self.dim()}, kInt64);
  if (out.numel() == 0) return;
  parallel_for(0, flags.numel(), kTaskElements, [&](int64_t begin, int64_t end) {
    const int64_t piece = begin / kTaskElements;
    if (starts[piece] < starts[piece + 1])
      list_set_flags(elements<int64_t>(out) + starts[piece] * self.dim(), set, begin, end, self.sizes());
  });
}

// Several searches go in step and without branches, so that each waits for memory while the others work.
template <class T>
void search_sorted(int64_t* places, const T* values, int64_t count, const T* sorted, int64_t length,
                   bool right) {
  constexpr int64_t kAtOnce = 16;
  for (int64_t first = 0; first < count; first += kAtOnce) {
    const int64_t size = std::min(kAtOnce, count - first);
    int64_t low[kAtOnce] = {};
    int64_t high[kAtOnce];
    std::fill_n(high, kAtOnce, length);
    for (int64_t left = length; left > 0; left /= 2) {
      for (int64_t i = 0; i < size; ++i) {
        const int64_t middle = (low[i] + high[i]) >> 1;
        const T probe = sorted[std::min(middle, length - 1)];
        const bool is_before =
            (right ? probe > values[first + i] : probe >= values[first + i]) | (low[i] == high[i]);
        const int64_t before = -int64_t{is_before};
        low[i] = (low[i] & before) | ((middle + 1) & ~before);
        high[i] = (middle & before) | (high[i] & ~before);
      }
    }
    std::copy_n(low, size, places + first);
  }
}

void searchsorted_kernel(Tensor& out, const Tensor& sequence, const Tensor& self, bool right) {
  if (out.numel() == 0) return;
  const int64_t length = sequence.size(-1);
  const int64_t values_per_sequence = sequence.dim() == 1 ? self.numel() : self.size(-1);
  detail::visit_widened(self.dtype(), [&]<class T>() {
    const Tensor sequences = contiguous(sequence, dtype_of<T>);
    const Tensor values = contiguous(self, dtype_of<T>);
    parallel_for(0, out.numel(), kTaskElements / 16, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin / values_per_sequence; begin < end; ++row) {
        const int64_t count = std::min(end, (row + 1) * values_per_sequence) - begin;
        search_sorted(elements<int64_t>(out) + begin, elements<T>(values) + begin, count,
                      elements<T>(sequences) + row * length, length, right);
        begin += count;
      }
    });
  });
}

}  // namespace

void add_order_kernels() {
  op::searchsorted.add_kernel(kCPU, kAllDtypes, searchsorted_kernel);
  op::nonzero.add_kernel(kCPU, kAllDtypes, nonzero_kernel);
}

}  // namespace tenon::cpu
