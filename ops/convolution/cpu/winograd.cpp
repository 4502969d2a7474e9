// The forward convolution and the input's gradient by Winograd's transform. A task takes whole strips of
// tiles, a block at a time, through the transform, the 36 products and back, while all of it is in the cache.
// It then mends the outputs that Note [Winograd's error] describes.

#include <mutex>

#include "convolution.h"
#include "ops/toolkit/cpu/gemm/tile.h"
#include "winograd_transforms.h"

namespace tenon::cpu::winograd {
namespace {

constexpr int64_t kWantedTasks = 32;

// A correlation of `source` with the filters or, for the input's gradient, with their mirror images, in which
// filters and channels change places.
class Correlation {
 public:
  Correlation(const Convolution& convolution, bool backward)
      : convolution_(convolution),
        backward_(backward),
        result_(backward ? convolution.input : convolution.output),
        source_(backward ? convolution.output : convolution.input, reach_before(convolution.window.rows),
                reach_before(convolution.window.columns)),
        depth_(source_.images.channels),
        plane_step_((depth_ * round_up(result_.channels, panel_)) | 16),
        filters_(detail::allocate({kPlanes, plane_step_}, kFloat32)) {
    transform_all_filters();
    source_.importance = importance_.data();
    // Filters that outgrow the cache are read again for each block, so blocks are long then.
    const int64_t channels = result_.channels;
    block_ =
        depth_ * channels > 128 * 128 ? 48 : std::clamp<int64_t>(1536 / (depth_ + channels) / 6 * 6, 12, 48);
    strips_ = ceil_div(block_, grid_.per_strip);

    const auto is_short_of_tasks = [&] { return ceil_div(grid_.strips, strips_) * parts_ < kWantedTasks; };
    // Each part of the channels transforms the inputs again, so none is narrow.
    parts_ = std::max<int64_t>(channels / 256, 1);
    while (is_short_of_tasks() && channels / (parts_ + 1) >= 64) ++parts_;
    while (is_short_of_tasks() && strips_ > 1 && (strips_ - 1) * grid_.per_strip >= 6) --strips_;
  }

  void run(const float* bias, const RowsDone& done) const {
    const int64_t bands = ceil_div(grid_.strips, strips_);
    parallel_tasks(bands * parts_, [&](int64_t task) {
      const Span strips = strips_of(task % bands);
      const Span tiles{strips.begin * grid_.per_strip, strips.end * grid_.per_strip};
      const Images room = room_for_rows(result_, rows_of(task % bands), kFloat32);
      run_band(room, source_.staged_for(grid_, tiles, Scratch::Inputs), strips, channels_of(task / bands),
               bias);
      write_rows(result_, room, rows_of(task % bands), channels_of(task / bands), done);
    });
  }

 private:
  // An output that is computed directly.
  struct Pixel {
    int64_t image;
    int64_t row;
    int64_t column;
  };
  struct PlainPanel {
    std::once_flag is_gathered;
    std::vector<float> taps;
  };

  int64_t reach_before(const WindowAxis& axis) const {
    return backward_ ? axis.taps - 1 - axis.padding : axis.padding;
  }

  Span strips_of(int64_t band) const {
    return {band * strips_, std::min((band + 1) * strips_, grid_.strips)};
  }

  Span rows_of(int64_t band) const {
    const Span strips = strips_of(band);
    return {grid_.first_row(strips.begin, result_.height), grid_.first_row(strips.end, result_.height)};
  }

  Span channels_of(int64_t part) const {
    const auto first = [&](int64_t i) {
      return i == parts_ ? result_.channels : result_.channels * i / parts_ / panel_ * panel_;
    };
    return {first(part), first(part + 1)};
  }

  // To [tap][source channel][result channel], for the panel that starts at result channel `channel`.
  void gather_taps(float* taps, int64_t channel, Span depth) const {
    const Images& filters = convolution_.filters;
    const int64_t filter_size = filters.offset(1, 0, 0);
    const int64_t source_step = backward_ ? filter_size : 1;
    const int64_t result_step = backward_ ? 1 : filter_size;
    const int64_t tap_count = convolution_.window.taps();
    const int64_t columns = std::min(panel_, result_.channels - channel);
    for (int64_t tap = 0; tap < tap_count; ++tap, taps += depth.size() * panel_) {
      const float* corner = filters.pixel(0, 0, backward_ ? tap_count - 1 - tap : tap);
      if (columns < panel_) std::fill_n(taps, depth.size() * panel_, 0.0F);
      copy_matrix(matrix_at(taps, panel_),
                  matrix_at(corner, source_step, result_step).from(depth.begin, channel), depth.size(),
                  columns);
    }
  }

  std::vector<float> importance_of_source_channels() const {
    const Images& filters = convolution_.filters;
    const int64_t parts =
        std::min({kWantedTasks, filters.count, ceil_div(filters.offset(filters.count, 0, 0), kTaskElements)});
    std::vector<float> of_filters(filters.count);
    std::vector<std::vector<float>> of_channels(parts, std::vector<float>(filters.offset(1, 0, 0)));
    parallel_tasks(parts, [&](int64_t part) {
      for (int64_t k = filters.count * part / parts; k < filters.count * (part + 1) / parts; ++k) {
        of_filters[k] =
            track_largest(of_channels[part].data(), filters.pixel(k, 0, 0), filters.offset(1, 0, 0));
      }
    });
    std::vector<float> largest = backward_ ? of_filters : std::vector<float>(depth_);
    for (int64_t row = 0; !backward_ && row < parts * convolution_.window.taps(); ++row) {
      track_largest(largest.data(), &of_channels[row % parts][row / parts * depth_], depth_);
    }
    const float of_all = std::ranges::max(largest);
    for (float& share : largest) share = of_all > 0 ? share / of_all : 0;
    return largest;
  }

  // To [plane][panel][source channel][result channel of the panel].
  void transform_all_filters() const {
    constexpr int64_t kDepthAtOnce = 32;
    const int64_t layers = ceil_div(depth_, kDepthAtOnce);
    parallel_tasks(ceil_div(result_.channels, panel_) * layers, [&](int64_t task) {
      const int64_t channel = task / layers * panel_;
      const int64_t first = task % layers * kDepthAtOnce;
      const int64_t depth = std::min(kDepthAtOnce, depth_ - first);
      float* taps = task_scratch(convolution_.window.taps() * depth * panel_);
      gather_taps(taps, channel, {first, first + depth});
      transform_filters(elements(filters_) + channel * depth_ + first * panel_, plane_step_, taps,
                        depth * panel_, convolution_.filters.width);
    });
  }

  void run_band(const Images& room, const TileSource& source, Span strips, Span channels,
                const float* bias) const {
    const int64_t count = strips.size() * grid_.per_strip;
    const int64_t block = round_up(ceil_div(count, std::max<int64_t>(count / block_, 1)), 2);
    Planes inputs(block, depth_);
    Planes products(block, channels.size());
    inputs.data = task_scratch(inputs.floats() + products.floats());
    products.data = inputs.data + inputs.floats();
    detail::SmallVector<TileFaults, 128> faults(block);
    std::vector<Pixel> direct;
    for (int64_t done = 0; done < count; done += block) {
      const int64_t first = strips.begin * grid_.per_strip + done;
      const Span tiles{first, first + std::min(block, count - done)};
      transform_inputs(inputs, source, grid_, tiles, faults.data());
      // The products are quickest on an even number of rows, so an odd block repeats a tile.
      if (tiles.size() % 2 != 0)
        transform_inputs(inputs.from_row(tiles.size()), source, grid_, {first, first + 1});
      Lookahead ahead(rows_beside(result_, grid_, tiles),
                      rows_beside(source_.images, grid_, tiles.shifted(tiles.size())),
                      kPlanes * tiles.size() * result_.channels);
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        for (int64_t channel = channels.begin; channel < channels.end; channel += panel_) {
          multiply({.c = products[plane].from(0, channel - channels.begin),
                    .a = inputs[plane],
                    .b = {elements(filters_) + plane * plane_step_ + channel * depth_, panel_},
                    .rows = round_up(tiles.size(), 2),
                    .columns = std::min(panel_, channels.end - channel),
                    .depth = depth_,
                    .ahead = &ahead});
        }
      }
      // The transform spreads a NaN or an infinity over its tile.
      const bool is_finite = finish_outputs(room, channels, bias, products, grid_, tiles);
      for (int64_t i = 0; i < tiles.size(); ++i) {
        mend_tile(room, first + i, is_finite ? faults[i] : TileFaults{.swamped = UINT16_MAX}, channels, bias,
                  direct);
      }
    }
    if (!direct.empty()) compute_directly(room, source, direct, channels);
  }

  // Writes the bias to the outputs that are blank or swamped, and adds the swamped ones to `direct`.
  void mend_tile(const Images& room, int64_t tile, TileFaults faults, Span channels, const float* bias,
                 std::vector<Pixel>& direct) const {
    if ((faults.blank | faults.swamped) == 0) return;
    const auto [image, top, left] = grid_.corner_of(tile);
    for (int64_t output = 0; output < grid_.side * grid_.side; ++output) {
      const Pixel pixel{image, top + output / grid_.side, left + output % grid_.side};
      const bool is_faulty = ((faults.blank | faults.swamped) >> output & 1) != 0;
      if (!is_faulty || pixel.row >= result_.height || pixel.column >= result_.width) continue;
      float* to = room.pixel(image, pixel.row, pixel.column) + channels.begin;
      bias != nullptr ? std::copy_n(bias + channels.begin, channels.size(), to)
                      : std::fill_n(to, channels.size(), 0.0F);
      if ((faults.swamped >> output & 1) != 0) direct.push_back(pixel);
    }
  }

  // Adds each pixel's sum to the bias that it holds, as a product of their windows and the filters.
  void compute_directly(const Images& room, const TileSource& source, ArrayRef<Pixel> pixels,
                        Span channels) const {
    constexpr size_t kPixelsAtOnce = 24;
    const int64_t taps = convolution_.filters.width;
    const int64_t window = taps * taps * depth_;
    for (size_t done = 0; done < pixels.size(); done += kPixelsAtOnce) {
      const ArrayRef<Pixel> some = pixels.slice(done, std::min(kPixelsAtOnce, pixels.size() - done));
      const int64_t count = std::ssize(some);
      const Rows windows{task_scratch(count * (window + panel_)), window};
      const Rows sums{windows[count], panel_};
      float* next = windows.data;
      for (const auto& [image, row, column] : some) {
        for (int64_t tap = 0; tap < taps * taps; ++tap) {
          next = std::copy_n(source.pixel(image, row + tap / taps, column + tap % taps), depth_, next);
        }
      }
      for (int64_t channel = channels.begin; channel < channels.end; channel += panel_) {
        const int64_t columns = std::min(panel_, channels.end - channel);
        multiply({sums, windows, {plain_filters(channel), panel_}, count, columns, window});
        for (int64_t i = 0; i < count; ++i) {
          float* to = room.pixel(some[i].image, some[i].row, some[i].column) + channel;
          for (int64_t c = 0; c < columns; ++c) to[c] += sums[i][c];
        }
      }
    }
  }

  // Most calls never need these, so the first task that does gathers them.
  float* plain_filters(int64_t channel) const {
    PlainPanel& panel = plain_panels_[channel / panel_];
    std::call_once(panel.is_gathered, [&] {
      panel.taps.resize(convolution_.window.taps() * depth_ * panel_);
      gather_taps(panel.taps.data(), channel, {0, depth_});
    });
    return panel.taps.data();
  }

  const Convolution& convolution_;
  bool backward_;
  const Images& result_;
  TileSource source_;
  TileGrid grid_{result_, convolution_.filters.width};
  int64_t panel_ = std::max<int64_t>(2 * tile_kernels().lanes, 16);
  int64_t depth_;
  std::vector<float> importance_ = importance_of_source_channels();
  int64_t plane_step_;
  Tensor filters_;  // for this call alone, so they cannot go stale
  mutable std::vector<PlainPanel> plain_panels_ = std::vector<PlainPanel>(ceil_div(result_.channels, panel_));
  int64_t block_;   // tiles transformed at a time
  int64_t strips_;  // of a task
  int64_t parts_;   // of the result's channels
};

void correlate(Convolution convolution, bool backward, const float* bias, const RowsDone& done) {
  const Tensor filters = as_tensor(convolution.filters).to(kFloat32);
  convolution.filters = Images(filters);
  Correlation(convolution, backward).run(bias, done);
}

}  // namespace

bool suits(const Convolution& convolution) {
  const auto& [output, input, filters, window, groups] = convolution;
  const auto is_plain = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  const int64_t least = std::max<int64_t>(tile_kernels().lanes, 8);
  if (!is_plain(window.rows) || !is_plain(window.columns) || groups != 1 || input.dtype == kFloat64)
    return false;
  if (filters.height != filters.width || (filters.width != 3 && filters.width != 5)) return false;
  if (!winograd_enabled() || input.channels < least || output.channels < least) return false;
  // In multiply-adds, with the measured costs of transforming one channel of a tile, and of a filter.
  const auto pairs = static_cast<double>(input.channels * output.channels);
  const auto channels = static_cast<double>(input.channels + output.channels);
  const double transformed =
      static_cast<double>(TileGrid(output, filters.width).tiles()) * (36 * pairs + 300 * channels) +
      1200 * pairs;
  // The transformed values need float32, so only the direct way gains from multiplying in pairs.
  return transformed * static_cast<double>(tile_kernels(input.dtype).group) <
         0.9 * pairs * static_cast<double>(window.taps() * output.count * output.height * output.width);
}

void forward(const Convolution& convolution, const void* bias, const RowsDone& done) {
  correlate(convolution, false, static_cast<const float*>(bias), done);
}

void input_grad(const Convolution& convolution) { correlate(convolution, true, nullptr, {}); }

}  // namespace tenon::cpu::winograd
