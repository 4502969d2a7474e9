// The filters' gradient by Winograd's transform: in each plane, the sum over all tiles of the outer product
// of the output's gradient and the input.

#include <atomic>

#include "convolution.h"
#include "winograd_transforms.h"

namespace tenon::cpu::winograd {
namespace {

constexpr int64_t kWantedTasks = 32;

class WeightGradient {
 public:
  explicit WeightGradient(const Convolution& convolution)
      : result_(convolution.filters),
        inputs_(convolution.input, convolution.window.rows.padding, convolution.window.columns.padding),
        grads_(convolution.output, 0, 0),
        grid_(convolution.output, result_.width) {}

  /// False if a result is not finite.
  bool run() {
    const bool small = result_.count * result_.channels <= 64 * 64 && grid_.tiles() >= 24 * kWantedTasks;
    small ? sum_by_chunks() : sum_by_planes();
    return finite_;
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
    transform_inputs(to.inputs.from_row(row), inputs_, grid_, tiles);
    transform_output_grads(to.grads.from_row(row), grads_, grid_, tiles);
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
  void sum_by_chunks() {
    constexpr int64_t kBlock = 32;
    const int64_t size = result_.offset(result_.count, 0, 0);
    const Tensor partial = detail::allocate({kWantedTasks, size}, kFloat32);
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
      if (!finish_filter_grads(elements(partial) + chunk * size, sums, result_.count, result_.channels,
                               result_.width))
        finite_ = false;
    });
    add_rows(result_.data, partial);
  }

  // Many: a round of tiles is transformed once, and then each task takes a plane, or some of its filters.
  void sum_by_planes() {
    constexpr int64_t kRound = 256;
    constexpr int64_t kTilesAtOnce = 4;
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
      parallel_for(0, count, kTilesAtOnce, [&](int64_t begin, int64_t end) {
        transform(transformed, begin, {first + begin, first + end});
      });
      parallel_tasks(kPlanes * parts, [&](int64_t task) {
        const int64_t filter = task % parts * kFiltersAtOnce;
        add_products(sums, transformed, task / parts,
                     {filter, std::min(filter + kFiltersAtOnce, result_.count)}, count, first > 0);
      });
    }
    parallel_for(0, result_.count, kTaskElements / (kPlanes * result_.channels),
                 [&](int64_t begin, int64_t end) {
                   if (!finish_filter_grads(result_.pixel(begin, 0, 0), sums.from_row(begin), end - begin,
                                            result_.channels, result_.width))
                     finite_ = false;
                 });
  }

  const Images& result_;
  TileSource inputs_;
  TileSource grads_;
  TileGrid grid_;
  std::atomic<bool> finite_ = true;
};

}  // namespace

// The transform would spread a NaN or an infinity to taps that never meet it.
void weight_grad(const Convolution& convolution) {
  if (!WeightGradient(convolution).run()) implicit_gemm::weight_grad(convolution);
}

}  // namespace tenon::cpu::winograd
