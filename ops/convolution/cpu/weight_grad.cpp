// The filters' gradient. A tile's rows are consecutive (r, s, c), its columns filters, and k runs over
// pixels.
//
// The gradient is small and the sum long. So it is cut by filters first, and then the pixels into just enough
// chunks, by the shape alone, for many threads; the chunks' partial sums are added in order.
//
// Where the micro-kernel multiplies in pairs, a word holds the same pixel of two consecutive images.

#include "ops/toolkit/cpu/gemm/tile.h"
#include "regions.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kWantedTasks = 32;
constexpr int64_t kBandBytes = 16 << 10;  // of the packed output gradient: it stays in L1
constexpr int64_t kBlockRows = 576;  // of a task's part of the gradient; a multiple of each tile's height
// A chunk has sums of its own, so it needs this many multiply-adds and this many pixels to be worth them.
constexpr int64_t kTaskProducts = 1 << 18;
constexpr int64_t kChunkPixels = 512;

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
    const int64_t image_bytes = grad_.height * grad_.width * width * kernels_.word_bytes;
    band_ = ceil_div(grad_.height, ceil_div(image_bytes, kBandBytes));
    bands_ = ceil_div(grad_.height, band_);
    together_ = std::max<int64_t>(kBandBytes / image_bytes, 1);
    strips_ = ceil_div(batch_words_, together_) * bands_;
    const int64_t pixels = batch_words_ * grad_.height * grad_.width;
    chunks_ = std::min({ceil_div(kWantedTasks, parts_), strips_, ceil_div(pixels, kChunkPixels),
                        ceil_div(pixels * std::min(rows_, kBlockRows) * width, kTaskProducts)});
    part_size_ = std::min(rows_, kBlockRows) * width;
    partial_ = detail::allocate({chunks_, parts_, part_size_}, kernels_.sum);
  }

  void run() const {
    parallel_tasks(chunks_ * parts_, [this](int64_t task) { sum_chunk(task / parts_, task % parts_); });
    parallel_for(0, parts_, kTaskElements / (chunks_ * part_size_), [this](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part)
        visit_real(kernels_.sum, [&]<class T>() { add_chunks<T>(part); });
    });
  }

 private:
  // A part of the gradient, held transposed: `rows` by `width` sums, of which `filters` are real.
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

  char* sums_of(int64_t chunk, int64_t part) const {
    return elements<char>(partial_) + (chunk * parts_ + part) * part_size_ * kernels_.word_bytes;
  }

  void sum_chunk(int64_t chunk, int64_t index) const {
    const Part part = part_at(index);
    const int64_t first = strips_ * chunk / chunks_;
    for (int64_t strip = first; strip < strips_ * (chunk + 1) / chunks_; ++strip) {
      const int64_t row = strip % bands_ * band_;
      const int64_t word = strip / bands_ * together_;
      sum_band(sums_of(chunk, index), strip > first, part, {word, std::min(word + together_, batch_words_)},
               {row, std::min(row + band_, grad_.height)});
    }
  }

  // Makes `count` words of the values that `copy(to, image)` gives for this image and for the next.
  template <class Copy>
  void pair_images(char* words, int64_t image, int64_t count, const Copy& copy) const {
    auto* halves = task_scratch<BFloat16>(2 * count, Scratch::Outputs);
    const bool has_next = image + 1 < grad_.count;
    copy(halves, image);
    if (has_next) copy(halves + count, image + 1);
    interleave(words, halves, has_next ? halves + count : nullptr, count);
  }

  void pack_grads(char* panel, const Part& part, int64_t image, Span band) const {
    const int64_t pixels = band.size() * grad_.width;
    const auto grads = [&](int64_t of) { return grad_.pixels(of, band.begin, 0).from(0, part.first_filter); };
    if (kernels_.group == 1)
      return pack_panel(kernels_, panel, part.width, grads(image), pixels, part.filters);
    pair_images(panel, image, pixels * part.width, [&](BFloat16* to, int64_t of) {
      if (part.filters < part.width) std::fill_n(to, pixels * part.width, BFloat16(0));
      copy_matrix(matrix_at(to, part.width), grads(of), pixels, part.filters);
    });
  }

  RegionView inputs_of(const Part& part, int64_t image, Span band, int64_t slot) const {
    const auto reads_of = [](const WindowAxis& axis, Span outputs) {
      return AxisReads{axis.input_of(outputs.begin, 0), outputs.size(), axis.stride, axis.taps,
                       axis.dilation};
    };
    const int64_t channels = result_.channels;
    Region region(input_, image, reads_of(window_.rows, band), reads_of(window_.columns, {0, grad_.width}),
                  {part.group * channels, (part.group + 1) * channels});
    if (kernels_.group == 1) return view_region(region, kernels_.factor, channels, slot, together_);
    const int64_t size_bytes = region.pixels() * channels * kernels_.word_bytes;
    char* words = scratch_bytes(size_bytes * together_, Scratch::Inputs) + size_bytes * slot;
    pair_images(words, image, region.pixels() * channels, [&](BFloat16* to, int64_t of) {
      region.image = of;
      copy_region(matrix_at(to, channels), region);
    });
    return RegionView::of_copy(region, words, channels * kernels_.word_bytes);
  }

  // `words` counts images, or pairs of them.
  void sum_band(char* sums, bool accumulate, const Part& part, Span words, Span band) const {
    const int64_t channels = result_.channels;
    const int64_t pixels = words.size() * band.size() * grad_.width;
    const int64_t image_bytes = band.size() * grad_.width * part.width * kernels_.word_bytes;
    char* panel = scratch_bytes(words.size() * image_bytes);
    RegionView view{};
    detail::SmallVector<int64_t, 64> segments;
    for (int64_t slot = 0; slot < words.size(); ++slot) {
      const int64_t image = (words.begin + slot) * kernels_.group;
      pack_grads(panel + slot * image_bytes, part, image, band);
      const RegionView own = inputs_of(part, image, band, slot);
      if (slot == 0) view = own;
      // Rows that follow one another without a gap are one segment.
      const int64_t runs = view.rows.output == grad_.width * view.columns.output ? 1 : band.size();
      for (int64_t row = 0; row < runs; ++row)
        segments.push_back(own.origin - view.origin + row * view.rows.output);
    }
    Tile tile;
    tile.a_step = view.columns.output;
    tile.segments = segments.data();
    tile.segment_count = std::ssize(segments);
    tile.segment_length = pixels / tile.segment_count;
    tile.c_dtype = kernels_.sum;
    const int64_t sums_step = part.width * kernels_.word_bytes;
    if (accumulate) tile.earlier_step = sums_step;

    const int64_t height = kernels_.rows_for(part.width);
    int64_t filled = 0;
    const auto run = [&] {
      if (accumulate) tile.earlier = tile.c[0];
      kernels_.run(tile, std::exchange(filled, 0), panel, pixels, part.width);
    };
    for (int64_t row = part.rows.begin; row < part.rows.end;) {
      const int64_t tap = row / channels;
      const char* a = view.origin + tap / window_.columns.taps * view.rows.tap +
                      tap % window_.columns.taps * view.columns.tap;
      for (const int64_t end = std::min(part.rows.end, (tap + 1) * channels); row < end; ++row) {
        tile.a[filled] = a + (row - tap * channels) * kernels_.word_bytes;
        tile.c[filled] = sums + (row - part.rows.begin) * sums_step;
        if (++filled == height) run();
      }
    }
    if (filled > 0) run();
  }

  template <class T>
  void add_chunks(int64_t index) const {
    const Part part = part_at(index);
    const int64_t count = part.rows.size() * part.width;
    T* total = reinterpret_cast<T*>(sums_of(0, index));
    for (int64_t chunk = 1; chunk < chunks_; ++chunk) {
      const T* addend = reinterpret_cast<T*>(sums_of(chunk, index));
      for (int64_t i = 0; i < count; ++i) total[i] += addend[i];
    }
    copy_matrix(matrix_at(result_.pixel<T>(part.first_filter, 0, 0) + part.rows.begin, 1, rows_),
                matrix_at(total, part.width), part.rows.size(), part.filters);
  }

  const Images& result_;
  const Images& grad_;
  const Images& input_;
  const Window& window_;
  const TileKernels& kernels_ = tile_kernels(grad_.count > 1 ? grad_.dtype : widened(grad_.dtype));
  int64_t batch_words_ = kernels_.words(grad_.count);
  int64_t filters_;  // of one group
  int64_t rows_;
  int64_t panels_;
  int64_t row_blocks_;
  int64_t parts_;
  int64_t band_;  // image rows summed in registers
  int64_t bands_;
  int64_t together_;  // small images, or pairs of them, that share a band
  int64_t strips_;
  int64_t chunks_;
  int64_t part_size_;
  Tensor partial_;
};

}  // namespace

void implicit_gemm::weight_grad(const Convolution& c) {
  WeightGradient(c.filters, c.output, c.input, c.window, c.groups).run();
}

}  // namespace tenon::cpu
