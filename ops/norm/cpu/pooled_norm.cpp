#include "pooled_norm.h"

namespace tenon::cpu {

PooledNorm::PooledNorm(const Images& input, const Images& pooled, int64_t size, const Normalisation& norm)
    : input_(input),
      pooled_(pooled),
      row_{size, input.width, input.channels},
      norm_(norm),
      rows_per_task_(ceil_div(kTaskElements, input.offset(0, size, 0))) {}

void PooledNorm::for_rows(const std::function<void(Span)>& body) const {
  parallel_for(0, pooled_.count * pooled_.height, rows_per_task_,
               [&](int64_t begin, int64_t end) { body({begin, end}); });
}

ChannelBlock PooledNorm::pick(float* winners, Span rows) const {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    pick_winners(row_, winners + pooled_.offset(0, row - rows.begin, 0),
                 input_.pixel(0, 0, 0) + input_offset(row), norm_);
  }
  return {kFloat32, 0, rows.size() * pooled_.width, row_.channels, row_.channels,
          true,     0, rows.begin / rows_per_task_};
}

void PooledNorm::forward() const {
  for_rows([&](Span rows) {
    float* y = pooled_.pixel(0, rows.begin, 0);
    normalise(pick(y, rows), y, y, norm_);
  });
}

Partials PooledNorm::gradient_sums() const {
  Partials partials(ceil_div(pooled_.count * pooled_.height, rows_per_task_), 2, row_.channels, kFloat32);
  for_rows([&](Span rows) {
    float* winners = task_scratch(pooled_.offset(0, rows.size(), 0));
    const ChannelBlock block = pick(winners, rows);
    sum_gradients(block, partials.row(block.piece, 0), partials.row(block.piece, 1), winners,
                  pooled_.pixel(0, rows.begin, 0), norm_);
  });
  return partials;
}

void PooledNorm::input_gradient(float* dx, const float* slope, const float* offset) const {
  const int64_t channels = row_.channels;
  // Pixels in no window still moved the statistics.
  const auto outside_windows = [&](int64_t first, int64_t pixels) {
    if (pixels == 0) return;
    float* none = task_scratch(pixels * channels);
    std::fill_n(none, pixels * channels, 0.0F);
    cpu::input_gradient({kFloat32, 0, pixels, channels, channels, true, 0, 0}, dx + first, none,
                        input_.pixel(0, 0, 0) + first, norm_, slope, offset);
  };
  for_rows([&](Span rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t first = input_offset(row);
      pooled_input_gradient(row_, dx + first, pooled_.pixel(0, row, 0), input_.pixel(0, 0, 0) + first, norm_,
                            slope, offset);
      for (int64_t r = 0; r < row_.size; ++r) {
        outside_windows(first + input_.offset(0, r, pooled_.width * row_.size), input_.width % row_.size);
      }
      if ((row + 1) % pooled_.height == 0) {
        outside_windows(first + input_.offset(0, row_.size, 0), input_.height % row_.size * input_.width);
      }
    }
  });
}

}  // namespace tenon::cpu
