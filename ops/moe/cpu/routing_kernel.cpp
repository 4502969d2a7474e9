// A counting sort of the slots by expert. Fixed pieces count their own slots, and then place them from where
// the counts of all pieces say.

#include "ops/moe/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

void sort_kernel(op::TensorTriple& out, const Tensor& ids, int64_t num_experts) {
  const Tensor listed = contiguous(ids, kInt64);
  const int64_t* experts = elements<int64_t>(listed);
  const int64_t bins = num_experts + 1;  // the last is for dropped slots
  const int64_t piece = std::max(kTaskElements / 2, 4 * bins);
  const int64_t pieces = ceil_div(ids.numel(), piece);
  const auto bin_of = [&](int64_t slot) { return experts[slot] < 0 ? num_experts : experts[slot]; };

  std::vector<int64_t> next_rows(pieces * bins);
  parallel_for(0, ids.numel(), piece, [&](int64_t begin, int64_t end) {
    int64_t* counts = next_rows.data() + begin / piece * bins;
    for (int64_t slot = begin; slot < end; ++slot) {
      TENON_CHECK(experts[slot] >= -1 && experts[slot] < num_experts,
                  "expert id {} is out of range for {} experts; only -1 marks a dropped choice",
                  experts[slot], num_experts);
      ++counts[bin_of(slot)];
    }
  });
  for (int64_t bin = 0, row = 0; bin < bins; ++bin) {
    const int64_t first = row;
    for (int64_t p = 0; p < pieces; ++p) row += std::exchange(next_rows[p * bins + bin], row);
    if (bin < num_experts) elements<int64_t>(std::get<2>(out))[bin] = row - first;
  }
  int64_t* order = elements<int64_t>(std::get<0>(out));
  int64_t* slot_rows = elements<int64_t>(std::get<1>(out));
  parallel_for(0, ids.numel(), piece, [&](int64_t begin, int64_t end) {
    int64_t* next = next_rows.data() + begin / piece * bins;
    for (int64_t slot = begin; slot < end; ++slot) {
      const int64_t row = next[bin_of(slot)]++;
      order[row] = slot;
      slot_rows[slot] = experts[slot] < 0 ? -1 : row;
    }
  });
}

}  // namespace

void add_routing_kernel() { op::moe_sort.add_kernel(kCPU, kInt64, sort_kernel); }

}  // namespace tenon::cpu
