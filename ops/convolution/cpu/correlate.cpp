// The forward convolution and the input's gradient. Both are correlations: a tile's rows are consecutive
// output pixels, its columns output channels, and k runs over taps and input channels.

#include "ops/toolkit/cpu/gemm/tile.h"
#include "regions.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kTaskProducts = 1 << 20;  // multiply-adds of words in a task, where there are enough
constexpr int64_t kMinTaskPixels = 48;      // so that a ragged last tile costs little
constexpr int64_t kPanelBytes = 192 << 10;  // of packed filters in a task: they stay in L2

// How to step through the filters: to the next group, source channel and output channel.
struct FilterSteps {
  int64_t group;
  int64_t source_channel;
  int64_t output_channel;
};

class Correlation {
 public:
  Correlation(Sweep sweep, int64_t groups)
      : sweep_(std::move(sweep)),
        groups_(groups),
        in_channels_(sweep_.source.channels / groups),
        out_channels_(sweep_.result.channels / groups) {
    for (const Phase& phase : sweep_.phases)
      first_taps_.push_back(std::exchange(taps_, taps_ + phase.taps()));
    packed_ = detail::allocate({groups, kernels_.padded(out_channels_), taps_, tap_words_}, kernels_.sum);
  }

  // To [group][phase][panel][tap][word][column].
  void pack(const Images& filters, FilterSteps steps) const {
    const int64_t width = kernels_.panel_width;
    const int64_t panels = ceil_div(out_channels_, width);
    const int64_t grain = kTaskElements / 2 / (taps_ * tap_words_ * width + 1);
    parallel_for(0, groups_ * panels, grain, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t channel = task % panels * width;
        const int64_t count = std::min(width, out_channels_ - channel);
        const int64_t first = task / panels * steps.group + channel * steps.output_channel;
        for (size_t phase = 0; phase < sweep_.phases.size(); ++phase) {
          char* panel = panels_of(task / panels, phase, channel);
          for (const Axis::Tap& row : sweep_.phases[phase].rows.taps) {
            for (const Axis::Tap& column : sweep_.phases[phase].columns.taps) {
              const MatrixRef tap{filters.pixels(0, row.index, column.index).from(0, first).data,
                                  filters.dtype, steps.source_channel, steps.output_channel};
              pack_panel(kernels_, panel, kernels_.padded(count), tap, in_channels_, count);
              panel += tap_words_ * kernels_.padded(count) * kernels_.word_bytes;
            }
          }
        }
      }
    });
  }

  void run(const void* bias, const RowsDone& done) const {
    const Images& result = sweep_.result;
    const int64_t height = sweep_.phases[0].rows.count;
    const int64_t row_pixels = sweep_.phases[0].columns.count;
    // A shallow tile still has to be stored.
    const int64_t depth = std::max<int64_t>(taps_ * tap_words_, 16 * std::ssize(sweep_.phases));
    const int64_t total = result.count * height * row_pixels * result.channels * depth;
    // Few pixels are cut by panels too. That makes more tasks, and a thread mostly reads the panels it
    // packed.
    const bool few_pixels = result.count * height * row_pixels < 32 * kMinTaskPixels && depth >= 128;
    const int64_t panels = few_pixels ? 1 : kPanelBytes / kernels_.word_bytes / depth / kernels_.panel_width;
    const int64_t width = std::max<int64_t>(panels, 1) * kernels_.panel_width;
    const int64_t products = std::clamp(total / 64, kTaskProducts / 8, kTaskProducts);
    // Planes are read and written in runs of a band's pixels, which must be long to come from memory quickly.
    const int64_t least = result.planar || sweep_.source.planar ? 4 * kMinTaskPixels : kMinTaskPixels;
    const int64_t pixels = std::max(products / (depth * std::min(width, out_channels_)), least);
    const int64_t band = ceil_div(height, std::max<int64_t>(height * row_pixels / pixels, 1));
    const int64_t bands = ceil_div(height, band);
    const int64_t blocks = ceil_div(out_channels_, width);
    const int64_t strips = result.count * bands;
    // Narrow groups are written together, so that a task fills whole cache lines.
    const int64_t together = std::clamp<int64_t>(kernels_.panel_width / out_channels_, 1, groups_);
    const int64_t tasks = ceil_div(groups_, together) * blocks * strips;
    parallel_for(0, tasks, pixels / (band * row_pixels * together), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task % bands * band;
        const int64_t channel = task / strips % blocks * width;
        const int64_t group = task / strips / blocks * together;
        run_band(task % strips / bands, {row, std::min(row + band, height)},
                 {group, std::min(group + together, groups_)},
                 {channel, std::min(channel + width, out_channels_)}, bias, done);
      }
    });
  }

 private:
  char* panels_of(int64_t group, size_t phase, int64_t channel) const {
    const int64_t first_row = (group * taps_ + first_taps_[phase]) * kernels_.padded(out_channels_) +
                              channel * sweep_.phases[phase].taps();
    return elements<char>(packed_) + first_row * tap_words_ * kernels_.word_bytes;
  }

  // With several groups, `channels` are all those of a group.
  void run_band(int64_t image, Span band, Span groups, Span channels, const void* bias,
                const RowsDone& done) const {
    const Span rows = sweep_.result_rows(image, band);
    const Images room = room_for_rows(sweep_.result, rows, sweep_.result.dtype);
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      for (size_t phase = 0; phase < sweep_.phases.size(); ++phase) {
        const Span own{band.begin, std::min(band.end, sweep_.phases[phase].rows.count)};
        if (own.size() > 0) run_phase(room, phase, image, own, group, channels, bias);
      }
    }
    write_rows(
        sweep_.result, room, rows,
        {groups.begin * out_channels_ + channels.begin, (groups.end - 1) * out_channels_ + channels.end},
        done);
  }

  void run_phase(const Images& room, size_t phase, int64_t image, Span band, int64_t group, Span channels,
                 const void* bias) const {
    const auto& [rows, columns] = sweep_.phases[phase];
    const Region region(sweep_.source, image, rows.reads_of(band), columns.reads_of({0, columns.count}),
                        {group * in_channels_, (group + 1) * in_channels_});
    const RegionView view = view_region(region, kernels_.factor, tap_words_ * kernels_.group);

    // Neighbouring taps of a row are neighbours in memory, and make one long segment.
    const int64_t row_taps = std::ssize(columns.taps);
    const int64_t run = view.columns.tap == tap_words_ * kernels_.word_bytes ? row_taps : 1;
    detail::SmallVector<int64_t, 32> segments;
    for (int64_t r = 0; r < std::ssize(rows.taps); ++r) {
      for (int64_t s = 0; s < row_taps; s += run)
        segments.push_back(r * view.rows.tap + s * view.columns.tap);
    }
    const int64_t first_channel = group * out_channels_ + channels.begin;
    Tile tile;
    tile.a_step = kernels_.word_bytes;
    tile.segments = segments.data();
    tile.segment_count = std::ssize(segments);
    tile.segment_length = tap_words_ * run;
    tile.c_dtype = room.dtype;
    if (bias) tile.bias = static_cast<const char*>(bias) + first_channel * kernels_.word_bytes;

    const char* panels = panels_of(group, phase, channels.begin);
    const int64_t words = sweep_.phases[phase].taps() * tap_words_;
    const int64_t height = kernels_.rows_for(channels.size());
    const int64_t c_step = columns.step * room.channels * element_size(room.dtype);
    int64_t filled = 0;
    for (int64_t row = band.begin; row < band.end; ++row) {
      const char* a = view.origin + (row - band.begin) * view.rows.output;
      char* c = room.pixels(image, rows.first + row * rows.step, columns.first).from(0, first_channel).data;
      for (int64_t column = 0; column < columns.count; ++column) {
        tile.a[filled] = a + column * view.columns.output;
        tile.c[filled] = c + column * c_step;
        if (++filled == height) kernels_.run(tile, std::exchange(filled, 0), panels, words, channels.size());
      }
    }
    if (filled > 0) kernels_.run(tile, filled, panels, words, channels.size());
  }

  Sweep sweep_;
  const TileKernels& kernels_ = tile_kernels(sweep_.source.dtype);
  int64_t groups_;
  int64_t in_channels_;  // these two, of one group
  int64_t out_channels_;
  int64_t tap_words_ = kernels_.words(in_channels_);
  int64_t taps_ = 0;  // of all the phases
  detail::SmallVector<int64_t, 4> first_taps_;
  Tensor packed_;  // for this call alone, so it cannot go stale
};

}  // namespace

void implicit_gemm::forward(const Convolution& c, const void* bias, const RowsDone& done) {
  const Correlation correlation(Sweep::forward(c), c.groups);
  const int64_t filter_size = c.filters.offset(1, 0, 0);
  correlation.pack(c.filters, {c.filters.count / c.groups * filter_size, 1, filter_size});
  correlation.run(bias, done);
}

void implicit_gemm::input_grad(const Convolution& c) {
  const Correlation correlation(Sweep::backward(c), c.groups);
  const int64_t filter_size = c.filters.offset(1, 0, 0);
  correlation.pack(c.filters, {c.filters.count / c.groups * filter_size, filter_size, 1});
  correlation.run(nullptr, {});
}

}  // namespace tenon::cpu
