// Distances between rows in the norms 1, 2 and infinity, and their gradient. A vector's lanes are rows of
// `x2`, which is transposed for that, so short rows are as fast as long ones. Where one side has only a few
// long rows, the lanes run along the rows instead.

#include <cmath>

#include "core/src/cpu/simd.h"
#include "ops/ordering/ops.h"
#include "row_panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/ordering/cpu/distance_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

template <class P>
constexpr int64_t kPanel = 2 * P::kLanes;
constexpr int64_t kRows = 4;  // of x1, or in the backward its columns, by two packs: 8 accumulators

template <class P>
HWY_INLINE P with_sign_of(P gap, P magnitude) {
  return select(gap > P(0), magnitude, select(gap < P(0), -magnitude, P(0)));
}

// `add` takes a difference into a total, and `add_slope` its share of the gradient.
template <class T, class P = PackOf<T>>
struct Manhattan {
  static HWY_INLINE P add(P total, P gap) { return total + abs(gap); }
  static HWY_INLINE T of_lanes(P totals) { return sum_of_lanes(totals); }
  static HWY_INLINE P add_slope(P sum, P gap, P grad, P /*distance*/) {
    return sum + with_sign_of(gap, grad);
  }
};

// Its totals are squared distances, and its `grad` has been divided by the distance.
template <class T, class P = PackOf<T>>
struct Euclidean {
  static HWY_INLINE P add(P total, P gap) { return fma(gap, gap, total); }
  static HWY_INLINE T of_lanes(P totals) { return sum_of_lanes(totals); }
  static HWY_INLINE P add_slope(P sum, P gap, P grad, P /*distance*/) { return fma(gap, grad, sum); }
};

template <class T, class P = PackOf<T>>
struct Largest {
  static HWY_INLINE P add(P total, P gap) {
    return select(either(abs(gap) > total, is_nan(gap)), abs(gap), total);
  }
  static HWY_INLINE T of_lanes(P totals) {
    return hn::AllFalse(typename P::Tag(), is_nan(totals)) ? max_of_lanes(totals) : NAN;
  }
  static HWY_INLINE P add_slope(P sum, P gap, P grad, P distance) {
    return sum + select(abs(gap) == distance, with_sign_of(gap, grad), P(0));
  }
};

template <class T, class Body>
HWY_INLINE void with_norm(double p, const Body& body) {
  if (p == 1) return body(Manhattan<T>());
  p == 2 ? body(Euclidean<T>()) : body(Largest<T>());
}

// Fills `totals` [rows, count] from `x1` [rows, width] and `panels` [count / kPanel, width, kPanel].
template <class T, class P = PackOf<T>>
[[gnu::flatten]] void add_up(T* totals, const T* x1, const T* panels, int64_t rows, int64_t count,
                             int64_t width, double p) {
  with_norm<T>(p, [&](auto norm) HWY_ATTR {
    for (int64_t start = 0; start < count; start += kPanel<P>) {
      const T* panel = panels + start * width;
      for (int64_t top = 0; top < rows; top += kRows) {
        const T* own[kRows];
        P sums[kRows][2];
        for (int64_t r = 0; r < kRows; ++r) {
          own[r] = x1 + std::min(top + r, rows - 1) * width;
          sums[r][0] = sums[r][1] = P(0);
        }
        for (int64_t c = 0; c < width; ++c) {
          const P others[] = {load(panel + c * kPanel<P>), load(panel + c * kPanel<P> + P::kLanes)};
          HWY_UNROLL(4)
          for (int64_t r = 0; r < kRows; ++r) {
            sums[r][0] = norm.add(sums[r][0], P(own[r][c]) - others[0]);
            sums[r][1] = norm.add(sums[r][1], P(own[r][c]) - others[1]);
          }
        }
        HWY_UNROLL(4)
        for (int64_t r = 0; r < kRows; ++r) {
          T lanes[kPanel<P>];
          T* to = totals + std::min(top + r, rows - 1) * count + start;
          const bool whole = start + kPanel<P> <= count;
          store(whole ? to : lanes, sums[r][0]);
          store((whole ? to : lanes) + P::kLanes, sums[r][1]);
          if (!whole) std::copy_n(lanes, count - start, to);
        }
      }
    }
  });
}

// Takes the root of each. False if a square may have overflowed or underflowed.
template <class T, class P = PackOf<T>>
[[gnu::flatten]] bool take_roots(T* squares, int64_t count) {
  bool in_range = true;
  for_each_pack<P>(count, [&](auto at) HWY_ATTR {
    const P values = at.within_row(at.load(squares), P(1));
    in_range &= hn::AllFalse(
        typename P::Tag(), either(values < P(kLeastDistance<T> * kLeastDistance<T>), values == P(INFINITY)));
    at.store(squares, sqrt(values));
  });
  return in_range;
}

// Fills `dx` [rows, width] from `transposed` [width, padded]. `grads` and `distances` are [rows, padded],
// with a gradient of 0 in the padding.
template <class T, class P = PackOf<T>>
[[gnu::flatten]] void add_up_slopes(T* dx, const T* x1, const T* transposed, const T* grads,
                                    const T* distances, int64_t rows, int64_t padded, int64_t width,
                                    double p) {
  with_norm<T>(p, [=](auto norm) HWY_ATTR {
    for (int64_t left = 0; left < width; left += kRows) {
      for (int64_t row = 0; row < rows; ++row) {
        const T* others[kRows];
        P own[kRows];
        P sums[kRows][2];
        HWY_UNROLL(4)
        for (int64_t c = 0; c < kRows; ++c) {
          others[c] = transposed + std::min(left + c, width - 1) * padded;
          own[c] = P(x1[row * width + std::min(left + c, width - 1)]);
          sums[c][0] = sums[c][1] = P(0);
        }
        for (int64_t start = 0; start < padded; start += kPanel<P>) {
          HWY_UNROLL(2)
          for (int64_t half = 0; half < 2; ++half) {
            const int64_t at = start + half * P::kLanes;
            const P grad = load(grads + row * padded + at);
            const P distance = load(distances + row * padded + at);
            HWY_UNROLL(4)
            for (int64_t c = 0; c < kRows; ++c)
              sums[c][half] = norm.add_slope(sums[c][half], own[c] - load(others[c] + at), grad, distance);
          }
        }
        HWY_UNROLL(4)
        for (int64_t c = 0; c < kRows; ++c)
          dx[row * width + std::min(left + c, width - 1)] = sum_of_lanes(sums[c][0] + sums[c][1]);
      }
    }
  });
}

// As add_up, from `x2` [count, width].
template <class T, class P = PackOf<T>>
[[gnu::flatten]] void add_up_along_rows(T* totals, const T* x1, const T* x2, int64_t rows, int64_t count,
                                        int64_t width, double p) {
  with_norm<T>(p, [=](auto norm) HWY_ATTR {
    for (int64_t other = 0; other < count; ++other) {
      for (int64_t row = 0; row < rows; ++row) {
        P total(0);
        for_each_pack<P>(width, [&](auto at) HWY_ATTR {
          total = norm.add(total, at.load(x1 + row * width) - at.load(x2 + other * width));
        });
        totals[row * count + other] = norm.of_lanes(total);
      }
    }
  });
}

// As add_up_slopes, from `x2` [count, width] and without padding.
template <class T, class P = PackOf<T>>
[[gnu::flatten]] void add_up_slopes_along_rows(T* dx, const T* x1, const T* x2, const T* grads,
                                               const T* distances, int64_t rows, int64_t count, int64_t width,
                                               double p) {
  std::fill_n(dx, rows * width, T{0});
  with_norm<T>(p, [=](auto norm) HWY_ATTR {
    for (int64_t other = 0; other < count; ++other) {
      for (int64_t row = 0; row < rows; ++row) {
        const P grad(grads[row * count + other]);
        const P distance(distances[row * count + other]);
        for_each_pack<P>(width, [=](auto at) HWY_ATTR {
          const P gap = at.load(x1 + row * width) - at.load(x2 + other * width);
          at.store(dx + row * width, norm.add_slope(at.load(dx + row * width), gap, grad, distance));
        });
      }
    }
  });
}

template <class T>
int64_t rows_in_a_panel() {
  return kPanel<PackOf<T>>;
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

bool has_loop(double p) { return p == 1 || p == 2 || std::isinf(p); }

bool goes_along_rows(const Tensor& x1, const Tensor& x2) {
  return x1.size(2) >= 32 && std::min(x1.size(1), x2.size(1)) < 16;
}

// Calls `body(batch, first, count)` for runs of the rows of `x1`, which `first` counts through all batches.
template <class Body>
void for_each_run(const Tensor& x1, const Tensor& x2, const Body& body) {
  const int64_t height = x1.size(1);
  const int64_t run = std::clamp<int64_t>(round_up(kTaskElements / (x2.size(1) * x2.size(2)), 4), 16, 1024);
  const int64_t runs = ceil_div(height, run);
  parallel_tasks(x1.size(0) * runs, [&](int64_t task) {
    const int64_t top = task % runs * run;
    body(task / runs, task / runs * height + top, std::min(run, height - top));
  });
}

// Where the sum of squares has left T's range.
template <class T>
T distance_in_long_doubles(const T* a, const T* b, int64_t width) {
  long double total = 0;
  for (int64_t c = 0; c < width; ++c) {
    const long double gap = static_cast<long double>(a[c]) - b[c];
    total += gap * gap;
  }
  return static_cast<T>(std::sqrt(total));
}

template <class T>
void distances_kernel(Tensor& out, const Tensor& x1, const Tensor& x2, double p) {
  if (!has_loop(p) || x1.numel() == 0 || x2.numel() == 0)
    return detail::copy_elements(out, op::distances.entry().call_reference({x1, x2, p})[0]);
  const bool along_rows = goes_along_rows(x1, x2);
  const auto add_up_run = along_rows ? TENON_FOR_TARGET(add_up_along_rows<T>) : TENON_FOR_TARGET(add_up<T>);
  const Tensor rows = contiguous(x1, dtype_of<T>);
  const Tensor others = contiguous(x2, dtype_of<T>);
  const Tensor arranged = along_rows ? others : in_panels(others, TENON_FOR_TARGET(rows_in_a_panel<T>)());
  const int64_t count = x2.size(1);
  const int64_t width = x2.size(2);
  for_each_run(x1, x2, [&](int64_t batch, int64_t first, int64_t height) {
    add_up_run(elements<T>(out) + first * count, elements<T>(rows) + first * width,
               elements<T>(arranged) + batch * (arranged.numel() / x2.size(0)), height, count, width, p);
    for (int64_t row = first; p == 2 && row < first + height; ++row) {
      T* distances = elements<T>(out) + row * count;
      if (TENON_FOR_TARGET(take_roots<T>)(distances, count)) continue;
      for (int64_t i = 0; i < count; ++i) {
        if (distances[i] > kLeastDistance<T> && distances[i] < INFINITY) continue;
        distances[i] = distance_in_long_doubles(elements<T>(rows) + row * width,
                                                elements<T>(others) + (batch * count + i) * width, width);
      }
    }
  });
}

template <class T>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& x1, const Tensor& x2,
                     const Tensor& distances, double p) {
  if (!has_loop(p) || x1.numel() == 0 || x2.numel() == 0)
    return detail::copy_elements(
        out, op::distances_backward.entry().call_reference({grad, x1, x2, distances, p})[0]);
  const bool along_rows = goes_along_rows(x1, x2);
  const auto add_up_run =
      along_rows ? TENON_FOR_TARGET(add_up_slopes_along_rows<T>) : TENON_FOR_TARGET(add_up_slopes<T>);
  const int64_t padded = round_up(x2.size(1), along_rows ? 1 : TENON_FOR_TARGET(rows_in_a_panel<T>)());
  const auto with_padding = [&](const Tensor& t) {
    return padded == t.size(2) ? contiguous(t, dtype_of<T>) : constant_pad_nd(t, {0, padded - t.size(2)});
  };
  const Tensor rows = contiguous(x1, dtype_of<T>);
  const Tensor arranged = along_rows ? contiguous(x2, dtype_of<T>) : in_panels(x2, padded);
  const Tensor grads = with_padding(p == 2 ? (grad / distances).masked_fill_(distances == 0, 0) : grad);
  // Only the largest norm reads these.
  const Tensor lengths = std::isinf(p) ? with_padding(distances) : grads;
  const int64_t width = x2.size(2);
  for_each_run(x1, x2, [&](int64_t batch, int64_t first, int64_t height) {
    add_up_run(elements<T>(out) + first * width, elements<T>(rows) + first * width,
               elements<T>(arranged) + batch * padded * width, elements<T>(grads) + first * padded,
               elements<T>(lengths) + first * padded, height, padded, width, p);
  });
}

}  // namespace

// cdist widens the 16-bit floats, since the backward needs distances that have not been rounded to them.
void add_distance_kernels() {
  op::distances.add_kernel(kCPU, kFloat32, distances_kernel<float>)
      .add_kernel(kCPU, kFloat64, distances_kernel<double>);
  op::distances_backward.add_kernel(kCPU, kFloat32, backward_kernel<float>)
      .add_kernel(kCPU, kFloat64, backward_kernel<double>);
}

}  // namespace tenon::cpu
#endif
