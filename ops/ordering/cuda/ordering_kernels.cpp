#include <algorithm>
#include <bit>

#include "launchers.h"
#include "ops/ordering/ops.h"
#include "ops/toolkit/cuda/operands.h"

namespace tenon::cuda {
namespace {

// A radix sort takes a pass for each eight bits. A float16 is sorted as a float32, of which it fills 19 bits.
int bits_that_order(Dtype dtype) {
  if (dtype == kBool) return 1;
  return dtype == kFloat16 ? 19 : 8 * static_cast<int>(element_size(dtype));
}

void sort_long_lines(const Sort& job, const Tensor& self) {
  const int64_t count = self.numel();
  const Tensor arrays = self.new_empty({4, count}, kInt64);
  int64_t* const first = pointer_to<int64_t>(arrays);
  RadixPairs pairs{count, reinterpret_cast<uint64_t*>(first), first + count,
                   reinterpret_cast<uint64_t*>(first + 2 * count), first + 3 * count};
  const auto sort_by_low = [&](int bits) {
    const size_t size_bytes = radix_sort(pairs, bits, nullptr, 0);
    const Tensor workspace = self.new_empty({static_cast<int64_t>(size_bytes)}, kUInt8);
    radix_sort(pairs, bits, array_of(workspace).data, size_bytes);
  };
  const int value_bits = bits_that_order(self.dtype());
  const auto line_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(job.lines.starts.count - 1)));
  launch_radix_keys(job, pairs, value_bits);
  sort_by_low(std::min(value_bits + line_bits, 64));
  if (value_bits + line_bits > 64) {
    launch_line_keys(job, pairs);
    sort_by_low(line_bits);
  }
  launch_sorted_indices(job, pairs);
}

void sorted_indices_kernel(Tensor& out, const Tensor& self, int64_t k, int64_t dim, bool descending) {
  if (out.numel() == 0) return;
  const Sort job{lines_of(self.sizes(), dim, {out, self}), pointer_to<int64_t>(out), array_of(self), k,
                 descending};
  job.lines.length <= Sort::kLongestInBlock ? launch_short_sort(job) : sort_long_lines(job, self);
}

void nonzero_kernel(Tensor& out, const Tensor& self) {
  if (self.numel() == 0) return;
  if (self.dim() > Walk::kMaxRank) {
    out = op::nonzero.entry().call_reference({self})[0];
    return;
  }
  const Tensor mask = contiguous(self, kBool);
  const Tensor counts = out.new_empty({detail::ceil_div(mask.numel(), Nonzero::kPiece)});
  Nonzero job{pointer_to<bool>(mask), mask.numel(), pointer_to<int64_t>(counts)};
  launch_nonzero(job);
  const Tensor running_counts = counts.cumsum(0);
  out = out.new_empty({running_counts[-1].item<int64_t>(), self.dim()});
  if (out.numel() == 0) return;
  job.counts = pointer_to<int64_t>(running_counts);
  job.out = pointer_to<int64_t>(out);
  job.rank = static_cast<int>(self.dim());
  std::ranges::copy(self.sizes(), job.sizes);
  launch_nonzero(job);
}

void search_kernel(Tensor& out, const Tensor& sequences, const Tensor& values, bool right) {
  if (out.numel() == 0) return;
  DimVector starts(values.dim(), 0);
  std::copy(sequences.strides().begin(), sequences.strides().end() - 1, starts.begin());
  launch_search({walk_of(out.sizes(), {out.strides(), values.strides(), starts}), pointer_to<int64_t>(out),
                 array_of(values), array_of(sequences), sequences.size(-1), sequences.stride(-1), right});
}

}  // namespace

void add_ordering_kernels() {
  add_kernel<sorted_indices_kernel>(op::sorted_indices);
  add_kernel<search_kernel>(op::searchsorted);
  add_kernel<nonzero_kernel>(op::nonzero);
}

}  // namespace tenon::cuda
