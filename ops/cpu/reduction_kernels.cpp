// Sums, products and extremes. Rows of floats have SIMD code, and the compiler vectorises the other loops.
// A long axis is cut into blocks of a fixed size, whose results are reduced in turn: the order of
// additions depends on the shape alone, and the error grows with the logarithm of the length.

#include <cmath>

#include "float_rows.h"
#include "kernel_support.h"
#include "rules.h"
#include "strided_copy.h"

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

constexpr int64_t kRun = 1024;

// Reads runs of a dense tensor as T. Widening all of it first would take eight times a mask's memory.
template <class T>
class RunReader {
 public:
  explicit RunReader(const Tensor& values)
      : bytes_(elements<char>(values)),
        width_(values.element_size()),
        convert_(values.dtype() == dtype_of<T> ? nullptr : detail::converter(dtype_of<T>, values.dtype())) {}

  bool converts() const { return convert_ != nullptr; }

  // If it converts, `count` is at most kRun, and the result lasts until the next call.
  const T* operator()(int64_t first, int64_t count) {
    if (!converts()) return reinterpret_cast<const T*>(bytes_) + first;
    convert_(buffer_, 1, bytes_ + first * width_, 1, count);
    return buffer_;
  }

 private:
  const char* bytes_;
  int64_t width_;
  detail::ConvertRun convert_;
  T buffer_[kRun];
};

template <class Reducer, class T>
void reduce_columns(T* __restrict results, RunReader<T>& read, int64_t first, int64_t count, int64_t stride,
                    int64_t width) {
  std::copy_n(read(first, width), width, results);
  for (int64_t r = 1; r < count; ++r) {
    const T* __restrict row = read(first + r * stride, width);
    for (int64_t c = 0; c < width; ++c) results[c] = Reducer::combine(results[c], row[c]);
  }
}

// From dense [outer, length, inner] to [outer, inner].
template <class Reducer, class T>
Tensor reduce_middle(const Tensor& values, int64_t outer, int64_t length, int64_t inner) {
  const int64_t block = inner == 1 ? kRun : 64;
  const int64_t blocks = ceil_div(length, block);
  const int64_t strips = ceil_div(inner, kRun);
  Tensor partial = detail::allocate({outer * blocks * inner}, dtype_of<T>);
  const int64_t grain = 2 * kTaskElements / (std::min(length, block) * std::min(inner, kRun));
  parallel_for(0, outer * blocks * strips, grain, [&](int64_t begin, int64_t end) {
    RunReader<T> read(values);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t piece = task / strips;
      const int64_t column = task % strips * kRun;
      const int64_t first = piece % blocks * block;
      const int64_t from = (piece / blocks * length + first) * inner + column;
      T* to = elements<T>(partial) + piece * inner + column;
      const int64_t count = std::min(block, length - first);
      if (inner == 1) {
        *to = reduce_row<Reducer>(read(from, count), count);
      } else {
        reduce_columns<Reducer>(to, read, from, count, inner, std::min(kRun, inner - column));
      }
    }
  });
  return blocks == 1 ? partial : reduce_middle<Reducer, T>(partial, outer, blocks, inner);
}

using ReduceMiddle = Tensor (*)(const Tensor&, int64_t, int64_t, int64_t);

// Goes through the dimensions in memory order, and reduces each run of listed ones in one step.
void reduce(const Tensor& out, const Tensor& self, IntArrayRef dims, ReduceMiddle reduce_run) {
  Tensor values = detail::is_dense(self) ? self : self.clone();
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

template <class Reducer, class T>
int64_t locate_in_row(const T* row, int64_t length) {
  if constexpr (std::is_same_v<T, float>) {
    if (length >= 16) return find_in_row(row, length, Reducer::of_floats(row, length));
  }
  int64_t best = 0;
  for (int64_t i = 1; i < length && !std::isnan(row[best]); ++i) {
    if (Reducer::beats(row[i], row[best])) best = i;
  }
  return best;
}

template <class Reducer>
void locate_kernel(Tensor& out, const Tensor& self, int64_t dim) {
  if (out.numel() == 0) return;
  const Tensor rows = contiguous(self.movedim(dim, -1), self.dtype());
  const int64_t length = rows.numel() / out.numel();
  detail::visit_widened(self.dtype(), [&]<class T>() {
    parallel_for(0, out.numel(), kTaskElements / length, [&](int64_t begin, int64_t end) {
      RunReader<T> read(rows);
      const int64_t step = read.converts() ? kRun : length;
      for (int64_t r = begin; r < end; ++r) {
        T best = 0;
        for (int64_t first = 0; first < length && !std::isnan(best); first += step) {
          const int64_t count = std::min(step, length - first);
          const T* run = read(r * length + first, count);
          const int64_t found = locate_in_row<Reducer>(run, count);
          if (first > 0 && !Reducer::beats(run[found], best)) continue;
          best = run[found];
          elements<int64_t>(out)[r] = first + found;
        }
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
