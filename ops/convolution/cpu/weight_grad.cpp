// The filters' gradient. A tile's rows are consecutive (r, s, c), its columns filters, and k runs over
// pixels.
//
// The gradient is small and the sum long. So it is cut by filters first, and then the pixels into just enough
// chunks, by the shape alone, for many threads; the chunks' partial sums are added in order.

#include "convolution.h"
#include "core/src/cpu/strided_copy.h"
#include "ops/toolkit/cpu/gemm/tile.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kWantedTasks = 32;
constexpr int64_t kBandFloats = 4096;  // of the packed output gradient: it stays in L1
constexpr int64_t kBlockRows = 1152;   // of a task's part of the gradient; a multiple of each tile's height
constexpr int64_t kTaskProducts = 1 << 18;  // multiply-adds worth a chunk of their own

class WeightGradient {
 public:
  WeightGradient(const Images& result, const Images& output_grad, const Images& input, const Window& window,
                 int64_t groups)
      : result_(result),
        grad_(output_grad),
        input_(input),
        window_(window),
        filters_(result.count / groups),
        rows_(window.taps() * result.channels),
        panels_(ceil_div(filters_, kernels_.panel_width)),
        row_blocks_(ceil_div(rows_, kBlockRows)),
        parts_(groups * panels_ * row_blocks_) {
    const int64_t width = std::min(kernels_.panel_width, kernels_.padded(filters_));
    band_ = ceil_div(grad_.height, ceil_div(grad_.height * grad_.width * width, kBandFloats));
    bands_ = ceil_div(grad_.height, band_);
    const int64_t products = grad_.count * grad_.height * grad_.width * std::min(rows_, kBlockRows) * width;
    chunks_ =
        std::min({ceil_div(kWantedTasks, parts_), grad_.count * bands_, ceil_div(products, kTaskProducts)});
    part_floats_ = std::min(rows_, kBlockRows) * width;
    partial_ = detail::allocate({chunks_, parts_, part_floats_}, kFloat32);
  }

  void run() const {
    parallel_tasks(chunks_ * parts_, [this](int64_t task) { sum_chunk(task / parts_, task % parts_); });
    parallel_for(0, parts_, kTaskElements / (chunks_ * part_floats_), [this](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) add_chunks(part);
    });
  }

 private:
  // A part of the gradient, held transposed: `rows` by `width` floats, of which `filters` are real.
  struct Part {
    int64_t group;
    int64_t first_filter;
    int64_t filters;
    int64_t width;
    Span rows;
  };

  Part part_at(int64_t index) const {
    const int64_t group = index / row_blocks_ / panels_;
    const int64_t filter = index / row_blocks_ % panels_ * kernels_.panel_width;
    const int64_t count = std::min(kernels_.panel_width, filters_ - filter);
    const int64_t row = index % row_blocks_ * kBlockRows;
    return {group,
            group * filters_ + filter,
            count,
            kernels_.padded(count),
            {row, std::min(row + kBlockRows, rows_)}};
  }

  float* sums_of(int64_t chunk, int64_t part) const {
    return elements(partial_) + (chunk * parts_ + part) * part_floats_;
  }

  void sum_chunk(int64_t chunk, int64_t index) const {
    const Part part = part_at(index);
    const int64_t strips = grad_.count * bands_;
    const int64_t first = strips * chunk / chunks_;
    for (int64_t strip = first; strip < strips * (chunk + 1) / chunks_; ++strip) {
      const int64_t row = strip % bands_ * band_;
      sum_band(sums_of(chunk, index), strip > first, part, strip / bands_,
               {row, std::min(row + band_, grad_.height)});
    }
  }

  void sum_band(float* sums, bool accumulate, const Part& part, int64_t image, Span band) const {
    const auto inputs_of = [](const WindowAxis& axis, Span outputs) {
      return AxisReads{axis.input_of(outputs.begin, 0), outputs.size(), axis.stride, axis.taps,
                       axis.dilation};
    };
    const int64_t channels = result_.channels;
    const Region region{image,
                        inputs_of(window_.rows, band),
                        inputs_of(window_.columns, {0, grad_.width}),
                        {part.group * channels, (part.group + 1) * channels}};
    const int64_t pixels = band.size() * grad_.width;
    float* panel = task_scratch(pixels * part.width + region.floats());
    pack_panel(panel, part.width, grad_.pixel(image, band.begin, 0) + part.first_filter, grad_.channels, 1,
               pixels, part.filters);
    const RegionView view = view_region(input_, region, panel + pixels * part.width);

    detail::SmallVector<int64_t, 32> segments;
    for (int64_t row = 0; row < band.size(); ++row) segments.push_back(row * view.rows.output);
    Tile tile;
    tile.a_step = view.columns.output;
    tile.segments = segments.data();
    tile.segment_count = band.size();
    tile.segment_length = grad_.width;
    tile.bias = nullptr;
    tile.accumulate = accumulate;

    const int64_t height = kernels_.rows_for(part.width);
    int64_t filled = 0;
    for (int64_t row = part.rows.begin; row < part.rows.end;) {
      const int64_t tap = row / channels;
      const float* a = view.origin + tap / window_.columns.taps * view.rows.tap +
                       tap % window_.columns.taps * view.columns.tap;
      for (const int64_t end = std::min(part.rows.end, (tap + 1) * channels); row < end; ++row) {
        tile.a[filled] = a + (row - tap * channels);
        tile.c[filled] = sums + (row - part.rows.begin) * part.width;
        if (++filled == height) kernels_.run(tile, std::exchange(filled, 0), panel, pixels, 0, part.width);
      }
    }
    if (filled > 0) kernels_.run(tile, filled, panel, pixels, 0, part.width);
  }

  void add_chunks(int64_t index) const {
    const Part part = part_at(index);
    const int64_t count = part.rows.size() * part.width;
    float* total = sums_of(0, index);
    for (int64_t chunk = 1; chunk < chunks_; ++chunk) {
      const float* addend = sums_of(chunk, index);
      for (int64_t i = 0; i < count; ++i) total[i] += addend[i];
    }
    detail::transpose_block(result_.data + part.first_filter * rows_ + part.rows.begin, rows_, total,
                            part.width, part.rows.size(), part.filters);
  }

  const TileKernels& kernels_ = tile_kernels();
  const Images& result_;
  const Images& grad_;
  const Images& input_;
  const Window& window_;
  int64_t filters_;  // of one group
  int64_t rows_;
  int64_t panels_;
  int64_t row_blocks_;
  int64_t parts_;
  int64_t band_;  // image rows summed in registers
  int64_t bands_;
  int64_t chunks_;
  int64_t part_floats_;
  Tensor partial_;
};

}  // namespace

void implicit_gemm::weight_grad(const Convolution& c) {
  WeightGradient(c.filters, c.output, c.input, c.window, c.groups).run();
}

}  // namespace tenon::cpu
