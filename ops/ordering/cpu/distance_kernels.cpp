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

constexpr int64_t kPanel = 2 * kLanes;
constexpr int64_t kRows = 4;  // of x1, or in the backward its columns, by two packs: 8 accumulators

HWY_INLINE Pack with_sign_of(Pack gap, Pack magnitude) {
  return select(gap > Pack(0), magnitude, select(gap < Pack(0), -magnitude, Pack(0)));
}

// `add` takes a difference into a total, and `add_slope` its share of the gradient.
struct Manhattan {
  static HWY_INLINE Pack add(Pack total, Pack gap) { return total + abs(gap); }
  static HWY_INLINE float of_lanes(Pack totals) { return sum_of_lanes(totals); }
  static HWY_INLINE Pack add_slope(Pack sum, Pack gap, Pack grad, Pack /*distance*/) {
    return sum + with_sign_of(gap, grad);
  }
};

// Its totals are squared distances, and its `grad` has been divided by the distance.
struct Euclidean {
  static HWY_INLINE Pack add(Pack total, Pack gap) { return fma(gap, gap, total); }
  static HWY_INLINE float of_lanes(Pack totals) { return sum_of_lanes(totals); }
  static HWY_INLINE Pack add_slope(Pack sum, Pack gap, Pack grad, Pack /*distance*/) {
    return fma(gap, grad, sum);
  }
};

struct Largest {
  static HWY_INLINE Pack add(Pack total, Pack gap) {
    return select(either(abs(gap) > total, is_nan(gap)), abs(gap), total);
  }
  static HWY_INLINE float of_lanes(Pack totals) {
    return hn::AllFalse(Floats(), is_nan(totals)) ? max_of_lanes(totals) : NAN;
  }
  static HWY_INLINE Pack add_slope(Pack sum, Pack gap, Pack grad, Pack distance) {
    return sum + select(abs(gap) == distance, with_sign_of(gap, grad), Pack(0));
  }
};

template <class Body>
HWY_INLINE void with_norm(double p, const Body& body) {
  if (p == 1) return body(Manhattan());
  p == 2 ? body(Euclidean()) : body(Largest());
}

// Fills `totals` [rows, count] from `x1` [rows, width] and `panels` [count / kPanel, width, kPanel].
[[gnu::flatten]] void add_up(float* totals, const float* x1, const float* panels, int64_t rows, int64_t count,
                             int64_t width, double p) {
  with_norm(p, [&](auto norm) HWY_ATTR {
    for (int64_t start = 0; start < count; start += kPanel) {
      const float* panel = panels + start * width;
      for (int64_t top = 0; top < rows; top += kRows) {
        const float* own[kRows];
        Pack sums[kRows][2];
        for (int64_t r = 0; r < kRows; ++r) {
          own[r] = x1 + std::min(top + r, rows - 1) * width;
          sums[r][0] = sums[r][1] = Pack(0);
        }
        for (int64_t c = 0; c < width; ++c) {
          const Pack others[] = {load(panel + c * kPanel), load(panel + c * kPanel + kLanes)};
          HWY_UNROLL(4)
          for (int64_t r = 0; r < kRows; ++r) {
            sums[r][0] = norm.add(sums[r][0], Pack(own[r][c]) - others[0]);
            sums[r][1] = norm.add(sums[r][1], Pack(own[r][c]) - others[1]);
          }
        }
        HWY_UNROLL(4)
        for (int64_t r = 0; r < kRows; ++r) {
          float lanes[kPanel];
          float* to = totals + std::min(top + r, rows - 1) * count + start;
          const bool whole = start + kPanel <= count;
          store(whole ? to : lanes, sums[r][0]);
          store((whole ? to : lanes) + kLanes, sums[r][1]);
          if (!whole) std::copy_n(lanes, count - start, to);
        }
      }
    }
  });
}

// Takes the root of each. False if a square may have overflowed or underflowed.
[[gnu::flatten]] bool take_roots(float* squares, int64_t count) {
  bool in_range = true;
  for_each_pack(count, [&](auto at) HWY_ATTR {
    const Pack values = at.within_row(at.load(squares), Pack(1));
    in_range &= hn::AllFalse(Floats(), either(values < Pack(0x1p-100), values == Pack(INFINITY)));
    at.store(squares, sqrt(values));
  });
  return in_range;
}

// Fills `dx` [rows, width] from `transposed` [width, padded]. `grads` and `distances` are [rows, padded],
// with a gradient of 0 in the padding.
[[gnu::flatten]] void add_up_slopes(float* dx, const float* x1, const float* transposed, const float* grads,
                                    const float* distances, int64_t rows, int64_t padded, int64_t width,
                                    double p) {
  with_norm(p, [=](auto norm) HWY_ATTR {
    for (int64_t left = 0; left < width; left += kRows) {
      for (int64_t row = 0; row < rows; ++row) {
        const float* others[kRows];
        Pack own[kRows];
        Pack sums[kRows][2];
        HWY_UNROLL(4)
        for (int64_t c = 0; c < kRows; ++c) {
          others[c] = transposed + std::min(left + c, width - 1) * padded;
          own[c] = Pack(x1[row * width + std::min(left + c, width - 1)]);
          sums[c][0] = sums[c][1] = Pack(0);
        }
        for (int64_t start = 0; start < padded; start += kPanel) {
          HWY_UNROLL(2)
          for (int64_t half = 0; half < 2; ++half) {
            const int64_t at = start + half * kLanes;
            const Pack grad = load(grads + row * padded + at);
            const Pack distance = load(distances + row * padded + at);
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
[[gnu::flatten]] void add_up_along_rows(float* totals, const float* x1, const float* x2, int64_t rows,
                                        int64_t count, int64_t width, double p) {
  with_norm(p, [=](auto norm) HWY_ATTR {
    for (int64_t other = 0; other < count; ++other) {
      for (int64_t row = 0; row < rows; ++row) {
        Pack total(0);
        for_each_pack(width, [&](auto at) HWY_ATTR {
          total = norm.add(total, at.load(x1 + row * width) - at.load(x2 + other * width));
        });
        totals[row * count + other] = norm.of_lanes(total);
      }
    }
  });
}

// As add_up_slopes, from `x2` [count, width] and without padding.
[[gnu::flatten]] void add_up_slopes_along_rows(float* dx, const float* x1, const float* x2,
                                               const float* grads, const float* distances, int64_t rows,
                                               int64_t count, int64_t width, double p) {
  std::fill_n(dx, rows * width, 0.0F);
  with_norm(p, [=](auto norm) HWY_ATTR {
    for (int64_t other = 0; other < count; ++other) {
      for (int64_t row = 0; row < rows; ++row) {
        const Pack grad(grads[row * count + other]);
        const Pack distance(distances[row * count + other]);
        for_each_pack(width, [=](auto at) HWY_ATTR {
          const Pack gap = at.load(x1 + row * width) - at.load(x2 + other * width);
          at.store(dx + row * width, norm.add_slope(at.load(dx + row * width), gap, grad, distance));
        });
      }
    }
  });
}

int64_t rows_in_a_panel() { return kPanel; }

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(add_up);
HWY_EXPORT(take_roots);
HWY_EXPORT(add_up_slopes);
HWY_EXPORT(add_up_along_rows);
HWY_EXPORT(add_up_slopes_along_rows);
HWY_EXPORT(rows_in_a_panel);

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

// Where the sum of squares has left float32's range.
float distance_in_doubles(const float* a, const float* b, int64_t width) {
  double total = 0;
  for (int64_t c = 0; c < width; ++c) total += (double{a[c]} - b[c]) * (double{a[c]} - b[c]);
  return static_cast<float>(std::sqrt(total));
}

void distances_kernel(Tensor& out, const Tensor& x1, const Tensor& x2, double p) {
  if (!has_loop(p) || x1.numel() == 0 || x2.numel() == 0)
    return detail::copy_elements(out, op::distances.entry().call_reference({x1, x2, p})[0]);
  const bool along_rows = goes_along_rows(x1, x2);
  const auto add_up_run =
      along_rows ? &HWY_DYNAMIC_DISPATCH(add_up_along_rows) : &HWY_DYNAMIC_DISPATCH(add_up);
  const Tensor rows = contiguous(x1);
  const Tensor others = contiguous(x2);
  const Tensor arranged = along_rows ? others : in_panels(others, HWY_DYNAMIC_DISPATCH(rows_in_a_panel)());
  const int64_t count = x2.size(1);
  const int64_t width = x2.size(2);
  for_each_run(x1, x2, [&](int64_t batch, int64_t first, int64_t height) {
    add_up_run(elements(out) + first * count, elements(rows) + first * width,
               elements(arranged) + batch * (arranged.numel() / x2.size(0)), height, count, width, p);
    for (int64_t row = first; p == 2 && row < first + height; ++row) {
      float* distances = elements(out) + row * count;
      if (HWY_DYNAMIC_DISPATCH(take_roots)(distances, count)) continue;
      for (int64_t i = 0; i < count; ++i) {
        if (distances[i] > 0x1p-50F && distances[i] < INFINITY) continue;
        distances[i] = distance_in_doubles(elements(rows) + row * width,
                                           elements(others) + (batch * count + i) * width, width);
      }
    }
  });
}

void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& x1, const Tensor& x2,
                     const Tensor& distances, double p) {
  if (!has_loop(p) || x1.numel() == 0 || x2.numel() == 0)
    return detail::copy_elements(
        out, op::distances_backward.entry().call_reference({grad, x1, x2, distances, p})[0]);
  const bool along_rows = goes_along_rows(x1, x2);
  const auto add_up_run =
      along_rows ? &HWY_DYNAMIC_DISPATCH(add_up_slopes_along_rows) : &HWY_DYNAMIC_DISPATCH(add_up_slopes);
  const int64_t padded = round_up(x2.size(1), along_rows ? 1 : HWY_DYNAMIC_DISPATCH(rows_in_a_panel)());
  const auto with_padding = [&](const Tensor& t) {
    return padded == t.size(2) ? contiguous(t) : constant_pad_nd(t, {0, padded - t.size(2)});
  };
  const Tensor rows = contiguous(x1);
  const Tensor arranged = along_rows ? contiguous(x2) : in_panels(x2, padded);
  const Tensor grads = with_padding(p == 2 ? (grad / distances).masked_fill_(distances == 0, 0) : grad);
  // Only the largest norm reads these.
  const Tensor lengths = std::isinf(p) ? with_padding(distances) : grads;
  const int64_t width = x2.size(2);
  for_each_run(x1, x2, [&](int64_t batch, int64_t first, int64_t height) {
    add_up_run(elements(out) + first * width, elements(rows) + first * width,
               elements(arranged) + batch * padded * width, elements(grads) + first * padded,
               elements(lengths) + first * padded, height, padded, width, p);
  });
}

}  // namespace

// cdist widens the 16-bit floats, since the backward needs distances that have not been rounded to them.
void add_distance_kernels() {
  op::distances.add_kernel(kCPU, kFloat32, distances_kernel);
  op::distances_backward.add_kernel(kCPU, kFloat32, backward_kernel);
}

}  // namespace tenon::cpu
#endif
