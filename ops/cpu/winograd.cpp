// The forward convolution and the input's gradient by Winograd's transform. A task takes whole strips of
// tiles, a block at a time, through the transform, the 36 products and back, while all of it is in the cache.

#include "convolution.h"
#include "tile.h"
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
    std::vector<uint8_t> spoilt(bands * parts_);
    parallel_tasks(bands * parts_, [&](int64_t task) {
      spoilt[task] =
          static_cast<uint8_t>(!run_band(strips_of(task % bands), channels_of(task / bands), bias));
      if (done && spoilt[task] == 0) done(rows_of(task % bands), channels_of(task / bands));
    });
    // The transform spreads a NaN or an infinity over its tile, so those bands are taken from the direct
    // sums.
    if (std::ranges::count(spoilt, 1) == 0) return;
    const Tensor exact = direct_result(bias);
    parallel_tasks(bands * parts_, [&](int64_t task) {
      if (spoilt[task] == 0) return;
      const Span rows = rows_of(task % bands);
      const Span channels = channels_of(task / bands);
      for (int64_t pixel = rows.begin * result_.width; pixel < rows.end * result_.width; ++pixel) {
        const int64_t first = pixel * result_.channels + channels.begin;
        std::copy_n(elements(exact) + first, channels.size(), result_.data + first);
      }
      if (done) done(rows, channels);
    });
  }

 private:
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

  // To [plane][panel][source channel][result channel of the panel].
  void transform_all_filters() const {
    constexpr int64_t kDepthAtOnce = 32;
    const Images& filters = convolution_.filters;
    const int64_t filter_size = filters.offset(1, 0, 0);
    const int64_t source_step = backward_ ? filter_size : 1;
    const int64_t result_step = backward_ ? 1 : filter_size;
    const int64_t tap_count = convolution_.window.taps();
    const int64_t layers = ceil_div(depth_, kDepthAtOnce);
    parallel_tasks(ceil_div(result_.channels, panel_) * layers, [&](int64_t task) {
      const int64_t channel = task / layers * panel_;
      const int64_t first = task % layers * kDepthAtOnce;
      const int64_t depth = std::min(kDepthAtOnce, depth_ - first);
      float* taps = task_scratch(tap_count * depth * panel_);
      for (int64_t tap = 0; tap < tap_count; ++tap) {
        const float* corner = filters.data + (backward_ ? tap_count - 1 - tap : tap) * filters.channels;
        const int64_t columns = std::min(panel_, result_.channels - channel);
        if (columns < panel_) std::fill_n(taps + tap * depth * panel_, depth * panel_, 0.0F);
        pack_panel(taps + tap * depth * panel_, panel_, corner + first * source_step + channel * result_step,
                   source_step, result_step, depth, columns);
      }
      transform_filters(elements(filters_) + channel * depth_ + first * panel_, plane_step_, taps,
                        depth * panel_, filters.width);
    });
  }

  // False if a result is not finite.
  bool run_band(Span strips, Span channels, const float* bias) const {
    const int64_t count = strips.size() * grid_.per_strip;
    const int64_t block = round_up(ceil_div(count, std::max<int64_t>(count / block_, 1)), 2);
    Planes inputs(block, depth_);
    Planes products(block, channels.size());
    inputs.data = task_scratch(inputs.floats() + products.floats());
    products.data = inputs.data + inputs.floats();
    bool finite = true;
    for (int64_t done = 0; done < count; done += block) {
      const int64_t first = strips.begin * grid_.per_strip + done;
      const Span tiles{first, first + std::min(block, count - done)};
      transform_inputs(inputs, source_, grid_, tiles);
      // The products are quickest on an even number of rows, so an odd block repeats a tile.
      if (tiles.size() % 2 != 0)
        transform_inputs(inputs.from_row(tiles.size()), source_, grid_, {first, first + 1});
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
      finite = finish_outputs(result_, channels, bias, products, grid_, tiles) && finite;
    }
    return finite;
  }

  Tensor direct_result(const float* bias) const {
    Tensor exact = detail::allocate({result_.offset(result_.count, 0, 0)}, kFloat32);
    Convolution direct = convolution_;
    (backward_ ? direct.input : direct.output).data = elements(exact);
    backward_ ? implicit_gemm::input_grad(direct) : implicit_gemm::forward(direct, bias, {});
    return exact;
  }

  const Convolution& convolution_;
  bool backward_;
  const Images& result_;
  TileSource source_;
  TileGrid grid_{result_, convolution_.filters.width};
  int64_t panel_ = std::max<int64_t>(2 * tile_kernels().lanes, 16);
  int64_t depth_;
  int64_t plane_step_;
  Tensor filters_;  // for this call alone, so they cannot go stale
  int64_t block_;   // tiles transformed at a time
  int64_t strips_;  // of a task
  int64_t parts_;   // of the result's channels
};

}  // namespace

bool suits(const Convolution& convolution) {
  const auto& [output, input, filters, window, groups] = convolution;
  const auto is_plain = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  const int64_t least = std::max<int64_t>(tile_kernels().lanes, 8);
  if (!is_plain(window.rows) || !is_plain(window.columns) || groups != 1) return false;
  if (filters.height != filters.width || (filters.width != 3 && filters.width != 5)) return false;
  if (!winograd_enabled() || input.channels < least || output.channels < least) return false;
  // In multiply-adds, with the measured costs of transforming one channel of a tile, and of a filter.
  const auto pairs = static_cast<double>(input.channels * output.channels);
  const auto channels = static_cast<double>(input.channels + output.channels);
  const double transformed =
      static_cast<double>(TileGrid(output, filters.width).tiles()) * (36 * pairs + 300 * channels) +
      1200 * pairs;
  return transformed <
         0.9 * pairs * static_cast<double>(window.taps() * output.count * output.height * output.width);
}

void forward(const Convolution& convolution, const float* bias, const RowsDone& done) {
  Correlation(convolution, false).run(bias, done);
}

void input_grad(const Convolution& convolution) { Correlation(convolution, true).run(nullptr, {}); }

}  // namespace tenon::cpu::winograd
