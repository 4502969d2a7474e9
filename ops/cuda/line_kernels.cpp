// The operators that work along one dimension: softmax, scans and sorting.

#include <bit>

#include "kernel_families.h"
#include "launchers.h"
#include "operands.h"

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
  launch_scan({lines_of(out.sizes(), dim, {out, self}), array_of(out), array_of(self), kMultiplies});
}

void sorted_indices_kernel(Tensor& out, const Tensor& self, int64_t k, int64_t dim, bool descending) {
  if (out.numel() == 0) return;
  const Lines lines = lines_of(self.sizes(), dim, {out, self});
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(lines.length));
  const Tensor workspace =
      padded > Sort::kSharedEntries ? out.new_empty({lines.starts.count, padded, 2}) : Tensor();
  launch_sort({lines, pointer_to<int64_t>(out), array_of(self), k, descending, padded,
               pointer_to<Sort::Entry>(workspace)});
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
