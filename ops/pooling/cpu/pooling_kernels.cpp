// Pooling, vectorised over channels. Forward and backward alike gather: each result pixel lists the source
// pixels that it reads, so no two threads write one place. Except for the maxima, the lists come from one
// AxisMap an axis. Taps are counted in floats, which the shape rule allows for by limiting their number.

#include <algorithm>
#include <cmath>

#include "core/src/cpu/simd.h"
#include "few_channels.h"
#include "ops/pooling/ops.h"
#include "ops/support/window.h"
#include "ops/toolkit/cpu/images.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/cpu/pooling_kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

struct Source {
  int64_t offset;  // from the start of its image
  float value;
};

// `pixel` is passed by value, so that the compiler knows that no store can change what it captured.
template <class Pixel>
HWY_NOINLINE void gather_row(Pixel pixel, int64_t to, int64_t from, int64_t channels, const Source* sources,
                             ArrayRef<size_t> ends) {
  size_t begin = 0;
  for (const size_t end : ends) {
    const ArrayRef<Source> listed(sources + begin, sources + end);
    if (listed.size() == 1) {
      // The backward of windows that do not overlap. Knowing the count removes the inner loop.
      const Source only = listed[0];
      for_each_pack(channels, [&](auto at) HWY_ATTR { pixel(at, to, from, ArrayRef<Source>(only)); });
    } else {
      for_each_pack(channels, [&](auto at) HWY_ATTR { pixel(at, to, from, listed); });
    }
    begin = end;
    to += channels;
  }
}

// Calls `pixel(at, result offset, source image offset, sources)` for every pack of `result`. A source's value
// is `combine` of its row's weight and its column's.
template <class Combine, class Pixel>
HWY_INLINE void gather_pixels(const Images& result, const Images& source, const AxisMap& rows,
                              const AxisMap& columns, const Combine& combine, const Pixel& pixel) {
  // A task is one row of several images, which share its lists.
  const int64_t row_floats = std::max(result.offset(1, 0, 0), source.offset(1, 0, 0)) / result.height + 1;
  const int64_t images = std::clamp<int64_t>(kTaskElements / row_floats, 1, result.count);
  const int64_t tasks = ceil_div(result.count, images) * result.height;
  parallel_for(0, tasks, kTaskElements / (images * row_floats), [&](int64_t begin, int64_t end) HWY_ATTR {
    std::vector<Source> sources;
    std::vector<size_t> ends(result.width);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task % result.height;
      sources.clear();
      for (int64_t column = 0; column < result.width; ++column) {
        for (const AxisMap::Term& r : rows.outputs[row]) {
          for (const AxisMap::Term& c : columns.outputs[column]) {
            sources.push_back(
                {source.offset(0, r.input, c.input), static_cast<float>(combine(r.weight, c.weight))});
          }
        }
        ends[column] = sources.size();
      }
      const int64_t first = task / result.height * images;
      for (int64_t image = first; image < std::min(first + images, result.count); ++image) {
        gather_row(pixel, result.offset(image, row, 0), source.offset(image, 0, 0), result.channels,
                   sources.data(), ends);
      }
    }
  });
}

// One chain of additions loses digits as it grows, so a longer list of sources is summed by halves.
constexpr size_t kLongestChain = 256;

template <class At>
HWY_INLINE Pack sum_in_order(At at, const float* image, ArrayRef<Source> sources) {
  Pack sum(0);
  for (const Source& source : sources) sum = fma(at.load(image + source.offset), Pack(source.value), sum);
  return sum;
}

template <class At>
HWY_NOINLINE Pack sum_by_halves(At at, const float* image, ArrayRef<Source> sources) {
  if (sources.size() <= kLongestChain) return sum_in_order(at, image, sources);
  const size_t half = sources.size() / 2;
  const Pack first = sum_by_halves(at, image, sources.slice(0, half));
  return first + sum_by_halves(at, image, sources.slice(half));
}

size_t longest_list(const AxisMap& map) {
  size_t longest = 0;
  for (const auto& terms : map.outputs) longest = std::max(longest, terms.size());
  return longest;
}

}  // namespace

void weighted_sums(const Images& y, const Images& x, const AxisMap& rows, const AxisMap& columns) {
  const auto gather_with = [&](auto sum) HWY_ATTR {
    gather_pixels(
        y, x, rows, columns, std::multiplies(),
        [in = x.data, out = y.data, sum](auto at, int64_t to, int64_t from, ArrayRef<Source> sources)
            HWY_ATTR { at.store(out + to, sum(at, in + from, sources)); });
  };
  // Chosen once, so that the loop over small windows holds no call.
  if (longest_list(rows) * longest_list(columns) <= kLongestChain) {
    gather_with([](auto... arguments) HWY_ATTR { return sum_in_order(arguments...); });
  } else {
    gather_with([](auto... arguments) HWY_ATTR { return sum_by_halves(arguments...); });
  }
}

// Straight from the windows, since making the lists would take a small call longer than the pooling.
void maxima(Images y, int32_t* winners, Images x, const Window& window) {
  detail::SmallVector<Span, 64> column_taps;
  for (int64_t column = 0; column < y.width; ++column)
    column_taps.push_back(window.columns.taps_inside(column, x.width));
  const int64_t row_floats = y.offset(0, window.taps(), 0) + 1;
  parallel_for(
      0, y.count * y.height, 2 * kTaskElements / row_floats, [&](int64_t begin, int64_t end) HWY_ATTR {
        const WindowAxis rows = window.rows;
        const WindowAxis columns = window.columns;
        const Images in = x;
        const Images out = y;
        for (int64_t line = begin; line < end; ++line) {
          const int64_t row = line % out.height;
          const Span row_taps = rows.taps_inside(row, in.height);
          const float* image = in.pixel(line / out.height, 0, 0);
          for (int64_t column = 0; column < out.width; ++column) {
            const Span taps = column_taps[column];
            const bool misses = row_taps.size() <= 0 || taps.size() <= 0;  // as a dilated window can
            for_each_pack(out.channels, [&](auto at) HWY_ATTR {
              Pack best(-INFINITY);
              Pack winner(misses ? -1 : static_cast<int>(row_taps.begin * columns.taps + taps.begin));
              for (int64_t r = row_taps.begin; r < row_taps.end; ++r) {
                const float* from = image + in.offset(0, rows.input_of(row, r), 0);
                Pack tap(static_cast<int>(r * columns.taps + taps.begin));
                for (int64_t s = taps.begin; s < taps.end; ++s, tap = tap + Pack(1)) {
                  const Pack value = at.load(from + columns.input_of(column, s) * in.channels);
                  const Mask wins = either(value > best, is_nan(value));
                  best = select(wins, value, best);
                  winner = select(wins, tap, winner);
                }
              }
              at.store(out.pixel(0, line, column), best);
              at.store(winners + out.offset(0, line, column), winner);
            });
          }
        }
      });
}

// The maps' weights add up to the number of the tap.
void route_to_winners(const Images& dx, const Images& dy, const int32_t* winners, const AxisMap& rows,
                      const AxisMap& columns) {
  const auto pixel = [in = dy.data, out = dx.data, winners](auto at, int64_t to, int64_t from,
                                                            ArrayRef<Source> sources) HWY_ATTR {
    Pack sum(0);
    for (const Source& source : sources) {
      const Mask won = at.load(winners + from + source.offset) == Pack(source.value);
      sum = sum + select(won, at.load(in + from + source.offset), Pack(0));
    }
    at.store(out + to, sum);
  };
  gather_pixels(dx, dy, rows, columns, std::plus(), pixel);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(weighted_sums);
HWY_EXPORT(maxima);
HWY_EXPORT(route_to_winners);

// The inputs of each window along an axis, each weighted by `scale` times its tap.
AxisMap tap_map(const WindowAxis& axis, int64_t input_size, int64_t output_size, int64_t scale) {
  AxisMap map{.input_size = input_size};
  for (int64_t output = 0; output < output_size; ++output) {
    auto& terms = map.outputs.emplace_back();
    const Span taps = axis.taps_inside(output, input_size);
    for (int64_t t = taps.begin; t < taps.end; ++t) {
      terms.push_back({axis.input_of(output, t), static_cast<double>(t * scale)});
    }
  }
  return map;
}

std::pair<AxisMap, AxisMap> tap_maps(const Window& window, const Tensor& input, const Tensor& output) {
  return {tap_map(window.rows, input.size(2), output.size(2), window.columns.taps),
          tap_map(window.columns, input.size(3), output.size(3), 1)};
}

void max_pool_kernel(op::TensorPair& out, const Tensor& input, const Window& window) {
  write_staged(std::get<0>(out), MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& y) {
    HWY_DYNAMIC_DISPATCH(maxima)(Images(y), elements<int32_t>(std::get<1>(out)), Images(channels_last(input)),
                                 window);
  });
}

void max_pool_backward_kernel(Tensor& out, const Tensor& grad, const Tensor& winner,
                              IntArrayRef /*input_sizes*/, const Window& window) {
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& dx) {
    if (has_few_channels(dx) || overlap_of(window, dx.sizes(), grad.sizes()) > kMostOverlap) {
      return scatter_to_winners(Images(dx), Images(channels_last(grad)),
                                elements<int32_t>(channels_last(winner, kInt32)), window);
    }
    const auto [rows, columns] = tap_maps(window, dx, grad);
    HWY_DYNAMIC_DISPATCH(route_to_winners)(Images(dx), Images(channels_last(grad)),
                                           elements<int32_t>(channels_last(winner, kInt32)),
                                           rows.transposed(), columns.transposed());
  });
}

void resample_kernel(Tensor& out, const Tensor& input, const AxisMap& rows, const AxisMap& columns) {
  if (has_few_channels(input)) return resample_by_axes(out, input, rows, columns);
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& y) {
    HWY_DYNAMIC_DISPATCH(weighted_sums)(Images(y), Images(channels_last(input)), rows, columns);
  });
}

}  // namespace

void add_pooling_kernels() {
  op::max_pool2d.add_kernel(kCPU, kComputedInFloat32, max_pool_kernel);
  op::max_pool2d_backward.add_kernel(kCPU, kComputedInFloat32, max_pool_backward_kernel);
  op::resample2d.add_kernel(kCPU, kComputedInFloat32, resample_kernel);
}

}  // namespace tenon::cpu
#endif
