// A convolution with one filter for each channel. There is no sum over channels to make a matrix product of,
// so vectors run over the channels, and a few neighbouring pixels share each tap's load.

#include "convolution.h"
#include "core/src/cpu/simd.h"
#include "core/src/cpu/strided_copy.h"
#include "ops/toolkit/cpu/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/cpu/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack-inl.h"

#ifndef TENON_DEPTHWISE_ROW
#define TENON_DEPTHWISE_ROW
namespace tenon::cpu {

// A row of pixels, each of which meets the image through every tap. Steps and offsets count floats.
struct DepthwiseRow {
  float* pixels;
  int64_t pixel_step;
  int64_t count;
  const float* image;
  int64_t image_step;
  ArrayRef<int64_t> tap_offsets;
  /// [tap][channel]
  float* taps;
  int64_t channels;
};

}  // namespace tenon::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

template <int kPixels>
HWY_INLINE void filter_pixels(const DepthwiseRow& row, int64_t first, const float* bias) {
  const int64_t step = row.image_step;
  for (int64_t next = 0; next < row.channels; next += kLanes) {
    const int64_t c = std::min(next, row.channels - kLanes);  // the last vector may overlap the one before
    Pack sums[kPixels];
    for (Pack& sum : sums) sum = bias ? load(bias + c) : Pack(0);
    const float* tap = row.taps + c;
    for (const int64_t offset : row.tap_offsets) {
      const float* from = row.image + first * step + offset + c;
      HWY_UNROLL(7)
      for (int p = 0; p < kPixels; ++p) sums[p] = fma(load(tap), load(from + p * step), sums[p]);
      tap += row.channels;
    }
    HWY_UNROLL(7)
    for (int p = 0; p < kPixels; ++p) store(row.pixels + (first + p) * row.pixel_step + c, sums[p]);
  }
}

template <int kTaps>
HWY_INLINE void sum_taps(const DepthwiseRow& row, int64_t first) {
  for (int64_t next = 0; next < row.channels; next += kLanes) {
    const int64_t c = std::min(next, row.channels - kLanes);
    Pack sums[kTaps];
    for (Pack& sum : sums) sum = Pack(0);
    for (int64_t p = 0; p < row.count; ++p) {
      const Pack grad = load(row.pixels + p * row.pixel_step + c);
      const float* from = row.image + p * row.image_step + c;
      HWY_UNROLL(9)
      for (int t = 0; t < kTaps; ++t) sums[t] = fma(grad, load(from + row.tap_offsets[first + t]), sums[t]);
    }
    const Mask counted = hn::FirstN(Floats(), next - c);
    HWY_UNROLL(9)
    for (int t = 0; t < kTaps; ++t) {
      float* total = row.taps + (first + t) * row.channels + c;
      store(total, load(total) + select(counted, Pack(0), sums[t]));
    }
  }
}

}  // namespace

// Writes the pixels.
void filter_row(DepthwiseRow row, const float* bias) {
  int64_t done = 0;
  for (; done + 7 <= row.count && row.count - done != 8; done += 7) filter_pixels<7>(row, done, bias);
  for (; done + 4 <= row.count; done += 4) filter_pixels<4>(row, done, bias);
  for (; done < row.count; ++done) filter_pixels<1>(row, done, bias);
}

// Adds to the taps.
void add_tap_gradients(DepthwiseRow row) {
  const int64_t taps = std::ssize(row.tap_offsets);
  int64_t done = 0;
  for (; done + 9 <= taps; done += 9) sum_taps<9>(row, done);
  for (; done + 3 <= taps; done += 3) sum_taps<3>(row, done);
  for (; done < taps; ++done) sum_taps<1>(row, done);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(filter_row);
HWY_EXPORT(add_tap_gradients);

// Bands of a few rows of `pixels`, and what they read of `source`.
class Bands {
 public:
  Bands(const Images& pixels, const Images& source, Axis rows, Axis columns)
      : pixels_(pixels), source_(source), rows_(std::move(rows)), columns_(std::move(columns)) {
    const int64_t wanted = std::max<int64_t>(2 * kTaskElements / (columns_.count * pixels.channels), 2);
    height_ = ceil_div(rows_.count, ceil_div(rows_.count, wanted));
    per_image_ = ceil_div(rows_.count, height_);
  }

  int64_t count() const { return pixels_.count * per_image_; }
  int64_t per_task() const { return kTaskElements / (height_ * columns_.count * pixels_.channels); }

  /// Those of the filters' taps that these axes use, as [tap][channel].
  Tensor gather_taps(const Images& filters) const {
    Tensor taps =
        detail::allocate({std::ssize(rows_.taps), std::ssize(columns_.taps), filters.count}, kFloat32);
    float* next = elements(taps);
    for (const Axis::Tap& row : rows_.taps) {
      for (const Axis::Tap& column : columns_.taps) {
        for (int64_t c = 0; c < filters.count; ++c) *next++ = *filters.pixel(c, row.index, column.index);
      }
    }
    return taps;
  }

  /// Calls `body` for each row of a band, and returns those rows, counted on from one image to the next.
  template <class Body>
  Span for_each_row(int64_t band, float* taps, const Body& body) const {
    const int64_t image = band / per_image_;
    const Span rows{band % per_image_ * height_, std::min((band % per_image_ + 1) * height_, rows_.count)};
    const Region region{
        image, rows_.reads_of(rows), columns_.reads_of({0, columns_.count}), {0, source_.channels}};
    const RegionView view = view_region(source_, region, task_scratch(region.floats()));
    detail::SmallVector<int64_t, 32> offsets;
    for (int64_t r = 0; r < std::ssize(rows_.taps); ++r) {
      for (int64_t s = 0; s < std::ssize(columns_.taps); ++s)
        offsets.push_back(r * view.rows.tap + s * view.columns.tap);
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      body(DepthwiseRow{pixels_.pixel(image, rows_.first + row * rows_.step, columns_.first),
                        columns_.step * pixels_.channels,
                        columns_.count,
                        view.origin + (row - rows.begin) * view.rows.output,
                        view.columns.output,
                        {offsets.data(), offsets.size()},
                        taps,
                        pixels_.channels});
    }
    return rows.shifted(image * rows_.count);
  }

  void filter(const Images& filters, const float* bias, const RowsDone& done) const {
    const Tensor taps = gather_taps(filters);
    parallel_for(0, count(), per_task(), [&](int64_t begin, int64_t end) {
      for (int64_t band = begin; band < end; ++band) {
        const Span rows = for_each_row(band, elements(taps), [&](const DepthwiseRow& row) {
          HWY_DYNAMIC_DISPATCH(filter_row)(row, bias);
        });
        if (done) done(rows, {0, pixels_.channels});
      }
    });
  }

 private:
  const Images& pixels_;
  const Images& source_;
  Axis rows_;
  Axis columns_;
  int64_t height_;
  int64_t per_image_;
};

Bands output_bands(const Convolution& c) {
  return {c.output, c.input, forward_axis(c.window.rows, c.output.height),
          forward_axis(c.window.columns, c.output.width)};
}

}  // namespace

bool depthwise::suits(const Convolution& c) {
  return c.groups == c.input.channels && c.groups == c.output.channels &&
         c.groups >= std::max<int64_t>(tile_kernels().lanes, 2);
}

void depthwise::forward(const Convolution& convolution, const float* bias, const RowsDone& done) {
  output_bands(convolution).filter(convolution.filters, bias, done);
}

void depthwise::input_grad(const Convolution& c) {
  for_each_phase(c.window, c.input, [&](const Axis& rows, const Axis& columns) {
    Bands(c.input, c.output, rows, columns).filter(c.filters, nullptr, {});
  });
}

// Chunks of the bands, fixed by the shape, each sum into taps of their own.
void depthwise::weight_grad(const Convolution& convolution) {
  const Bands bands = output_bands(convolution);
  const int64_t taps = convolution.window.taps();
  const int64_t chunks =
      std::min<int64_t>(ceil_div(bands.count(), std::max<int64_t>(bands.per_task(), 1)), 64);
  const Tensor partial = detail::allocate({chunks, taps * convolution.groups}, kFloat32);
  parallel_tasks(chunks, [&](int64_t chunk) {
    float* sums = elements(partial) + chunk * partial.size(1);
    std::fill_n(sums, partial.size(1), 0.0F);
    for (int64_t band = bands.count() * chunk / chunks; band < bands.count() * (chunk + 1) / chunks; ++band) {
      bands.for_each_row(band, sums, HWY_DYNAMIC_DISPATCH(add_tap_gradients));
    }
  });
  const Tensor total = detail::allocate({partial.size(1)}, kFloat32);
  add_rows(elements(total), partial);
  detail::transpose_block(convolution.filters.data, taps, elements(total), convolution.groups, taps,
                          convolution.groups);
}

}  // namespace tenon::cpu
#endif
