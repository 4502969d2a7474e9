// One pass that reads only the start of most rows. It waits on memory, so it fetches rows ahead.

#include "ops/ordering/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

// Tests remainders without dividing: below 2^32, n is a multiple of d exactly if n * ceil(2^64 / d) wraps to
// less than ceil(2^64 / d) (Lemire, Kaser and Kurz, 2019).
class ResidueTest {
 public:
  ResidueTest(int64_t dilation, int64_t residue)
      : dilation_(dilation), residue_(residue), limit_(UINT64_MAX / dilation) {}

  void next_residue() { residue_ = residue_ + 1 == dilation_ ? 0 : residue_ + 1; }
  void restart() { residue_ = 0; }

  bool operator()(int64_t candidate) const {
    const uint64_t shifted = static_cast<uint64_t>(candidate) + (dilation_ - residue_);
    if ((shifted | dilation_) >> 32 == 0) [[likely]] {
      return shifted * (limit_ + 1) <= limit_;
    }
    const int64_t left_over = candidate % dilation_;
    return (left_over < 0 ? left_over + dilation_ : left_over) == residue_;
  }

 private:
  int64_t dilation_;
  int64_t residue_;
  uint64_t limit_;
};

template <class T>
void select_rows(Tensor& out, const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill) {
  constexpr int64_t kRowsAhead = 8;
  constexpr int64_t kLine = 64 / sizeof(T);
  if (out.numel() == 0) return;
  const Tensor dense = candidates.contiguous();
  const int64_t rows = dense.size(-2);
  const int64_t length = dense.size(-1);
  // A row is expected to end after k * dilation candidates; most do within half as many again.
  const int64_t expected = std::min(length, std::min(k, length) * std::min(dilation, length) * 3 / 2);
  parallel_for(0, out.numel() / k, kTaskElements / (expected + k),
               [=, from = elements<T>(dense), to = elements<T>(out)](int64_t begin, int64_t end) {
                 int64_t r = begin % rows;
                 ResidueTest matches(dilation, r % dilation);
                 for (int64_t i = begin; i < end; ++i) {
                   const T* row = from + i * length;
                   if (i + kRowsAhead < end) {
                     for (int64_t j = 0; j < expected; j += kLine)
                       __builtin_prefetch(row + kRowsAhead * length + j);
                   }
                   // Every candidate is written, and a match moves on to the next slot: no branch depends on
                   // one.
                   T* kept = to + i * k;
                   int64_t count = 0;
                   for (int64_t j = 0; j < length && count < k; ++j) {
                     kept[count] = row[j];
                     count += matches(row[j]);
                   }
                   std::fill(kept + count, kept + k, static_cast<T>(fill));
                   r = r + 1 == rows ? 0 : r + 1;
                   r == 0 ? matches.restart() : matches.next_residue();
                 }
               });
}

}  // namespace

void add_dilated_select_kernel() {
  op::dilated_select.add_kernel(kCPU, kInt64, select_rows<int64_t>)
      .add_kernel(kCPU, kInt32, select_rows<int32_t>);
}

}  // namespace tenon::cpu
