// Max pooling, with vectors running over the channels. The backward gathers too: each pixel of the input
// looks at the windows that hold it, so no two threads write one place. Taps are counted in floats, which the
// shape rule allows for by limiting their number.

#include "core/src/cpu/simd.h"
#include "ops/pooling/ops.h"
#include "pooling_bands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/cpu/max_pool_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// The arguments are copies, so that the compiler knows that no store changes them.
template <class T, class P = PackFor<T>>
void maxima(Images y, Images x, int64_t image, Span band, int32_t* winners, Window window,
            const Span* column_taps) {
  const auto [rows, columns, ceil_mode] = window;
  for (int64_t row = band.begin; row < band.end; ++row) {
    const Span row_taps = rows.taps_inside(row, x.height);
    for (int64_t column = 0; column < y.width; ++column) {
      const Span taps = column_taps[column];
      const bool misses = row_taps.size() <= 0 || taps.size() <= 0;  // as a dilated window can
      for_each_pack<P>(y.channels, [&, rows = rows, columns = columns](auto at) HWY_ATTR {
        P best(-INFINITY);
        P winner(misses ? -1 : static_cast<int>(row_taps.begin * columns.taps + taps.begin));
        for (int64_t r = row_taps.begin; r < row_taps.end; ++r) {
          const T* from = x.pixel<T>(image, rows.input_of(row, r), 0);
          P tap(static_cast<int>(r * columns.taps + taps.begin));
          for (int64_t s = taps.begin; s < taps.end; ++s, tap = tap + P(1)) {
            const P value = at.load(from + columns.input_of(column, s) * x.channels);
            const auto wins = either(value > best, is_nan(value));
            best = select(wins, value, best);
            winner = select(wins, tap, winner);
          }
        }
        at.store(y.pixel<T>(image, row, column), best);
        at.store(winners + y.offset(image, row, column), winner);
      });
    }
  }
}

// The maps list the windows that hold each input, and their weights add up to the number of the tap.
template <class T, class P = PackFor<T>>
void route_to_winners(Images dx, Images dy, int64_t image, Span band, const int32_t* winners,
                      const AxisMap& rows, const AxisMap& columns) {
  for (int64_t row = band.begin; row < band.end; ++row) {
    const ArrayRef<AxisMap::Term> of_row = rows.outputs[row];
    for (int64_t column = 0; column < dx.width; ++column) {
      const ArrayRef<AxisMap::Term> of_column = columns.outputs[column];
      for_each_pack<P>(dx.channels, [&](auto at) HWY_ATTR {
        P sum(0);
        for (const auto [r, row_tap] : of_row) {
          for (const auto [c, column_tap] : of_column) {
            const auto won = at.load(winners + dy.offset(image, r, c)) == P(row_tap + column_tap);
            sum = sum + select(won, at.load(dy.pixel<T>(image, r, c)), P(0));
          }
        }
        at.store(dx.pixel<T>(image, row, column), sum);
      });
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// The windows that hold each input along an axis, each weighted by `scale` times the input's tap.
AxisMap windows_of_inputs(const WindowAxis& axis, int64_t input_size, int64_t output_size, int64_t scale) {
  AxisMap map{.input_size = output_size, .outputs = std::vector<std::vector<AxisMap::Term>>(input_size)};
  for (int64_t output = 0; output < output_size; ++output) {
    const Span taps = axis.taps_inside(output, input_size);
    for (int64_t t = taps.begin; t < taps.end; ++t)
      map.outputs[axis.input_of(output, t)].push_back({output, static_cast<double>(t * scale)});
  }
  return map;
}

// For few channels or many windows on each input. One thread takes a whole image, in order. A window that
// misses the image has the tap -1.
template <class T>
void scatter_to_winners(const Images& dx, const Images& dy, const int32_t* winners, const Window& window) {
  const auto row_taps = static_cast<int32_t>(window.columns.taps);
  parallel_for(0, dx.count, kTaskElements / dx.offset(1, 0, 0), [&](int64_t begin, int64_t end) {
    std::fill(dx.pixel<T>(begin, 0, 0), dx.pixel<T>(end, 0, 0), T{0});
    for (int64_t line = begin * dy.height; line < end * dy.height; ++line) {
      const int64_t image = line / dy.height;
      const int64_t row = line % dy.height;
      for (int64_t column = 0, from = dy.offset(image, row, 0); column < dy.width; ++column) {
        for (int64_t channel = 0; channel < dy.channels; ++channel, ++from) {
          const int32_t tap = winners[from];
          if (tap < 0) continue;
          dx.pixel<T>(image, window.rows.input_of(row, tap / row_taps),
                      window.columns.input_of(column, tap % row_taps))[channel] += dy.pixel<T>(0, 0, 0)[from];
        }
      }
    }
  });
}

template <class T>
void forward_kernel(op::TensorPair& out, const Tensor& input, const Window& window) {
  const Tensor& y = std::get<0>(out);
  if (y.numel() == 0) return;
  const Tensor x = dense_images(input);
  detail::SmallVector<Span, 64> column_taps;
  for (int64_t column = 0; column < y.size(3); ++column)
    column_taps.push_back(window.columns.taps_inside(column, x.size(3)));
  const auto source_rows = [&](Span band) {
    return Span{
        std::clamp<int64_t>(window.rows.input_of(band.begin, 0), 0, x.size(2)),
        std::clamp<int64_t>(window.rows.input_of(band.end - 1, window.rows.taps - 1) + 1, 0, x.size(2))};
  };
  for_each_band(Images(y), Images(x), source_rows, [&](const auto&... band) {
    TENON_FOR_TARGET(maxima<T>)(band..., elements<int32_t>(std::get<1>(out)), window, column_taps.data());
  });
}

template <class T>
void backward_kernel(Tensor& out, const Tensor& grad, const Tensor& winner, IntArrayRef /*input_sizes*/,
                     const Window& window) {
  if (out.numel() == 0) return;
  const Tensor winners = channels_last(winner, kInt32);
  if (has_few_channels(out) || overlap_of(window, out.sizes(), grad.sizes()) > kMostOverlap) {
    return write_staged(out, MemoryFormat::ChannelsLast, dtype_of<Wide<T>>, [&](const Tensor& dx) {
      scatter_to_winners<Wide<T>>(Images(dx), Images(channels_last(grad, dx.dtype())),
                                  elements<int32_t>(winners), window);
    });
  }
  const AxisMap rows = windows_of_inputs(window.rows, out.size(2), grad.size(2), window.columns.taps);
  const AxisMap columns = windows_of_inputs(window.columns, out.size(3), grad.size(3), 1);
  for_each_band(
      Images(out), Images(dense_images(grad)), [&](Span band) { return inputs_of(rows, band); },
      [&](const auto&... band) {
        TENON_FOR_TARGET(route_to_winners<T>)(band..., elements<int32_t>(winners), rows, columns);
      });
}

}  // namespace

void add_max_pool_kernels() {
  for_each_floating([]<class T>() {
    op::max_pool2d.add_kernel(kCPU, dtype_of<T>, forward_kernel<T>);
    op::max_pool2d_backward.add_kernel(kCPU, dtype_of<T>, backward_kernel<T>);
  });
}

}  // namespace tenon::cpu
#endif
