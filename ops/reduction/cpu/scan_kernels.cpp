// Running sums, products and extremes. Floating point runs in doubles, as PyTorch's does, so a long scan
// stays accurate.

#include <algorithm>
#include <functional>

#include "ops/reduction/ops.h"
#include "ops/support/rules.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

// Along the middle of dense [outer, length, inner].
template <class Combine, class T>
void scan_middle(T* out, const T* in, int64_t outer, int64_t length, int64_t inner) {
  using Running = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  constexpr int64_t kColumns = 256;
  const int64_t strips = ceil_div(inner, kColumns);
  parallel_for(0, outer * strips, kTaskElements / (length * std::min(inner, kColumns)),
               [=](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task) {
                   int64_t at = task / strips * length * inner + task % strips * kColumns;
                   if (inner == 1) {
                     Running total = out[at] = in[at];
                     for (int64_t i = at + 1; i < at + length; ++i) out[i] = total = Combine()(total, in[i]);
                     continue;
                   }
                   const int64_t width = std::min(kColumns, inner - task % strips * kColumns);
                   Running totals[kColumns];
                   for (int64_t c = 0; c < width; ++c) totals[c] = out[at + c] = in[at + c];
                   for (int64_t row = 1; row < length; ++row) {
                     at += inner;
                     for (int64_t c = 0; c < width; ++c)
                       out[at + c] = totals[c] = Combine()(totals[c], in[at + c]);
                   }
                 }
               });
}

template <class Combine>
void scan_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  detail::visit_widened(self.dtype(), [&]<class T>() {
    write_staged(out, MemoryFormat::Contiguous, dtype_of<T>, [&](const Tensor& result) {
      const int64_t outer = detail::checked_numel(self.sizes().slice(0, wrap_dim(dim, self.dim())));
      const int64_t length = length_of(self, dim);
      scan_middle<Combine>(elements<T>(result), elements<T>(contiguous(self, dtype_of<T>)), outer, length,
                           self.numel() / outer / length);
    });
  });
}

// `kSign` is 1 for the maximum and -1 for the minimum. The latest of equal values or of NaNs wins.
template <int kSign, class T>
void find_records(T* values, int64_t* indices, const T* in, int64_t outer, int64_t length, int64_t inner) {
  constexpr int64_t kColumns = 256;
  const auto wins = [](Wide<T> value, Wide<T> best) {
    return (kSign > 0 ? value >= best : value <= best) ||
           value != value;  // NOLINT(misc-redundant-expression)
  };
  const int64_t strips = ceil_div(inner, kColumns);
  parallel_for(0, outer * strips, kTaskElements / (length * std::min(inner, kColumns)),
               [=](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t first = task / strips * length * inner + task % strips * kColumns;
                   if (inner == 1) {
                     // From record to record. Choosing at each element would make a chain of dependent steps.
                     for (int64_t record = 0; record < length;) {
                       const T best = in[first + record];
                       const int64_t next = std::find_if(in + first + record + 1, in + first + length,
                                                         [&](T value) { return wins(value, best); }) -
                                            (in + first);
                       std::fill(values + first + record, values + first + next, best);
                       std::fill(indices + first + record, indices + first + next, record);
                       record = next;
                     }
                     continue;
                   }
                   for (int64_t row = 0; row < length; ++row) {
                     for (int64_t c = 0; c < std::min(kColumns, inner - task % strips * kColumns); ++c) {
                       const int64_t at = first + row * inner + c;
                       const bool is_record = row == 0 || wins(in[at], values[at - inner]);
                       values[at] = is_record ? in[at] : values[at - inner];
                       indices[at] = is_record ? row : indices[at - inner];
                     }
                   }
                 }
               });
}

template <int kSign>
void running_extreme_kernel(op::TensorPair& out, const Tensor& self, int64_t dim) {
  const auto find = [&]<class T>() {
    write_staged(std::get<0>(out), MemoryFormat::Contiguous, dtype_of<T>, [&](const Tensor& values) {
      const int64_t outer = detail::checked_numel(self.sizes().slice(0, wrap_dim(dim, self.dim())));
      const int64_t length = length_of(self, dim);
      find_records<kSign>(elements<T>(values), elements<int64_t>(std::get<1>(out)),
                          elements<T>(contiguous(self, dtype_of<T>)), outer, length,
                          self.numel() / outer / length);
    });
  };
  self.dtype() == kBFloat16 ? find.template operator()<BFloat16>()
                            : detail::visit_widened(self.dtype(), find);
}

}  // namespace

void add_scan_kernels() {
  op::cummax.add_kernel(kCPU, kAllDtypes, running_extreme_kernel<1>);
  op::cummin.add_kernel(kCPU, kAllDtypes, running_extreme_kernel<-1>);
  op::cumsum.add_kernel(kCPU, kAllDtypes, scan_kernel<std::plus<>>);
  op::cumprod.add_kernel(kCPU, kAllDtypes, scan_kernel<std::multiplies<>>);
}

}  // namespace tenon::cpu
