// Grid sampling in float32. The corners of a block of points are found once, with vectors running over the
// points, and then serve every channel. Few channels are gathered one by one. Many are made the innermost
// dimension, so that a pixel is a row and the vectors run along that.

#include "core/src/cpu/simd.h"
#include "ops/pooling/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/cpu/grid_sample_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"
#include "grid_corners.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

HWY_INLINE Vector all(double value) { return hn::Set(Floats(), static_cast<float>(value)); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(float* to, Vector value) { hn::StoreU(value, Floats(), to); }

// Moves a position into the input, unless zeros lie outside it, and multiplies `slope` by the derivative of
// that move. A NaN stays a NaN.
HWY_INLINE Vector moved_inside(Vector position, Vector& slope, int64_t size, const GridMethod& method) {
  if (method.padding == GridPadding::Zeros) return position;
  const double span = 2 * method.scale(size);
  if (method.padding == GridPadding::Reflection && span > 0) {
    const Vector period = all(2 * span);
    const Vector shifted = hn::Sub(position, all(method.origin()));
    const Vector offset = hn::NegMulAdd(hn::Floor(hn::Div(shifted, period)), period, shifted);
    const auto is_mirrored = hn::Gt(offset, all(span));
    slope = hn::IfThenElse(is_mirrored, hn::Neg(slope), slope);
    position = hn::Add(hn::IfThenElse(is_mirrored, hn::Sub(period, offset), offset), all(method.origin()));
  }
  const Vector last = all(static_cast<double>(size - 1));
  const auto is_before = hn::Le(position, all(0));
  const auto is_after = hn::Ge(position, last);
  slope = hn::IfThenZeroElse(hn::Or(is_before, is_after), slope);
  return hn::IfThenZeroElse(is_before, hn::IfThenElse(is_after, last, position));
}

// `step` is the distance between two pixels of the axis in memory.
void find_taps(GridTaps& taps, const float* coordinates, int64_t size, int64_t step,
               const GridMethod& method) {
  for (size_t i = 0; i < kGridBlock; i += hn::Lanes(Floats())) {
    const auto set = [&](int tap, Vector pixel, Vector weight, Vector slope) HWY_ATTR {
      const auto is_inside = hn::And(hn::Ge(pixel, all(0)), hn::Lt(pixel, all(static_cast<double>(size))));
      const auto offset = hn::Mul(hn::ConvertTo(Ints(), hn::IfThenElseZero(is_inside, pixel)),
                                  hn::Set(Ints(), static_cast<int32_t>(step)));
      hn::StoreU(hn::IfThenElse(hn::RebindMask(Ints(), is_inside), offset, hn::Set(Ints(), kOutside)), Ints(),
                 &taps.offset[tap][i]);
      store(&taps.weight[tap][i], weight);
      store(&taps.slope[tap][i], slope);
    };
    Vector slope = all(method.scale(size));
    const Vector raw = hn::MulAdd(hn::Add(load(coordinates + i), all(1)), slope, all(method.origin()));
    if (method.filter == GridFilter::Cubic) {
      constexpr double kA = kGridCubicSlope;
      const Vector left = hn::Floor(raw);
      for (int tap = -1; tap <= 2; ++tap) {
        const Vector d = hn::Abs(hn::Sub(hn::Sub(raw, left), all(tap)));
        const auto [c3, c2, c1, c0] = tap == 0 || tap == 1 ? std::array{kA + 2, -kA - 3, 0.0, 1.0}
                                                           : std::array{kA, -5 * kA, 8 * kA, -4 * kA};
        const Vector weight = hn::MulAdd(hn::MulAdd(hn::MulAdd(all(c3), d, all(c2)), d, all(c1)), d, all(c0));
        const Vector by_distance = hn::MulAdd(hn::MulAdd(all(3 * c3), d, all(2 * c2)), d, all(c1));
        Vector unused = slope;
        set(tap + 1, moved_inside(hn::Add(left, all(tap)), unused, size, method), weight,
            hn::Mul(by_distance, tap <= 0 ? slope : hn::Neg(slope)));
      }
      continue;
    }
    const Vector position = moved_inside(raw, slope, size, method);
    if (method.filter == GridFilter::Nearest) {
      set(0, hn::Round(position), hn::MulAdd(position, all(0), all(1)), all(0));
      continue;
    }
    const Vector left = hn::Floor(position);
    const Vector share = hn::Sub(position, left);
    set(0, left, hn::Sub(all(1), share), hn::Neg(slope));
    set(1, hn::Add(left, all(1)), share, slope);
  }
}

// Sets the corners of `count` points, which is at most a block. The rest of the block gets harmless ones.
void find_corners(GridCorners& corners, const float* points, int64_t count, IntArrayRef extent,
                  const GridMethod& method, bool with_slopes) {
  const int taps_per_axis = method.filter == GridFilter::Nearest  ? 1
                            : method.filter == GridFilter::Linear ? 2
                                                                  : 4;
  const auto axes = static_cast<int>(extent.size());
  corners.count = 1;
  std::fill_n(corners.offset[0], kGridBlock, 0);
  std::fill_n(corners.weight[0], kGridBlock, 1.0F);
  int64_t step = 1;
  for (int axis = 0; axis < axes; ++axis) {
    float coordinates[kGridBlock] = {};
    for (int64_t i = 0; i < count; ++i) coordinates[i] = points[i * axes + axis];
    GridTaps taps;
    find_taps(taps, coordinates, extent[axes - 1 - axis], step, method);
    step *= extent[axes - 1 - axis];
    // The first tap comes last, since it overwrites the corners that all the taps extend.
    for (int tap = taps_per_axis - 1; tap >= 0; --tap) {
      for (int from = 0, to = tap * corners.count; from < corners.count; ++from, ++to) {
        for (size_t i = 0; i < kGridBlock; i += hn::Lanes(Floats())) {
          const auto before = hn::LoadU(Ints(), &corners.offset[from][i]);
          const auto added = hn::LoadU(Ints(), &taps.offset[tap][i]);
          hn::StoreU(hn::Or(hn::Add(before, added), hn::BroadcastSignBit(hn::Or(before, added))), Ints(),
                     &corners.offset[to][i]);
          const Vector weight = load(&corners.weight[from][i]);
          const Vector of_tap = load(&taps.weight[tap][i]);
          store(&corners.weight[to][i], hn::Mul(weight, of_tap));
          if (!with_slopes) continue;
          for (int earlier = 0; earlier < axis; ++earlier)
            store(&corners.slope[earlier][to][i], hn::Mul(load(&corners.slope[earlier][from][i]), of_tap));
          store(&corners.slope[axis][to][i], hn::Mul(weight, load(&taps.slope[tap][i])));
        }
      }
    }
    corners.count *= taps_per_axis;
  }
}

HWY_INLINE Vector pixels_at(const float* channel, const int32_t* offsets) {
  const auto offset = hn::LoadU(Ints(), offsets);
  const auto is_outside = hn::RebindMask(Floats(), hn::Lt(offset, hn::Zero(Ints())));
  return hn::IfThenZeroElse(is_outside,
                            hn::GatherIndex(Floats(), channel, hn::Max(offset, hn::Zero(Ints()))));
}

void sample_channel(float* samples, int64_t count, const float* channel, const GridCorners& corners) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(Floats()));
  float last_block[kGridBlock];
  float* to = count == kGridBlock ? samples : last_block;
  for (int64_t i = 0; i < count; i += lanes) {
    Vector sum = all(0);
    for (int corner = 0; corner < corners.count; ++corner)
      sum = hn::MulAdd(pixels_at(channel, &corners.offset[corner][i]), load(&corners.weight[corner][i]), sum);
    store(to + i, sum);
  }
  if (to != samples) std::copy_n(to, count, samples);
}

// Adds one channel's share to the gradient of each corner's weight.
void add_weight_grads(GridRows<float>& sums, const float* grad, int64_t count, const float* channel,
                      const GridCorners& corners) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(Floats()));
  float last_block[kGridBlock];
  if (count < kGridBlock) {
    std::fill(std::copy_n(grad, count, last_block), std::end(last_block), 0.0F);
    grad = last_block;
  }
  for (int64_t i = 0; i < count; i += lanes) {
    const Vector dy = load(grad + i);
    for (int corner = 0; corner < corners.count; ++corner) {
      store(&sums[corner][i],
            hn::MulAdd(pixels_at(channel, &corners.offset[corner][i]), dy, load(&sums[corner][i])));
    }
  }
}

// In these three, `rows` is [pixel][channel] and `block` is [point][channel].
void sample_rows(float* block, int64_t count, const float* rows, int64_t channels,
                 const GridCorners& corners) {
  for (int64_t i = 0; i < count; ++i) {
    for_each_pack(channels, [&](auto at) HWY_ATTR {
      Pack sum(0);
      for (int corner = 0; corner < corners.count; ++corner) {
        const int64_t offset = corners.offset[corner][i];
        sum = fma(offset == kOutside ? Pack(0) : at.load(rows + offset * channels),
                  Pack(corners.weight[corner][i]), sum);
      }
      at.store(block + i * channels, sum);
    });
  }
}

void scatter_rows(float* rows, int64_t channels, const float* block, int64_t count,
                  const GridCorners& corners) {
  for (int64_t i = 0; i < count; ++i) {
    for (int corner = 0; corner < corners.count; ++corner) {
      const int64_t offset = corners.offset[corner][i];
      if (offset == kOutside) continue;
      for_each_pack(channels, [row = rows + offset * channels, from = block + i * channels,
                               weight = Pack(corners.weight[corner][i])](auto at)
                                  HWY_ATTR { at.store(row, fma(at.load(from), weight, at.load(row))); });
    }
  }
}

void weight_grads_of_rows(GridRows<float>& sums, const float* block, int64_t count, const float* rows,
                          int64_t channels, const GridCorners& corners) {
  for (int64_t i = 0; i < count; ++i) {
    for (int corner = 0; corner < corners.count; ++corner) {
      const int64_t offset = corners.offset[corner][i];
      if (offset == kOutside) continue;
      Pack sum(0);
      for_each_pack(channels, [&](auto at) HWY_ATTR {
        sum = fma(at.load(rows + offset * channels), at.load(block + i * channels), sum);
      });
      sums[corner][i] = sum_of_lanes(sum);
    }
  }
}

void write_point_grads(float* points, int64_t count, int64_t axes, const GridRows<float>& weight_grads,
                       const GridCorners& corners) {
  for (int64_t axis = 0; axis < axes; ++axis) {
    float sums[kGridBlock];
    for (size_t i = 0; i < kGridBlock; i += hn::Lanes(Floats())) {
      Vector sum = all(0);
      for (int corner = 0; corner < corners.count; ++corner)
        sum = hn::MulAdd(load(&weight_grads[corner][i]), load(&corners.slope[axis][corner][i]), sum);
      store(sums + i, sum);
    }
    for (int64_t i = 0; i < count; ++i) points[i * axes + axis] = sums[i];
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// The sizes of a call, and its grid as contiguous float32.
class Sampling {
 public:
  Sampling(const Tensor& input, const Tensor& grid, const GridMethod& method)
      : channels(input.size(1)),
        extent(input.sizes().slice(2)),
        pixels(detail::checked_numel(extent)),
        points(detail::checked_numel(grid.sizes().slice(1, extent.size()))),
        grid_(contiguous(grid)),
        method_(method) {
    TENON_CHECK(pixels <= INT32_MAX, "a channel can have at most {} pixels, got shape {}", INT32_MAX,
                input.sizes());
  }

  // Calls `body(first, count, corners)` for each block of those points of one sample, in order.
  template <class Body>
  void for_each_block(int64_t sample, Span span, bool with_slopes, const Body& body) const {
    GridCorners corners;
    for (int64_t first = span.begin; first < span.end; first += kGridBlock) {
      const int64_t count = std::min<int64_t>(kGridBlock, span.end - first);
      TENON_FOR_TARGET(find_corners)(corners,
                                     elements(grid_) + (sample * points + first) * std::ssize(extent), count,
                                     extent, method_, with_slopes);
      body(first, count, corners);
    }
  }

  // Calls `body(sample, first, count, corners)` for every block, on the pool's threads.
  template <class Body>
  void for_all_blocks(bool with_slopes, const Body& body) const {
    const int64_t blocks = ceil_div(points, kGridBlock);
    parallel_for(0, grid_.size(0) * blocks, kTaskElements / 8 / kGridBlock / (channels + 2),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t block = begin; block < end; ++block) {
                     const int64_t first = block % blocks * kGridBlock;
                     for_each_block(block / blocks, {first, std::min<int64_t>(first + kGridBlock, points)},
                                    with_slopes, [&](const auto&... rest) { body(block / blocks, rest...); });
                   }
                 });
  }

  // Making the rows is a pass over the input, which few points would not repay.
  bool by_rows() const { return channels >= 8 && 4 * points >= pixels; }

  // The input as float32 [N, pixels, C] if by_rows, and otherwise as [N, C, pixels].
  Tensor laid_out(const Tensor& input) const { return contiguous(by_rows() ? input.movedim(1, -1) : input); }

  // Some points of some channels of `planes` [N, C, points], as [point][channel] in the task's scratch
  // memory.
  float* block_of(const Tensor& planes, Span which, int64_t first, int64_t count) const {
    float* block = task_scratch(count * which.size());
    detail::transpose_block(block, which.size(), elements(planes) + which.begin * points + first, points,
                            which.size(), count);
    return block;
  }

  int64_t channels;
  IntArrayRef extent;
  int64_t pixels;
  int64_t points;

 private:
  Tensor grid_;
  GridMethod method_;
};

void forward_kernel(Tensor& out, const Tensor& input, const Tensor& grid, const GridMethod& method) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& y) {
    const Sampling call(input, grid, method);
    const Tensor x = call.laid_out(input);
    call.for_all_blocks(false, [&](int64_t sample, int64_t first, int64_t count, const GridCorners& corners) {
      const int64_t start = sample * call.channels;
      if (call.by_rows()) {
        float* block = task_scratch(count * call.channels);
        TENON_FOR_TARGET(sample_rows)(block, count, elements(x) + start * call.pixels, call.channels,
                                      corners);
        return detail::transpose_block(elements(y) + start * call.points + first, call.points, block,
                                       call.channels, count, call.channels);
      }
      for (int64_t plane = start; plane < start + call.channels; ++plane) {
        TENON_FOR_TARGET(sample_channel)(elements(y) + plane * call.points + first, count,
                                         elements(x) + plane * call.pixels, corners);
      }
    });
  });
}

// In these two a thread takes whole channels, so each pixel gets its terms in one order.
void scatter_by_planes(const Tensor& dx, const Tensor& dy, const Sampling& call) {
  const auto scatter = [&](Span planes, int64_t first, int64_t count, const GridCorners& corners) {
    for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
      float* channel = elements(dx) + plane * call.pixels;
      const float* from = elements(dy) + plane * call.points + first;
      for (int corner = 0; corner < corners.count; ++corner) {
        for (int64_t i = 0; i < count; ++i) {
          const int32_t offset = corners.offset[corner][i];
          if (offset != kOutside) channel[offset] += from[i] * corners.weight[corner][i];
        }
      }
    }
  };
  const int64_t grain = kTaskElements / 8 / (call.points + 1);
  parallel_for(0, dx.size(0) * call.channels, grain, [&](int64_t begin, int64_t end) {
    std::fill(elements(dx) + begin * call.pixels, elements(dx) + end * call.pixels, 0.0F);
    for (int64_t sample = begin / call.channels; sample * call.channels < end; ++sample) {
      const Span planes{std::max(begin, sample * call.channels), std::min(end, (sample + 1) * call.channels)};
      call.for_each_block(sample, {0, call.points}, false,
                          [&](const auto&... block) { scatter(planes, block...); });
    }
  });
}

void scatter_by_rows(const Tensor& dx, const Tensor& dy, const Sampling& call) {
  constexpr int64_t kWidest = 32;
  const int64_t parts = ceil_div(call.channels, kWidest);
  parallel_for(0, dx.size(0) * parts, kTaskElements / kWidest / call.points, [&](int64_t begin, int64_t end) {
    std::vector<float> rows;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t channel = task % parts * kWidest;
      const Span planes =
          Span{channel, std::min(channel + kWidest, call.channels)}.shifted(task / parts * call.channels);
      const int64_t width = planes.size();
      rows.assign(call.pixels * width, 0);
      call.for_each_block(task / parts, {0, call.points}, false,
                          [&](int64_t first, int64_t count, const GridCorners& corners) {
                            TENON_FOR_TARGET(scatter_rows)(
                                rows.data(), width, call.block_of(dy, planes, first, count), count, corners);
                          });
      for (int64_t first = 0; first < call.pixels; first += kGridBlock) {
        detail::transpose_block(elements(dx) + planes.begin * call.pixels + first, call.pixels,
                                &rows[first * width], width, std::min(kGridBlock, call.pixels - first),
                                width);
      }
    }
  });
}

void input_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Tensor& grid,
                       const GridMethod& method) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& dx) {
    const Sampling call(input, grid, method);
    (call.by_rows() ? scatter_by_rows : scatter_by_planes)(dx, contiguous(grad), call);
  });
}

void grid_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Tensor& grid,
                      const GridMethod& method) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& result) {
    const Sampling call(input, grid, method);
    const Tensor x = call.laid_out(input);
    const Tensor dy = contiguous(grad);
    const int64_t axes = grid.size(-1);
    call.for_all_blocks(true, [&](int64_t sample, int64_t first, int64_t count, const GridCorners& corners) {
      GridRows<float> weight_grads;
      for (int corner = 0; corner < corners.count; ++corner)
        std::fill_n(weight_grads[corner], kGridBlock, 0.0F);
      const Span planes{sample * call.channels, (sample + 1) * call.channels};
      if (call.by_rows()) {
        TENON_FOR_TARGET(weight_grads_of_rows)(weight_grads, call.block_of(dy, planes, first, count), count,
                                               elements(x) + planes.begin * call.pixels, call.channels,
                                               corners);
      }
      for (int64_t plane = planes.begin; !call.by_rows() && plane < planes.end; ++plane) {
        TENON_FOR_TARGET(add_weight_grads)(weight_grads, elements(dy) + plane * call.points + first, count,
                                           elements(x) + plane * call.pixels, corners);
      }
      TENON_FOR_TARGET(write_point_grads)(elements(result) + (sample * call.points + first) * axes, count,
                                          axes, weight_grads, corners);
    });
  });
}

}  // namespace

void add_grid_sample_kernels() {
  op::grid_sampler.add_kernel(kCPU, kComputedInFloat32, forward_kernel);
  op::grid_sampler_input_grad.add_kernel(kCPU, kComputedInFloat32, input_grad_kernel);
  op::grid_sampler_grid_grad.add_kernel(kCPU, kComputedInFloat32, grid_grad_kernel);
}

}  // namespace tenon::cpu
#endif
