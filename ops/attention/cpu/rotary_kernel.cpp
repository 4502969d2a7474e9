// The rotary embedding: a table of one head's size, then one pass in the order of memory.

#include <cmath>

#include "core/src/cpu/simd.h"
#include "ops/attention/ops.h"
#include "ops/support/rules.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/cpu/rotary_kernel.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// The steps are those of `y`, `x` and `table`, whose rows are as rotation_table makes them.
template <class T, class P = PackFor<T>>
void turn_rows(T* y, const T* x, const Wide<T>* table, detail::StridedLoop::Offsets steps, int64_t rows,
               int64_t width, bool interleaved) {
  const int64_t pairs = width / 2;
  for (int64_t r = 0; r < rows; ++r, y += steps[0], x += steps[1], table += steps[2]) {
    if (!interleaved) {
      for_each_pack<P>(pairs, [=](auto at) HWY_ATTR {
        const P first = at.load(x);
        const P second = at.load(x + pairs);
        at.store(y, first * at.load(table) - second * at.load(table + pairs));
        at.store(y + pairs, second * at.load(table) + first * at.load(table + pairs));
      });
    } else if constexpr (P::kLanes > 1) {
      for_each_pack<P>(width, [=](auto at) HWY_ATTR {
        const P partners = hn::Reverse2(typename P::Tag(), at.load(x).raw);
        at.store(y, at.load(x) * at.load(table) + partners * at.load(table + width));
      });
    } else {
      for (int64_t i = 0; i < width; ++i) y[i] = x[i] * table[i] + x[i ^ 1] * table[width + i];
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// Only each multiple of this gets a sine and a cosine of its own. The positions after it are reached by
// turning, in doubles. So a position's numbers do not depend on the offset at which a call starts.
constexpr int64_t kAnchorStep = 64;

// For each position, the cosines of its pairs and then their sines. Interleaved pairs have each twice, with
// the sign that the sine takes in that element's formula.
template <class T>
Tensor rotation_table(int64_t length, int64_t pairs, double base, int64_t offset, bool interleaved,
                      bool inverse) {
  const Tensor steps = detail::allocate({3, pairs}, kFloat64);
  double* frequencies = elements<double>(steps);
  double* step_cosines = frequencies + pairs;
  double* step_sines = step_cosines + pairs;
  for (int64_t i = 0; i < pairs; ++i) {
    frequencies[i] =
        (inverse ? -1 : 1) * std::pow(base, static_cast<double>(-i) / static_cast<double>(pairs));
    step_cosines[i] = std::cos(frequencies[i]);
    step_sines[i] = std::sin(frequencies[i]);
  }
  Tensor table = detail::allocate({length, (interleaved ? 4 : 2) * pairs}, dtype_of<T>);
  parallel_for(offset & -kAnchorStep, offset + length, kAnchorStep, [&](int64_t anchor, int64_t end) {
    std::vector<double> cosines(pairs);
    std::vector<double> sines(pairs);
    for (int64_t i = 0; i < pairs; ++i) {
      const double angle = static_cast<double>(anchor) * frequencies[i];
      cosines[i] = std::cos(angle);
      sines[i] = std::sin(angle);
    }
    for (int64_t position = anchor; position < end; ++position) {
      if (position >= offset) {
        T* row = elements<T>(table) + (position - offset) * table.size(1);
        if (!interleaved) std::ranges::copy(sines, std::ranges::copy(cosines, row).out);
        for (int64_t i = 0; interleaved && i < 2 * pairs; ++i) {
          row[i] = static_cast<T>(cosines[i / 2]);
          row[2 * pairs + i] = static_cast<T>(i % 2 == 0 ? -sines[i / 2] : sines[i / 2]);
        }
      }
      for (int64_t i = 0; i < pairs; ++i) {
        const double cosine = cosines[i] * step_cosines[i] - sines[i] * step_sines[i];
        sines[i] = sines[i] * step_cosines[i] + cosines[i] * step_sines[i];
        cosines[i] = cosine;
      }
    }
  });
  return table;
}

// `table` has rows as rotation_table makes them, and its leading dimensions broadcast to the input's.
template <class T>
void turn_by_table(const Tensor& out, const Tensor& input, const Tensor& table, bool interleaved) {
  const Tensor x = input.stride(-1) == 1 ? input : contiguous(input, input.dtype());
  const int64_t width = x.size(-1);
  const size_t leading = x.dim() - 1;
  DimVector table_strides = detail::broadcast_strides(table, with_size(x.sizes(), -1, table.size(-1)));
  table_strides.pop_back();
  const detail::StridedLoop rows(
      x.sizes().slice(0, leading),
      {DimVector(out.strides().slice(0, leading)), DimVector(x.strides().slice(0, leading)), table_strides});
  const auto turn = TENON_FOR_TARGET(turn_rows<T>);
  parallel_for(0, rows.numel(), kTaskElements / width, [&](int64_t begin, int64_t end) {
    rows.for_each_run(begin, end, [&](const detail::StridedLoop::Offsets& at, int64_t count) {
      turn(elements<T>(out) + at[0], elements<T>(x) + at[1], elements<Wide<T>>(table) + at[2],
           rows.dims()[0].strides, count, width, interleaved);
    });
  });
}

template <class T>
void rotary_kernel(Tensor& out, const Tensor& x, double base, int64_t offset, bool interleaved,
                   bool inverse) {
  if (out.numel() == 0) return;
  turn_by_table<T>(out, x,
                   rotation_table<Wide<T>>(x.size(-2), x.size(-1) / 2, base, offset, interleaved, inverse),
                   interleaved);
}

template <class T>
void rotation_kernel(Tensor& out, const Tensor& x, const Tensor& given, bool interleaved, bool inverse) {
  if (out.numel() == 0) return;
  Tensor table = contiguous(given, dtype_of<Wide<T>>);
  if (interleaved || inverse) {
    const std::vector<Tensor> halves = table.chunk(2, -1);
    const Tensor sines = inverse ? -halves[1] : halves[1];
    table = interleaved ? cat({stack({halves[0], halves[0]}, -1), stack({-sines, sines}, -1)}, -2).flatten(-2)
                        : cat({halves[0], sines}, -1);
  }
  turn_by_table<T>(out, x, table.contiguous(), interleaved);
}

}  // namespace

void add_rotary_kernel() {
  for_each_floating([]<class T>() {
    op::rotary_embedding.add_kernel(kCPU, dtype_of<T>, rotary_kernel<T>);
    op::rotate_pairs.add_kernel(kCPU, dtype_of<T>, rotation_kernel<T>);
  });
}

}  // namespace tenon::cpu
#endif
