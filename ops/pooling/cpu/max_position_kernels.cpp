// Max pooling that gives positions, over regular or adaptive windows, with vectors running over the channels.

#include "core/src/cpu/simd.h"
#include "ops/pooling/ops.h"
#include "pooling_bands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/cpu/max_position_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// The window of an output reads every `step`-th input of its span along each axis. A lane holds a position as
// a T.
template <class T, class P = PackFor<T>>
void maxima_at(Images y, Images x, int64_t image, Span band, int64_t* positions, const Span* rows,
               const Span* columns, int64_t row_step, int64_t column_step) {
  T* found = task_scratch<T>(y.channels);
  for (int64_t row = band.begin; row < band.end; ++row) {
    for (int64_t column = 0; column < y.width; ++column) {
      const Span down = rows[row];
      const Span across = columns[column];
      const bool misses = down.size() <= 0 || across.size() <= 0;  // as a dilated window can
      for_each_pack<P>(y.channels, [&](auto at) HWY_ATTR {
        P best(-INFINITY);
        P winner(static_cast<T>(misses ? -1 : down.begin * x.width + across.begin));
        for (int64_t r = down.begin; r < down.end; r += row_step) {
          for (int64_t c = across.begin; c < across.end; c += column_step) {
            const P value = at.load(x.pixel<T>(image, r, c));
            const auto wins = either(value > best, is_nan(value));
            best = select(wins, value, best);
            winner = select(wins, P(static_cast<T>(r * x.width + c)), winner);
          }
        }
        at.store(y.pixel<T>(image, row, column), best);
        at.store(found, winner);
      });
      int64_t* to = positions + y.offset(image, row, column);
      for (int64_t channel = 0; channel < y.channels; ++channel)
        to[channel] = static_cast<int64_t>(found[channel]);
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

// The windows along one axis.
struct Spans {
  std::vector<Span> of_outputs;
  int64_t step = 1;
};

template <class T>
void pool_in(const op::TensorPair& out, const Tensor& input, const Spans& rows, const Spans& columns) {
  const Tensor& maxima = std::get<0>(out);
  write_staged(maxima, maxima.suggest_memory_format(), dtype_of<T>, [&](const Tensor& y) {
    write_staged(std::get<1>(out), MemoryFormat::ChannelsLast, kInt64, [&](const Tensor& positions) {
      const Tensor x = staged(input, input.suggest_memory_format(), dtype_of<T>);
      const auto source_rows = [&](Span band) {
        Span read{x.size(2), 0};
        for (int64_t row = band.begin; row < band.end; ++row) {
          const Span span = rows.of_outputs[row];
          if (span.size() > 0) read = {std::min(read.begin, span.begin), std::max(read.end, span.end)};
        }
        return read.size() > 0 ? read : Span{};
      };
      for_each_band(Images(y), Images(x), source_rows, [&](const auto&... band) {
        TENON_FOR_TARGET(maxima_at<T>)(band..., elements<int64_t>(positions), rows.of_outputs.data(),
                                       columns.of_outputs.data(), rows.step, columns.step);
      });
    });
  });
}

void pool(const op::TensorPair& out, const Tensor& input, const Spans& rows, const Spans& columns) {
  const bool fits_float = input.dtype() != kFloat64 && input.size(2) * input.size(3) <= int64_t{1} << 24;
  (fits_float ? pool_in<float> : pool_in<double>)(out, input, rows, columns);
}

void regular_kernel(op::TensorPair& out, const Tensor& input, const Window& window) {
  const auto spans_along = [&](const WindowAxis& axis, int64_t dim) {
    Spans spans{{}, axis.dilation};
    for (int64_t output = 0; output < std::get<0>(out).size(dim); ++output) {
      const Span taps = axis.taps_inside(output, input.size(dim));
      spans.of_outputs.push_back(
          {axis.input_of(output, taps.begin), axis.input_of(output, taps.end - 1) + 1});
    }
    return spans;
  };
  pool(out, input, spans_along(window.rows, 2), spans_along(window.columns, 3));
}

void adaptive_kernel(op::TensorPair& out, const Tensor& input, IntArrayRef output_size) {
  const auto spans_along = [&](int64_t axis) {
    Spans spans;
    for (int64_t output = 0; output < output_size[axis]; ++output)
      spans.of_outputs.push_back(adaptive_window(input.size(2 + axis), output_size[axis], output));
    return spans;
  };
  pool(out, input, spans_along(0), spans_along(1));
}

}  // namespace

void add_max_position_kernels() {
  op::max_pool2d_with_indices.add_kernel(kCPU, kFloatingDtypes, regular_kernel);
  op::adaptive_max_pool2d.add_kernel(kCPU, kFloatingDtypes, adaptive_kernel);
}

}  // namespace tenon::cpu
#endif
