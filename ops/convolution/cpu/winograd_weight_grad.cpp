// The filters' gradient by Winograd's transform: in each plane, the sum over all tiles of the outer product
// of the output's gradient and the input.

#include <atomic>
#include <optional>

#include "convolution.h"
#include "tenon/ops.h"
#include "winograd_transforms.h"

namespace tenon::cpu::winograd {
namespace {

constexpr int64_t kWantedTasks = 32;

// Finds the filters and the channels whose gradient is far below the peaks of their planes; see Note
// [Winograd's error]. A single element may be that small by chance, so it takes all of them at one tap, or
// many tiny ones.
class ErrorCheck {
 public:
  ErrorCheck(const Images& gradient, int64_t parts)
      : gradient_(gradient),
        taps_(gradient.height * gradient.width),
        is_swamped_(gradient.count),
        largest_(parts, std::vector<float>((taps_ + 1) * gradient.channels)),
        tiny_(parts, std::vector<float>(gradient.channels)) {}

  /// `peaks` has a row for each of these filters. Different parts may be added at the same time.
  void add(int64_t part, Span filters, const float* peaks) {
    const int64_t channels = gradient_.channels;
    float* largest = largest_[part].data();
    for (int64_t k = filters.begin; k < filters.end; ++k, peaks += channels) {
      const float peak = track_largest(largest + taps_ * channels, peaks, channels);
      float tiny = 0;
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const float* row = gradient_.pixel(k, 0, tap);
        if (track_largest(largest + tap * channels, row, channels) < kLeastShare * peak) is_swamped_[k] = 1;
        tiny += count_below(tiny_[part].data(), row, peaks, kTinyShare, channels);
      }
      if (is_beyond_chance(tiny, channels)) is_swamped_[k] = 1;
    }
  }

  std::vector<int64_t> swamped_filters() const {
    std::vector<int64_t> filters;
    for (int64_t k = 0; k < gradient_.count; ++k) {
      if (is_swamped_[k] != 0) filters.push_back(k);
    }
    return filters;
  }

  std::vector<int64_t> swamped_channels() {
    std::vector<float>& largest = largest_[0];
    for (size_t part = 1; part < largest_.size(); ++part) {
      track_largest(largest.data(), largest_[part].data(), std::ssize(largest));
      std::ranges::transform(tiny_[0], tiny_[part], tiny_[0].begin(), std::plus());
    }
    const Rows of_tap{largest.data(), gradient_.channels};
    std::vector<int64_t> channels;
    for (int64_t c = 0; c < gradient_.channels; ++c) {
      bool is_swamped = is_beyond_chance(tiny_[0][c], gradient_.count);
      for (int64_t tap = 0; tap < taps_; ++tap)
        is_swamped = is_swamped || of_tap[tap][c] < kLeastShare * of_tap[taps_][c];
      if (is_swamped) channels.push_back(c);
    }
    return channels;
  }

 private:
  // On dense random data, the largest at a tap is about 1/32 of the peak, and under 1% of the elements are
  // tiny.
  static constexpr float kLeastShare = 0x1p-8F;
  static constexpr float kTinyShare = 0x1p-14F;

  bool is_beyond_chance(float tiny, int64_t pairs) const {
    return tiny > 4 + 0.03F * static_cast<float>(pairs * taps_);
  }

  const Images& gradient_;
  int64_t taps_;
  std::vector<uint8_t> is_swamped_;          // by filter
  std::vector<std::vector<float>> largest_;  // of a part: [tap][channel], and last the peaks
  std::vector<std::vector<float>> tiny_;     // of a part: the count for each channel
};

// Computes the gradient directly for some filters, or for some channels.
void recompute(const Convolution& convolution, const std::vector<int64_t>& which, bool of_filters) {
  if (which.empty()) return;
  const Tensor picked = tensor(which);
  const Tensor whole = as_tensor(convolution.filters);
  const Tensor part = channels_last(whole.index_select(of_filters ? 0 : 1, picked));
  const Tensor operand =
      dense_images(as_tensor(of_filters ? convolution.output : convolution.input).index_select(1, picked));
  Convolution direct = convolution;
  direct.filters = Images(part);
  (of_filters ? direct.output : direct.input) = Images(operand);
  implicit_gemm::weight_grad(direct);
  whole.index_copy_(of_filters ? 0 : 1, picked, part);
}

class WeightGradient {
 public:
  explicit WeightGradient(const Convolution& convolution)
      : result_(convolution.filters),
        inputs_(convolution.input, convolution.window.rows.padding, convolution.window.columns.padding),
        grads_(convolution.output, 0, 0),
        grid_(convolution.output, result_.width) {
    grads_.reach = grid_.side;
  }

  /// Null if a result is not finite.
  std::optional<ErrorCheck> run() {
    const bool small = result_.count * result_.channels <= 64 * 64 && grid_.tiles() >= 24 * kWantedTasks;
    ErrorCheck check = small ? sum_by_chunks() : sum_by_planes();
    return finite_ ? std::optional(std::move(check)) : std::nullopt;
  }

 private:
  struct Transformed {
    Planes inputs;
    Planes grads;

    int64_t floats() const { return inputs.floats() + grads.floats(); }
    Transformed at(float* memory) const { return {inputs.at(memory), grads.at(memory + inputs.floats())}; }
  };

  Transformed room_for(int64_t tiles) const {
    return {Planes(tiles, result_.channels), Planes(tiles, result_.count)};
  }

  void transform(const Transformed& to, int64_t row, Span tiles) const {
    transform_inputs(to.inputs.from_row(row), inputs_.staged_for(grid_, tiles, Scratch::Inputs), grid_,
                     tiles);
    transform_output_grads(to.grads.from_row(row), grads_.staged_for(grid_, tiles, Scratch::Inputs), grid_,
                           tiles);
  }

  // A product reads its rows up to whole vectors, where stale bits could be slow subnormals.
  void clear_if_ragged(const Planes& inputs) const {
    if (result_.channels % 16 != 0) std::fill_n(inputs.data, inputs.floats(), 0.0F);
  }

  void add_products(const Planes& sums, const Transformed& from, int64_t plane, Span filters, int64_t tiles,
                    bool accumulate, Lookahead* ahead = nullptr) const {
    multiply({.c = sums[plane].from(filters.begin),
              .a = from.grads[plane].from(0, filters.begin),
              .b = from.inputs[plane],
              .rows = filters.size(),
              .columns = result_.channels,
              .depth = tiles,
              .transposed = true,
              .accumulate = accumulate,
              .ahead = ahead});
  }

  // Few channels: each task sums a chunk of the tiles in its own cache, and the chunks are added in order.
  ErrorCheck sum_by_chunks() {
    constexpr int64_t kBlock = 32;
    const int64_t size = result_.offset(result_.count, 0, 0);
    const Tensor partial = detail::allocate({kWantedTasks, size}, kFloat32);
    const int64_t pairs = result_.count * result_.channels;
    const Tensor peaks = detail::allocate({kWantedTasks, pairs}, kFloat32);
    parallel_tasks(kWantedTasks, [&](int64_t chunk) {
      const Span all{grid_.tiles() * chunk / kWantedTasks, grid_.tiles() * (chunk + 1) / kWantedTasks};
      const int64_t block = ceil_div(all.size(), ceil_div(all.size(), kBlock));
      Planes sums(result_.count, result_.channels);
      sums.data = task_scratch(sums.floats() + room_for(block).floats());
      const Transformed transformed = room_for(block).at(sums.data + sums.floats());
      clear_if_ragged(transformed.inputs);
      for (int64_t first = all.begin; first < all.end; first += block) {
        const Span tiles{first, std::min(first + block, all.end)};
        transform(transformed, 0, tiles);
        const Span next = tiles.shifted(tiles.size());
        Lookahead ahead(rows_beside(inputs_.images, grid_, next), rows_beside(grads_.images, grid_, next),
                        kPlanes * result_.count * result_.channels);
        for (int64_t plane = 0; plane < kPlanes; ++plane) {
          add_products(sums, transformed, plane, {0, result_.count}, tiles.size(), first > all.begin, &ahead);
        }
      }
      if (!finish_filter_grads(elements(partial) + chunk * size, elements(peaks) + chunk * pairs, sums,
                               result_.count, result_.channels, result_.width))
        finite_ = false;
    });
    add_rows(result_.bytes, kFloat32, partial);
    for (int64_t chunk = 1; chunk < kWantedTasks; ++chunk)
      track_largest(elements(peaks), elements(peaks) + chunk * pairs, pairs);
    ErrorCheck check(result_, 1);
    check.add(0, {0, result_.count}, elements(peaks));
    return check;
  }

  // Many: a round of tiles is transformed once, and then each task takes a plane, or some of its filters.
  ErrorCheck sum_by_planes() {
    constexpr int64_t kRound = 256;
    // Staging takes whole strips, however few of their tiles are wanted.
    const bool stages =
        !inputs_.images.is_channels_last_in(kFloat32) || !grads_.images.is_channels_last_in(kFloat32);
    const int64_t tiles_at_once = stages ? std::max<int64_t>(2 * grid_.per_strip, 4) : 4;
    constexpr int64_t kFiltersAtOnce = 96;
    const int64_t round = ceil_div(grid_.tiles(), ceil_div(grid_.tiles(), kRound));
    Planes sums(result_.count, result_.channels);
    const Tensor memory = detail::allocate({sums.floats() + room_for(round).floats()}, kFloat32);
    sums.data = elements(memory);
    const Transformed transformed = room_for(round).at(sums.data + sums.floats());
    clear_if_ragged(transformed.inputs);
    const int64_t parts = ceil_div(result_.count, kFiltersAtOnce);
    for (int64_t first = 0; first < grid_.tiles(); first += round) {
      const int64_t count = std::min(round, grid_.tiles() - first);
      parallel_for(0, count, tiles_at_once, [&](int64_t begin, int64_t end) {
        transform(transformed, begin, {first + begin, first + end});
      });
      parallel_tasks(kPlanes * parts, [&](int64_t task) {
        const int64_t filter = task % parts * kFiltersAtOnce;
        add_products(sums, transformed, task / parts,
                     {filter, std::min(filter + kFiltersAtOnce, result_.count)}, count, first > 0);
      });
    }
    const int64_t tasks = std::min({kWantedTasks, result_.count, ceil_div(sums.floats(), kTaskElements)});
    ErrorCheck check(result_, tasks);
    parallel_tasks(tasks, [&](int64_t task) {
      float* peaks = task_scratch(result_.channels);
      for (int64_t k = result_.count * task / tasks; k < result_.count * (task + 1) / tasks; ++k) {
        if (!finish_filter_grads(result_.pixel(k, 0, 0), peaks, sums.from_row(k), 1, result_.channels,
                                 result_.width))
          finite_ = false;
        check.add(task, {k, k + 1}, peaks);
      }
    });
    return check;
  }

  const Images& result_;
  TileSource inputs_;
  TileSource grads_;
  TileGrid grid_;
  std::atomic<bool> finite_ = true;
};

}  // namespace

void weight_grad(const Convolution& convolution) {
  std::optional<ErrorCheck> check = WeightGradient(convolution).run();
  // The transform would spread a NaN or an infinity to taps that never meet it.
  if (!check) return implicit_gemm::weight_grad(convolution);
  const std::vector<int64_t> filters = check->swamped_filters();
  const std::vector<int64_t> channels = check->swamped_channels();
  if (2 * std::ssize(filters) > convolution.filters.count ||
      2 * std::ssize(channels) > convolution.filters.channels) {
    return implicit_gemm::weight_grad(convolution);
  }
  recompute(convolution, filters, /*of_filters*/ true);
  recompute(convolution, channels, /*of_filters*/ false);
}

}  // namespace tenon::cpu::winograd
