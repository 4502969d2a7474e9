// Sums, products and extremes. Rows of floats have SIMD code, and the compiler vectorises the other loops.
// A long axis is cut into blocks of a fixed size, whose results are reduced in turn: the order of
// additions depends on the shape alone, and the error grows with the logarithm of the length.

#include <cmath>

#include "float_rows.h"
#include "kernel_support.h"
#include "rules.h"

namespace tenon::cpu {
namespace {

struct Plus {
  static float of_floats(const float* row, int64_t count) { return sum_of_row(row, count); }
  template <class T>
  static T combine(T a, T b) {
    return a + b;
  }
};

struct Times {
  template <class T>
  static T combine(T a, T b) {
    return a * b;
  }
};

// `kSign` is 1 for the maximum and -1 for the minimum. NaN beats every number.
template <int kSign>
struct Extreme {
  static float of_floats(const float* row, int64_t count) { return extreme_of_row(row, count, kSign); }
  template <class T>
  static bool beats(T challenger, T best) {
    return (kSign > 0 ? challenger > best : challenger < best) |
           (challenger != challenger);  // NOLINT(misc-redundant-expression)
  }
  template <class T>
  static T combine(T a, T b) {
    return beats(b, a) ? b : a;
  }
};

template <class Reducer, class T>
T reduce_row(const T* row, int64_t count) {
  constexpr int64_t kWays = 16;
  if constexpr (requires { Reducer::of_floats(row, count); }) {
    if (count >= kWays) return Reducer::of_floats(row, count);
  }
  T result = row[0];
  int64_t done = 1;
  if (count >= 2 * kWays) {
    T ways[kWays];
    std::copy_n(row, kWays, ways);
    for (done = kWays; done + kWays <= count; done += kWays) {
#pragma GCC unroll 1
      for (int64_t i = 0; i < kWays; ++i) ways[i] = Reducer::combine(ways[i], row[done + i]);
    }
    result = reduce_row<Reducer>(ways, kWays);
  }
  for (; done < count; ++done) result = Reducer::combine(result, row[done]);
  return result;
}

template <class Reducer, class T>
void reduce_columns(T* __restrict results, const T* __restrict rows, int64_t count, int64_t stride,
                    int64_t width) {
  std::copy_n(rows, width, results);
  for (int64_t r = 1; r < count; ++r) {
    for (int64_t c = 0; c < width; ++c) results[c] = Reducer::combine(results[c], rows[r * stride + c]);
  }
}

// From dense [outer, length, inner] to [outer, inner].
template <class Reducer, class T>
Tensor reduce_middle(const Tensor& values, int64_t outer, int64_t length, int64_t inner) {
  constexpr int64_t kColumns = 1024;
  const int64_t block = inner == 1 ? 1024 : 64;
  const int64_t blocks = ceil_div(length, block);
  const int64_t strips = ceil_div(inner, kColumns);
  Tensor partial = detail::allocate({outer * blocks * inner}, dtype_of<T>);
  const int64_t grain = 2 * kTaskElements / (std::min(length, block) * std::min(inner, kColumns));
  parallel_for(0, outer * blocks * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t piece = task / strips;
      const int64_t column = task % strips * kColumns;
      const int64_t first = piece % blocks * block;
      const T* from = elements<T>(values) + (piece / blocks * length + first) * inner + column;
      T* to = elements<T>(partial) + piece * inner + column;
      const int64_t count = std::min(block, length - first);
      if (inner == 1) {
        *to = reduce_row<Reducer>(from, count);
      } else {
        reduce_columns<Reducer>(to, from, count, inner, std::min(kColumns, inner - column));
      }
    }
  });
  return blocks == 1 ? partial : reduce_middle<Reducer, T>(partial, outer, blocks, inner);
}

using ReduceMiddle = Tensor (*)(const Tensor&, int64_t, int64_t, int64_t);

// Goes through the dimensions in memory order, and reduces each run of listed ones in one step.
void reduce(const Tensor& out, const Tensor& self, IntArrayRef dims, ReduceMiddle reduce_run) {
  const Dtype dtype = detail::widened(self.dtype());
  Tensor values = self.to(dtype, false, !detail::is_dense(self));
  const DimVector order = detail::memory_order(values.sizes(), DimVector(values.strides()));
  const auto listed = dim_mask(dims, self.dim());
  DimVector strides(self.dim(), 0);
  int64_t inner = 1;
  int64_t length = 1;
  const auto finish_run = [&] {
    if (length > 1) values = reduce_run(values, values.numel() / (length * inner), length, inner);
    length = 1;
  };
  for (const int64_t d : order) {
    if (listed[d]) {
      length *= self.size(d);
    } else if (self.size(d) > 1) {
      finish_run();
      strides[d] = inner;
      inner *= self.size(d);
    }
  }
  finish_run();
  const DimVector kept = reduced_sizes(self.sizes(), dims, true);
  detail::copy_elements(detail::alias(out, kept, detail::contiguous_strides(kept), 0),
                        detail::alias(values, kept, strides, values.storage_offset()));
}

template <class Reducer>
void reduce_kernel(Tensor& out, const Tensor& self, IntArrayRef dims, bool /*keepdim*/) {
  if (self.numel() == 0) return detail::fill_elements(out, std::is_same_v<Reducer, Times> ? 1 : 0);
  reduce(out, self, dims,
         detail::visit_widened(self.dtype(), []<class T>() { return &reduce_middle<Reducer, T>; }));
}

template <class Reducer>
void locate_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  if (out.numel() == 0) return;
  const Tensor rows = contiguous(self.movedim(dim, -1), detail::widened(self.dtype()));
  const int64_t length = rows.numel() / out.numel();
  detail::visit_widened(self.dtype(), [&]<class T>() {
    parallel_for(0, out.numel(), kTaskElements / length, [&](int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; ++r) {
        const T* row = elements<T>(rows) + r * length;
        if constexpr (std::is_same_v<T, float>) {
          if (length >= 16) {
            elements<int64_t>(out)[r] = find_in_row(row, length, Reducer::of_floats(row, length));
            continue;
          }
        }
        int64_t best = 0;
        for (int64_t i = 1; i < length && !std::isnan(row[best]); ++i) {
          if (Reducer::beats(row[i], row[best])) best = i;
        }
        elements<int64_t>(out)[r] = best;
      }
    });
  });
}

}  // namespace

void add_reduction_kernels() {
  op::sum.add_kernel(kCPU, kAllDtypes, reduce_kernel<Plus>);
  op::prod.add_kernel(kCPU, kAllDtypes, reduce_kernel<Times>);
  op::amax.add_kernel(kCPU, kAllDtypes, reduce_kernel<Extreme<1>>);
  op::amin.add_kernel(kCPU, kAllDtypes, reduce_kernel<Extreme<-1>>);
  op::argmax.add_kernel(kCPU, kAllDtypes, locate_kernel<Extreme<1>>);
  op::argmin.add_kernel(kCPU, kAllDtypes, locate_kernel<Extreme<-1>>);
}

}  // namespace tenon::cpu
