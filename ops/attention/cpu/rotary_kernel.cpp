// The rotary embedding: a table of one head's size, then one pass in the order of memory. Memory bounds that
// pass, so the vectors that every CPU has are wide enough.

#include <cmath>

#include "core/src/cpu/strided_copy.h"
#include "ops/attention/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

// Only each multiple of this gets a sine and a cosine of its own. The positions after it are reached by
// turning, in doubles. So a position's numbers do not depend on the offset at which a call starts.
constexpr int64_t kAnchorStep = 64;

// For each position, the cosines of its pairs and then their sines.
Tensor rotation_table(int64_t length, int64_t pairs, double base, int64_t offset, bool inverse) {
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
  Tensor table = detail::allocate({length, 2 * pairs}, kFloat32);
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
        float* row = elements(table) + (position - offset) * 2 * pairs;
        std::ranges::copy(sines, std::ranges::copy(cosines, row).out);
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

template <bool kInterleaved>
void turn_row(float* __restrict y, const float* __restrict x, const float* __restrict table, int64_t pairs) {
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t first = kInterleaved ? 2 * i : i;
    const int64_t second = kInterleaved ? 2 * i + 1 : pairs + i;
    y[first] = x[first] * table[i] - x[second] * table[pairs + i];
    y[second] = x[second] * table[i] + x[first] * table[pairs + i];
  }
}

void rotary_kernel(Tensor& out, const Tensor& x, double base, int64_t offset, bool interleaved,
                   bool inverse) {
  if (out.numel() == 0) return;
  const int64_t width = x.size(-1);
  const Tensor table = rotation_table(x.size(-2), width / 2, base, offset, inverse);
  const size_t leading = x.dim() - 1;
  DimVector table_strides(leading, 0);
  table_strides.back() = width;
  const detail::StridedLoop rows(
      x.sizes().slice(0, leading),
      {DimVector(out.strides().slice(0, leading)), DimVector(x.strides().slice(0, leading)), table_strides});
  const auto turn = interleaved ? turn_row<true> : turn_row<false>;
  const int64_t column_step = x.stride(-1);
  const int64_t bytes = x.element_size();
  const bool direct = x.dtype() == kFloat32 && column_step == 1;
  const detail::ConvertRun to_floats = detail::converter(kFloat32, x.dtype());
  const detail::ConvertRun from_floats = detail::converter(x.dtype(), kFloat32);

  parallel_for(0, rows.numel(), kTaskElements / width, [&](int64_t begin, int64_t end) {
    float* floats = direct ? nullptr : task_scratch(2 * width);
    rows.for_each_run(begin, end, [&](const detail::StridedLoop::Offsets& at, int64_t count) {
      char* to = detail::host_bytes(out) + at[0] * bytes;
      const char* from = detail::host_bytes(x) + at[1] * bytes;
      const float* rotation = elements(table) + at[2];
      for (int64_t r = 0; r < count; ++r) {
        if (direct) {
          turn(reinterpret_cast<float*>(to), reinterpret_cast<const float*>(from), rotation, width / 2);
        } else {
          to_floats(floats, 1, from, column_step, width);
          turn(floats + width, floats, rotation, width / 2);
          from_floats(to, 1, floats + width, 1, width);
        }
        to += rows.run_stride(0) * bytes;
        from += rows.run_stride(1) * bytes;
        rotation += rows.run_stride(2);
      }
    });
  });
}

}  // namespace

void add_rotary_kernel() { op::rotary_embedding.add_kernel(kCPU, kComputedInFloat32, rotary_kernel); }

}  // namespace tenon::cpu
