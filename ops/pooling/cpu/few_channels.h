// Pooling and resizing of grey or colour images and of single signals, whose channels cannot fill a vector.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/support/window.h"
#include "ops/toolkit/cpu/images.h"

namespace tenon::cpu {

inline bool has_few_channels(const Tensor& images) { return images.size(1) <= 3; }

/// Mixes whole rows first, and then the columns of that mix. Doubles keep a window of any size accurate.
inline void resample_by_axes(const Tensor& out, const Tensor& input, const AxisMap& rows,
                             const AxisMap& columns) {
  write_staged(out, MemoryFormat::Contiguous, kFloat32, [&](const Tensor& y) {
    const Tensor x = contiguous(input);
    const int64_t height = y.size(2);
    const int64_t width = y.size(3);
    const int64_t grain = kTaskElements / 4 / std::max(width, x.size(2) * x.size(3) / height);
    parallel_for(0, y.numel() / width, grain, [&](int64_t begin, int64_t end) {
      std::vector<double> mix(columns.input_size);
      for (int64_t line = begin; line < end; ++line) {
        std::ranges::fill(mix, 0);
        for (const auto [row, weight] : rows.outputs[line % height]) {
          const float* from = elements(x) + (line / height * rows.input_size + row) * columns.input_size;
          for (size_t i = 0; i < mix.size(); ++i) mix[i] += weight * from[i];
        }
        float* to = elements(y) + line * width;
        for (const auto& terms : columns.outputs) {
          double sum = 0;
          for (const auto [column, weight] : terms) sum += weight * mix[column];
          *to++ = static_cast<float>(sum);
        }
      }
    });
  });
}

/// The gradient of max pooling. One thread takes a whole image, in order. A window that misses has the tap
/// -1.
inline void scatter_to_winners(const Images& dx, const Images& dy, const int32_t* winners,
                               const Window& window) {
  const auto row_taps = static_cast<int32_t>(window.columns.taps);
  parallel_for(0, dx.count, kTaskElements / dx.offset(1, 0, 0), [&](int64_t begin, int64_t end) {
    std::fill(dx.pixel(begin, 0, 0), dx.pixel(end, 0, 0), 0.0F);
    for (int64_t line = begin * dy.height; line < end * dy.height; ++line) {
      const int64_t image = line / dy.height;
      const int64_t row = line % dy.height;
      for (int64_t column = 0, from = dy.offset(image, row, 0); column < dy.width; ++column) {
        for (int64_t channel = 0; channel < dy.channels; ++channel, ++from) {
          const int32_t tap = winners[from];
          if (tap < 0) continue;
          dx.pixel(image, window.rows.input_of(row, tap / row_taps),
                   window.columns.input_of(column, tap % row_taps))[channel] += dy.data[from];
        }
      }
    }
  });
}

}  // namespace tenon::cpu
