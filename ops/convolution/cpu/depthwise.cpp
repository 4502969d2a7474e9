// A convolution with one filter for each channel. There is no sum over channels to make a matrix product of,
// so vectors run over the channels, and a few neighbouring pixels share each tap's load.

#include "core/src/cpu/simd.h"
#include "ops/toolkit/cpu/gemm/tile.h"
#include "regions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/cpu/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

#ifndef TENON_DEPTHWISE_ROW
#define TENON_DEPTHWISE_ROW
namespace tenon::cpu {

// A row of pixels, each of which meets the image through every tap. Steps and offsets count elements.
template <class T>
struct DepthwiseRow {
  T* pixels;
  int64_t pixel_step;
  int64_t count;
  const Wide<T>* image;
  int64_t image_step;
  ArrayRef<int64_t> tap_offsets;
  /// [tap][channel]
  Wide<T>* taps;
  int64_t channels;
};

}  // namespace tenon::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

template <int kPixels, class T, class P = PackFor<T>>
HWY_INLINE void filter_pixels(const DepthwiseRow<T>& row, int64_t first, const Wide<T>* bias) {
  const int64_t step = row.image_step;
  for (int64_t next = 0; next < row.channels; next += P::kLanes) {
    const int64_t c = std::min(next, row.channels - P::kLanes);  // the last vector may overlap the one before
    P sums[kPixels];
    for (P& sum : sums) sum = bias ? load(bias + c) : P(0);
    const Wide<T>* tap = row.taps + c;
    for (const int64_t offset : row.tap_offsets) {
      const Wide<T>* from = row.image + first * step + offset + c;
      HWY_UNROLL(7)
      for (int p = 0; p < kPixels; ++p) sums[p] = fma(load(tap), load(from + p * step), sums[p]);
      tap += row.channels;
    }
    HWY_UNROLL(7)
    for (int p = 0; p < kPixels; ++p) store(row.pixels + (first + p) * row.pixel_step + c, sums[p]);
  }
}

template <int kTaps, class T, class P = PackFor<T>>
HWY_INLINE void sum_taps(const DepthwiseRow<T>& row, int64_t first) {
  for (int64_t next = 0; next < row.channels; next += P::kLanes) {
    const int64_t c = std::min(next, row.channels - P::kLanes);
    P sums[kTaps];
    for (P& sum : sums) sum = P(0);
    for (int64_t p = 0; p < row.count; ++p) {
      const P grad = load(row.pixels + p * row.pixel_step + c);
      const Wide<T>* from = row.image + p * row.image_step + c;
      HWY_UNROLL(9)
      for (int t = 0; t < kTaps; ++t) sums[t] = fma(grad, load(from + row.tap_offsets[first + t]), sums[t]);
    }
    const auto counted = hn::FirstN(typename P::Tag(), next - c);
    HWY_UNROLL(9)
    for (int t = 0; t < kTaps; ++t) {
      Wide<T>* total = row.taps + (first + t) * row.channels + c;
      store(total, load(total) + select(counted, P(0), sums[t]));
    }
  }
}

}  // namespace

// Writes the pixels.
template <class T>
void filter_row(DepthwiseRow<T> row, const Wide<T>* bias) {
  int64_t done = 0;
  for (; done + 7 <= row.count && row.count - done != 8; done += 7) filter_pixels<7>(row, done, bias);
  for (; done + 4 <= row.count; done += 4) filter_pixels<4>(row, done, bias);
  for (; done < row.count; ++done) filter_pixels<1>(row, done, bias);
}

// Adds to the taps.
template <class T>
void add_tap_gradients(DepthwiseRow<T> row) {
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

// Bands of a few rows of a sweep's result, whose values are stored as T.
template <class T>
class Bands {
 public:
  using Sum = Wide<T>;

  explicit Bands(Sweep sweep) : sweep_(std::move(sweep)) {
    const int64_t wanted = std::max<int64_t>(2 * kTaskElements / row_size_, 2);
    height_ = ceil_div(rows_, ceil_div(rows_, wanted));
    per_image_ = ceil_div(rows_, height_);
  }

  int64_t count() const { return sweep_.result.count * per_image_; }
  int64_t per_task() const { return kTaskElements / (height_ * row_size_); }

  void filter(const Images& filters, const void* bias, const RowsDone& done) const {
    std::vector<Tensor> taps;
    taps.reserve(sweep_.phases.size());
    for (const Phase& phase : sweep_.phases) taps.push_back(gather_taps(filters, phase));
    const auto filter_one = TENON_FOR_TARGET(filter_row<T>);
    parallel_for(0, count(), per_task(), [&](int64_t begin, int64_t end) {
      for (int64_t band = begin; band < end; ++band) {
        const Images room = room_for_rows(sweep_.result, result_rows(band), dtype_of<T>);
        for (size_t phase = 0; phase < taps.size(); ++phase) {
          for_each_row(room, sweep_.phases[phase], band, elements<Sum>(taps[phase]),
                       [&](const DepthwiseRow<T>& row) { filter_one(row, static_cast<const Sum*>(bias)); });
        }
        write_rows(sweep_.result, room, result_rows(band), {0, room.channels}, done);
      }
    });
  }

  void add_to_taps(int64_t band, Sum* taps) const {
    const Images grads = read_rows(sweep_.result, result_rows(band), dtype_of<T>, Scratch::OtherInputs);
    for_each_row(grads, sweep_.phases[0], band, taps, TENON_FOR_TARGET(add_tap_gradients<T>));
  }

 private:
  Span rows_of(int64_t band) const {
    return {band % per_image_ * height_, std::min((band % per_image_ + 1) * height_, rows_)};
  }
  Span result_rows(int64_t band) const { return sweep_.result_rows(band / per_image_, rows_of(band)); }

  // Those of the filters' taps that a phase uses, as [tap][channel].
  static Tensor gather_taps(const Images& filters, const Phase& phase) {
    Tensor taps = detail::allocate({phase.taps(), filters.count}, dtype_of<Sum>);
    Sum* next = elements<Sum>(taps);
    for (const Axis::Tap& row : phase.rows.taps) {
      for (const Axis::Tap& column : phase.columns.taps) {
        for (int64_t c = 0; c < filters.count; ++c) *next++ = *filters.pixel<T>(c, row.index, column.index);
      }
    }
    return taps;
  }

  template <class Body>
  void for_each_row(const Images& pixels, const Phase& phase, int64_t band, Sum* taps,
                    const Body& body) const {
    constexpr int64_t kSize = sizeof(Sum);
    const auto& [rows, columns] = phase;
    const int64_t image = band / per_image_;
    const Span own{rows_of(band).begin, std::min(rows_of(band).end, rows.count)};
    if (own.size() <= 0) return;
    const RegionView view = view_region({sweep_.source,
                                         image,
                                         rows.reads_of(own),
                                         columns.reads_of({0, columns.count}),
                                         {0, pixels.channels}},
                                        dtype_of<Sum>, pixels.channels);
    detail::SmallVector<int64_t, 32> offsets;
    for (int64_t r = 0; r < std::ssize(rows.taps); ++r) {
      for (int64_t s = 0; s < std::ssize(columns.taps); ++s)
        offsets.push_back((r * view.rows.tap + s * view.columns.tap) / kSize);
    }
    for (int64_t row = own.begin; row < own.end; ++row) {
      body(DepthwiseRow<T>{pixels.pixel<T>(image, rows.first + row * rows.step, columns.first),
                           columns.step * pixels.channels,
                           columns.count,
                           reinterpret_cast<const Sum*>(view.origin + (row - own.begin) * view.rows.output),
                           view.columns.output / kSize,
                           {offsets.data(), offsets.size()},
                           taps,
                           pixels.channels});
    }
  }

  Sweep sweep_;
  int64_t rows_ = sweep_.phases[0].rows.count;
  int64_t row_size_ = sweep_.result.offset(0, sweep_.result_rows(0, {0, 1}).size(), 0);
  int64_t height_;
  int64_t per_image_;
};

// Chunks of the bands, fixed by the shape, each sum into taps of their own.
template <class T>
void find_weight_grad(const Convolution& c) {
  using Sum = Wide<T>;
  const Bands<T> bands(Sweep::forward(c));
  const int64_t taps = c.window.taps();
  const int64_t chunks =
      std::min<int64_t>(ceil_div(bands.count(), std::max<int64_t>(bands.per_task(), 1)), 64);
  const Tensor partial = detail::allocate({chunks, taps * c.groups}, dtype_of<Sum>);
  parallel_tasks(chunks, [&](int64_t chunk) {
    Sum* sums = elements<Sum>(partial) + chunk * partial.size(1);
    std::fill_n(sums, partial.size(1), Sum{0});
    for (int64_t band = bands.count() * chunk / chunks; band < bands.count() * (chunk + 1) / chunks; ++band)
      bands.add_to_taps(band, sums);
  });
  const Tensor total = detail::allocate({taps, c.groups}, dtype_of<Sum>);
  add_rows(elements<Sum>(total), total.dtype(), partial);
  copy_matrix({c.filters.bytes, c.filters.dtype, 1, taps}, matrix_in(total), taps, c.groups);
}

}  // namespace

bool depthwise::suits(const Convolution& c) {
  return c.groups == c.input.channels && c.groups == c.output.channels &&
         c.groups >= std::max<int64_t>(tile_kernels(c.sum()).lanes, 2);
}

void depthwise::forward(const Convolution& c, const void* bias, const RowsDone& done) {
  visit_floating(c.input.dtype,
                 [&]<class T>() { Bands<T>(Sweep::forward(c)).filter(c.filters, bias, done); });
}

void depthwise::input_grad(const Convolution& c) {
  visit_floating(c.input.dtype,
                 [&]<class T>() { Bands<T>(Sweep::backward(c)).filter(c.filters, nullptr, {}); });
}

void depthwise::weight_grad(const Convolution& c) {
  visit_floating(c.input.dtype, [&]<class T>() { find_weight_grad<T>(c); });
}

}  // namespace tenon::cpu
#endif
