// The operators that work along one dimension: softmax, scans and sorting.

#include <algorithm>
#include <bit>

#include "ops/cuda_backend/kernel_families.h"
#include "ops/toolkit/cuda/launchers.h"
#include "ops/toolkit/cuda/operands.h"

namespace tenon::cuda {
namespace {

template <bool kLogarithmic>
void softmax_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  if (out.numel() == 0) return;
  launch_softmax({lines_of(out.sizes(), dim, {out, self}), array_of(out), array_of(self), {}, kLogarithmic});
}

template <bool kLogarithmic>
void softmax_backward_kernel(Tensor& out, const Tensor& grad, const Tensor& output, int64_t dim) {
  if (out.numel() == 0) return;
  launch_softmax({lines_of(out.sizes(), dim, {out, grad, output}), array_of(out), array_of(grad),
                  array_of(output), kLogarithmic});
}

template <bool kMultiplies>
void scan_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  if (out.numel() == 0) return;
  const Lines lines = lines_of(out.sizes(), dim, {out, self});
  // A few long lines are cut into enough pieces to fill a GPU.
  const int64_t wanted = std::max<int64_t>(1024 / lines.starts.count, 1);
  const int64_t piece_length = detail::round_up(detail::ceil_div(lines.length, wanted), 4096);
  const int64_t pieces = detail::ceil_div(lines.length, piece_length);
  const Tensor totals = pieces > 1 ? out.new_empty({lines.starts.count, pieces, 2}, kInt64) : Tensor();
  launch_scan({lines, array_of(out), array_of(self), kMultiplies, piece_length, array_of(totals).data});
}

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

}  // namespace

void add_line_kernels() {
  add_kernel<softmax_kernel<false>>(op::softmax, kFloatingDtypes);
  add_kernel<softmax_kernel<true>>(op::log_softmax, kFloatingDtypes);
  add_kernel<softmax_backward_kernel<false>>(op::softmax_backward, kFloatingDtypes);
  add_kernel<softmax_backward_kernel<true>>(op::log_softmax_backward, kFloatingDtypes);
  add_kernel<scan_kernel<false>>(op::cumsum);
  add_kernel<scan_kernel<true>>(op::cumprod);
  add_kernel<sorted_indices_kernel>(op::sorted_indices);
}

}  // namespace tenon::cuda
