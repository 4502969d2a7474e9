#include <algorithm>

#include "launchers.h"
#include "ops/reduction/ops.h"
#include "ops/reduction/sum_of_squares.h"
#include "ops/toolkit/cuda/row_operands.h"

namespace tenon::cuda {
namespace {

// Few outputs could not fill a GPU, and a long run in one thread would lose digits. Round lengths give each
// thread whole rounds of loads.
int64_t piece_length_for(int64_t outputs, int64_t length) {
  const int64_t wanted =
      std::max(std::min(length / 256, (int64_t{1} << 18) / std::max<int64_t>(outputs, 256)), length >> 13);
  return detail::round_up(detail::ceil_div(length, std::clamp<int64_t>(wanted, 1, 4096)),
                          wanted > 1 ? 64 : 4);
}

// `values` and `positions` are contiguous, and one may be absent.
void reduce(Reduction::Kind kind, const Tensor& values, const Tensor& positions, const Tensor& input,
            IntArrayRef dims, const Tensor& input_positions = {}) {
  const auto listed = dim_mask(dims, input.dim());
  DimVector kept = input.sizes();
  DimVector reduced = input.sizes();
  for (int64_t d = 0; d < input.dim(); ++d) (listed[d] ? kept : reduced)[d] = 1;
  const int64_t outputs = detail::checked_numel(kept);
  const int64_t piece_length = piece_length_for(outputs, input.numel() / outputs);
  const int64_t pieces = detail::ceil_div(input.numel() / outputs, piece_length);
  const auto partial = [&](const Tensor& whole, Dtype dtype, bool needed) {
    if (pieces == 1 || !needed) return whole;
    return detail::allocate({whole.defined() ? whole.numel() : outputs, pieces}, dtype, input.device());
  };
  const bool squares = kind == Reduction::SumOfSquares || kind == Reduction::Moments;
  const Tensor first_values = partial(values, squares ? kFloat64 : detail::widened(input.dtype()), true);
  const Tensor first_positions = partial(positions, kInt64, positions.defined());
  DimVector out_strides = detail::contiguous_strides(kept);
  for (int64_t& stride : out_strides) stride *= pieces;
  launch_reduction({.kind = kind,
                    .kept = walk_of(kept, {input.strides(), out_strides}),
                    .reduced = walk_of(reduced, DimVector(input.strides())),
                    .input = array_of(input),
                    .pieces = pieces,
                    .piece_length = piece_length,
                    .values = array_of(first_values),
                    .positions = pointer_to<int64_t>(first_positions),
                    .input_positions = pointer_to<int64_t>(input_positions)});
  if (pieces > 1)
    reduce(squares ? Reduction::Sum : kind, values, positions, first_values, 1, first_positions);
}

template <Reduction::Kind kKind>
void reduce_kernel(Tensor& out, const Tensor& self, IntArrayRef dims, bool /*keepdim*/) {
  if (self.numel() == 0) return detail::fill_elements(out, kKind == Reduction::Product ? 1 : 0);
  reduce(kKind, out, {}, self, dims);
}

template <Reduction::Kind kKind>
void spread_kernel(Tensor& out, const Tensor& self, IntArrayRef dims, bool keepdim, double divisor,
                   bool root) {
  if (out.numel() == 0) return;
  constexpr bool kCentred = kKind == Reduction::Moments;
  Tensor sums = out.new_empty({kCentred ? 2 : 1, out.numel()}, kFloat64);
  reduce_kernel<kKind>(sums, self, dims, keepdim);
  const double* const squares = pointer_to<double>(sums);
  launch_spreads({array_of(out), out.numel(), squares, kCentred ? squares + out.numel() : nullptr,
                  reduced_count(self, dims), divisor, root});
}

template <bool kRoot>
void variance_kernel(Tensor& out, const Tensor& self, IntArrayRef dims, double correction, bool keepdim) {
  spread_kernel<Reduction::Moments>(out, self, dims, keepdim,
                                    std::max(reduced_count(self, dims) - correction, 0.0), kRoot);
}

template <Reduction::Kind kKind>
void locate_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  if (out.numel() > 0) reduce(kKind, {}, out, self, dim);
}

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

}  // namespace

void add_reduction_kernels() {
  add_kernel<reduce_kernel<Reduction::Sum>>(op::sum);
  add_kernel<spread_kernel<Reduction::SumOfSquares>>(op::sum_of_squares, kBelowFloat64);
  add_kernel<variance_kernel<false>>(op::variance, kBelowFloat64);
  add_kernel<variance_kernel<true>>(op::deviation, kBelowFloat64);
  add_kernel<reduce_kernel<Reduction::Product>>(op::prod);
  add_kernel<reduce_kernel<Reduction::Maximum>>(op::amax);
  add_kernel<reduce_kernel<Reduction::Minimum>>(op::amin);
  add_kernel<locate_kernel<Reduction::Maximum>>(op::argmax);
  add_kernel<locate_kernel<Reduction::Minimum>>(op::argmin);
  add_kernel<softmax_kernel<false>>(op::softmax, kFloatingDtypes);
  add_kernel<softmax_kernel<true>>(op::log_softmax, kFloatingDtypes);
  add_kernel<softmax_backward_kernel<false>>(op::softmax_backward, kFloatingDtypes);
  add_kernel<softmax_backward_kernel<true>>(op::log_softmax_backward, kFloatingDtypes);
  add_kernel<scan_kernel<false>>(op::cumsum);
  add_kernel<scan_kernel<true>>(op::cumprod);
}

}  // namespace tenon::cuda
