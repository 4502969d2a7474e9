// The forward convolution and the input's gradient. Both are correlations: a tile's rows are consecutive
// output pixels, its columns output channels, and k runs over taps and input channels.

#include "convolution.h"
#include "ops/toolkit/cpu/gemm/tile.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kTaskProducts = 1 << 20;  // multiply-adds in a task, where there are enough
constexpr int64_t kMinTaskPixels = 48;      // so that a ragged last tile costs little
constexpr int64_t kPanelBudget = 48 << 10;  // floats of packed filters in a task: they stay in L2

// How to step through the filters: to the next group, source channel and output channel.
struct FilterSteps {
  int64_t group;
  int64_t source_channel;
  int64_t output_channel;
};

class Correlation {
 public:
  Correlation(const Images& output, const Images& source, Axis rows, Axis columns, int64_t groups)
      : output_(output),
        source_(source),
        rows_(std::move(rows)),
        columns_(std::move(columns)),
        groups_(groups),
        in_channels_(source.channels / groups),
        out_channels_(output.channels / groups),
        depth_(std::ssize(rows_.taps) * std::ssize(columns_.taps) * in_channels_),
        packed_(detail::allocate({groups, kernels_.padded(out_channels_), depth_}, kFloat32)) {}

  void pack(const Images& filters, FilterSteps steps) const {
    const int64_t width = kernels_.panel_width;
    const int64_t panels = ceil_div(out_channels_, width);
    parallel_for(
        0, groups_ * panels, kTaskElements / 2 / (depth_ * width + 1), [&](int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t channel = task % panels * width;
            const int64_t count = std::min(width, out_channels_ - channel);
            const int64_t first = task / panels * steps.group + channel * steps.output_channel;
            float* panel = panels_of(task / panels, channel);
            for (const Axis::Tap& row : rows_.taps) {
              for (const Axis::Tap& column : columns_.taps) {
                pack_panel(panel, kernels_.padded(count), filters.pixel(0, row.index, column.index) + first,
                           steps.source_channel, steps.output_channel, in_channels_, count);
                panel += in_channels_ * kernels_.padded(count);
              }
            }
          }
        });
  }

  void run(const float* bias, const RowsDone& done) const {
    const int64_t depth = std::max<int64_t>(depth_, 16);  // a shallow tile still has to be stored
    const int64_t total = output_.count * rows_.count * columns_.count * output_.channels * depth;
    // Few pixels are cut by panels too. That makes more tasks, and a thread mostly reads the panels it
    // packed.
    const bool few_pixels =
        output_.count * rows_.count * columns_.count < 32 * kMinTaskPixels && depth >= 128;
    const int64_t width = std::max<int64_t>(few_pixels ? 1 : kPanelBudget / depth / kernels_.panel_width, 1) *
                          kernels_.panel_width;
    const int64_t products = std::clamp(total / 64, kTaskProducts / 8, kTaskProducts);
    const int64_t pixels = std::max(products / (depth * std::min(width, out_channels_)), kMinTaskPixels);
    const int64_t band = ceil_div(rows_.count, std::max<int64_t>(rows_.count * columns_.count / pixels, 1));
    const int64_t bands = ceil_div(rows_.count, band);
    const int64_t blocks = ceil_div(out_channels_, width);
    const int64_t strips = output_.count * bands;
    parallel_for(0, groups_ * blocks * strips, pixels / (band * columns_.count),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t row = task % bands * band;
                     const int64_t channel = task / strips % blocks * width;
                     const int64_t image = task % strips / bands;
                     const int64_t group = task / strips / blocks;
                     const Span rows{row, std::min(row + band, rows_.count)};
                     const Span channels{channel, std::min(channel + width, out_channels_)};
                     run_band(image, rows, group, channels, bias);
                     if (done)
                       done(rows.shifted(image * rows_.count), channels.shifted(group * out_channels_));
                   }
                 });
  }

 private:
  float* panels_of(int64_t group, int64_t channel) const {
    return elements(packed_) + (group * kernels_.padded(out_channels_) + channel) * depth_;
  }

  void run_band(int64_t image, Span rows, int64_t group, Span channels, const float* bias) const {
    const Region region{image,
                        rows_.reads_of(rows),
                        columns_.reads_of({0, columns_.count}),
                        {group * in_channels_, (group + 1) * in_channels_}};
    const RegionView view = view_region(source_, region, task_scratch(region.floats()));

    // Neighbouring taps of a row are neighbours in memory, and make one long segment.
    const int64_t row_taps = std::ssize(columns_.taps);
    const int64_t run = view.columns.tap == in_channels_ ? row_taps : 1;
    detail::SmallVector<int64_t, 32> segments;
    for (int64_t r = 0; r < std::ssize(rows_.taps); ++r) {
      for (int64_t s = 0; s < row_taps; s += run) {
        segments.push_back(r * view.rows.tap + s * view.columns.tap);
      }
    }
    Tile tile;
    tile.a_step = 1;
    tile.segments = segments.data();
    tile.segment_count = std::ssize(segments);
    tile.segment_length = in_channels_ * run;
    tile.bias = bias ? bias + group * out_channels_ : nullptr;
    tile.accumulate = false;

    const float* panels = panels_of(group, channels.begin);
    const int64_t height = kernels_.rows_for(channels.size());
    const int64_t a_step = view.columns.output;
    const int64_t c_step = columns_.step * output_.channels;
    int64_t filled = 0;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const float* a = view.origin + (row - rows.begin) * view.rows.output;
      float* c = output_.pixel(image, rows_.first + row * rows_.step, columns_.first) + group * out_channels_;
      for (int64_t column = 0; column < columns_.count; ++column) {
        tile.a[filled] = a + column * a_step;
        tile.c[filled] = c + column * c_step;
        if (++filled == height) {
          kernels_.run(tile, std::exchange(filled, 0), panels, depth_, channels.begin, channels.end);
        }
      }
    }
    if (filled > 0) kernels_.run(tile, filled, panels, depth_, channels.begin, channels.end);
  }

  const TileKernels& kernels_ = tile_kernels();
  const Images& output_;
  const Images& source_;
  Axis rows_;
  Axis columns_;
  int64_t groups_;
  int64_t in_channels_;  // these two, of one group
  int64_t out_channels_;
  int64_t depth_;
  Tensor packed_;  // for this call alone, so it cannot go stale
};

}  // namespace

void implicit_gemm::forward(const Convolution& convolution, const float* bias, const RowsDone& done) {
  const auto& [output, input, filters, window, groups] = convolution;
  const Correlation correlation(output, input, forward_axis(window.rows, output.height),
                                forward_axis(window.columns, output.width), groups);
  const int64_t filter_size = filters.offset(1, 0, 0);
  correlation.pack(filters, {filters.count / groups * filter_size, 1, filter_size});
  correlation.run(bias, done);
}

void implicit_gemm::input_grad(const Convolution& c) {
  const int64_t filter_size = c.filters.offset(1, 0, 0);
  for_each_phase(c.window, c.input, [&](const Axis& rows, const Axis& columns) {
    const Correlation correlation(c.input, c.output, rows, columns, c.groups);
    correlation.pack(c.filters, {c.filters.count / c.groups * filter_size, filter_size, 1});
    correlation.run(nullptr, {});
  });
}

}  // namespace tenon::cpu
